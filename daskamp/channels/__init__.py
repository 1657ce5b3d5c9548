"""Channels: how an entry of Y arises from an entry of ΦX."""

from daskamp.channels.base import Channel
from daskamp.channels.gaussian import GaussianNoise

__all__ = ["Channel", "GaussianNoise"]
