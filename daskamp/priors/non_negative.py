"""Sparse codes that are never negative."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskamp.arrays import Array, Posterior, as_tile, real_dtype
from daskamp.compiled import kernel
from daskamp.priors.components import ComponentPrior
from daskamp.truncated import above_zero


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

    def _moments_given(self, r: ArrayLike, r_var: ArrayLike) -> Array:
        """The mean, the variance, and the probability that x is not zero."""
        tile, noise = as_tile(r, r_var)
        rate, var = (self._for_each_atom(name, len(tile), float) for name in self.parameters)
        table = np.array([1 / rate - 1, var], noise.dtype)
        found = np.empty((3, *tile.shape), noise.dtype)
        _moments(np.ascontiguousarray(tile.real), noise / (1 + np.iscomplexobj(tile)), table, found)
        return found

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        mean, var, _ = self._moments_given(r, r_var).reshape(3, *np.shape(r))
        return Posterior(mean + 0j if np.iscomplexobj(r) else mean, var)

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """Rows: Σ π, Σ π E[x], Σ π E[x²], and the number of samples."""
        mean, var, active = self._moments_given(r, r_var)
        sums = [part @ weight for part in (active, mean, mean**2 + var)]
        return np.array([*sums, np.full(len(mean), weight.sum())], float)

    def updated(self, statistics: Array) -> Self:
        count, _, second, samples = statistics.real
        rate = np.clip(self._shares("rate", count, samples), 1e-9, 1 - 1e-6)
        return self.with_estimates(
            rate=rate, var=np.maximum(self._ratio("var", second, count), 1e-60)
        )

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        sizes = abs(rng.normal(0, np.sqrt(self._known("var")), count))
        return (sizes * (rng.random(count) < self._known("rate"))).astype(dtype)


@kernel
def _moments(r: Any, r_var: Any, table: Any, out: Any) -> None:
    one, fold = r.dtype.type(1), r.dtype.type(2 / np.pi)
    for j in range(len(r)):
        odds, var, noise = table[0, j], table[1, j], r_var[j % len(r_var)]
        x, x_var, on = out[0, j], out[1, j], out[2, j]
        for t in range(r.shape[1]):
            root = np.sqrt(noise[t] / (var + noise[t]))
            spread = root * np.sqrt(var)
            ratio, mean, width = above_zero(r[j, t] * spread / noise[t])
            slab = root * np.sqrt(fold)
            active = slab / (slab + odds * ratio)
            on[t], x[t] = active, active * spread * mean
            x_var[t] = active * spread * spread * (width + (one - active) * mean * mean)
