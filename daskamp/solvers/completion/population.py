"""The learned prior of one side: a Gaussian whose mean follows how often a node appears."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from daskamp.arrays import Array
from daskamp.solvers.contract import Sums

_LONGEST_STEP = 2.0  # the factor by which a variance may move in one update


def hermitian_power(matrix: Array, power: float, least: float, most: float = np.inf) -> Array:
    """With the eigenvalues clipped first."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.clip(values, least, most) ** power) @ vectors.conj().T


def outer(left: Array, right: Array) -> Array:
    """The sum over nodes of left · rightᴴ, in double precision."""
    return np.asarray(left.T @ right.conj(), np.result_type(left, right, float))


@dataclass(frozen=True)
class Census(Sums):
    """Sums over one side's nodes. Those called `busy` weigh each node by its entries."""

    traits: Array  # Σ traits · traitsᵀ
    trend: Array  # Σ traits · deviationᵀ, where deviation = mean - prior mean
    scatter: Array  # Σ deviation · deviationᴴ
    cov: Array
    entries: float
    busy_mean: Array
    busy_scatter: Array
    busy_cov: Array


@dataclass(frozen=True)
class Population:
    slopes: Array  # (traits, latent): the first trait is 1, and the second the log of the count
    cov: Array
    log_counts: tuple[float, float, float]  # the least, the mean and the most

    @classmethod
    def of_offsets(cls, counts: Array, var: float, dtype: Any) -> Self:
        logs, dtype = np.log(counts), np.result_type(dtype, float)
        known = float(logs.min()), float(logs.mean()), float(logs.max())
        return cls(np.zeros((2, 1), dtype), np.full((1, 1), var, dtype), known)

    def traits(self, counts: Array) -> Array:
        least, middle, most = self.log_counts
        logs = np.clip(np.log(np.maximum(counts, 1)), least, most) - middle
        return np.stack([np.ones_like(logs), logs], 1)

    def means(self, counts: Array) -> Array:
        return self.traits(counts) @ self.slopes

    def census(self, counts: Array, mean: Array, cov: Array, busy_cov: Array) -> Census:
        """`cov` and `busy_cov` are already summed over these nodes."""
        traits = self.traits(counts)
        deviation, busy = mean - traits @ self.slopes, mean * counts[:, None]
        return Census(
            traits.T @ traits,
            traits.T @ deviation,
            outer(deviation, deviation),
            cov,
            float(counts.sum()),
            busy.sum(0),
            outer(busy, mean),
            busy_cov,
        )

    def updated(self, census: Census, least_var: float, hasty: bool) -> Self:
        """A step of EM; or if `hasty`, MacKay's longer step towards the same fixed point."""
        nodes = census.traits[0, 0]
        # The ridge holds the slope at zero where the counts hardly differ.
        move = np.linalg.solve(census.traits + np.diag([0, 1 + 0.02 * nodes]), census.trend)
        scatter = (census.scatter - census.trend.T @ move.conj()) / nodes
        cov = scatter + census.cov / nodes
        if hasty:
            root = np.linalg.cholesky(self.cov)
            white, same = np.linalg.inv(root), np.eye(len(root))
            known = same - white @ census.cov @ white.conj().T / nodes
            gain = hermitian_power(known, -0.5, 1e-3)
            step = same + gain @ (white @ cov @ white.conj().T - same) @ gain
            cov = root @ hermitian_power(step, 1, 1 / _LONGEST_STEP, _LONGEST_STEP) @ root.conj().T
        return replace(self, slopes=self.slopes + move, cov=hermitian_power(cov, 1, least_var))
