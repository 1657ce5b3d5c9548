"""What a method of completion supplies, and the values that it works on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel
from daskamp.solvers.completion.entries import Entries
from daskamp.solvers.completion.population import Census, Population
from daskamp.solvers.contract import Parts, Sums


class Nodes(NamedTuple):
    """Some rows, or all the columns. They add blur · the partner's size to an entry's variance."""

    mean: Array  # (nodes, latent)
    var: Array
    blur: Array
    size: Array  # about 1 on average
    noise: Array  # the factor on the noise's variance in its entries

    @classmethod
    def blank(cls, count: int, order: int, dtype: Any) -> "Nodes":
        mean = np.zeros((count, order), dtype)
        ones = np.ones(count, mean.real.dtype)
        return cls(mean, np.zeros(mean.shape, ones.dtype), 0 * ones, ones, ones)

    @staticmethod
    def width(rank: int) -> int:
        """The height of the table."""
        return 2 * (rank + 1) + 3

    def table(self) -> Array:
        return np.vstack([self.mean.T, self.var.T, self.blur, self.size, self.noise])

    @classmethod
    def of_table(cls, table: Array) -> "Nodes":
        mean, var = np.split(table[:-3], 2)
        parts = mean.T, var.T.real, *table[-3:].real
        return cls(*map(np.ascontiguousarray, parts))


class Columns(NamedTuple):
    nodes: Nodes
    cov: Array  # packed: one for each column, or a single one for a unit of blur


class Setting(NamedTuple):
    """What is the same for every block of a sweep."""

    row_prior: Population
    channel: Channel
    cross: float  # the variance that an entry owes to both sides' factors being uncertain at once
    damping: float
    levels: bool  # whether each node may learn a noise level of its own
    boldness: float  # the factor by which the entries are trusted more than their noise allows


class Evidence(NamedTuple):
    """Each entry's belief as if it had not been seen, from which the channel is learned."""

    fitted: Array  # but this is the posterior mean; the others are scaled to the usual noise
    p: Array
    p_var: Array


class Visit(NamedTuple):
    """The outcome for a block."""

    rows: Nodes
    memory: Array  # (method.memory, entries)
    census: Census
    evidence: Evidence
    pulls: Sums  # on the columns


@dataclass(frozen=True)
class Totals(Sums):
    census: Census
    pulls: Sums
    statistics: Array  # the channel's
    p_var: float
    probe: Parts  # the fitted values of a few entries


class Method(ABC):
    name: ClassVar[str]
    memory: ClassVar[int]  # numbers kept for each entry between sweeps
    least_support: ClassVar[float]  # below which a factor is dropped
    most_rank: ClassVar[int]
    damped: ClassVar[bool]  # it heeds the damping, and can fail for want of it
    timid: ClassVar[bool]  # it can drop a true factor that starts from a random direction

    def least_noise(self, dtype: Any) -> float:
        return 0.0

    @abstractmethod
    def width(self, rank: int) -> int:
        """The numbers that a column sends to its rows, and gets back."""

    @abstractmethod
    def blank_cov(self, columns: int, dtype: Any) -> Array:
        """`Columns.cov` before any factor or any entry."""

    @abstractmethod
    def broadcast(self, columns: Columns, counts: Array) -> Any:
        """What the rows need to know of the columns."""

    @abstractmethod
    def visit(
        self, entries: Entries, rows: Nodes, memory: Array, columns: Any, setting: Setting
    ) -> Visit:
        """Update a block's rows, and sum what they then say of the columns."""

    @abstractmethod
    def settle(
        self, columns: Columns, counts: Array, totals: Totals, prior: Population, setting: Setting
    ) -> tuple[Columns, Census]:
        """Update the columns."""
