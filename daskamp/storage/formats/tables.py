"""Tables of samples, with a column for each feature: delimited text, Parquet and data frames."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.delimited import MISSING, Delimited
from daskamp.storage.folders import Folder
from daskamp.storage.formats.base import Opened, require_small
from daskamp.storage.labels import Axis

# A first column of numbers under one of these names tells the rows apart, and is no feature.
_INDEX = re.compile(
    r"(unnamed: 0|#|no\.?|nr\.?|index|idx|row|sample|snapshot|frame|time(stamp)?|t|date|"
    r"(.*[ _])?id)?( ?[(\[].*)?",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|avg):?", re.IGNORECASE)
_LEAST_SCALE = 4  # numbers in a first row, for it to pass as a header of wavelengths or the like


def _is_scale(rows: Array) -> Array:
    """Which rows rise or fall in nearly even steps."""
    steps = np.diff(rows, axis=1)
    typical = np.median(steps, 1, keepdims=True)
    return np.asarray((abs(steps - typical) < 0.3 * abs(typical)).all(1))


def delimited(
    path: Path, name: str, decimal: str | None = None, spool: Path | None = None
) -> Opened:
    """With a `spool`, the numbers go to that file and not to memory, so any size will do."""
    way_out = "Turn it into a zarr store with `daskamp convert`, which takes any size"
    require_small(path, 0 if spool else path.stat().st_size, way_out)
    table = Delimited(Folder.at(path), decimal=decimal, positional=True)
    batches = table.batches(range(table.width))
    first, names = next(batches), table.names
    indexed = table.width > 1 and (
        _is_text(first[0]) or bool(names and _INDEX.fullmatch(names[0].strip()))
    )
    # A column of remarks is no feature. One with any digit might be, so it must read as numbers.
    used = [n for n in range(indexed, table.width) if not _is_remark(first[n])] or [table.width - 1]
    labels, ids, blocks, size = names and [names[n] for n in used], [], [], 0
    for cells in chain([first], batches):
        block = np.column_stack([table.numbers(n, cells[n]) for n in used])
        if indexed and _TOTAL.fullmatch(last := cells[0][-1].as_py()):
            raise table.refusal(0, last, "seems to sum up the other rows. Delete that line.")
        ids += cells[:indexed]
        if not names and not size and _starts_with_scale(block):
            labels, block = [f"{value:.15g}" for value in block[0]], block[1:]
            ids[:] = [part[1:] for part in ids]
        require_small(path, (size := size + block.nbytes) * (not spool), way_out)
        if spool:
            with spool.open("ab") as file:
                block.tofile(file)
        else:
            blocks.append(block)
    values = (
        np.memmap(spool, float, "r").reshape(-1, block.shape[1]) if spool else np.vstack(blocks)
    )
    rows = _parsed(pa.chunked_array(ids).to_pandas()) if indexed else None
    columns = _parsed(pd.Series(labels)) if labels else None
    return Opened(
        values, (Axis(names[0] if names and indexed else None, rows), Axis(None, columns))
    )


def _is_text(cells: Any) -> bool:
    written = pc.match_substring_regex(
        cells, r"^(|n/?a|nan|[-+−]?[\d.,' ]+(e[-+]?\d+|[a-z%€$]{1,3})?)$", ignore_case=True
    )
    return bool(pc.mean(written).as_py() < 0.5)


def _is_remark(cells: Any) -> bool:
    worded = pc.any(pc.match_substring_regex(cells, r"\pL{2}")).as_py()
    missing = pc.all(pc.is_in(pc.utf8_lower(cells), MISSING)).as_py()
    return bool(
        worded and not missing and not pc.any(pc.match_substring_regex(cells, r"\d")).as_py()
    )


def _starts_with_scale(block: Array) -> bool:
    if len(block) < 3 or block.shape[1] < 2:
        return False
    counts = np.array_equal(block[0], np.arange(block.shape[1]))  # as pandas names columns
    rises = _is_scale(block[:200])
    fractions = (block[1:] % 1 > 0).any()
    return bool(
        (counts and fractions)
        or (block.shape[1] >= _LEAST_SCALE and rises[0] and rises[1:].mean() < 0.1)
    )


def _parsed(labels: Any) -> Any:
    """As numbers, if they all are and nothing would be lost, as the zeros of 007 would."""
    numbers = pd.to_numeric(labels, errors="coerce")
    padded = labels.str.match(r"0\d|\d{16}").any()
    return pd.Index(labels if numbers.isna().any() or padded else numbers).rename(None)


def _first_feature(source: Any, kinds: Sequence[tuple[Any, bool]]) -> int:
    """Where they start, from each column's name and whether it holds numbers."""
    first = int(len(kinds) > 1 and (not kinds[0][1] or bool(_INDEX.fullmatch(str(kinds[0][0])))))
    for name, numeric in kinds[first:]:
        if not numeric:
            raise InputError(
                f"In {source}, the column {name!r} does not hold numbers. Only the first may label "
                "the rows. Convert it or remove it."
            )
    return first


class ParquetArray:
    """Read a row group at a time."""

    ndim = 2

    def __init__(self, path: Path, file: Any, names: list[str]) -> None:
        self._path, self._names = path, names
        heights = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
        self._starts = np.cumsum([0, *heights])
        self.shape, self.chunks = (sum(heights), len(names)), (max(heights, default=1), 1)
        kinds = {file.schema_arrow.field(name).type.to_pandas_dtype() for name in names}
        self.dtype = np.result_type(*kinds, np.float32)

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        rows, names = range(self.shape[0])[index[0]], self._names[index[1]]
        first, last = np.searchsorted(self._starts, [rows.start, rows.stop - 1], "right") - 1
        try:
            with pyarrow.parquet.ParquetFile(self._path, page_checksum_verification=True) as file:
                table = file.read_row_groups(range(first, last + 1), names, use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self._path}: row group {first} is damaged ({error}).") from None
        table = table.slice(rows.start - self._starts[first], len(rows))
        return np.array([column.to_numpy() for column in table.columns], self.dtype).T


def parquet(path: Path, name: str) -> Opened:
    with pyarrow.parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        index = [each for each in saved if isinstance(each, str)]
        numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        kinds = [
            (field.name, any(test(field.type) for test in numeric))
            for field in schema
            if field.name not in index
        ]
        first, names = _first_feature(path, kinds), [each for each, _ in kinds]
        rows = Axis(None, None)
        for label in (index + names[:first])[:1]:
            values = pd.Index(file.read([label])[0].to_pandas()).rename(None)
            rows = Axis(None if label.startswith("__") else label, values)
        columns = Axis(None, _parsed(pd.Series(names[first:])))
        return Opened(ParquetArray(path, file, names[first:]), (rows, columns))


def frame(data: Any) -> Opened:
    """A pandas or dask table. All its columns are features."""
    for name, dtype in data.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise InputError(
                f"The column {name!r} does not hold numbers, but has the type {dtype}. Convert it, "
                "drop it, or make it the index."
            )
    kinds = (
        getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) for dtype in data.dtypes
    )
    dtype, columns = np.result_type(*kinds, np.float32), Axis(data.columns.name, data.columns)
    if not isinstance(data, pd.DataFrame):
        return Opened(data.astype(dtype).to_dask_array(lengths=True), (Axis(None, None), columns))
    return Opened(
        data.to_numpy(dtype, na_value=np.nan), (Axis(data.index.name, data.index), columns)
    )
