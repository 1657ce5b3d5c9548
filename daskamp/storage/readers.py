"""Open an array that is given by a path or URL, without reading its values."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from daskamp.arrays import Array
from daskamp.errors import InputError

_ENCODINGS = ("scale_factor", "add_offset")


class NpyFile:
    """A `.npy` file that each task maps for itself, so that only its path is sent to workers."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        mapped = self._map()
        self.shape, self.dtype, self.ndim = mapped.shape, mapped.dtype, mapped.ndim

    def _map(self) -> Array:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except ValueError as error:
            raise InputError(f"{self.path} is not a whole .npy file of numbers: {error}") from None

    def __getitem__(self, index: Any) -> Array:
        return np.array(self._map()[index])


class ZarrArray:
    """A zarr array whose read errors say which store is damaged, and where."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.chunks = array.chunks

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        try:
            return np.asarray(self._array[index])
        except (RuntimeError, ValueError) as error:
            part = ", ".join(f"{axis.start}:{axis.stop}" for axis in index)
            raise InputError(
                f"{self._array.store_path}: [{part}] cannot be read ({error})."
            ) from None


def open_array(source: str | os.PathLike[str]) -> Any:
    path = os.fspath(source)
    if "://" not in path:
        path = os.path.abspath(os.path.expanduser(path))  # workers have other working directories
        if not os.path.exists(path):
            raise InputError(f"{source} does not exist.")
        if Path(path).suffix.lower() == ".npy":
            return NpyFile(path)
    try:
        node = zarr.open(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{source} is neither a zarr store nor a .npy file ({error}).") from None
    return zarr_array(node)


def zarr_array(node: Any) -> ZarrArray:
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
    return ZarrArray(node)
