"""A result store's arrays as `.npz`, `.mat` or `.csv`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from daskamp.errors import InputError
from daskamp.storage.folders import PathLike
from daskamp.storage.formats.base import MOST_WHOLE
from daskamp.storage.formats.zarrs import ZarrArray
from daskamp.storage.labels import read_axis
from daskamp.storage.results import Result
from daskamp.storage.single_files import checked_file, drafted, write_sheet
from daskamp.storage.views import whole

ENDINGS = ".npz", ".mat", ".csv"
_MAIN = "components", "codes", "row_factors", "data"
_SCALARS = "noise_var", "method", "stop_reason"


def export(
    result: Result, path: PathLike, members: Sequence[str] | None, overwrite: bool
) -> list[str]:
    target, held = checked_file(path, ENDINGS, overwrite, [result.folder]), result.arrays
    kind, members = target.suffix.lower(), [members] if isinstance(members, str) else members
    for name in set(members or ()) - set(held):
        raise InputError(f"{result.folder} has no member {name!r}. It has {', '.join(held)}.")
    if kind == ".csv":
        names = list(members or [next(filter(held.__contains__, _MAIN))])
        if len(names) > 1:
            raise InputError("A CSV file holds one member. Export each to a file of its own.")
        write_sheet(target, _frames(result, names[0]))
        return names
    names = list(members or held)
    if sum(result.whole(name).nbytes for name in names) > MOST_WHOLE:
        raise InputError(
            f"These members are over {MOST_WHOLE >> 30} GiB, the most that is written as {kind}. "
            "Name fewer with --member, export to CSV, or open the store with xarray or zarr."
        )
    arrays = {name: _values(result, name, kind) for name in names}
    arrays |= {name: result.attrs[name] for name in _SCALARS if name in result.attrs}
    with drafted(target) as draft, draft.open("wb") as file:
        if kind == ".mat":
            scipy.io.savemat(file, arrays, oned_as="column")
        else:
            np.savez(file, allow_pickle=False, **arrays)
    return names


def _values(result: Result, name: str, kind: str) -> Any:
    values = whole(ZarrArray(result.whole(name), result.folder / name))
    if values.dtype.kind not in "TO":
        return values
    return np.array(values.tolist(), object if kind == ".mat" else str)  # a cell array, for MATLAB


def _frames(result: Result, name: str) -> Iterator[Any]:
    """A row for each of its first axis, labelled in the first column. Complex parts are apart."""
    stored = result.whole(name)
    array, dimensions = ZarrArray(stored, result.folder / name), stored.metadata.dimension_names
    rows, *across = (
        pd.RangeIndex(side) if (index := read_axis(result, dimension).index) is None else index
        for dimension, side in zip(dimensions, array.shape, strict=True)
    )
    columns = list(across[0]) if across else [name]
    for start in range(0, len(rows), array.chunks[0]):
        some = slice(start, start + array.chunks[0])
        values = array[(some, *[slice(None)] * len(across))].reshape(len(rows[some]), -1)
        frame = pd.DataFrame(values.real, columns=columns)
        if np.iscomplexobj(values):
            frame = frame.add_suffix(" real").join(
                pd.DataFrame(values.imag, columns=columns).add_suffix(" imag")
            )
        frame.insert(0, dimensions[0], rows[some], allow_duplicates=True)
        yield frame
