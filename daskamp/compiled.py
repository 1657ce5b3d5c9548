"""What every compiled pass shares: its numba settings, and scalar functions that vectorise."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's error model drops the division checks that would stop loops from vectorising.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy"}
INLINED: Any = {**_OPTIONS, "forceinline": True}


def kernel(function: F) -> F:
    """Compile on first use, for the types in use; release the GIL; cache on disk."""
    return cast(F, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A piece of a kernel, compiled into each kernel that calls it."""
    return cast(F, numba.njit(**INLINED)(function))


@inlined
def abs2(value: Any) -> Any:
    """The squared modulus of a real or complex number."""
    return value.real * value.real + value.imag * value.imag


def exp(value: Any) -> Any:
    """In a kernel: e**value, clamped so that products with it neither overflow nor go subnormal."""
    return math.exp(value)


@overload(exp, jit_options=INLINED)
def _vectorisable_exp(value: Any) -> Any:
    single = value.bitwidth == 32
    real: Any = np.float32 if single else np.float64
    whole: Any = np.int32 if single else np.int64
    limit, degree = (real(50), 6) if single else (real(300), 12)
    mantissa, bias = int(np.finfo(real).nmant), np.finfo(real).maxexp - 1
    log2_e = real(math.log2(math.e))
    # Adding this leaves the exponent in the lowest bits. AVX2 cannot convert doubles to integers.
    shifter = real(2**mantissa + bias)
    series = tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))

    def implementation(value: Any) -> Any:
        power = min(max(value, -limit), limit) * log2_e
        nearest = np.rint(power)
        fraction, even, odd = power - nearest, series[0], real(0)
        square = fraction * fraction
        for k in range(1, degree, 2):  # two short chains run side by side
            even, odd = even * square + series[k + 1], odd * square + series[k]
        scale = whole(real(nearest + shifter).view(whole) << mantissa).view(real)
        return (even + fraction * odd) * scale

    return implementation
