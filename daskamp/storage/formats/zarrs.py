"""zarr stores of format 2 or 3."""

import itertools
import math
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.folders import Folder
from daskamp.storage.formats import netcdf
from daskamp.storage.formats.base import Opened, chosen
from daskamp.storage.results import VERSION_KEY, Result

DECODED_AT_ONCE = 2**23  # bytes of chunks; zarr would take on ten chunks, whatever their size


class ZarrArray:
    """A zarr array that is decoded a few chunks at a time, and whose errors name the chunk."""

    def __init__(self, array: Any, location: Folder | None) -> None:
        self._array, self.location = array, location
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.chunks = array.chunks

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        if self.ndim != 2:
            return self._read(
                tuple(slice(*cut.indices(n)) for cut, n in zip(index, self.shape, strict=True))
            )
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


def zarr_array(node: Any, location: Folder | None = None) -> Opened:
    """An array, or a group's only matrix. One that xarray wrote is read as xarray reads it."""
    if isinstance(node.store, LocalStore):
        location = Folder.at(node.store.root / node.path)
    if isinstance(node, zarr.Group):
        arrays = {name: one for name, one in node.members(None) if isinstance(one, zarr.Array)}
        shapes = {name: one.shape for name, one in arrays.items()}
        node = arrays[name := chosen(location or node.store_path, shapes, "")]
        location = location and location / name
    array, (group, name) = ZarrArray(node, location), _parent(node, location)
    if group is not None and VERSION_KEY in group.attrs and location:
        Result(location.location.rpartition("/")[0]).whole(name)  # a lost chunk is no gap
    named = node.attrs.get("_ARRAY_DIMENSIONS") or getattr(node.metadata, "dimension_names", None)
    if group is None or not named or None in named:
        if any(map(node.attrs.__contains__, netcdf.PACKING)):
            raise InputError(
                f"{node.store_path} holds packed values (scale_factor or add_offset), but is no "
                "variable of a data set that xarray opens. Unpack them first."
            )
        return Opened(array)
    options = {"engine": "zarr", "group": group.path or None, "consolidated": False}
    return netcdf.variable(
        group.store, name, array, zarr_format=node.metadata.zarr_format, **options
    )


def _parent(node: Any, location: Folder | None) -> tuple[Any, str]:
    """The group that holds an array, if one does, and the array's name in it."""
    above, _, name = (node.path or str(location)).rpartition("/")
    try:
        if node.path:
            return zarr.open_group(node.store, path=above, mode="r"), name
        return location and zarr.open_group(Folder(above).store, mode="r"), name
    except (OSError, ValueError):
        return None, name
