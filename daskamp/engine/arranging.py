"""Number the ids of observed entries and sort them into blocks, within bounded memory."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskamp.arrays import Array
from daskamp.engine.progress import Progress
from daskamp.engine.schedulers import threaded_map
from daskamp.solvers.completion.entries import Entries, Partition
from daskamp.storage import ids
from daskamp.storage.observations import Observations, Piece
from daskamp.storage.spill import Spill


class Listing(NamedTuple):
    """The ids that have entries, in order."""

    ids: Array
    counts: Array


class _Numbering:
    """Numbers ids as they first come, and in the end sorts them."""

    def __init__(self, side: str) -> None:
        self.side, self.known, self.counts = side, pd.Index([], dtype=object), np.zeros(0, int)

    def __call__(self, distinct: Array, codes: Array) -> Array:
        asked = pd.Index(distinct, dtype=distinct.dtype)
        if not len(self.known):
            self.known = asked
        elif asked.dtype != self.known.dtype:
            ids.checked(np.array([self.known[0], asked[0]], object), self.side)
        numbers = self.known.get_indexer(asked)
        if (new := numbers < 0).any():
            numbers[new] = len(self.known) + np.arange(new.sum())
            self.known = self.known.append(asked[new]).astype(asked.dtype)
        self.counts = np.pad(self.counts, (0, len(self.known) - len(self.counts)))
        self.counts[numbers] += np.bincount(codes)
        return numbers.astype(np.int32)[codes]

    def sorted(self, from_text: bool) -> tuple[Listing, Array]:
        """The axis, and each number's position on it."""
        found = ids.as_numbers(self.known.to_numpy()) if from_text else self.known.to_numpy()
        order, positions = np.argsort(found), np.empty(len(found), np.int32)
        positions[order] = np.arange(len(found))
        return Listing(found[order], self.counts[order]), positions


class Arranged:
    """The data, read once. The solver's rows are the longer side, so they may be `transposed`."""

    def __init__(self, data: Observations, spill: Spill, progress: Progress) -> None:
        self._spill, self._pieces, self.shape = spill, 0, data.shape
        numberings, dtype = (_Numbering("row"), _Numbering("column")), np.dtype(np.float32)
        self.digest = 0  # of the entries, in whatever order and pieces they come
        progress.stage("reading", None, "entries")
        pieces = data.pieces(threaded_map)
        for piece, digest in threaded_map(lambda piece: (piece, _digest(piece)), pieces):
            rows = numberings[0](piece.row_ids, piece.rows)
            columns = numberings[1](piece.column_ids, piece.columns)
            spill.add(("piece", self._pieces), (rows, columns, piece.values))
            self._pieces, dtype = self._pieces + 1, np.promote_types(dtype, piece.values.dtype)
            self.digest = (self.digest + digest) % 2**64
            progress.advance(len(rows))
        self.axes, self._positions = zip(
            *(numbering.sorted(data.from_text) for numbering in numberings), strict=True
        )
        self.transposed = len(self.axes[0].ids) < len(self.axes[1].ids)
        self.rows, self.columns = self.axes[:: -1 if self.transposed else 1]
        self.partition = Partition.of(self.rows.counts, len(self.columns.ids), dtype)

    def blocks(self) -> Iterator[Entries]:
        """The entries of each, in any order."""
        starts = self.partition.row_starts
        block_of = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        block_of = block_of.astype(np.min_scalar_type(len(starts)))  # small integers sort fastest
        for piece in range(self._pieces):
            [(*numbers, values)] = self._spill.take(("piece", piece))
            found = [table[part] for table, part in zip(self._positions, numbers, strict=True)]
            rows, columns = found[:: -1 if self.transposed else 1]
            order = np.argsort(blocks := block_of[rows], kind="stable")
            for block, span in enumerate(pairwise([0, *np.cumsum(np.bincount(blocks))])):
                if len(some := order[slice(*span)]):
                    self._spill.add(block, (rows[some], columns[some], values[some]))
        for block, first in enumerate(starts[:-1].tolist()):
            rows, columns, values = map(np.concatenate, zip(*self._spill.take(block), strict=True))
            yield Entries(rows - first, columns, values)


def _digest(piece: Piece) -> int:
    hashed = pd.util.hash_array
    where = 3 * hashed(piece.row_ids)[piece.rows] + hashed(piece.column_ids)[piece.columns]
    return int(hashed(where ^ hashed(piece.values)).sum())
