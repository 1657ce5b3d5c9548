"""HDF5, which MATLAB's v7.3 files are too."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import require
from daskamp.storage.formats.base import Opened, chosen, require_small
from daskamp.storage.formats.netcdf import PACKING, netcdf

_PAIR = "real", "imag"  # the fields of MATLAB's complex numbers


class Hdf5Array:
    """Each task opens the file for itself. HDF5 shows MATLAB's axes in reverse."""

    def __init__(self, path: Path, dataset: Any) -> None:
        self._path, self._name = path, dataset.name
        self._order = -1 if "MATLAB_class" in dataset.attrs else 1
        self.shape, self.ndim = dataset.shape[:: self._order], dataset.ndim
        self.chunks = (dataset.chunks or (1,) * self.ndim)[:: self._order]
        self.dtype = _numbers(np.zeros(0, dataset.dtype)).dtype

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        try:
            with require("h5py", "hdf5").File(self._path) as file:
                values = _numbers(file[self._name][index[:: self._order]])
        except OSError as error:
            where = ", ".join(f"{cut.start or 0}:{cut.stop or ''}" for cut in index)
            raise InputError(f"{self._path}: {self._name}[{where}] is damaged ({error}).") from None
        return values if self._order == 1 else values.T


def _numbers(values: Array) -> Array:
    return values["real"] + values["imag"] * np.complex64(1j) if values.dtype.names else values


def _shape(node: Any) -> tuple[int, ...] | None:
    """As its users see it; None if it is not an array of numbers."""
    attrs = node.attrs
    if "MATLAB_sparse" in attrs:
        return int(attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    if not hasattr(node, "dtype") or "MATLAB_sparse" in node.parent.attrs or "/#" in node.name:
        return None
    if attrs.get("MATLAB_class") in (b"char", "char") or {
        "MATLAB_empty",
        "MATLAB_object_decode",
    } & {*attrs}:
        return None
    numeric = node.dtype.kind in "biufc" or node.dtype.names == _PAIR
    return (
        node.shape[:: -1 if "MATLAB_class" in attrs else 1]
        if numeric and node.shape is not None
        else None
    )


def hdf5(path: Path, name: str) -> Opened:
    with require("h5py", "hdf5").File(path) as file:
        file.visit((names := list[str]()).append)
        shapes = {each: shape for each in names if (shape := _shape(file[each])) is not None}
        node = file[name := chosen(path, shapes, name)]
        if "MATLAB_sparse" in node.attrs:
            require_small(path, 3 * node["ir"].nbytes, "Save it in parts")
            parts = _numbers(node["data"][()]), node["ir"][()], node["jc"][()]
            return Opened(scipy.sparse.csc_array(parts, shapes[name]))
        if not {*PACKING, "_FillValue", "DIMENSION_LIST"} & {*node.attrs}:
            return Opened(Hdf5Array(path, node))
    return netcdf(path, name)
