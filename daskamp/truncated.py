"""Moments of a truncated Gaussian, far into its tails, for kernels; and complex values by parts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from scipy.special import erfcx

from daskamp.arrays import Array
from daskamp.compiled import INLINED, exp, inlined

_KNEE = 3.5  # the x that `_remainder` maps to the middle of its polynomial's range


def _remainder(x: Any) -> Any:
    """For x ≥ 0, the c in Φ(-x) / φ(x) = 1 / (x + 1 / (x + c)), which is 2 / (x + 3 / (x + ...)).

    The tail's mean and variance follow from c with nothing cancelling. In a kernel it is a
    polynomial, fitted to this.
    """
    far = np.zeros_like(x)
    for term in range(2000, 1, -1):
        far = term / (np.maximum(x, 1) + far)
    near = np.minimum(x, 1)
    ratio = erfcx(near / 2**0.5) * (np.pi / 2) ** 0.5
    return np.where(x > 1, far, 1 / (1 / ratio - near) - near)


@overload(_remainder, jit_options=INLINED)
def _vectorisable_remainder(x: Any) -> Any:
    real, degree = (np.float32, 9) if x.bitwidth == 32 else (np.float64, 24)
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda t: _remainder(2 * _KNEE / (t + 1) - _KNEE) * 2 / (t + 1), degree
    )
    series = tuple(map(real, np.polynomial.chebyshev.cheb2poly(fitted.coef)[::-1]))
    knee, one = real(_KNEE), real(1)

    def implementation(x: Any) -> Any:
        share, total = knee / (x + knee), real(0)
        for k in range(degree + 1):
            total = total * (share + share - one) + series[k]
        return total * share

    return implementation


@inlined
def above_zero(b: Any) -> tuple[Any, Any, Any]:
    """φ(b) / Φ(b); and the mean and variance of the positive part of a Gaussian about b."""
    real, x = type(b), abs(b)
    remainder = _remainder(x)
    tail_mean = real(1) / (x + remainder)
    tail_ratio, density = x + tail_mean, exp(real(-0.5) * b * b) * real(1 / math.sqrt(2 * math.pi))
    ratio = density * tail_ratio / (tail_ratio - density)
    return (
        tail_ratio if b < 0 else ratio,
        tail_mean if b < 0 else b + ratio,
        tail_mean * (remainder - tail_mean) if b < 0 else real(1) - ratio * (b + ratio),
    )


@inlined
def between(low: Any, high: Any) -> tuple[Any, Any]:
    """The mean and variance of a standard Gaussian between these finite ends."""
    real = type(low)
    # Turned so that the nearer end is the upper one; what lies below the other is then taken out.
    side, near = real(-1) if low > -high else real(1), min(high, -low)
    width = min(high - low, real(30) + real(2) * abs(near))
    ratio, mean, var = above_zero(near)
    far_ratio, far_mean, far_var = above_zero(near - width)
    middle = near - real(0.5) * width
    cut = exp(width * middle) * ratio / far_ratio
    odds, apart = cut / max(real(1) - cut, real(1e-9)), far_mean + width - mean
    even = width * width / real(12)
    narrow = width * (real(1) - middle) < (real(0.1) if real(1e-9) + real(1) == 1 else real(2e-3))
    centre = middle - middle * even if narrow else odds * apart - ratio
    spread = even if narrow else var + odds * (var - far_var - (real(1) + odds) * apart * apart)
    return side * centre, min(max(spread, real(0)), real(1))


def by_parts(
    moments: Callable[..., tuple[Array, ...]], var: Any, *values: Array
) -> tuple[Array, ...]:
    """`moments(var, *values)` gives a mean, then sums. Complex parts each get half the variance."""
    if not np.iscomplexobj(values[0]):
        return moments(var, *values)
    real, imag = (
        moments(var / 2, *(np.ascontiguousarray(part(one)) for one in values))
        for part in (np.real, np.imag)
    )
    return real[0] + 1j * imag[0], *map(np.add, real[1:], imag[1:])
