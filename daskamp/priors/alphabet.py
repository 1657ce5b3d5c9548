"""Codes from a finite alphabet."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior
from daskamp.priors.mixture import GaussianMixture, are_shares


@dataclass(frozen=True, eq=False)
class Alphabet(ComponentPrior):
    """x is `values[c]`, real or complex, with probability `weights[c]`, learned if None."""

    parameters = ("values", "weights")
    values: ArrayLike
    weights: ArrayLike | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.values) != 1 or np.size(self.values) < 2:
            raise InputError(f"Alphabet: values must be a list of at least 2, not {self.values!r}.")
        self._require("values", "finite")
        self._require("weights", "shares that sum to 1", are_shares)

    @property
    def non_negative(self) -> bool:
        return bool(np.all(np.abs(self.values) == self.values))

    def _shared_shape(self) -> tuple[int, ...]:
        return np.shape(self.values)

    @cached_property
    def _mixture(self) -> GaussianMixture:
        spikes = np.zeros(self._shared_shape())
        learned = frozenset(["weights"])  # and so not checked again
        return GaussianMixture(
            self._known("weights"), self.values, spikes, learned=learned, per_atom=self.per_atom
        )

    def started(self, rate: Array, var: Array) -> Self:
        is_zero = np.equal(self.values, 0)
        weights = np.where(is_zero, 1 - rate.mean(), rate.mean() / (~is_zero).sum())
        return self.with_estimates(weights=weights / weights.sum())

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        return self._mixture.posterior(r, r_var)

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        return self._mixture.statistics(r, r_var, weight)

    def updated(self, statistics: Array) -> Self:
        return self.with_estimates(weights=self._mixture.updated(statistics).weights)

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        return self._mixture.sample(rng, count, dtype)
