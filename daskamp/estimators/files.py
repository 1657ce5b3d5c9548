"""`daskamp.read` and `daskamp.export`."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from daskamp.engine.reading import Reading
from daskamp.storage import exporting
from daskamp.storage.folders import PathLike
from daskamp.storage.labels import labelled
from daskamp.storage.results import Result
from daskamp.storage.samples import Samples
from daskamp.storage.sources import Cutting


def read(
    source: Any, *, sample_axis: int = 0, feature_axis: Any = None, patches: int | None = None,
    window: int | None = None, stride: int | None = None, decimal: str | None = None,
) -> Any:  # fmt: skip
    """Samples from a file, a folder, a pattern or an array, as a lazy `xarray.DataArray`.

    Parameters
    ----------
    sample_axis : 1 if the samples, or the times of a recording, are columns.
    feature_axis : of an array of any shape, the axis or axes that make a sample, by number or name.
    patches : cut images into squares of this side, each without its mean.
    window : cut recordings into windows of this many times.
    stride : the step between patches or windows; 1 by default.
    decimal : "." or ",", the decimal mark of delimited text where that is in doubt.
    """
    cutting = Cutting(sample_axis, feature_axis, patches, window, stride, decimal)
    samples = Samples.open(source, cutting)
    return labelled(samples.lazy(Reading.in_rows(samples, 1).regions.block), samples.axes)


def export(
    result: Any, path: PathLike, members: Sequence[str] | None = None, overwrite: bool = False
) -> list[str]:
    """Write a result, or its store, as `.npz`, `.mat` or `.csv`. Returns the members written.

    `members` are arrays of the store. By default all are written, or to CSV the main one.
    """
    if isinstance(result, str | os.PathLike):
        return exporting.export(Result(result), path, members, overwrite)
    with TemporaryDirectory() as folder:
        result.save(Path(folder, "result"))
        return export(Path(folder, "result"), path, members, overwrite)
