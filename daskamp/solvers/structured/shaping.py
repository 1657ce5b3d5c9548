"""A prior on the atoms: Φ = base @ A, with A sparse, non-negative or whatever its prior says.

A Newton step leaves each atom where the samples alone would put it, with a variance. That is an
observation of the atom through Gaussian noise, from which its column of A is recovered.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, Posterior, energy, normal, squared
from daskamp.channels import GaussianNoise
from daskamp.operators.general import Phi
from daskamp.priors import Prior
from daskamp.solvers.recovery import preparing
from daskamp.solvers.recovery.method import Sensing

_LESSONS = 8


class Shaped(NamedTuple):
    """With an atom in each row."""

    atoms: Posterior
    coefficients: Posterior


@dataclass(frozen=True)
class Shaping:
    prior: Prior
    base: Phi | None  # None stands for the identity
    turns: bool  # whether an atom may change its sign or phase, which its code then takes up

    @cached_property
    def _orthogonal(self) -> bool:
        """Whether the columns of the base are, so that each coefficient is seen alone."""
        if self.base is None:
            return True
        lengths = self.base.lengths[:, None]
        probe = normal(np.random.default_rng(0x0B5E), lengths.shape, self.base.dtype)
        back = self.base.adjoint @ (self.base.given @ (probe / lengths)) / lengths
        return bool(np.linalg.norm(back - probe) < 1e-4 * np.linalg.norm(probe))

    @property
    def non_negative(self) -> bool:
        """Whether the atoms themselves are."""
        return self.base is None and self.prior.non_negative

    def __call__(self, atoms: Array, var: Array) -> Shaped:
        """The posterior of unit atoms, given these estimates of them."""
        if self.turns and self.prior.non_negative:
            seen = self._matched(atoms)
            skew = np.sum(seen * squared(seen), 0)
            atoms = atoms * np.where(skew == 0, 1, np.sign(skew).conj())[:, None]
        found = (self._one_by_one if self._orthogonal else self._recovered)(atoms, var)
        mean, spread = found if self.base is None else self._mixed(self.base, found, var)
        scale = 1 / np.maximum(np.sqrt(energy(mean, 0)), 1e-15)
        return Shaped(
            *(
                Posterior((first * scale).T.astype(atoms.dtype), second.T.astype(var.dtype))
                for first, second in ((mean, spread), found)
            )
        )

    def _matched(self, atoms: Array) -> Array:
        """The coefficients, an atom a column, if the base is orthogonal."""
        if self.base is None:
            return atoms.T
        return self.base.adjoint @ atoms.T / self.base.lengths[:, None] ** 2

    def _one_by_one(self, atoms: Array, var: Array) -> Posterior:
        r, weight = self._matched(atoms), np.ones(len(atoms), var.dtype)
        r_var = var.T if self.base is None else var.mean(1) / self.base.lengths[:, None] ** 2
        rate = np.full(len(r), 0.3)
        prior = self.prior.started(rate, squared(r).mean() / rate)
        for _ in range(_LESSONS):
            prior = prior.updated(prior.statistics(r, r_var, weight))
        return prior.posterior(r, r_var)

    def _recovered(self, atoms: Array, var: Array) -> Posterior:
        assert self.base is not None
        sensing, noise = Sensing(self.base, None, None, None), GaussianNoise()
        recoverer = preparing.prepared(sensing, "auto", self.prior, noise, atoms, 2**30)
        mean, spread, _ = recoverer(atoms)
        return Posterior(mean.T, spread.T)

    @staticmethod
    def _mixed(base: Phi, found: Posterior, var: Array) -> Posterior:
        if base.writable:
            spread = squared(base.dense) @ found.var
        else:
            spread = base.lengths**2 @ found.var / base.shape[0] + 0 * var.T
        # The errors of like columns cancel, which the sum ignores.
        return Posterior(base.given @ found.mean, np.minimum(spread, var.T))
