"""Sparse codes that are never negative."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import expit, logit

from daskamp.arrays import Array, Posterior, real_dtype
from daskamp.priors.components import ComponentPrior, as_tile
from daskamp.truncated import truncated


@dataclass(frozen=True, eq=False)
class NonNegative(ComponentPrior):
    """With probability `rate`, x is the modulus of a real Gaussian of variance `var`; else zero.

    A parameter is a number, or one for each atom, or None to learn it. x is real, whatever Φ is.
    """

    parameters = ("rate", "var")
    rate: ArrayLike | None = None
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._require("rate", "above 0 and at most 1", lambda rate: (rate > 0) & (rate <= 1))
        self._require("var", "positive", lambda var: var > 0)

    @property
    def non_negative(self) -> bool:
        return True

    def started(self, rate: Array, var: Array) -> Self:
        return self.with_estimates(rate=self._pooled(rate), var=self._pooled(var))

    def table(self, atoms: int, dtype: DTypeLike) -> tuple[Array, Array, Array]:
        """As for `BernoulliGaussian`, of the Gaussian whose density it has above zero."""
        rate, var = (
            self._for_each_atom(name, atoms, real_dtype(dtype)) for name in self.parameters
        )
        return np.maximum(0.5 / rate - 1, 0), np.zeros(atoms, dtype), var

    def stretched(self, scale: Array) -> Self:
        return replace(self, var=self._known("var") * scale**2)

    def _slab(self, r: ArrayLike, r_var: ArrayLike) -> tuple[Array, Array, Array]:
        """The probability that x is not zero, and then its mean and variance."""
        tile, noise = as_tile(r, r_var)
        seen, noise = tile.real.astype(float), noise.astype(float) / (1 + np.iscomplexobj(tile))
        rate, var = (
            self._for_each_atom(name, len(tile), float)[:, None] for name in self.parameters
        )
        gain = var / (var + noise)
        log_mass, mean, spread = truncated(gain * seen, gain * noise, 0, np.inf)
        evidence = (
            np.log(2) + log_mass + (np.log(noise / (var + noise)) + gain * seen**2 / noise) / 2
        )
        return expit(logit(rate) + evidence), mean, spread

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        (active, mean, spread), like = self._slab(r, r_var), as_tile(r, 1)[0]
        found = (
            (active * mean).astype(like.dtype),
            (active * (spread + (1 - active) * mean**2)).astype(like.real.dtype),
        )
        return Posterior(*(part.reshape(np.shape(r)) for part in found))

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """Rows: Σ π, Σ π E[x], Σ π E[x²], and the number of samples."""
        active, mean, spread = self._slab(r, r_var)
        sums = active, active * mean, active * (mean**2 + spread), np.ones_like(active)
        return np.stack(sums) @ weight

    def updated(self, statistics: Array) -> Self:
        count, _, second, samples = statistics.real
        rate = np.clip(self._shares("rate", count, samples), 1e-9, 1 - 1e-6)
        return self.with_estimates(
            rate=rate, var=np.maximum(self._ratio("var", second, count), 1e-60)
        )

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        sizes = abs(rng.normal(0, np.sqrt(self._known("var")), count))
        return (sizes * (rng.random(count) < self._known("rate"))).astype(dtype)
