"""The solver contract.

A solver is a `Schedule`: a generator of phases that returns its result. A `Phase` says which sums
it wants next (a `Sweep`) and updates itself from them. The engine owns the loop: it decides where
sweeps run, stops each phase, and keeps the history.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from daskamp.arrays import Array

TILE = 512  # samples in a tile, whose buffers then stay in a core's cache

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sums:
    """What a block of samples contributes to an update. Blocks combine by `+`, field by field."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in names})


class Sweep(NamedTuple):
    step: Callable[[Array], Sums]  # from a block of samples, in rows, to its sums
    flops: float  # roughly, for each sample
    rows: Array | None  # None stands for all the data


class Status(NamedTuple):
    settled: bool
    change: float  # mean 1 - |cos|² between the atoms before and after
    noise_var: float


class Phase(ABC):
    name: str
    limit: int  # sweeps after which it is not worth going on

    @abstractmethod
    def sweep(self) -> Sweep: ...

    @abstractmethod
    def update(self, sums: Any) -> Status: ...


# After each phase, the engine sends back whether that phase settled.
Schedule: TypeAlias = Generator[Phase, bool, Result]


def tiles(rows: Array) -> list[Array]:
    return [rows[start : start + TILE] for start in range(0, len(rows), TILE)]
