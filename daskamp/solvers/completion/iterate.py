"""What one sweep of a completion hands to the next, and what no sweep changes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskamp.arrays import Array, normal
from daskamp.channels import Channel
from daskamp.solvers.completion import gauge
from daskamp.solvers.completion.entries import Partition, Ragged
from daskamp.solvers.completion.method import Columns, Method
from daskamp.solvers.completion.population import Census, Population
from daskamp.solvers.completion.survey import Units


@dataclass(frozen=True)
class Context:
    method: Method
    partition: Partition
    column_counts: Array
    units: Units
    noise_var: float | None  # if it was given, in those units

    @property
    def floor(self) -> float:
        """The least noise that the method can work with at this precision."""
        return max(self.units.least_noise, self.method.least_noise(self.partition.dtype))

    @property
    def least_noise(self) -> float:
        return max(self.noise_var or 0, self.floor)


@dataclass(frozen=True)
class Store:
    """Where one generation of the rows, and of the method's memory, lies in the state."""

    rows: Ragged
    memory: Ragged | None  # None if it was another method's


@dataclass(frozen=True)
class Iterate:
    columns: Columns
    row_prior: Population
    column_prior: Population
    channel: Channel
    error: float = 1.0  # the variance with which an entry that was left out would be predicted
    cross: float = 0.0
    generation: int = 0
    store: Store | None = None
    pending: gauge.Change | None = None  # for the stored rows
    censuses: tuple[Census, Census] | None = None  # of the last sweep, unless changed since

    @property
    def rank(self) -> int:
        return len(self.row_prior.cov) - 1

    def changed(self, rows: gauge.Change, columns: gauge.Change) -> Self:
        nodes, cov = self.columns
        mean = columns.of_means(nodes.mean)
        return replace(
            self,
            columns=Columns(nodes._replace(mean=mean), columns.of_packed(cov)),
            row_prior=rows.of_population(self.row_prior),
            column_prior=columns.of_population(self.column_prior),
            pending=rows.after(self.pending),
            censuses=None,
        )

    def grown(self, more: int, rng: np.random.Generator) -> Self:
        """New factors start at random, and share half of what is still taken for noise."""
        if not more:
            return self
        change = gauge.widening(self.rank + 1, more)
        wider, var = self.changed(change, change), (0.5 * self.channel.noise_var / more) ** 0.5
        mean = wider.columns.nodes.mean
        mean[:, -more:] = var**0.5 * normal(rng, (len(mean), more), mean.dtype)
        for prior in wider.row_prior, wider.column_prior:
            prior.cov[-more:, -more:] = var * np.eye(more)
        return wider

    def handed_over(self) -> Self:
        """From AMP to variational Bayes."""
        assert self.store
        nodes, unit_cov = self.columns
        cov = (nodes.blur[:, None] * unit_cov).astype(nodes.mean.dtype)
        return replace(self, columns=Columns(nodes, cov), store=replace(self.store, memory=None))
