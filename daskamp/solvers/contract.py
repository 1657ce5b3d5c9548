"""The solver contract.

A solver is a `Schedule`: a generator of phases that returns its result. A `Phase` says which sums
it wants next and updates itself from them. The engine owns the loop: it decides where sweeps run,
stops each phase, keeps the history, and checkpoints a phase by saving its attributes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from daskamp.arrays import Array

ALL = slice(None)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sums:
    """What a block contributes to an update. Blocks combine by `+`, field by field."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


class Parts(dict[int, Array]):
    """Sums along an axis that is cut into blocks: the pieces that have come in, by block."""

    def __add__(self, other: "Parts") -> "Parts":
        both = {block: self[block] + other[block] for block in self.keys() & other.keys()}
        return Parts({**self, **other, **both})

    def in_order(self) -> list[Array]:
        return [self[block] for block in sorted(self)]

    def joined(self) -> Array:
        return np.concatenate(self.in_order(), -1)


class Sweep(NamedTuple):
    """A step for each block of samples."""

    step: Callable[[Array], Sums]  # from a block of samples, in rows, to its sums
    flops: float  # roughly, for each sample
    rows: Array | None  # None stands for the data
    part: slice = ALL  # which of the blocks


class Layout(NamedTuple):
    """A matrix that is cut into blocks."""

    shape: tuple[int, int]
    block: tuple[int, int]
    dtype: np.dtype[Any]

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.block[0]), -(-self.shape[1] // self.block[1])

    def region(self, row: int, column: int) -> tuple[slice, slice]:
        return tuple(  # type: ignore[return-value]
            slice(index * step, min((index + 1) * step, length))
            for index, step, length in zip((row, column), self.block, self.shape, strict=True)
        )


class State(Protocol):
    """Matrices that last between sweeps. A block is written once, by one step, and never edited."""

    def get(self, name: str, row: int, column: int) -> Array: ...

    def put(self, name: str, row: int, column: int, block: Array) -> None: ...


class BlockSweep(NamedTuple):
    """A step for each cell of a grid, which reads and writes blocks of the state."""

    step: Callable[[State, int, int], Any]
    grid: tuple[int, int]
    flops: float  # roughly, for each cell
    writes: Mapping[str, Layout]


class Intake(NamedTuple):
    """A step for each block of an input, which it is handed, to write into the state."""

    step: Callable[[State, int, int, Array], Any]
    source: str | Array  # the name of one of the job's inputs, or the matrix itself
    block: tuple[int, int]
    writes: Mapping[str, Layout]


class Status(NamedTuple):
    settled: bool
    change: float  # mean 1 - |cos|² between the atoms before and after
    noise_var: float


class Phase(ABC):
    name: str
    limit: int  # steps after which it is not worth going on

    @abstractmethod
    def sweep(self) -> Sweep | BlockSweep | Intake: ...

    @abstractmethod
    def update(self, sums: Any) -> Status | None:
        """None means that the step needs further sweeps."""

    def obsolete(self, name: str) -> bool:
        """Whether this matrix of the state will never be read again."""
        return False


# After each phase, the engine sends back whether that phase settled.
Schedule: TypeAlias = Generator[Phase, bool, Result]
