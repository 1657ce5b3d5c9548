"""MATLAB's files, and Matrix Market's."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from daskamp.storage.formats.base import Opened, chosen, require_small
from daskamp.storage.formats.hdf5 import hdf5

_FLOATS = {"double": np.float64, "single": np.float32}
_BYTES = {"double": 8, "sparse": 0}  # for each entry


def mat(path: Path, name: str) -> Opened:
    """A field of a structure is named as `structure/field`."""
    try:
        newer = scipy.io.matlab.matfile_version(str(path))[0] == 2
        return (hdf5 if newer else _version_5)(path, name)
    except (scipy.io.matlab.MatReadError, TypeError) as error:
        raise ValueError(error) from None


def _version_5(path: Path, name: str) -> Opened:
    way_out, top = "Save it with -v7.3, which is read in pieces", name.partition("/")[0]
    require_small(path, path.stat().st_size, way_out)
    with path.open("rb") as file:  # variable by variable, since SciPy cannot list a table or a date
        is_version_4 = scipy.io.matlab.matfile_version(file)[0] == 0
        parts = [("", path)] if is_version_4 else scipy.io.matlab.varmats_from_mat(file)
    listed = {
        each: (shape, kind, part)
        for label, part in parts
        if label not in ("None", "__function_workspace__")
        for each, shape, kind in scipy.io.whosmat(part)
    }
    wanted = {top: listed[top]} if top in listed else listed
    entries = (math.prod(shape) * _BYTES.get(kind, 4) for shape, kind, _ in wanted.values())
    require_small(path, sum(entries), way_out)
    arrays = dict(
        pair
        for each, (*_, part) in wanted.items()
        for pair in _arrays(each, scipy.io.loadmat(part, spmatrix=False)[each])
    )
    array = arrays[name := chosen(path, {each: one.shape for each, one in arrays.items()}, name)]
    # MATLAB stores floats that are whole as the smallest integers that hold them.
    kind = _FLOATS.get(listed[name][1] if name in listed else "", array.dtype)
    return Opened(array if array.dtype.kind in "fc" else array.astype(kind))


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            if hasattr(inner := value[field].item(), "dtype"):
                yield from _arrays(f"{name}/{field}", inner)
    elif value.dtype.kind in "biufc":
        yield name, value


def matrix_market(path: Path, name: str) -> Opened:
    require_small(path, 24 * scipy.io.mminfo(path)[2], "Save it as a .npy file or a zarr store")
    return Opened(scipy.io.mmread(path, spmatrix=False))
