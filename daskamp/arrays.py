"""Array types and the few operations that must treat real and complex numbers alike."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]


class Posterior(NamedTuple):
    """The mean and the variance of every entry: NumPy arrays, or lazy dask arrays."""

    mean: Any
    var: Any


def real_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The type of the variances that go with values of this type."""
    return np.empty(0, dtype).real.dtype


def squared(values: Array) -> Array:
    """The squared modulus of every entry."""
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values * values


def energy(values: Array, axis: int) -> Array:
    """The summed squared modulus along an axis of a matrix."""
    return np.einsum(values.conj(), [0, 1], values, [0, 1], [1 - axis]).real


def zero_filled(values: Array) -> Array:
    """With zeros for the entries that are missing. If none is, the same array."""
    missing = np.isnan(values)
    return np.where(missing, 0, values) if missing.any() else values


def seen_share(y: Array) -> Array:
    """For each column, the share of its entries that are not missing, and never quite zero."""
    missing = np.isnan(y)
    counts = len(y) - missing.sum(0) if missing.any() else np.full(y.shape[1], len(y))
    return (np.maximum(counts, 1) / len(y)).astype(y.real.dtype)


def recorded(rows: Array) -> Array:
    """Which rows hold anything. One of zeros is a gap in the record, like one of NaN."""
    return np.asarray(zero_filled(rows).any(1))


def unit_rows(matrix: Array) -> Array:
    """Each row at length one. A row of zeros stays as it is."""
    length = np.sqrt(energy(matrix, 1))
    return matrix / np.where(length > 0, length, 1)[:, None]


def normal(rng: np.random.Generator, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Gaussian entries of variance 1. The draw is the same in both precisions."""
    parts = rng.standard_normal((*shape, 2))
    return (parts.view(complex) / 2**0.5 if np.dtype(dtype).kind == "c" else parts)[..., 0].astype(
        dtype
    )


def as_tile(r: ArrayLike, r_var: ArrayLike) -> tuple[Array, Array]:
    """r as (atoms, samples), and its variance as (1 or atoms, samples), both contiguous."""
    values = np.atleast_1d(r)
    values = values.astype(np.result_type(values, np.float32), order="C", copy=False)
    spread = np.require(r_var, real_dtype(values.dtype), ["C", "W"])
    if spread.shape != values.shape:
        alike = spread.ndim < values.ndim or len(spread) == 1
        given = spread
        spread = np.empty_like(spread, shape=(1 if alike else len(values), *values.shape[1:]))
        spread[:] = given
    return values.reshape(len(values), -1), spread.reshape(len(spread), -1)
