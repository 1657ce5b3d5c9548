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


def mat(path: Path, name: str) -> Opened:
    """A field of a structure is named as `structure/field`."""
    try:
        newer = scipy.io.matlab.matfile_version(str(path))[0] == 2
        return (hdf5 if newer else _version_5)(path, name)
    except (scipy.io.matlab.MatReadError, TypeError) as error:
        raise ValueError(error) from None


def _version_5(path: Path, name: str) -> Opened:
    listed = {each: (shape, kind) for each, shape, kind in scipy.io.whosmat(path)}
    wanted = [top] if (top := name.partition("/")[0]) in listed else list(listed)
    size = sum(
        math.prod(shape) * (8 if kind == "double" else 4)
        for shape, kind in map(listed.__getitem__, wanted)
        if kind != "sparse"
    )
    stored = path.stat().st_size * any(listed[each][1] in ("struct", "sparse") for each in wanted)
    require_small(path, max(size, stored), "Save it with -v7.3, which is read in pieces")
    loaded = scipy.io.loadmat(path, variable_names=wanted, spmatrix=False)
    arrays = dict(pair for each in wanted for pair in _arrays(each, loaded[each]))
    array = arrays[name := chosen(path, {each: one.shape for each, one in arrays.items()}, name)]
    # MATLAB stores floats that are whole as the smallest integers that hold them.
    kind = _FLOATS.get(listed.get(name, ((), ""))[1], array.dtype)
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
