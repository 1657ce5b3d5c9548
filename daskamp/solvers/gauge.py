"""How an estimate lies to its nominal: the scale and phase that pin it, and how far off it is.

Unknown codes absorb any factor on an atom, so the data say nothing of it. Each row of the estimate
keeps its nominal's length and phase, both weighted by the prior's precision, so that entries that
are known exactly stay as they are. The prior acts on the row's direction alone.
"""

from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, energy, squared
from daskamp.errors import InputError

FIRST_MISMATCH = 0.1
_LEAST_COSINE = 0.1
_LEAST_VAR = 1e-10  # of an entry, over its row's mean square: it stands in for zero


def usable_lengths(squares: Array) -> Array:
    """The lengths of the nominal's columns, from their squares."""
    if not squares.all():
        raise InputError(
            f"Column {squares.argmin()} of the nominal is zero, so it has no scale or direction "
            "to calibrate. Remove it."
        )
    return np.sqrt(squares)


def prior_var(mean_square: Array, given: Array | float | None) -> Array:
    """Each entry's variance at a mismatch of 1. A given one is its variance as it stands."""
    mean_square = mean_square[:, None]
    if given is None:
        return mean_square
    return np.maximum(given, _LEAST_VAR * mean_square, dtype=mean_square.dtype)


def shows_offset(offset: Array, precision: Array | float) -> bool:
    """Whether this estimate is far more than chance. A calibration has no offset unless it is."""
    return bool(np.sum(squared(offset) * precision) > 3 * len(offset) + 20)


def overlap(values: Array, nominal: Array, var: Array) -> Array:
    """The three sums along each row that make a `Gauge`."""
    # In single precision, one minus the cosine would be all rounding.
    weight = var.astype(float) ** -0.5
    values, nominal = values * weight, nominal * weight
    return np.stack([energy(values, 1), np.vecdot(nominal, values), energy(nominal, 1)])


class Gauge(NamedTuple):
    pin: Array  # the factor on each row that restores its nominal's length and phase
    stretch: Array  # the factor on the nominal that leaves only a sideways pull on a pinned row
    distance: Array  # squared and weighted, between the two

    @classmethod
    def of(cls, sums: Array, dtype: np.dtype[Any], anchored: Array | bool = False) -> "Gauge":
        """Pilots set the scale of `anchored` rows, which are neither pinned nor stretched."""
        own, cross, base = np.maximum(sums[0].real, 1e-300), sums[1], sums[2].real
        alignment = np.clip(squared(cross) / (own * base), _LEAST_COSINE**2, 1)
        phase = np.where(cross == 0, 1, np.sign(cross).conj())
        return cls(
            np.where(anchored, 1, np.sqrt(base / own) * phase).astype(dtype),
            np.where(anchored, 1, alignment**-0.5).astype(dtype).real,
            np.where(anchored, own - 2 * cross.real + base, base * (1 / alignment - 1)),
        )

    def mismatch(self, before: float, resolved: float) -> float:
        """MacKay's update. `resolved` counts the entries that the data, not the prior, have set."""
        wanted = float(self.distance.sum()) / max(resolved, 1e-9)
        return max(min(wanted, 2 * before), 0.7 * before, _LEAST_VAR)
