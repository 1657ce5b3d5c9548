"""A dictionary, and what a method must be able to do with one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, ClassVar

import numpy as np

from daskamp.arrays import (
    Array,
    Posterior,
    energy,
    real_dtype,
    recorded,
    squared,
    unit_rows,
    zero_filled,
)
from daskamp.channels.noisy import Additive
from daskamp.priors import Prior
from daskamp.priors.scaled import Scaled
from daskamp.solvers.contract import ALL, Sums, Sweep
from daskamp.solvers.tile import tile_size, tiles

# The most that a step is lengthened for a feature that is seldom seen.
BOLDEST = 4


@dataclass(frozen=True)
class Dictionary:
    """The model `sample = offset + code @ atoms + noise`."""

    atoms: Array  # (N, M); unit rows, except in calibration
    offset: Array
    prior: Prior
    channel: Any
    # The share of the channel's variance that stands for the uncertainty of the atoms.
    blur_share: float = field(default=0.0, kw_only=True)

    @property
    def normalised(self) -> "Dictionary":
        prior = Scaled(self.prior, np.sqrt(energy(self.atoms, 1)))
        return Dictionary(unit_rows(self.atoms), self.offset, prior, self.channel)


@dataclass(frozen=True)
class Worst:
    """The `size` samples that the dictionary explains least well."""

    size: int
    surprise: Array
    rows: Array
    residuals: Array

    def __add__(self, other: "Worst") -> "Worst":
        surprise = np.concatenate([self.surprise, other.surprise])
        kept = self.pick(surprise, self.size)
        rows = np.vstack([self.rows, other.rows])
        residuals = np.vstack([self.residuals, other.residuals])
        return Worst(self.size, surprise[kept], rows[kept], residuals[kept])

    @staticmethod
    def pick(surprise: Array, size: int) -> Array:
        return np.argsort(-surprise, kind="stable")[:size]


@dataclass(frozen=True)
class Evidence(Sums):
    """What some samples say about a dictionary. Each coder lays out its own Newton terms."""

    samples: int
    misfit: float  # averages 1 over the samples when the noise level is right
    gradient: Array
    curvature: Array
    energy: Array  # Σ |x|² for each atom
    uses: Array  # how many samples clearly use each atom
    prior: Array
    worst: Worst
    first: Any = field(default=0.0, kw_only=True)  # Σ trust · x, and last Σ trust for the offset
    seen: Any = field(default=0, kw_only=True)  # for each feature, the samples that have it

    @property
    def scarcity(self) -> Array:
        """For each feature, how many times rarer it is than the average one."""
        seen = np.atleast_1d(self.seen) + 1e-3
        return (seen.mean() / seen).astype(real_dtype(self.gradient.dtype))


class Reader(ABC):
    """One method's inference under a fixed dictionary. It keeps nothing between calls."""

    name: ClassVar[str]
    products: ClassVar[int]  # with Φ, roughly, that a sample costs

    def __init__(self, dictionary: Dictionary, worst: int = 0) -> None:
        self.dictionary, self.worst = dictionary, worst

    @abstractmethod
    def _tile_codes(self, rows: Array) -> Array: ...

    @abstractmethod
    def _tile_posterior(self, rows: Array) -> Posterior: ...

    @property
    def normalised(self) -> Dictionary:
        """The same model, with atoms of length one."""
        return self.dictionary

    @property
    def flops(self) -> float:
        return 2.0 * self.products * self.dictionary.atoms.size

    def _tiles(self, rows: Array) -> list[Array]:
        return tiles(rows, tile_size(self.dictionary.atoms.shape, self.dictionary.atoms.dtype))

    def codes(self, rows: Array) -> Array:
        return self._by_tile(rows, variances=False).mean

    def posterior(self, rows: Array) -> Posterior:
        return self._by_tile(rows, variances=True)

    def _by_tile(self, rows: Array, variances: bool) -> Posterior:
        mean = np.empty((len(rows), len(self.dictionary.atoms)), rows.dtype)
        var = np.empty((len(rows), mean.shape[1] * variances), real_dtype(rows.dtype))
        for part, mean_part, var_part in zip(*map(self._tiles, (rows, mean, var)), strict=True):
            if variances:
                mean_part[:], var_part[:] = self._tile_posterior(part)
            else:
                mean_part[:] = self._tile_codes(part)
        if np.isnan(rows[:, 0]).any() and (empty := np.isnan(rows).all(1)).any():
            prior = self.dictionary.prior.moments(mean.shape[1], rows.dtype)
            mean[empty], var[empty] = prior.mean.T, prior.var.T[:, : var.shape[1]]
        return Posterior(mean, var)

    def denoised(self, rows: Array, atoms_var: Array) -> Posterior:
        """The posterior of offset + ΦX."""
        model, (x, x_var) = self.dictionary, self.posterior(rows)
        p_var = x_var @ (squared(model.atoms) + atoms_var) + squared(x) @ atoms_var
        mean = x @ model.atoms + model.offset
        if isinstance(model.channel, Additive):
            # Where the codes leave far more than noise, the rest is signal that they have missed.
            noise, left = model.channel.column(rows).T, zero_filled(rows - mean)
            seen = np.maximum((~np.isnan(rows)).sum(1, keepdims=True, dtype=noise.dtype), 1)
            misfit = (squared(left) / noise).sum(1, keepdims=True) / seen
            missed = (misfit - 1) * (misfit > 1 + 4 * (2 / seen) ** 0.5)
            mean, p_var = mean + missed / (1 + missed) * left, p_var + missed * noise
        # Summing the codes' variances ignores that their errors cancel where the sample was seen.
        return Posterior(mean, model.channel.seen_posterior(mean.T, p_var.T, rows.T).var.T)


