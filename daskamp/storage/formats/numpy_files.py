"""`.npy` and `.npz`. Pickled objects are never loaded."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.formats.base import Opened, chosen, require_small
from daskamp.storage.formats.zarrs import DECODED_AT_ONCE


class NpyFile:
    """A `.npy` file that each task maps for itself, so that only its path is sent to workers."""

    def __init__(self, path: str) -> None:
        self.path = path
        mapped = self._map()
        self.shape, self.dtype, self.ndim = mapped.shape, mapped.dtype, mapped.ndim

    def _map(self) -> Array:
        try:
            return np.lib.format.open_memmap(self.path, mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{self.path} is not a whole .npy file of numbers: {error}") from None

    def __getitem__(self, index: Any) -> Array:
        # Mapped pages count as the worker's memory, so a read that strides far is made in parts.
        if not (view := self._map()[index]).ndim:
            return np.array(view)
        values, axis = np.empty_like(view, subok=False), int(np.argmax(view.strides))
        step = max(DECODED_AT_ONCE // max(view.strides[axis], 1), 1)
        for start in range(0, view.shape[axis], step):
            part = (slice(None),) * axis + (slice(start, start + step),)
            values[part] = self._map()[index][part]
        return values


def npy(path: Path, name: str) -> Opened:
    return Opened(NpyFile(str(path)))


def npz(path: Path, name: str) -> Opened:
    """Arrays, or one sparse matrix as SciPy saves it."""
    with zipfile.ZipFile(path) as archive:
        names = [each for each in archive.namelist() if each.endswith(".npy")]
        headers = {each.removesuffix(".npy"): _header(archive, each) for each in names}
    sizes = {each: math.prod(shape) * dtype.itemsize for each, (shape, _, dtype) in headers.items()}
    way_out = "Save the array as .npy, which is read in pieces"
    if {"format", "shape", "data"} <= headers.keys() and not name:
        require_small(path, sum(sizes.values()), way_out)
        return Opened(scipy.sparse.load_npz(path))
    shapes = {each: shape for each, (shape, _, dtype) in headers.items() if dtype.kind not in "US"}
    require_small(path, sizes[name := chosen(path, shapes, name)], way_out)
    with np.load(path, allow_pickle=False) as arrays:
        return Opened(arrays[name])


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    with archive.open(name) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)
