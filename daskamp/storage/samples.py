"""A matrix of samples in rows, wherever it lives. Chunked ones are only ever read in pieces."""

import os
import sys
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
import zarr
from numpy.typing import DTypeLike

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.readers import open_array, zarr_array

_READ_ENTRIES = 2**20


class Samples:
    def __init__(
        self, array: Any, dtype: DTypeLike | None = None, transposed: bool = False
    ) -> None:
        """`array` is laid out as the user gave it, and `dtype` is the type to work in."""
        self._array, self._transposed = array, transposed
        self.shape: tuple[int, int] = array.shape[::-1] if transposed else array.shape
        self.dtype = np.dtype(array.dtype if dtype is None else dtype)
        self.chunked = not isinstance(array, np.ndarray)

    @classmethod
    def open(cls, data: Any, sample_axis: int = 0, like: DTypeLike | None = None) -> "Samples":
        """Check what users pass. With `like`, samples are converted to that type."""
        array = _as_array(data)
        if array.ndim != 2:
            hint = " Use data.reshape(1, -1) for a single sample." * (array.ndim == 1)
            raise InputError(f"The data must be a matrix, but their shape is {array.shape}.{hint}")
        if np.isnan(array.shape).any():
            raise InputError("The dask array's size is unknown: call its compute_chunk_sizes().")
        if 0 in array.shape:
            raise InputError(f"The data are empty: their shape is {array.shape}.")
        dtype = working_dtype(array.dtype)
        if like is not None and dtype.kind == "c" and np.dtype(like).kind != "c":
            raise InputError("The data are complex, but the model was fitted to real data.")
        samples = cls(array, dtype if like is None else like, transposed=sample_axis == 1)
        if not samples.chunked:
            blocks, sizes = samples.blocks(max(_READ_ENTRIES // samples.shape[1], 1))
            for block, end in zip(blocks, np.cumsum(sizes), strict=True):
                _checked(block, range(end - len(block), end), samples.dtype, samples._transposed)
        return samples

    def _stored_rows(self) -> int:
        """The rows in a stored chunk; 1 where any cut is as cheap as any other."""
        chunks = getattr(self._array, "chunksize", None) or getattr(self._array, "chunks", (1, 1))
        return int(chunks[self._transposed])

    def aligned(self, rows: int) -> int:
        """About this many rows, in whole chunks if those are no more than twice as large."""
        stored = self._stored_rows()
        return rows if stored > 2 * rows else max(rows // stored, 1) * stored

    def _dask(self, rows: int) -> da.Array:
        array = self._array
        if not isinstance(array, da.Array):
            read = max(rows, self._stored_rows())  # a chunk is decoded once, then cut
            chunks = (-1, read) if self._transposed else (read, -1)
            array = da.from_array(array, chunks, name=False, meta=np.empty((0, 0), array.dtype))
        return (array.T if self._transposed else array).rechunk((rows, -1))

    def lazy(self, rows: int) -> da.Array:
        """The samples as a dask array, whose tasks check their values."""
        return self._dask(rows).map_blocks(
            _checked_block, self.dtype, self._transposed, meta=np.empty((0, 0), self.dtype)
        )

    def blocks(self, rows: int) -> tuple[list[Any], list[int]]:
        """Blocks of rows, as views or as delayed reads, and their sizes."""
        if self.chunked:
            lazy = self.lazy(rows)
            return list(lazy.to_delayed().ravel()), list(lazy.chunks[0])
        array = self._array.T if self._transposed else self._array
        views = [array[start : start + rows] for start in range(0, len(array), rows)]
        return views, [len(view) for view in views]

    def take(self, numbers: Array) -> Array:
        """These rows, in memory. Only the chunks that hold them are read."""
        if self.chunked:
            source = self._dask(self.aligned(max(_READ_ENTRIES // self.shape[1], 1)))
            rows = (source if len(numbers) == self.shape[0] else source[numbers]).compute()
        else:
            rows = (self._array.T if self._transposed else self._array)[numbers]
        return _checked(rows, numbers, self.dtype, self._transposed)


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Single precision if that holds every value exactly, and otherwise double."""
    if dtype.kind not in "biufc":
        raise InputError(f"The data must be numbers, but their type is {dtype}.")
    choices = (np.complex64, np.complex128) if dtype.kind == "c" else (np.float32, np.float64)
    return np.dtype(choices[not np.can_cast(dtype, choices[0])])


def _as_array(data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        return open_array(data)
    if isinstance(data, zarr.Array | zarr.Group):
        return zarr_array(data)
    if "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].Dataset):
        raise InputError(f"Pass one variable of the Dataset: it has {list(data.data_vars)}.")
    if "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].DataArray):
        # A variable that is still on disk would be loaded whole by `.data`.
        on_disk = data.chunks is None and not data.variable._in_memory
        return (data.chunk("auto") if on_disk else data).data
    if isinstance(data, da.Array):
        return data
    if scipy.sparse.issparse(data):
        raise InputError("Sparse matrices are not accepted: pass data.toarray().")
    if np.ma.is_masked(data):
        raise InputError("The data have masked entries, and missing values are not supported.")
    try:
        return np.asarray(data)
    except ValueError as error:
        raise InputError(f"The data are not a matrix of numbers: {error}") from None


def _checked_block(block: Array, dtype: DTypeLike, transposed: bool, block_info: Any) -> Array:
    return _checked(block, range(*block_info[0]["array-location"][0]), dtype, transposed)


def _checked(block: Array, numbers: Any, dtype: DTypeLike, transposed: bool) -> Array:
    """The block in the working type. An error locates a bad value as the user laid the data out."""
    with np.errstate(over="ignore"):
        rows = np.ascontiguousarray(block, dtype)
    if np.isfinite(rows).all():
        return rows
    sample, feature = np.argwhere(~np.isfinite(rows))[0]
    row, column = (feature, numbers[sample]) if transposed else (numbers[sample], feature)
    value = block[sample, feature]
    why = (
        "missing values are not supported"
        if np.isnan(value)
        else f"it must be a finite {rows.dtype}"
    )
    raise InputError(f"The value at row {row}, column {column} is {value}: {why}.")
