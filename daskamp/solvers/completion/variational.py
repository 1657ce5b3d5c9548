"""Variational Bayes, with a full covariance for every row and column. It suits uneven data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.channels import Channel, Outliers
from daskamp.compiled import kernel
from daskamp.solvers.completion import packed
from daskamp.solvers.completion.entries import TILE_ROWS, Entries
from daskamp.solvers.completion.method import (
    Columns,
    Evidence,
    Method,
    Nodes,
    Setting,
    Totals,
    Visit,
)
from daskamp.solvers.completion.population import Census, Population
from daskamp.solvers.completion.products import accumulate, counted, gathered, predicted, regressors
from daskamp.solvers.contract import Sums

_MOST_LEVERAGE = 0.9
_LEAST_BORROWED = 10  # the entries' worth by which a node's noise leans on the usual level


@dataclass(frozen=True)
class _Pulls(Sums):
    moments: Array  # Σ weight · the partner's moments
    linear: Array  # Σ weight · (y - the partner's offset) · conj(its regressors)
    energies: Array


class Partners(NamedTuple):
    nodes: Nodes
    moments: Array


def moments(mean: Array, cov: Array) -> Array:
    found = np.empty((len(mean), cov.shape[1] + mean.shape[1]), mean.dtype)
    packed.moments(mean, cov, found)
    return found


def weights(channel: Channel, evidence: Evidence, values: Array) -> Array:
    """The expected precision of each entry's noise."""
    narrow = np.full(len(values), 1 / channel.noise_var, values.real.dtype)
    if not isinstance(channel, Outliers):
        return narrow
    share = channel.probability(evidence.p, evidence.p_var, values)
    wide = 1 / (channel.noise_var + float(channel.outlier_var or 0))
    return ((1 - share) * narrow + share * wide).astype(narrow.dtype)


def left_out(fitted: Array, var: Array, weight: Array, level: Array, values: Array) -> Evidence:
    """Take each entry's own influence out of its posterior. Its noise is `level` × the usual."""
    kept = 1 - np.minimum(weight * var, _MOST_LEVERAGE)
    # The variance past that limit counts as residual, or spare factors would eat up the noise.
    excess = np.maximum(var - _MOST_LEVERAGE / np.maximum(weight, 1e-30), 0)
    distance = np.sqrt((squared(values - fitted) + excess) / level) / kept
    return Evidence(fitted, values - distance, var / (kept * level))


@kernel
def _energies(nodes: Any, energy: Any, levels: Any) -> Any:
    """Σ 1, q and q² for each node, where q is an entry's energy without the node's own level."""
    sums = np.zeros((len(levels), 3))
    for entry in range(len(nodes)):
        node = np.uint32(nodes[entry])
        q = energy[entry] * levels[node]
        sums[node, 0] += 1
        sums[node, 1] += q
        sums[node, 2] += q * q
    return sums


def _noise_levels(energies: Array) -> Array:
    """Each node's mean energy, shrunk towards 1 by as much of their spread as chance explains."""
    counts, sums, squares = energies.T
    usual = max(sums.sum() / counts.sum(), 1e-100)
    chance = max(squares.sum() / counts.sum() / usual**2 - 1, 1e-6)
    spread = (np.sum((sums / usual - counts) ** 2 / counts) - chance * len(counts)) / counts.sum()
    borrowed = max(chance / max(spread, 1e-12), _LEAST_BORROWED)
    return (borrowed + sums / usual) / (borrowed + counts)


def linear_sums(count: int, entries: Entries, weight: Array, partners: Array) -> Array:
    """For the nodes in `entries.rows`, whose partners have these means."""
    rest = weight * (entries.values - partners[:, 0][entries.columns])
    return gathered(count, entries.rows, entries.columns, rest, regressors(partners).conj())


