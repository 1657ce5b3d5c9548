"""Moments of a Gaussian within an interval, far into its tails; and complex values part by part."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from daskamp.arrays import Array

_FAR = 25  # standard deviations, beyond which the exact formulas cancel and a series takes over


def truncated(mean: Any, var: Any, low: Any, high: Any) -> tuple[Array, Array, Array]:
    """The log of the mass between `low` and `high`, and the mean and variance there, in double."""
    spread = np.sqrt(var, dtype=float)
    a, b = (low - mean) / spread, (high - mean) / spread
    turned = a > -b  # work in the lower tail, where the logarithms are accurate
    a, b = np.where(turned, -b, a), np.where(turned, -a, b)
    upper = log_ndtr(b)
    log_mass = upper + np.log(np.maximum(-np.expm1(log_ndtr(a) - upper), 1e-300))
    width, a, far = np.minimum(b - a, 1e3), np.maximum(a, -1e3), b < -_FAR
    at_a, at_b = (np.exp(np.minimum(-(end**2) / 2 - log_mass, 600 * ~far)) for end in (a, b))
    at_a, at_b = at_a / (2 * np.pi) ** 0.5, at_b / (2 * np.pi) ** 0.5
    inverse = 1 / np.minimum(b, -_FAR)
    inward = np.maximum(inverse * (1 - inverse**2 * (2 - 10 * inverse**2)), -width / 2)
    shift, side = at_a - at_b, np.where(turned, -spread, spread)
    centre = np.where(far, np.where(turned, low, high) + side * inward, mean + side * shift)
    series = inverse**2 * (1 - inverse**2 * (6 - 50 * inverse**2))
    shrink = np.where(far, series, 1 + a * at_a - b * at_b - shift**2)
    return log_mass, centre, np.clip(shrink, 0, np.minimum(width**2 / 12, 1)) * var


def by_parts(
    moments: Callable[..., tuple[Array, ...]], var: Any, *values: Array
) -> tuple[Array, ...]:
    """`moments(var, *values)` gives a mean, then sums. Complex parts each get half the variance."""
    if not np.iscomplexobj(values[0]):
        return moments(var, *values)
    real, imag = (moments(var / 2, *map(part, values)) for part in (np.real, np.imag))
    return real[0] + 1j * imag[0], *map(np.add, real[1:], imag[1:])
