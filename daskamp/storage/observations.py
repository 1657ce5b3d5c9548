"""Observed entries from a table, a file or a matrix, a piece at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import scipy.sparse

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import is_instance
from daskamp.storage import ids
from daskamp.storage.delimited import Delimited
from daskamp.storage.files import located, reader_of
from daskamp.storage.folders import Folder
from daskamp.storage.matrices import open_matrix
from daskamp.storage.samples import Samples, working_dtype
from daskamp.storage.sources import Cutting

_AT_ONCE = 2**20  # entries
_MOST_COLUMNS = 12  # of a table whose first three are taken without being named
_VALUE_NAMES = {"rating", "ratings", "value", "score", "stars"}
_ID_NAMES = "user", "row", "customer", "item", "id"
_ROUNDED_ID = r"^\d([.,]\d+)?E\+\d+$"  # as a spreadsheet shows a long number
_FRACTION = r"^-?\d*\.\d*[1-9]\d*$|e[-+]\d"
_WIDE = " For a matrix, pass an array with NaN, such as frame.to_numpy(), or use daskamp convert."


class Piece(NamedTuple):
    """Each entry's row is `row_ids[rows]`, and likewise its column."""

    row_ids: Array
    column_ids: Array
    rows: Array
    columns: Array
    values: Array


class Observations:
    """`columns` names a table's row ids, column ids and values. `pairs` have no values."""

    def __init__(
        self, data: Any, columns: Sequence[str | int] | None = None, decimal: str | None = None,
        pairs: bool = False,
    ) -> None:  # fmt: skip
        Cutting(decimal=decimal)  # which checks it
        self._named, self._needed = columns, 3 - pairs
        self.files: Sequence[Folder] = ()
        self.shape: tuple[int, int] | None = None  # of a matrix whose ids are positions
        self._source = source = self._open(data, decimal)
        self.from_text = isinstance(source, Delimited)
        if isinstance(source, Samples) or scipy.sparse.issparse(source):
            if columns is not None or len(source.shape) != 2:
                raise InputError("A matrix needs two axes, and has no columns to name.")
            labelled = isinstance(source, Samples) and any(
                side is not None for side in _labels(source)
            )
            self.shape = None if labelled else source.shape
            self.files = self.files or getattr(source, "files", ())
        elif self.from_text:
            self._chosen = self._choose(source.names or [None] * source.width)
        else:
            names = source.columns if hasattr(source, "iloc") else source.schema.names
            self._chosen = self._choose(list(names))

    def _open(self, data: Any, decimal: str | None) -> Any:
        frame = isinstance(data, pd.DataFrame) or is_instance(data, "dask.dataframe", "DataFrame")
        if frame or scipy.sparse.issparse(data):
            return data
        if isinstance(data, pa.Table):
            return data.to_pandas()
        if not isinstance(data, str | os.PathLike):
            return Samples.open(data)
        folder = Folder.at(data)
        self.files = located(data)[0]
        system, path = fsspec.url_to_fs((first := self.files[0]).location)
        inside = [] if folder.local else first.names()
        if "tables.parquet" in map(reader_of, [path, *inside]):
            paths = [fsspec.url_to_fs(file.location)[1] for file in self.files]
            try:
                return pyarrow.dataset.dataset(
                    paths if paths[1:] else path, format="parquet", filesystem=system
                )
            except (ValueError, KeyError) as error:
                raise InputError(f"{data} cannot be read: {error}") from None
        if reader_of(path) not in (None, "tables.delimited") or system.isdir(path):
            return open_matrix(data, "data")
        self._tables = [Delimited(file, self._needed, decimal, _ID_NAMES) for file in self.files]
        for table in self._tables:
            if (table.names, table.width) != (self._tables[0].names, self._tables[0].width):
                raise InputError(f"{table.location} does not have the columns of {first}.")
        return self._tables[0]

    def _choose(self, names: list[Any]) -> list[int]:
        """The positions of the columns to read."""
        shown = names if any(names) else f"{len(names)}, numbered from 0"
        fix = f"with --columns ROW,COLUMN,VALUE (columns= in Python). Its columns are {shown}."
        if self._named is not None:
            known = {**{n: n for n in range(len(names))}, **{one: n for n, one in enumerate(names)}}
            chosen = [known[name] for name in self._named if name in known]
            if not len(self._named) == len(set(chosen)) == self._needed:
                raise InputError(f"{self._named!r} are not three of the table's. Name them {fix}")
            return chosen
        first = int(names[0] in ("", "Unnamed: 0")) if names else 0  # an index that was saved too
        if len(names) < first + self._needed:
            raise InputError(
                f"A table needs columns of row ids, column ids and values, but has only {shown}."
            )
        values = [n for n, name in enumerate(names) if str(name).casefold() in _VALUE_NAMES]
        if len(names) > _MOST_COLUMNS or (values and min(values) < first + 2) or (
            values and self._needed == 3 and first + 2 not in values
        ):  # fmt: skip
            raise InputError(
                f"The table does not seem to start with row ids, column ids and values. Name "
                f"them {fix[:400]}{_WIDE}"
            )
        return list(range(first, first + self._needed))

    def __iter__(self) -> Iterator[Piece]:
        return self.pieces(map)

    def pieces(self, mapper: Callable[..., Iterator[Any]]) -> Iterator[Piece]:
        """Missing values are left out. `mapper` works as `map` does, perhaps on threads."""
        source, empty = self._source, True
        if isinstance(source, Samples):
            parts = _of_array(source)
        elif self.shape:
            parts = _of_sparse(source.tocoo())
        else:
            parts = self._of_text() if self.from_text else self._of_frames()
        for piece in filter(None, mapper(_piece, parts)):
            empty = False
            yield piece
        if empty:
            raise InputError("The data hold no observed entries.")

    def _of_text(self) -> Iterator[Sequence[Any]]:
        for table, cells in (
            (one, cells) for one in self._tables for cells in one.batches(self._chosen)
        ):
            coded = [pc.dictionary_encode(column) for column in cells[:2]]
            for column, part in zip(self._chosen, coded, strict=False):
                self._check_ids(column, part.dictionary)
            values = [table.numbers(self._chosen[2], cells[2])] if cells[2:] else []
            yield *(part.to_pandas().array for part in coded), *values

    def _check_ids(self, column: int, cells: Any) -> None:
        faults = {"^$": "is not an id. Fill it in, or delete the line."}
        faults[_ROUNDED_ID] = "is a rounded id. Save the ids as text."
        numbers = pc.all(pc.match_substring_regex(cells, r"^[-+\d.,eE]*$")).as_py()
        if numbers and self._named is None:
            faults[_FRACTION] = (
                "does not look like an id. Name the columns of row ids, column ids and values with "
                "--columns (columns= in Python), or save a matrix as a .npy file."
            )
        for pattern, why in faults.items():
            if len(odd := cells.filter(pc.match_substring_regex(cells, pattern))):
                raise self._source.refusal(column, odd[0].as_py(), why)

    def _frames(self) -> Iterator[Any]:
        source = self._source
        if isinstance(source, pd.DataFrame):
            for start in range(0, len(source), _AT_ONCE):
                yield source.iloc[start : start + _AT_ONCE, self._chosen]
        elif hasattr(source, "to_delayed"):
            for part in source.iloc[:, self._chosen].to_delayed():
                yield part.compute()
        else:
            names = [source.schema.names[column] for column in self._chosen]
            try:
                # A scan of the whole would read far ahead.
                for part in (
                    x for file in source.get_fragments() for x in file.split_by_row_group()
                ):
                    for batch in part.to_batches(source.schema, names, batch_size=_AT_ONCE):
                        yield batch.to_pandas(ignore_metadata=True)
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(f"{self.files[0]} cannot be read: {error}") from None

    def _of_frames(self) -> Iterator[Sequence[Any]]:
        for frame in self._frames():
            rows, columns, *values = (frame.iloc[:, n] for n in range(self._needed))
            yield rows.array, columns.array, *map(_numbers, values)


