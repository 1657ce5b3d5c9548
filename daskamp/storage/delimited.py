"""Delimited text as people save it. A reading that is in doubt is refused, with its line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.storage.folders import Folder

Record = tuple[int, list[str]]  # the line on which it starts, and its cells

_DELIMITERS = "\t;,|: "  # in order of trust; a colon counts only if it is doubled
_HEAD, _BATCH_BYTES, _BATCH_RECORDS = 300, 2**23, 2**17
MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"])
_LIKE_A_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234


def _written_with(mark: str) -> str:
    """The pattern of a number with this decimal mark, and perhaps groups of thousands."""
    grouped = r"[1-9]\d{0,2}([" + {".": ",", ",": "."}[mark] + "' \u00a0\u202f]" + r"\d{3})+"
    return rf"^[-+]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


class Delimited:
    """A table of `width` columns, under `names` if it has a header. Titles are passed over."""

    def __init__(
        self, location: Folder, least_width: int = 1, decimal: str | None = None,
        usual_names: Sequence[str] = (), positional: bool = False,
    ) -> None:  # fmt: skip
        """`usual_names` tell a header in a table that has no column of numbers.

        In a `positional` table, such as a matrix, an empty column keeps its place.
        """
        self.location, self._decimal = location, decimal
        self._marks: dict[int, str] = {}
        self.delimiter, head, self._cells = self._split(least_width)
        start = _first_data(head, self._cells, usual_names)
        if start == len(head):
            raise InputError(f"{location} has a header but no data.")
        self._first_line, above = head[start][0], head[start - 1][1] if start else []
        header = above if sum(map(bool, above)) >= max(least_width, 2) else []
        header = (header + [""] * self._cells)[: self._cells] if header else []
        counting = self._cells > 2 and head[start][1] == list(map(str, range(self._cells)))
        if counting and not (header or positional):
            raise InputError(
                f"{location}, line {self._first_line}: 0, 1, 2 may be data, or the numbers of the "
                "columns. Delete it, or put a line of names above it."
            )
        # Columns with nothing in them are margins, or the middle of a doubled delimiter.
        rows = [header] + [cells for _, cells in head[start:]]
        self._used = [n for n in range(self._cells) if any(any(row[n : n + 1]) for row in rows)]
        if positional and self.delimiter != ":":
            self._used = list(range(self._used[0], self._used[-1] + 1))
        self._margins = sorted({*range(self._cells)} - {*self._used}) if positional else []
        self.width = len(self._used)
        self.names = [header[n] for n in self._used] if header else None

    @contextmanager
    def _opened(self, mode: str, **options: Any) -> Iterator[Any]:
        files, path = fsspec.url_to_fs(self.location.location)
        try:
            with files.open(path, mode, compression="infer", **options) as file:
                yield file
        except UnicodeError:
            raise InputError(f"{self.location} is not UTF-8 text. Save it as UTF-8 CSV.") from None
        except (csv.Error, EOFError) as error:
            raise InputError(f"{self.location} cannot be read as a table: {error}.") from None

    def _records(self, delimiter: str) -> Iterator[Record]:
        """Those that are not blank."""
        with self._opened("rt", encoding="utf-8-sig", newline="") as file:
            lines = map(str.strip, file) if delimiter == " " else file
            reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield line, cells
                line = reader.line_num + 1

    def _split(self, least_width: int) -> tuple[str, list[Record], int]:
        """The delimiter, the first records, and the cells in most of them."""
        for delimiter in _DELIMITERS:
            if not (head := list(islice(self._records(delimiter), _HEAD))):
                raise InputError(f"{self.location} is empty.")
            [(cells, count)] = Counter(len(row) for _, row in reversed(head)).most_common(1)
            doubled = delimiter != ":" or not any(head[-1][1][1::2])
            if cells >= max(least_width, 2) and 2 * count >= len(head) and doubled:
                return delimiter, head, cells
        head = list(islice(self._records("\t"), _HEAD))
        if least_width > 1:
            raise InputError(
                f"{self.location}, line {head[0][0]}: {' '.join(head[0][1])[:60]!r} does not start "
                f"a table of at least {least_width} columns. Separate them with commas or tabs."
            )
        return "\t", head, 1

    def _data(self) -> Iterator[Record]:
        for line, cells in self._records(self.delimiter):
            if line < self._first_line:
                continue
            if len(cells) < self._cells or any(cells[self._cells :]):
                raise InputError(
                    f"{self.location}, line {line}: {self.delimiter.join(cells)[:60]!r} has "
                    f"{len(cells)} cells, and the other lines {self._cells}. Correct or delete "
                    "it, and put quotes around a cell that holds the delimiter."
                )
            yield line, cells

    def batches(self, columns: Sequence[int]) -> Iterator[list[Any]]:
        """These columns as Arrow arrays of text, for some lines at a time."""
        for cells in self._batches([self._used[column] for column in columns] + self._margins):
            for margin, stray in zip(self._margins, cells[len(columns) :], strict=True):
                if pc.max(pc.binary_length(stray)).as_py():
                    raise InputError(
                        f"{self.location}: column {margin + 1} is empty in the first {_HEAD} "
                        "lines, but not later. Give it a name in a header."
                    )
            yield cells[: len(columns)]

    def _batches(self, wanted: list[int]) -> Iterator[list[Any]]:
        done = 0
        for batch in self._regular_batches():
            if batch is None:
                break
            done += len(batch[0])
            yield [batch[column] for column in wanted]
        else:
            return
        rest = islice(self._data(), done, None)
        while records := list(islice(rest, _BATCH_RECORDS)):
            yield [pa.array([cells[column] for _, cells in records]) for column in wanted]

    def _regular_batches(self) -> Iterator[list[Any] | None]:
        """Quickly, for as long as every line is plain. None means that the rest are not."""
        names = list(map(str, range(self._cells)))
        if self.delimiter == " ":
            yield None
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BATCH_BYTES,
            skip_rows=self._first_line - 1,
            column_names=names,
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True)
        text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with self._opened("rb") as file:
            try:
                for batch in pyarrow.csv.open_csv(file, reading, parsing, text):
                    cells = [pc.utf8_trim_whitespace(column) for column in batch.columns]
                    # Arrow does not see a quote that comes after a space.
                    if any(pc.any(pc.starts_with(column, '"')).as_py() for column in cells):
                        yield None
                    filled = sum(pc.binary_length(column).to_numpy() for column in cells) > 0
                    yield cells if np.all(filled) else [column.filter(filled) for column in cells]
            except pa.ArrowInvalid:
                yield None

    def refusal(self, column: int, cell: str, why: str) -> InputError:
        """Names the first line that has this cell in this column."""
        found = (line for line, cells in self._data() if cells[self._used[column]] == cell)
        name = (self.names and self.names[column]) or column + 1
        return InputError(
            f"{self.location}, line {next(found, '?')}, column {name}: {cell[:60]!r} {why}"
        )

    def numbers(self, column: int, cells: Any) -> Array:
        """A batch's cells in double precision, with NaN where they are missing."""
        coded = pc.dictionary_encode(cells)
        written = coded.dictionary
        text = pc.replace_substring(written, "−", "-")
        missing = pc.is_in(pc.utf8_lower(text), MISSING)
        mark = self._decimal or self._mark(column, text.filter(pc.invert(missing)))
        valid = pc.or_(missing, pc.match_substring_regex(text, _written_with(mark)))
        digits = pc.replace_substring_regex(text, rf"[^-+\deE{mark}]", "")
        digits = pc.if_else(
            pc.and_not(valid, missing), pc.replace_substring(digits, ",", "."), None
        )
        values = pc.cast(digits, pa.float64()).to_numpy(zero_copy_only=False)
        if (bad := ~valid.to_numpy(zero_copy_only=False) | np.isinf(values)).any():
            why = f"is not a finite number such as 3{mark}5. Correct it, or leave the cell empty."
            raise self.refusal(column, written[int(bad.argmax())].as_py(), why)
        return values[coded.indices.to_numpy()]

    def _mark(self, column: int, text: Any) -> str:
        """The decimal mark, which the first number that reads only one way settles."""
        if column not in self._marks:
            point, comma = (pc.match_substring_regex(text, _written_with(mark)) for mark in ".,")
            if (first := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
                self._marks[column] = "." if point[first].as_py() else ","
            else:
                for cell in text.filter(pc.match_substring_regex(text, _EITHER_WAY)).to_pylist():
                    if "," in cell or self.delimiter == ";":
                        raise self.refusal(
                            column,
                            cell,
                            "may have a decimal mark or a mark for thousands. Name the decimal "
                            "mark with --decimal (decimal= in Python).",
                        )
        return self._marks.get(column, ".")


def _first_data(head: list[Record], width: int, usual_names: Sequence[str]) -> int:
    """The position of the first record that is neither a title nor the header."""
    rows = [cells for _, cells in head]
    numbers = [{n for n, cell in enumerate(row) if _LIKE_A_NUMBER.fullmatch(cell)} for row in rows]
    counts = Counter(column for found in numbers[len(rows) // 2 :] for column in found)
    numeric = {column for column, count in counts.items() if 4 * count > len(rows)}
    full = [n for n, row in enumerate(rows) if len(row) >= width and sum(map(bool, row)) > 1]
    start = next((n for n in full if numeric <= numbers[n]), full[0] if full else 0)
    later = {row[0] for row in rows[start + 1 :]}
    if not numeric:
        first = rows[start][0]
        named = first.casefold().startswith(tuple(usual_names)) and not re.search(r"\d", first)
        return start + (named and first not in later)

    def is_data(n: int) -> bool:
        """A faulty line of data must not pass for a header, and be lost."""
        recurs = rows[n][0] in later - {""} and rows[n] not in rows[start:]
        return sum(map(bool, rows[n])) > 1 and (bool(numeric & numbers[n]) or recurs)

    while start and is_data(start - 1):
        start -= 1
    return start + _heads_an_index(rows[start:])


def _heads_an_index(rows: list[list[str]]) -> bool:
    """Whether the first row is a header of numbers, as its corner shows: `time,400,405`."""
    corner, labels = rows[0][0], [row[0] for row in rows[1:]]
    if len(labels) < 3 or not all(rows[0][1:] + labels) or _LIKE_A_NUMBER.fullmatch(corner):
        return False
    try:
        rising = np.diff([float(label.replace(",", ".")) for label in labels]) > 0
    except ValueError:
        return not corner and len(set(labels)) == len(labels)
    return bool(rising.all())
