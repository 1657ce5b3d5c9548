"""The observed entries, cut into blocks of whole rows and kept in the state."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from daskamp.arrays import Array
from daskamp.solvers.contract import Layout, State

BLOCK_ENTRIES = 2**18
TILE_ROWS = 1024
_PROBED = 8192  # entries that stand for them all
_MOST_BLOCK_ENTRIES = 2**20
_ROW_COST = 8  # a row's own work and memory, in entries
_ENTRIES_A_COLUMN = 16  # in a block, so that its sums over columns cost little beside it


class Entries(NamedTuple):
    """Rows are numbered from the block's first."""

    rows: Array
    columns: Array
    values: Array

    def in_order(self) -> "Entries":
        """By tile of rows, then by column: the tile stays in cache while the columns stream by."""
        tile, row = np.divmod(self.rows.astype(np.int64), TILE_ROWS)
        keys = (tile * 2**31 + self.columns) * TILE_ROWS + row
        order = np.argsort(keys)
        same = np.diff(keys[order]) == 0
        tied = np.append(same, False) | np.append(False, same)  # pairs that occur twice
        order[tied] = (some := order[tied])[np.lexsort((self.values[some], keys[some]))]
        return Entries(*(part[order] for part in self))

    def columns_by_row(self) -> Array:
        return np.sort(self.rows.astype(np.int64) * 2**31 + self.columns) % 2**31


@dataclass(frozen=True)
class Partition:
    """It depends on the counts alone, so neither chunks nor workers can change an answer."""

    row_starts: Array  # of each block, and the end of the last
    entry_starts: Array
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, row_counts: Array, columns: int, dtype: np.dtype[Any]) -> Self:
        cost = np.cumsum(row_counts + _ROW_COST)
        size = min(max(BLOCK_ENTRIES, _ENTRIES_A_COLUMN * columns), _MOST_BLOCK_ENTRIES)
        marks = np.linspace(0, cost[-1], -(-cost[-1] // size) + 1)
        starts = np.unique(np.searchsorted(cost, marks, "right"))
        return cls(starts, np.append(0, np.cumsum(row_counts))[starts], dtype)

    @property
    def blocks(self) -> int:
        return len(self.row_starts) - 1

    @property
    def entries(self) -> int:
        return int(self.entry_starts[-1])

    def probed(self, values: Array) -> Array:
        """A block's share of the probe. The golden ratio's steps follow no pattern in the data."""
        steps = np.arange(min(-(-len(values) * _PROBED // self.entries), len(values)))
        if len(steps) == len(values):
            return values.copy()
        return values[(steps * 0.6180339887498949 % 1 * len(values)).astype(int)]

    def per_row(self, name: str, width: int, dtype: Any = None) -> "Ragged":
        return Ragged(name, np.diff(self.row_starts), width, np.dtype(dtype or self.dtype))

    def per_entry(self, name: str, width: int, dtype: Any = None) -> "Ragged":
        return Ragged(name, np.diff(self.entry_starts), width, np.dtype(dtype or self.dtype))

    @property
    def stored(self) -> tuple["Ragged", "Ragged"]:
        """The positions of the entries, and their values."""
        return self.per_entry("positions", 2, np.int32), self.per_entry("values", 1)

    def write(self, state: State, block: int, entries: Entries) -> None:
        positions, values = self.stored
        positions.put(state, block, np.stack(entries[:2]))
        values.put(state, block, entries.values[None])

    def read(self, state: State, block: int) -> Entries:
        (rows, columns), (values,) = (part.get(state, block) for part in self.stored)
        return Entries(rows, columns, values)


class Ragged(NamedTuple):
    """A matrix of the state whose blocks, each (width, length), are padded to one length."""

    name: str
    lengths: Array
    width: int
    dtype: np.dtype[Any]

    @property
    def layout(self) -> Layout:
        block = self.width, int(self.lengths.max())
        return Layout((self.width * len(self.lengths), block[1]), block, self.dtype)

    def put(self, state: State, block: int, values: Array) -> None:
        if spare := self.lengths.max() - values.shape[1]:
            values = np.pad(values, ((0, 0), (0, spare)))
        state.put(self.name, block, 0, values.astype(self.dtype, copy=False))

    def get(self, state: State, block: int) -> Array:
        return state.get(self.name, block, 0)[:, : self.lengths[block]]


def layouts(*matrices: Ragged) -> dict[str, Layout]:
    return {matrix.name: matrix.layout for matrix in matrices}
