"""A matrix of samples in rows, wherever it lives. Chunked ones are only ever read in pieces."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import is_instance
from daskamp.solvers.contract import ALL
from daskamp.storage.folders import Folder
from daskamp.storage.labels import NAMELESS
from daskamp.storage.sources import Cutting, Source, open_source
from daskamp.storage.views import chunks_of

_CHECKED_AT_ONCE = 2**20  # entries
_ONE_AXIS = (
    " Reshape your data: to (1, -1) if it is a single sample. Cut a recording into samples with "
    "--window (daskamp.read in Python)."
)
# What each of a job's inputs may hold.
_ALLOWED: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(("data", "codes"), lambda values: ~np.isinf(values)),  # NaN is missing
    **dict.fromkeys(("nominal_var", "phi_var"), lambda values: np.isfinite(values) & (values >= 0)),
}


class Samples:
    axes = NAMELESS, NAMELESS  # the names and coordinates of the samples, and of the features
    files: tuple[Folder, ...] = ()  # that they come from
    _sound = False  # whether the values have been checked

    def __init__(
        self, array: Any, dtype: DTypeLike | None = None, transposed: bool = False,
        name: str = "data",
    ) -> None:  # fmt: skip
        """`array` is laid out as the user gave it, and `dtype` is the type to work in."""
        self._array, self._transposed, self.name = array, transposed, name
        order = slice(None, None, -1 if transposed else 1)
        self.shape: tuple[int, int] = array.shape[order]
        self.stored_dtype = np.dtype(array.dtype)
        self.dtype = self.stored_dtype if dtype is None else np.dtype(dtype)
        self.chunked = not isinstance(array, np.ndarray)
        self.is_dask = is_instance(array, "dask.array", "Array")
        self.portable = self.chunked and not self.is_dask  # a worker can read it for itself
        self.chunks: tuple[int, ...] = tuple(map(min, chunks_of(array)[order], self.shape))
        self.copied = transposed or self.dtype != self.stored_dtype  # once more, as it is read

    @classmethod
    def open(
        cls, data: Any, cutting: Cutting | int = 0, like: DTypeLike | None = None,
        name: str = "data", spool: Path | None = None,
    ) -> "Samples":  # fmt: skip
        """Check what users pass. `cutting` may be just the sample axis; `like` is a type."""
        if isinstance(data, Samples):
            return data if like is None else data.in_type(_suited(data.dtype, like, name))
        cutting = cutting if isinstance(cutting, Cutting) else Cutting(cutting)
        return cls.of(open_source(data, cutting, spool), like, name)

    @classmethod
    def of(cls, source: Source, like: DTypeLike | None = None, name: str = "data") -> "Samples":
        array, transposed, axes, files = source
        if array.ndim != 2:
            hint = _ONE_AXIS * (array.ndim == 1 and name == "data")
            raise InputError(f"The {name} must be a matrix, but the shape is {array.shape}.{hint}")
        if np.isnan(array.shape).any():
            raise InputError("The dask array's size is unknown: call its compute_chunk_sizes().")
        if 0 in array.shape:
            raise InputError(
                f"The {name} must not be empty: {array.shape[0]} sample(s) of {array.shape[1]} "
                f"feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        samples = cls(
            array, _suited(working_dtype(array.dtype, name), like, name), transposed, name
        )
        samples.axes, samples.files = axes, files
        step = max(_CHECKED_AT_ONCE // samples.shape[1], 1)
        for start in () if samples.chunked else range(0, samples.shape[0], step):
            samples._region(slice(start, start + step), ALL)
        samples._sound = not samples.chunked
        return samples

    @classmethod
    def trusted(cls, rows: Array) -> "Samples":
        """Of values that were checked as they were read."""
        samples = cls(rows)
        samples._sound = True
        return samples

    def in_type(self, dtype: DTypeLike) -> "Samples":
        found = Samples(self._array, dtype, self._transposed, self.name)
        found.axes, found.files = self.axes, self.files
        found._sound = self._sound and np.can_cast(self.dtype, dtype)
        return found

    @property
    def location(self) -> Folder | None:
        return self.files[0] if self.files else None

    def __getstate__(self) -> dict[str, Any]:
        """Workers need no labels, which may be as many as the samples."""
        return {name: value for name, value in vars(self).items() if name not in ("axes", "files")}

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Array:
        """A region, checked and in the working type."""
        return np.ascontiguousarray(self._region(rows, columns))

    def _region(self, rows: slice, columns: slice) -> Array:
        block = self._array[columns, rows].T if self._transposed else self._array[rows, columns]
        return self._checked(np.asarray(block), (rows.start or 0, columns.start or 0))

    def lazy(self, block: tuple[int, int]) -> Any:
        """As a dask array with these chunks, whose tasks check their values."""
        import dask.array as da  # a fifth of a command's start, and most never need it

        array = self._array
        if not self.is_dask:
            read = tuple(map(max, block, self.chunks))  # a chunk is decoded once, then cut
            chunks = read[::-1] if self._transposed else read
            array = da.from_array(array, chunks, name=False, meta=np.empty((0, 0), array.dtype))
        hollow = Samples(np.empty((0, 0)), self.dtype, self._transposed, self.name)
        array = (array.T if self._transposed else array).rechunk(block)
        return array.map_blocks(hollow._checked_chunk, meta=np.empty((0, 0), self.dtype))

    def _checked_chunk(self, block: Array, block_info: Any) -> Array:
        (row, _), (column, _) = block_info[0]["array-location"]
        return np.ascontiguousarray(self._checked(block, (row, column)))

    def _checked(self, block: Array, corner: tuple[int, int]) -> Array:
        """An error locates a bad value as the user laid the matrix out."""
        with np.errstate(over="ignore"):
            values = np.asarray(block, self.dtype)
        if self._sound or (allowed := _ALLOWED.get(self.name, np.isfinite)(values)).all():
            return values
        at = np.unravel_index(allowed.argmin(), allowed.shape)
        row, column = np.add(at, corner)[:: -1 if self._transposed else 1]
        why = f"it must be a finite {self.dtype}" + ", and not negative" * (
            self.name.endswith("_var")
        )
        if np.isnan(block[at]):
            why = "only the data may have missing values"
        raise InputError(
            f"In the {self.name}, the value at row {row}, column {column} is {block[at]}: {why}."
        )


class Paired(Samples):
    """Samples with their known codes as further columns. They are read in whole rows."""

    def __init__(self, samples: Samples, codes: Samples) -> None:
        self._parts, self.name, self.axes = (samples, codes), samples.name, samples.axes
        self.shape = samples.shape[0], samples.shape[1] + codes.shape[1]
        self.dtype = self.stored_dtype = samples.dtype
        self.chunked, self.is_dask = samples.chunked, samples.is_dask or codes.is_dask
        self.portable, self.copied = samples.portable and codes.portable, True
        self.chunks = max((part.chunks for part in self._parts), key=lambda chunks: chunks[0])

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Array:
        return np.hstack([part.read(rows) for part in self._parts])

    def lazy(self, block: tuple[int, int]) -> Any:
        joined: Any = np.hstack([part.lazy((block[0], part.shape[1])) for part in self._parts])
        return joined.rechunk(block)


def _suited(dtype: np.dtype[Any], like: DTypeLike | None, name: str) -> np.dtype[Any]:
    if like is not None and dtype.kind == "c" and np.dtype(like).kind != "c":
        raise InputError(f"The {name} cannot be complex here: the model is of real numbers.")
    return dtype if like is None else np.dtype(like)


def working_dtype(dtype: np.dtype[Any], name: str = "data") -> np.dtype[Any]:
    """Single precision if that holds every value exactly, and otherwise double."""
    if dtype.kind not in "biufc":
        raise InputError(f"The {name} must be numbers, but the type is {dtype}.")
    choices = (np.complex64, np.complex128) if dtype.kind == "c" else (np.float32, np.float64)
    return np.dtype(choices[not np.can_cast(dtype, choices[0])])
