"""How the three axes are cut into blocks: by the shapes alone, so that workers change nothing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from daskamp.arrays import real_dtype
from daskamp.solvers.contract import Layout

SIDE = 1024  # a square block of this side takes longer to multiply than to read
ENTRIES = 2**20  # in a block of samples, in single precision


@dataclass(frozen=True)
class Cut:
    length: int
    step: int

    @classmethod
    def even(cls, length: int, most: int) -> Self:
        blocks = -(-length // most)
        return cls(length, -(-length // blocks))

    def __len__(self) -> int:
        return -(-self.length // self.step)

    def __getitem__(self, block: int) -> slice:
        return slice(block * self.step, min((block + 1) * self.step, self.length))

    @property
    def blocks(self) -> range:
        return range(len(self))


@dataclass(frozen=True)
class Grid:
    """Blocks are numbered i along the features, j along the atoms and k along the samples."""

    features: Cut
    atoms: Cut
    samples: Cut
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, shape: tuple[int, int], atoms: int, dtype: np.dtype[Any]) -> Self:
        """For data of this shape, with samples in rows."""
        rows, columns = Cut.even(shape[1], SIDE), Cut.even(atoms, SIDE)
        samples = Cut.even(shape[0], ENTRIES * 4 // dtype.itemsize // max(rows.step, columns.step))
        return cls(rows, columns, samples, dtype)

    @property
    def whole_phi(self) -> bool:
        return len(self.features) == len(self.atoms) == 1

    @property
    def block_flops(self) -> float:
        """Of one product of blocks."""
        return 2.0 * self.features.step * self.atoms.step * self.samples.step

    @property
    def real(self) -> np.dtype[Any]:
        return real_dtype(self.dtype)

    def layout(self, rows: Cut, columns: Cut, real: bool = False) -> Layout:
        dtype = self.real if real else self.dtype
        return Layout((rows.length, columns.length), (rows.step, columns.step), dtype)

    def lanes(self, axis: Cut, count: int) -> Layout:
        """`count` numbers for each sample, from each block of this axis."""
        return self.layout(Cut(count * len(axis), count), self.samples, real=True)
