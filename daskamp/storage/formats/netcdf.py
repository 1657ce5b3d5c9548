"""NetCDF, and any other variable that xarray is to decode and label."""

from pathlib import Path
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.extras import require
from daskamp.storage.formats.base import Opened, chosen
from daskamp.storage.labels import axes_of

PACKING = "scale_factor", "add_offset"
_UNDECODED: Any = {"decode_timedelta": False, "cache": False, "chunks": None}


class Decoded:
    """A variable that is still on disk. A worker opens the file for itself."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable
        self.shape, self.dtype, self.ndim = variable.shape, variable.dtype, variable.ndim
        stored = variable.encoding.get("preferred_chunks", {})
        self.chunks = tuple(stored.get(dimension, 1) for dimension in variable.dims)

    def __getitem__(self, index: Any) -> Array:
        return self._variable[index].to_numpy()


def variable(source: Any, name: str, raw: Any = None, **options: Any) -> Opened:
    """`raw` reads the stored values more directly, and is used if they need no decoding."""
    import xarray

    with xarray.open_dataset(source, **_UNDECODED, **options) as dataset:
        names = dataset.variables if name else dataset.data_vars
        shapes = {str(n): dataset[n].shape for n in names if dataset[n].dtype.kind in "biufc"}
        found = dataset[chosen(source, shapes, name)]
    codes = [found.encoding.get(key) for key in (*PACKING, "_FillValue", "missing_value")]
    plain = all(code is None or np.isnan(code).all() for code in codes)
    direct = raw is not None and plain and raw.dtype == found.dtype
    return Opened(raw if direct else Decoded(found.variable), axes_of(found))


def netcdf(path: Path, name: str) -> Opened:
    group, _, name = name.rpartition("/")
    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            return variable(path, name, engine="scipy")
    for module in "h5py", "h5netcdf":
        require(module, "hdf5")
    return variable(path, name, engine="h5netcdf", group=group or None, phony_dims="access")
