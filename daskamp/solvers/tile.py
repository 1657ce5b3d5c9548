"""The recursion's state for some samples, and how many of them to take at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import kernel
from daskamp.lanes import Lanes
from daskamp.solvers.gaps import Gaps

TILE = 512  # samples in a usual tile, and so in the smallest batch


def tile_size(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    """For a Φ of this shape. Short samples go in wider tiles, so threads seldom need the GIL."""
    wide = min(10**6 // dtype.itemsize // max(shape), 2000) // 16 * 16
    size = max(wide, min(2**20 // max(shape), TILE), 1)
    return size + 16 * (size % 256 == 0)  # transposing would take five times as long


def tiles(rows: Array, size: int) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass
class Tile:
    """A sample in each column."""

    y: Array
    x: Array
    s: Array
    lanes: Lanes
    r: Array | None  # in vector AMP: what x was inferred from, damped as x is
    free: Array | None  # the entries of x that are not known to be zero; None for all
    gaps: Gaps | None  # if y is rotated, and stands in for samples with missing entries
    holed: bool  # whether y itself holds NaN

    def take(self, columns: Array) -> "Tile":
        def taken(part: Any) -> Any:
            return None if part is None else part.take(columns, 1, mode="clip")

        y, x, s, table, r, free = map(
            taken, (self.y, self.x, self.s, self.lanes.table, self.r, self.free)
        )
        gaps = self.gaps and self.gaps.take(columns)
        return Tile(y, x, s, Lanes(table), r, free, gaps, self.holed)

    def put(self, columns: Array, part: "Tile") -> None:
        _put(self.x, columns, part.x)
        _put(self.s, columns, part.s)
        _put(self.lanes.table, columns, part.lanes.table)
        if self.r is not None:
            _put(self.r, columns, part.x if part.r is None else part.r)
        if self.gaps and part.gaps:
            _put(self.y, columns, part.y)
            _put(self.gaps.filled, columns, part.gaps.filled)


@kernel
def _put(whole: Any, columns: Any, part: Any) -> None:
    for row in range(len(whole)):
        for t in range(len(columns)):
            whole[row, columns[t]] = part[row, t]