class Solver:
    """The Gaussian posterior of nodes under one prior."""

    def __init__(self, prior: Population, counts: Array, linear: Array) -> None:
        precision = np.linalg.inv(prior.cov)
        self.precision = packed.packed(precision).astype(linear.dtype)
        self.pulls = (linear + prior.means(counts) @ precision.T).astype(linear.dtype)
        # The trace of a product with it is a dot product with this.
        self.traced = packed.packed(precision.conj() * (2 - np.eye(len(precision))))
        self.traced = self.traced.astype(linear.dtype)

    def __call__(self, sums: Array, part: slice) -> tuple[Nodes, Array]:
        """The nodes and their covariances, from the sums of their partners' moments."""
        pulls = self.pulls[part] - sums[:, len(self.precision) :]
        mean, cov = np.empty_like(pulls), np.empty((len(sums), len(self.precision)), sums.dtype)
        packed.solve(sums, self.precision, pulls, mean, cov)
        determined = np.maximum(mean.shape[1] - (cov @ self.traced).real, 0)
        blur = determined / sums[:, 0].real
        ones = np.ones_like(blur)
        return Nodes(mean, packed.diagonal(cov), blur, ones, ones), cov


def _levelled(nodes: Nodes, energies: Array, setting: Setting) -> Nodes:
    if not setting.levels:
        return nodes
    return nodes._replace(noise=_noise_levels(energies).astype(nodes.noise.dtype))


def _summed(cov: Array, counts: Array) -> Array:
    """Plainly, and weighted by the counts."""
    return np.stack([np.ones_like(counts), counts]).astype(cov.dtype) @ cov


class Variational(Method):
    name, memory, least_support, most_rank = "variational", 1, 0.03, 128
    damped, timid = False, True

    def least_noise(self, dtype: Any) -> float:
        """Below it, rounding would swamp the prior of a node with fewer entries than factors."""
        return max(100 * float(np.finfo(dtype).eps), 1e-12)

    def width(self, rank: int) -> int:
        return packed.size(rank + 1) + 2 * (rank + 1)

    def blank_cov(self, columns: int, dtype: Any) -> Array:
        return np.zeros((columns, 1), dtype)

    def broadcast(self, columns: Columns, counts: Array) -> Partners:
        return Partners(columns.nodes, moments(columns.nodes.mean, columns.cov))

    def visit(
        self, entries: Entries, rows: Nodes, memory: Array, columns: Partners, setting: Setting
    ) -> Visit:
        i, j, values = entries
        counts, partners = counted(i), columns.nodes
        # Each side's blur counts the cross term.
        var = rows.blur[i] + partners.blur[j]
        var = np.maximum(var - setting.cross, var / 2)
        fitted, level = predicted(rows.mean, partners.mean, i, j), rows.noise[i] * partners.noise[j]
        evidence = left_out(fitted, var, memory[0].real, level, values)
        weight = weights(setting.channel, evidence, values) / level
        energy = weight * (squared(values - fitted) + var)
        weight *= setting.boldness
        own, theirs = _energies(i, energy, rows.noise), _energies(j, energy, partners.noise)
        linear = linear_sums(len(counts), entries, weight, partners.mean)
        solver, width = Solver(setting.row_prior, counts, linear), columns.moments.shape[1]
        starts = np.append(0, np.cumsum(counts))
        tiles, covs, pulled = [], np.zeros(()), np.zeros_like(columns.moments)
        for first in range(0, len(counts), TILE_ROWS):
            tile = slice(first, min(first + TILE_ROWS, len(counts)))
            span = slice(starts[tile.start], starts[tile.stop])
            local, sums = i[span] - first, np.zeros((tile.stop - first, width), values.dtype)
            accumulate(sums, local, j[span], weight[span], columns.moments)
            nodes, cov = solver(sums, tile)
            accumulate(pulled, j[span], local, weight[span], moments(nodes.mean, cov))
            tiles.append(nodes)
            covs = covs + _summed(cov, counts[tile])
        rows = _levelled(Nodes(*map(np.concatenate, zip(*tiles, strict=True))), own, setting)
        linear = linear_sums(len(pulled), Entries(j, i, values), weight, rows.mean)
        census = setting.row_prior.census(counts, rows.mean, *packed.unpacked(covs))
        return Visit(rows, weight[None], census, evidence, _Pulls(pulled, linear, theirs))

    def settle(
        self, columns: Columns, counts: Array, totals: Totals, prior: Population, setting: Setting
    ) -> tuple[Columns, Census]:
        pulls: Any = totals.pulls
        nodes, cov = Solver(prior, counts, pulls.linear)(pulls.moments, slice(None))
        covs = packed.unpacked(_summed(cov, counts))
        nodes = _levelled(nodes, pulls.energies, setting)
        return Columns(nodes, cov), prior.census(counts, nodes.mean, *covs)