def _numbers(column: Any) -> Array:
    column = column.infer_objects()
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biufc":
        raise InputError(
            f"The values must be numbers, but the column {column.name!r} has the type "
            f"{column.dtype}. Convert it with pandas.to_numeric, or name another with columns=."
        )
    return column.to_numpy(working_dtype(dtype), na_value=np.nan)


def _of_sparse(matrix: Any) -> Iterator[Sequence[Any]]:
    for start in range(0, matrix.nnz, _AT_ONCE):
        rows, columns, values = (
            part[start : start + _AT_ONCE] for part in (matrix.row, matrix.col, matrix.data)
        )
        yield rows, columns, values.astype(working_dtype(values.dtype))


def _of_array(samples: Samples) -> Iterator[Sequence[Any]]:
    """In regions of whole chunks."""
    (length, breadth), (height, width) = samples.shape, samples.chunks
    width = min(width * max(_AT_ONCE // (height * width), 1), breadth)
    height *= max(_AT_ONCE // (height * width), 1)
    labels = _labels(samples)
    for top in range(0, length, height):
        for left in range(0, breadth, width):
            block = samples.read(slice(top, top + height), slice(left, left + width))
            rows, columns = np.divmod(seen := np.flatnonzero(block == block), block.shape[1])
            sides = zip((rows + top, columns + left), labels, strict=True)
            yield *(at if names is None else names[at] for at, names in sides), block.ravel()[seen]


def _labels(samples: Samples) -> list[Any]:
    """Each side's coordinates, if they can be ids: distinct whole numbers, or distinct text."""
    indexes = (axis.index for axis in samples.axes)
    return [
        np.asarray(index)
        if index is not None and index.inferred_type in ("integer", "string") and index.is_unique
        else None
        for index in indexes
    ]


def _piece(part: Sequence[Any]) -> Piece | None:
    rows, columns, *given = part
    values = given[0] if given else np.zeros(len(rows))
    if (missing := np.isnan(values)).any():
        rows, columns, values = rows[~missing], columns[~missing], values[~missing]
    if not len(values):
        return None
    (i, row_ids), (j, column_ids) = (
        pd.factorize(side, use_na_sentinel=False) for side in (rows, columns)
    )
    row_ids = ids.checked(row_ids, "row", _WIDE)
    column_ids = ids.checked(column_ids, "column", _WIDE)
    most = np.finfo(values.dtype).max ** 0.5 / 1e3  # its variance must be finite too
    if abs(values[worst := abs(values).argmax()]) > most:
        raise InputError(
            f"The value at row {row_ids.item(i[worst])!r}, column {column_ids.item(j[worst])!r} is "
            f"{values[worst]}: it must be finite, and no larger than {most:.0e}."
        )
    return Piece(row_ids, column_ids, i.astype(np.int32), j.astype(np.int32), values)
