"""Open an array that is given by a path or URL, without reading its values."""

import itertools
import math
import os
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.folders import Folder
from daskamp.storage.results import reachable

DECODED_AT_ONCE = 2**23  # bytes of chunks; zarr would take on ten chunks, whatever their size
_ENCODINGS = ("scale_factor", "add_offset")


class NpyFile:
    """A `.npy` file that each task maps for itself, so that only its path is sent to workers."""

    def __init__(self, path: str) -> None:
        self.path, self.location = path, Folder(path)
        mapped = self._map()
        self.shape, self.dtype, self.ndim = mapped.shape, mapped.dtype, mapped.ndim

    def _map(self) -> Array:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise InputError(f"{self.path} is not a whole .npy file of numbers: {error}") from None

    def whole(self) -> Array:
        return np.array(self._map())

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        # Mapped pages count as the worker's memory, so a read that strides far is made in parts.
        view = self._map()[index]
        values, axis = np.empty_like(view, subok=False), int(view.strides[1] > view.strides[0])
        step = max(DECODED_AT_ONCE // max(view.strides[axis], 1), 1)
        for start in range(0, view.shape[axis], step):
            part = (slice(None),) * axis + (slice(start, start + step),)
            values[part] = self._map()[index][part]
        return values


class ZarrArray:
    """A zarr array that is decoded a few chunks at a time, and whose errors name the chunk."""

    def __init__(self, array: Any, location: Folder | None) -> None:
        self._array, self.location = array, location
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.chunks = array.chunks

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        spans = [range(*part.indices(size)) for part, size in zip(index, self.shape, strict=True)]
        count = max(DECODED_AT_ONCE // (math.prod(self.chunks) * self.dtype.itemsize), 1)
        across = min(count, -(-len(spans[1]) // self.chunks[1]) or 1)
        parts = _parts(spans, (self.chunks[0] * (count // across), self.chunks[1] * across))
        if len(parts) == 1:
            return self._read(parts[0])
        values = np.empty([len(span) for span in spans], self.dtype)
        for part in parts:
            rows, columns = (
                slice(cut.start - span.start, cut.stop - span.start)
                for cut, span in zip(part, spans, strict=True)
            )
            values[rows, columns] = self._read(part)
        return values

    def whole(self) -> Array:
        return np.asarray(self._array[...])

    def _read(self, index: tuple[slice, ...]) -> Array:
        try:
            return np.asarray(self._array[index])
        except (RuntimeError, ValueError) as error:
            parts = _parts([range(cut.start, cut.stop) for cut in index], self.chunks)
            for part in parts if len(parts) > 1 else ():
                self._read(part)
            stored = self._array.shards or self.chunks
            position = tuple(cut.start // size for cut, size in zip(index, stored, strict=True))
            chunk = self._array.metadata.encode_chunk_key(position)
            raise InputError(
                f"{self.location or 'The zarr array'}: the chunk {chunk} cannot be read ({error})."
            ) from None


def _parts(spans: list[range], steps: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """A region, cut wherever a multiple of the steps falls."""
    cuts = (
        [
            slice(max(start, span.start), min(start + step, span.stop))
            for start in range(span.start - span.start % step, span.stop, step)
        ]
        for span, step in zip(spans, steps, strict=True)
    )
    return list(itertools.product(*cuts))


def open_array(source: str | os.PathLike[str]) -> Any:
    folder = Folder.at(source)
    web = folder.location.startswith("http")  # which need not list its files
    if not web and not reachable(folder):
        raise InputError(f"{source} does not exist.")
    if folder.local and os.fspath(source).lower().endswith(".npy"):
        return NpyFile(folder.location)
    try:
        node = zarr.open(folder.store, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{source} is neither a zarr store nor a .npy file ({error}).") from None
    return zarr_array(node, None if web else folder)


def as_matrix(path: str, sample_axis: int) -> Any:
    """The path; or if it holds one vector, that as the only sample."""
    array = open_array(path)
    return np.expand_dims(array.whole(), bool(sample_axis) * 1) if array.ndim == 1 else path


def open_vector(source: Any) -> Array:
    """A few numbers, given as they are or by a path."""
    if isinstance(source, str | os.PathLike):
        return open_array(source).whole()
    return np.array(source)


def zarr_array(node: Any, root: Folder | None = None) -> ZarrArray:
    """A zarr array, or a group's only matrix, provided that its stored values are the real ones."""
    if isinstance(node, zarr.Group):
        arrays = dict(sorted(node.arrays()))
        matrices = [array for array in arrays.values() if array.ndim == 2]
        if len(matrices) != 1:
            held = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "none"
            raise InputError(
                f"{node.store_path} is a group with {len(matrices)} matrices. Add the name of the "
                f"one that holds the samples to the path. Its arrays: {held}."
            )
        node = matrices[0]
    if any(name in node.attrs for name in _ENCODINGS):
        raise InputError(
            f"{node.store_path} holds packed values (scale_factor or add_offset). Open it with "
            "xarray.open_zarr, which unpacks them, and pass the DataArray."
        )
    if isinstance(node.store, LocalStore):
        root = Folder.at(node.store.root)
    return ZarrArray(node, root / node.path if root and node.path else root)
