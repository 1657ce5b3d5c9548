"""Matrices of samples that are cut from other arrays as they are read."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from daskamp.arrays import Array, zero_filled
from daskamp.errors import InputError


def chunks_of(array: Any) -> tuple[int, ...]:
    """The shape of a stored chunk; ones where any cut is as cheap as any other."""
    return getattr(array, "chunksize", None) or getattr(array, "chunks", (1,) * len(array.shape))


def whole(array: Any) -> Array:
    return np.asarray(array[(slice(None),) * len(array.shape)])


class _Lines:
    """Its samples come in lines of `per_line`, which are read whole."""

    ndim = 2
    dtype: np.dtype[Any]

    def __init__(self, array: Any, lines: int, per_line: int, features: int, stored: int) -> None:
        self._array, self._per_line, self.dtype = array, per_line, array.dtype
        self.shape, self.chunks = (lines * per_line, features), (stored * per_line, features)

    def _lines(self, first: int, stop: int) -> Array:
        raise NotImplementedError

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        rows = range(self.shape[0])[index[0]]
        first, skipped = divmod(rows.start, self._per_line)
        if not rows:
            return np.empty((0, self.shape[1]), self.dtype)[:, index[1]]
        values = self._lines(first, -(-rows.stop // self._per_line)).reshape(-1, self.shape[1])
        return values[skipped : skipped + len(rows), index[1]]


class Unfolded(_Lines):
    """The `features` axes of an array make a sample, and the others count the samples, in order."""

    def __init__(self, array: Any, features: Sequence[int]) -> None:
        self._counting = [axis for axis in range(array.ndim) if axis not in features]
        self._order = [*self._counting, *features]
        sides = [array.shape[axis] for axis in self._counting] or [1]
        stored = chunks_of(array)[self._order[0]] if self._counting else 1
        width = math.prod(array.shape[axis] for axis in features)
        super().__init__(array, sides[0], math.prod(sides[1:]), width, stored)

    def _lines(self, first: int, stop: int) -> Array:
        index = [slice(None)] * len(self._order)
        for axis in self._counting[:1]:
            index[axis] = slice(first, stop)
        return np.asarray(self._array[tuple(index)]).transpose(self._order)


class Sliding(_Lines):
    """Windows along the first one or two axes of an array. Any further axis holds channels."""

    def __init__(self, array: Any, size: int, stride: int, axes: int) -> None:
        if min(array.shape[:axes]) < size:
            raise InputError(f"Data of shape {array.shape} are too small for a size of {size}.")
        self._size, self._stride, self._axes = size, stride, axes
        counts = [(side - size) // stride + 1 for side in array.shape[:axes]]
        features = size**axes * math.prod(array.shape[axes:])
        # A stored chunk of the source may hold far more windows than a worker could.
        stored = min(chunks_of(array)[0] // stride, 2**21 // (features * math.prod(counts[1:])))
        super().__init__(array, counts[0], math.prod(counts[1:]), features, max(stored, 1))
        self.dtype = np.result_type(array.dtype, np.float32)

    def _lines(self, first: int, stop: int) -> Array:
        size, stride, axes = self._size, self._stride, self._axes
        band = slice(first * stride, (stop - 1) * stride + size)
        values = np.asarray(
            self._array[(band, *[slice(None)] * (self._array.ndim - 1))], self.dtype
        )
        values = values.reshape(*values.shape[:axes], -1)
        view = sliding_window_view(values, (size,) * axes + values.shape[-1:])
        cut = view[(slice(None, None, stride),) * axes].reshape(-1, size**axes, values.shape[-1])
        if axes == 1:
            return cut
        seen = np.maximum((~np.isnan(cut)).sum(1, keepdims=True, dtype=np.int32), 1)
        return cut - (zero_filled(cut).sum(1, keepdims=True) / seen).astype(self.dtype)


class Reloaded:
    """An array that is read afresh each time, so that a folder of them need not fit in memory."""

    def __init__(self, load: Callable[[], Any], like: Array) -> None:
        self._load = load
        self.shape = like.shape
        self.chunks = like.shape
        self.dtype = like.dtype
        self.ndim = like.ndim

    def __getitem__(self, index: Any) -> Array:
        return self._load().array[index]


class Joined:
    """Matrices of one width, each below the last."""

    ndim = 2

    def __init__(self, parts: Sequence[Any]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *(part.shape[0] for part in parts)])
        self.shape = int(self._starts[-1]), parts[0].shape[1]
        self.dtype = np.result_type(*{part.dtype for part in parts})
        self.chunks = tuple(map(max, zip(*map(chunks_of, parts), strict=True)))

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        rows = range(self.shape[0])[index[0]]
        values = np.empty((len(rows), len(range(self.shape[1])[index[1]])), self.dtype)
        first, last = np.searchsorted(self._starts, [rows.start, rows.stop - 1], "right") - 1
        for n in range(first, last + 1):
            start, stop = max(rows.start, self._starts[n]), min(rows.stop, self._starts[n + 1])
            inside = slice(start - self._starts[n], stop - self._starts[n])
            values[start - rows.start : stop - rows.start] = self._parts[n][inside, index[1]]
        return values
