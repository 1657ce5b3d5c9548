"""How an input is cut: into regions that follow its stored chunks, and those into blocks."""

import math
from typing import NamedTuple

from daskamp.engine.folding import LEAST_TASKS, TASK_FLOPS, task_flops
from daskamp.solvers.contract import Layout
from daskamp.solvers.tile import TILE
from daskamp.storage.formats.zarrs import DECODED_AT_ONCE
from daskamp.storage.samples import Samples

_BLOCK_BYTES = 2**23
_LONGEST_TASK = 50  # in usual tasks


class Reading(NamedTuple):
    """A task reads one region at a time, and gives each block of it to a step."""

    regions: Layout
    block: tuple[int, int]

    @classmethod
    def in_blocks(cls, samples: Samples, block: tuple[int, int]) -> "Reading":
        """Exactly these blocks, each within one region."""
        rows, columns = (
            size * -(-stored // size) for size, stored in zip(block, samples.chunks, strict=True)
        )
        return cls(Layout(samples.shape, (rows, columns), samples.dtype), block)

    @classmethod
    def in_rows(
        cls, samples: Samples, flops: float, width: int = 0, regular: bool = False
    ) -> "Reading":
        """Whole samples. The blocks are `regular` if each is to be a chunk of an output."""
        (length, features), stored = samples.shape, samples.chunks[0]
        entries = _BLOCK_BYTES // samples.dtype.itemsize / max(features, width)
        tiles = max(
            min(int(task_flops(flops * length) / flops / TILE), -(-length // (LEAST_TASKS * TILE))),
            1,
        )
        # Less than a tile, if samples are very long or very slow.
        rows = max(int(min(tiles * TILE, entries, _LONGEST_TASK * TASK_FLOPS / flops)), 1)
        if stored <= rows:
            return cls.in_blocks(samples, (rows // stored * stored, features))
        if not regular:
            return cls(Layout(samples.shape, (stored, features), samples.dtype), (rows, features))
        least = max(-(-2 * stored // (3 * rows)), 1)
        parts = next((n for n in range(least, 12 * least) if stored % n == 0), least)
        return cls.in_blocks(samples, (-(-stored // parts), features))

    def reads(self, samples: Samples) -> float:
        """How often it decodes each stored byte, on average."""
        sides = zip(self.regions.block, samples.chunks, samples.shape, strict=True)
        return math.prod(
            1 if side % stored == 0 or side >= length else 1 + stored / side
            for side, stored, length in sides
        )

    def memory(self, samples: Samples) -> int:
        """The bytes that a task needs to read a region."""
        entries = math.prod(map(min, self.regions.block, samples.shape))
        chunk = math.prod(samples.chunks) * samples.stored_dtype.itemsize
        copies = samples.stored_dtype.itemsize + samples.copied * samples.dtype.itemsize + 1
        # dask keeps several regions waiting, and joins each from its chunks.
        decoding = (2 if entries <= math.prod(samples.chunks) else 3) * max(chunk, DECODED_AT_ONCE)
        return entries * copies * (1 + 2 * samples.is_dask) + decoding * samples.chunked


def restaging(samples: Samples, block: tuple[int, int]) -> Reading:
    """For chunks that lie across the blocks: a copy whose chunks are no larger than either."""
    piece = list(samples.chunks)
    for axis in 0, 1:
        room = 2 * _BLOCK_BYTES // (math.prod(piece) * samples.dtype.itemsize)
        piece[axis] *= max(min(room, block[axis] // piece[axis]), 1)
    return Reading.in_blocks(samples, (min(piece[0], block[0]), min(piece[1], block[1])))
