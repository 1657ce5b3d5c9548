"""Channels: how an entry of Y arises from an entry of ΦX."""

from daskamp.channels.base import Channel
from daskamp.channels.gaussian import GaussianNoise
from daskamp.channels.outliers import Outliers
from daskamp.channels.per_sensor import SensorNoise
from daskamp.channels.quantised import Quantised

__all__ = ["Channel", "GaussianNoise", "Outliers", "Quantised", "SensorNoise"]
