"""Whatever users pass, as one matrix with a sample in each row. No values are read but by need."""

import math
import os
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import zarr

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import is_instance
from daskamp.storage.files import located, open_file
from daskamp.storage.folders import Folder
from daskamp.storage.formats.base import Opened, require_small
from daskamp.storage.formats.zarrs import zarr_array
from daskamp.storage.labels import NAMELESS, Axis, axes_of
from daskamp.storage.views import Joined, Reloaded, Sliding, Unfolded, whole

_MOST_HELD = 2**28  # bytes of a folder's files, beyond which they are read again for each pass
_CUBE = (
    "Say which axes hold the features with --feature-axis, or cut it with --patches "
    "(daskamp.read in Python)."
)


@dataclass(frozen=True)
class Cutting:
    """How an array is cut into samples. `daskamp.read` describes the options."""

    sample_axis: int = 0
    feature_axis: Any = None
    patches: int | None = None
    window: int | None = None
    stride: int | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.sample_axis not in (0, 1):
            raise InputError(f"sample_axis must be 0 or 1, not {self.sample_axis!r}.")
        for name, least in ("patches", 2), ("window", 2), ("stride", 1):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
        ways = self.feature_axis is not None, self.patches, self.window or self.sample_axis
        if sum(map(bool, ways)) > 1 or (self.stride and not (self.patches or self.window)):
            raise InputError(
                "Give only one of feature_axis, patches and window. A stride goes with the last "
                "two, and sample_axis with a window or alone."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")


class Source(NamedTuple):
    array: Any
    transposed: bool = False  # whether its samples are columns
    axes: tuple[Axis, Axis] = NAMELESS, NAMELESS  # of the samples, and of the features
    files: tuple[Folder, ...] = ()


def opened(data: Any, **text: Any) -> Opened:
    """One array, from memory or from one file, in the shape that it has."""
    if isinstance(data, str | os.PathLike):
        files, name = located(data)
        if len(files) > 1:
            raise InputError(f"{data} stands for {len(files)} files, and one is needed here.")
        return open_file(files[0], name, **text)
    if isinstance(data, zarr.Array | zarr.Group):
        return zarr_array(data)
    if is_instance(data, "xarray", "Dataset"):
        raise InputError(f"Pass one variable of the Dataset: it has {list(data.data_vars)}.")
    if is_instance(data, "xarray", "DataArray"):
        # A variable that is still on disk would be loaded whole by `.data`.
        on_disk = data.chunks is None and not data.variable._in_memory
        return Opened((data.chunk("auto") if on_disk else data).data, axes_of(data))
    if is_instance(data, "pandas", "DataFrame") or is_instance(data, "dask.dataframe", "DataFrame"):
        from daskamp.storage.formats.tables import frame

        return frame(data)
    if is_instance(data, "h5py", "Dataset"):
        return opened(data.file.filename + data.name)
    if is_instance(data, "dask.array", "Array") or scipy.sparse.issparse(data):
        return Opened(data)
    if np.ma.is_masked(data):
        return Opened(data.astype(np.result_type(data, np.float32)).filled(np.nan))
    try:
        array = np.asarray(data)
        return Opened(array.astype(float) if array.dtype == object else array)
    except ValueError as error:
        raise InputError(f"The data are not a matrix of numbers: {error}") from None


def open_vector(source: Any) -> Array:
    """A few numbers, given as they are or by a path. A lone row or column will do."""
    values = whole(opened(source).array)
    return values.ravel() if values.ndim == 2 and 1 in values.shape else values


def open_source(data: Any, cutting: Cutting, spool: Path | None = None) -> Source:
    """`spool` is a folder in which delimited text of any size may be kept as numbers."""
    if not isinstance(data, str | os.PathLike):
        if scipy.sparse.issparse(data):
            raise InputError("A sparse matrix is not accepted here: pass data.toarray().")
        found = _cut(opened(data), cutting, "The data")
        return found._replace(files=tuple(filter(None, [getattr(found.array, "location", None)])))
    (files, name), parts, held = located(data), [], 0
    for number, file in enumerate(files):
        load = partial(open_file, file, name, decimal=cutting.decimal)
        one = load(spool=spool and spool / str(number))
        if scipy.sparse.issparse(one.array):
            require_small(file, 8.0 * np.prod(one.array.shape), "Save it as a zarr store")
            one = one._replace(array=one.array.toarray())
        elif type(one.array) is np.ndarray and (held := held + one.array.nbytes) > _MOST_HELD:
            # A curve is small, and its scale must be seen.
            kept = not number or one.array.shape[1:] == (2,)
            one = one if kept else one._replace(array=Reloaded(load, one.array))
        parts.append(_cut(one, cutting, file, among_others=len(files) > 1))
    found = parts[0] if len(parts) == 1 else _joined(parts, files)
    return found._replace(files=tuple(files))


def _cut(one: Opened, cutting: Cutting, label: Any, among_others: bool = False) -> Source:
    array, shape = one.array, one.array.shape
    if cutting.patches or cutting.window:
        return Source(_sliding(array, cutting, label))
    if cutting.feature_axis is not None:
        features = _feature_axes(one, cutting.feature_axis, label)
        if len(shape) != 2 or len(features) != 1:
            along = one.axes[features[0]] if one.axes and len(features) == 1 else NAMELESS
            return Source(Unfolded(array, features), False, (NAMELESS, along))
        cutting = Cutting(sample_axis=1 - features[0])
    elif among_others and (sample := _one_sample(one)):
        name = Axis("file", np.array([Path(str(label)).name], object))
        return Source(Unfolded(sample[0], range(sample[0].ndim)), False, (name, sample[1]))
    if len(shape) > 2:
        raise InputError(f"{label} must be a matrix, but the shape is {shape}. {_CUBE}")
    rows, columns = one.axes if one.axes and len(shape) == 2 else (NAMELESS, NAMELESS)
    if cutting.sample_axis:
        return Source(array, True, (columns, rows))
    return Source(array, False, (rows, columns))


def _one_sample(one: Opened) -> tuple[Any, Axis] | None:
    """Its values and their labels, if a file holds a picture, a vector, or a curve."""
    import pandas as pd

    long = [axis for axis, side in enumerate(one.array.shape) if side > 1]
    if one.is_picture or len(long) == 1:
        return one.array, one.axes[long[0]] if one.axes else NAMELESS
    if type(one.array) is np.ndarray and one.array.shape[1:] == (2,) and len(one.array) >= 8:
        scale = pd.Index(one.array[:, 0])
        if scale.is_unique and (scale.is_monotonic_increasing or scale.is_monotonic_decreasing):
            return one.array[:, 1], Axis(None, scale)
    return None


def _feature_axes(one: Opened, given: Any, label: Any) -> list[int]:
    """Each is given by its number or by its name."""
    ndim = len(one.array.shape)
    known: dict[Any, int] = {axis: axis % ndim for axis in range(-ndim, ndim)}
    known |= {axis.name: n for n, axis in enumerate(one.axes or ()) if isinstance(axis.name, str)}
    wanted = list(given) if isinstance(given, list | tuple) else [given]
    if not wanted or len({known[axis] for axis in wanted if axis in known}) < len(wanted):
        names = [name for name in known if isinstance(name, str)] or f"0 to {ndim - 1}"
        raise InputError(f"feature_axis is {given!r}, but the axes of {label} are {names}.")
    return [known[axis] for axis in wanted]


def _sliding(array: Any, cutting: Cutting, label: Any) -> Sliding:
    size, axes = (cutting.patches, 2) if cutting.patches else (cutting.window or 0, 1)
    if len(array.shape) - axes not in (0, 1):
        form = "(height, width)" if axes == 2 else "(time,)"
        raise InputError(f"{label} has shape {array.shape}, not {form} with or without channels.")
    if axes == 1 and len(array.shape) == 2 and (cutting.sample_axis or array.shape[0] == 1):
        array = Unfolded(array, [0])
    return Sliding(array, size, cutting.stride or 1, axes)


def _joined(parts: list[Source], files: list[Folder]) -> Source:
    import pandas as pd

    arrays = [Unfolded(part.array, [0]) if part.transposed else part.array for part in parts]
    features = parts[0].axes[1]
    for array, part, file in zip(arrays, parts, files, strict=True):
        if array.shape[1:] != arrays[0].shape[1:] or len(array.shape) != 2:
            raise InputError(
                f"{file} gives samples of shape {array.shape[1:]}, and {files[0]} of shape "
                f"{arrays[0].shape[1:]}. Remove one, check sample_axis, or cut them with --patches "
                "or --window."
            )
        require_same_features(part.axes[1], features, f"{file} and {files[0]}")
    indexes, samples = [part.axes[0].index for part in parts], NAMELESS
    if all(index is not None for index in indexes):
        samples = Axis(parts[0].axes[0].name, pd.Index(np.concatenate(indexes)))
    return Source(Joined(arrays), False, (samples, features))


def require_same_features(found: Axis, expected: Axis, whose: str) -> None:
    """Columns in another order would give a wrong answer, and no other sign of it."""
    # pandas numbers the columns that have no names.
    if any(
        axis.index is None or is_instance(axis.index, "pandas", "RangeIndex")
        for axis in (found, expected)
    ):
        return
    for position, (one, other) in enumerate(zip(found.index, expected.index, strict=False)):
        numbers = isinstance(one, Real) and isinstance(other, Real)
        if not (math.isclose(one, other, rel_tol=1e-6) if numbers else str(one) == str(other)):
            raise InputError(
                f"The features of {whose} differ: number {position} is {one!r} in the first, and "
                f"{other!r} in the second."
            )
