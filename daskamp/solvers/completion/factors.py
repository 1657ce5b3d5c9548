"""A finished factorisation in the data's own units: its predictions, and new rows for it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from daskamp.arrays import Array, Posterior, squared
from daskamp.channels import Channel, Outliers
from daskamp.solvers.completion.entries import Entries
from daskamp.solvers.completion.gauge import Change
from daskamp.solvers.completion.method import Columns, Nodes, Setting
from daskamp.solvers.completion.packed import packed
from daskamp.solvers.completion.population import Population
from daskamp.solvers.completion.products import predicted
from daskamp.solvers.completion.survey import rescaled
from daskamp.solvers.completion.variational import Variational

_REWEIGHTINGS = 12  # in which a new row tells its outliers from the rest


@dataclass(frozen=True)
class Side:
    """All the rows or all the columns. The position -1 stands for one that was never seen."""

    mean: Array  # (nodes, 1 + rank): the offset, then the factors
    var: Array
    noise: Array
    counts: Array
    prior: Population

    def at(self, positions: Array) -> Self:
        found = [part[positions] for part in (self.mean, self.var, self.noise, self.counts)]
        stranger = self.prior.means(np.zeros(1)), np.diag(self.prior.cov).real, 1, 0
        for part, value in zip(found, stranger, strict=True):
            part[positions < 0] = value
        return replace(self, mean=found[0], var=found[1], noise=found[2], counts=found[3])

    def joined(self, other: Self) -> Self:
        names = "mean", "var", "noise", "counts"
        parts: Any = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names
        }
        return replace(self, **parts)

    def scaled(self, scale: float, rank: int) -> Self:
        """For values that are `scale` times as large, with factors of zero added up to `rank`."""
        order = self.mean.shape[1]
        matrix = np.eye(rank + 1, order) * np.append(scale, np.full(order - 1, scale**0.5))
        change = Change(matrix, np.zeros(rank + 1))
        var = (self.var @ matrix.T**2).astype(self.var.dtype)
        prior = change.of_population(self.prior)
        return replace(self, mean=change.of_means(self.mean), var=var, prior=prior)


@dataclass(frozen=True)
class Factors:
    rows: Side
    columns: Side
    centre: Any
    channel: Channel

    @property
    def rank(self) -> int:
        return int(self.rows.mean.shape[1] - 1)

    def transposed(self) -> Self:
        return replace(self, rows=self.columns, columns=self.rows)

    def pairs(self, rows: Array, columns: Array) -> tuple[Posterior, Array]:
        """The posterior of these entries without their noise, and the factor on that noise."""
        (left, i), (right, j) = _distinct(self.rows, rows), _distinct(self.columns, columns)
        spreads = _spreads(left, right)
        mean = predicted(left.mean, right.mean, i, j) + self.centre
        return Posterior(mean, predicted(*spreads, i, j)), left.noise[i] * right.noise[j]

    def grid(self, rows: Array, columns: Array) -> tuple[Posterior, Array]:
        """`pairs`, for each of these rows with each of these columns."""
        left, right = self.rows.at(rows), self.columns.at(columns)
        posterior = Posterior(self.means(rows, columns), _outer(*_spreads(left, right)))
        return posterior, np.outer(left.noise, right.noise)

    def means(self, rows: Array, columns: Array) -> Array:
        """The means of `grid` alone."""
        return _outer(self.rows.at(rows).mean, self.columns.at(columns).mean) + self.centre

    def folded(self, entries: Entries, count: int) -> Side:
        """The posterior of `count` new rows, with the columns held as they are."""
        prior, dtype = self.rows.prior, np.result_type(self.rows.mean, float)
        if not len(entries.rows):
            return self.rows.at(np.full(count, -1))
        columns, j = _distinct(self.columns, entries.columns)
        present, i = np.unique(entries.rows, return_inverse=True)
        live = np.diag(prior.cov).real > 0  # not the factors of zero
        prior = Change(np.eye(len(live))[live], np.zeros(live.sum())).of_population(prior)
        mean, var = columns.mean[:, live].astype(dtype, order="C"), columns.var[:, live]
        known = Nodes.blank(len(mean), live.sum(), dtype)._replace(mean=mean, noise=columns.noise)
        cov = packed(np.eye(live.sum())) * var[:, np.tril_indices(live.sum())[0]]
        method = Variational()
        local = Entries(i, j, entries.values.astype(dtype) - self.centre).in_order()
        partners = method.broadcast(Columns(known, cov.astype(dtype, order="C")), columns.counts)
        rows, memory = Nodes.blank(len(present), live.sum(), dtype), np.zeros((1, len(i)))
        rows.blur[:] = (
            prior.cov[0, 0].real + np.diag(prior.cov).real[1:] @ squared(mean).mean(0)[1:]
        )
        setting = Setting(prior, self.channel, 0.0, 1.0, False, 1.0)
        for _ in range(_REWEIGHTINGS if isinstance(self.channel, Outliers) else 1):
            rows, memory, *_ = method.visit(local, rows, memory, partners, setting)
        found = self.rows.at(np.full(count, -1))
        found.mean[np.ix_(present, live)], found.var[np.ix_(present, live)] = rows.mean, rows.var
        found.counts[present] = np.bincount(i)
        return found

    def scaled(self, scale: float, rank: int) -> Self:
        rows, columns = (side.scaled(scale, rank) for side in (self.rows, self.columns))
        return replace(self, rows=rows, columns=columns, channel=rescaled(self.channel, scale))


def _distinct(side: Side, positions: Array) -> tuple[Side, Array]:
    distinct, local = np.unique(positions, return_inverse=True)
    return side.at(distinct), local


def _spreads(rows: Side, columns: Side) -> tuple[Array, Array]:
    """Latent vectors whose prediction is the variance of these sides' prediction."""
    left = np.hstack([rows.var, squared(rows.mean[:, 1:])])
    right = np.hstack([columns.var + squared(columns.mean), columns.var[:, 1:]])
    right[:, 0] = columns.var[:, 0]
    return left, right


def _outer(rows: Array, columns: Array) -> Array:
    return rows[:, 1:] @ columns[:, 1:].T + rows[:, :1] + columns[:, 0]
