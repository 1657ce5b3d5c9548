"""Effects: each code is a sum of single effects, which suits atoms that resemble one another."""

from daskamp.solvers.effects.coder import EffectsCoder
from daskamp.solvers.effects.schedule import effects, sketch

__all__ = ["EffectsCoder", "effects", "sketch"]
