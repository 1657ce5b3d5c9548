"""The names and coordinates of samples and features, from an input through to the results."""

import sys
from typing import Any, NamedTuple

import numpy as np
import zarr

from daskamp.extras import is_instance
from daskamp.storage.folders import Folder
from daskamp.storage.results import Result, put

_EPOCH = "nanoseconds since 1970-01-01"


class Axis(NamedTuple):
    name: Any
    index: Any  # a pandas index, or None
    coords: Any = None  # all of xarray's coordinates along it


NAMELESS, ATOMS = Axis(None, None), Axis("atom", None)


def axes_of(array: Any) -> tuple[Axis, ...]:
    """Of an `xarray.DataArray`."""
    coords = array.coords.to_dataset()
    return tuple(
        Axis(name, array.indexes.get(name), coords.drop_dims({*coords.dims} - {name}).coords)
        for name in array.dims
    )


def dressed(values: Any, like: Any, axes: tuple[Axis, Axis]) -> Any:
    """A result in the form of the input `like`, if that was an xarray array or a pandas table."""
    if is_instance(like, "pandas", "DataFrame"):
        return sys.modules["pandas"].DataFrame(values, *(axis.index for axis in axes), copy=False)
    if not is_instance(like, "xarray", "DataArray"):
        return values
    return labelled(values, axes)


def labelled(values: Any, axes: tuple[Axis, Axis]) -> Any:
    import xarray

    names = [axes[0].name or "sample", axes[1].name or "feature"]
    if names[0] == names[1]:
        names[0] = "sample"
    found = xarray.DataArray(values, dims=names)
    for axis, name in zip(axes, names, strict=True):
        found = found.assign_coords(coordinates(axis, name))
    return found


def coordinates(axis: Axis, dimension: Any) -> Any:
    if axis.coords is not None and axis.name == dimension:
        return axis.coords
    return {} if axis.index is None else {dimension: axis.index.to_flat_index().rename(None)}


def write_axes(folder: Folder, axes: tuple[Axis, Axis]) -> None:
    """As the coordinates of a store. An axis's own name becomes the `long_name`."""
    for dimension, axis in zip(("sample", "feature"), axes, strict=True):
        if axis.index is not None:
            _write(folder, dimension, axis)


def _write(folder: Folder, dimension: str, axis: Axis) -> None:
    index = axis.index
    attrs: dict[str, Any] = {} if axis.name is None else {"long_name": str(axis.name)}
    if index.dtype.kind == "M":
        values, attrs["units"] = index.as_unit("ns").asi8, _EPOCH
    elif isinstance(index.dtype, np.dtype) and index.dtype.kind in "if":
        values = index.to_numpy()
    else:
        values = index.to_flat_index().map(str).to_numpy(object)
    put(folder / dimension, values, (dimension,))
    zarr.open_array((folder / dimension).store, mode="r+").update_attributes(attrs)


def read_axis(result: Result, dimension: str) -> Axis:
    import pandas as pd

    if dimension not in result:
        return NAMELESS
    values, attrs = result.read(dimension), result.whole(dimension).attrs
    values = np.asarray(values, object if values.dtype.kind == "T" else None)
    index = pd.to_datetime(values) if attrs.get("units") == _EPOCH else pd.Index(values)
    return Axis(attrs.get("long_name"), index)
