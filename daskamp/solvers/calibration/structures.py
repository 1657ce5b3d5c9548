"""What is unknown about Φ: a few rows of free numbers, and the linear map from them to atoms."""

from dataclasses import dataclass

import numpy as np

from daskamp.arrays import Array, energy, squared
from daskamp.solvers.gauge import prior_var


@dataclass(frozen=True)
class Entries:
    """Every entry is free."""

    nominal: Array  # (N, M)
    given_var: Array | float | None

    @property
    def start(self) -> Array:
        """The free numbers that give the nominal."""
        return self.nominal

    @property
    def prior_var(self) -> Array:
        return prior_var(energy(self.start, 1) / self.start.shape[1], self.given_var)

    def atoms(self, free: Array) -> Array:
        return free

    def atoms_var(self, free_var: Array) -> Array:
        return free_var

    def adjoint(self, gradient: Array) -> Array:
        return gradient

    def weights(self, gram: Array) -> Array:
        """For each free number, the summed square of what multiplies it in the samples."""
        return gram.diagonal().real[:, None]

    def confounding(self, gram: Array, prior_weight: Array) -> Array:
        """The factor by which codes that move together inflate each row's variance."""
        diagonal = gram.diagonal().real + prior_weight
        correlation = gram / np.sqrt(diagonal[:, None]) / np.sqrt(diagonal)
        np.fill_diagonal(correlation, 1 + 10 * np.finfo(gram.dtype).eps * len(gram) ** 0.5)
        return np.abs(np.linalg.inv(correlation).diagonal())[:, None]


class Gains(Entries):
    """One row is free: a factor on each sensor."""

    @property
    def start(self) -> Array:
        return np.ones_like(self.nominal[:1])

    def atoms(self, free: Array) -> Array:
        return self.nominal * free

    def atoms_var(self, free_var: Array) -> Array:
        return squared(self.nominal) * free_var

    def adjoint(self, gradient: Array) -> Array:
        return np.vecdot(self.nominal.T, gradient.T)[None]

    def weights(self, gram: Array) -> Array:
        return self.adjoint(gram @ self.nominal).real

    def confounding(self, gram: Array, prior_weight: Array) -> Array:
        return np.ones((1, 1), prior_weight.dtype)


STRUCTURES = {"entries": Entries, "gains": Gains}