class Coder(Reader):
    """A method that can also learn the dictionary, under white Gaussian noise."""

    @classmethod
    def supports(cls, prior: Prior) -> bool:
        return True

    @abstractmethod
    def _tile_evidence(self, rows: Array) -> Evidence: ...

    @abstractmethod
    def newton_step(self, evidence: Evidence, memory: Array | float = 0.0) -> Array:
        """The move of the atoms, with that of the offset as a last row.

        `memory` is, for each of those rows, the precision that earlier samples gave its entries.
        """

    def non_negative_step(self, evidence: Evidence, memory: Array | float) -> Array:
        """For atoms that will be cut off at zero. Unless they are coupled, that can come after."""
        return self.newton_step(evidence, memory)

    @abstractmethod
    def variance(self, evidence: Evidence) -> Array:
        """The variance of each entry of the atoms and offset, given these samples alone."""

    def blur(self, evidence: Evidence, var: Array) -> float:
        """The variance that atoms of this `variance` add to an entry of a typical sample."""
        return float(evidence.energy @ var[:-1].mean(1)) / max(evidence.samples, 1)

    @property
    def unknowns(self) -> int:
        """The numbers that are fitted for each feature."""
        return len(self.dictionary.atoms)

    def sweep(self, rows: Array | None, part: slice = ALL) -> Sweep:
        return Sweep(self.evidence, self.flops, rows, part)

    def evidence(self, rows: Array) -> Evidence:
        # A row of zeros is a gap in the record: it would pass for a sample without noise.
        used = recorded(rows[:, : self.dictionary.atoms.shape[1]])
        rows = rows if used.all() else rows[used]
        return reduce(add, map(self._tile_evidence, self._tiles(rows) or [rows]))

    def moved(self, move: Array) -> Dictionary:
        model = self.dictionary
        move = move.astype(model.atoms.dtype)
        return replace(
            model, atoms=unit_rows(model.atoms + move[:-1]), offset=model.offset + move[-1]
        )

    def updated(self, evidence: Evidence, move: Array) -> Dictionary:
        """The dictionary after this move and an EM step on the prior."""
        return replace(self.moved(move), prior=self.dictionary.prior.updated(evidence.prior))

    def spent(self, evidence: Evidence) -> Evidence:
        """The same samples' evidence, once a Newton step on it has led to this dictionary."""
        return replace(evidence, gradient=np.zeros_like(evidence.gradient))
