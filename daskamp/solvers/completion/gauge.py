"""Changes of latent coordinates: to centred, uncorrelated factors, and to fewer or more of them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.solvers.completion.packed import packed, unpacked
from daskamp.solvers.completion.population import Census, Population, hermitian_power

_AT_ONCE = 1024  # covariances that are unpacked


class Change(NamedTuple):
    """latent → matrix · latent + shift."""

    matrix: Array
    shift: Array

    def of_means(self, mean: Array) -> Array:
        return (mean @ self.matrix.T + self.shift).astype(mean.dtype)

    def of_cov(self, cov: Array) -> Array:
        return self.matrix @ cov @ self.matrix.conj().T

    def of_packed(self, covs: Array) -> Array:
        parts = np.split(covs, range(_AT_ONCE, len(covs), _AT_ONCE))
        return np.vstack([packed(self.of_cov(unpacked(part))).astype(covs.dtype) for part in parts])

    def of_population(self, population: Population) -> Population:
        slopes = population.slopes @ self.matrix.T
        slopes[0] += self.shift
        return replace(population, slopes=slopes, cov=self.of_cov(population.cov))

    def keeping(self, factors: Array) -> "Change":
        kept = np.append(True, factors)
        return Change(self.matrix[kept], self.shift[kept])

    def after(self, first: "Change | None") -> "Change":
        if first is None:
            return self
        return Change(self.matrix @ first.matrix, self.matrix @ first.shift + self.shift)


def widening(order: int, more: int) -> Change:
    return Change(np.eye(order + more, order), np.zeros(order + more))


class Canonical(NamedTuple):
    """Changes that leave every prediction as it is, with the strongest factor first."""

    rows: Change
    columns: Change
    support: Array  # of each factor: the product over both sides of the variance's known share
    energy: Array  # what it contributes to an entry's square


def canonical(rows: Census, columns: Census) -> Canonical:
    centres, scatters, totals = zip(_spread(rows), _spread(columns), strict=True)
    # A dead factor has no scatter, so a little of its variance keeps the change invertible.
    left, right = (
        hermitian_power(scatter + 1e-4 * total, 0.5, 1e-30)
        for scatter, total in zip(scatters, totals, strict=True)
    )
    p, strengths, q = np.linalg.svd(left.T @ right)
    turns = [
        turn / np.sqrt(strengths)[:, None] for turn in ((right @ q.conj().T).T, (left @ p.conj()).T)
    ]
    known, whole = (
        [np.vecdot(turn, turn @ part).real for turn, part in zip(turns, parts, strict=True)]
        for parts in (scatters, totals)
    )
    balance = (whole[1] / whole[0])[:, None] ** 0.25
    return Canonical(
        _centring(turns[0] * balance, centres[0], centres[1]),
        _centring(turns[1] / balance, centres[1], centres[0]),
        known[0] * known[1] / (whole[0] * whole[1]),
        known[0] * known[1],
    )


def _spread(census: Census) -> tuple[Array, Array, Array]:
    """The factors' mean, the scatter of their means, and that plus their covariance."""
    centre = census.busy_mean[1:] / census.entries
    scatter = census.busy_scatter[1:, 1:] / census.entries - np.outer(centre, centre.conj())
    return centre, scatter, scatter + census.busy_cov[1:, 1:] / census.entries


def _centring(turn: Array, centre: Array, partners_centre: Array) -> Change:
    """The offset takes over what the partners' mean factors contributed."""
    matrix = np.eye(len(turn) + 1, dtype=turn.dtype)
    matrix[0, 1:], matrix[1:, 1:] = partners_centre, turn
    return Change(matrix, -np.append(centre @ partners_centre / 2, turn @ centre))
