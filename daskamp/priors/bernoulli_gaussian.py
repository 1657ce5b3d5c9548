"""A Gaussian slab, with or without a spike at zero."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskamp.arrays import Array, Posterior, as_tile, normal, real_dtype
from daskamp.compiled import abs2, exp, inlined, kernel
from daskamp.lanes import Lanes
from daskamp.priors.base import damped
from daskamp.priors.components import ComponentPrior


class _Slab(ComponentPrior):
    def __post_init__(self) -> None:
        self._require("mean", "finite")
        self._require("var", "positive", lambda var: var > 0)

    def _odds_of_zero(self, atoms: int) -> Array:
        return np.zeros(atoms)

    def table(self, atoms: int, dtype: DTypeLike) -> tuple[Array, Array, Array]:
        """For each atom: the odds of a zero, and the mean and variance of the slab."""
        if (atoms, dtype) not in self._tables:
            real = real_dtype(dtype)
            self._tables[atoms, dtype] = (
                self._odds_of_zero(atoms).astype(real),
                self._for_each_atom("mean", atoms, dtype),
                self._for_each_atom("var", atoms, real),
            )
        return self._tables[atoms, dtype]

    @cached_property
    def _tables(self) -> dict[Any, tuple[Array, Array, Array]]:
        return {}

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        tile, noise = as_tile(r, r_var)
        mean, var = np.empty_like(tile), np.empty(tile.shape, noise.dtype)
        _posterior(tile, noise, *self.table(len(tile), tile.dtype), mean, var)
        return Posterior(mean.reshape(np.shape(r)), var.reshape(np.shape(r)))

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        slab = self._known("mean") + np.sqrt(self._known("var")) * normal(rng, (count,), dtype)
        return slab * (rng.random(count) * (1 + self._odds_of_zero(1)) < 1)

    def stretched(self, scale: Array) -> Self:
        moments: Any = {"mean": self._known("mean") * scale, "var": self._known("var") * scale**2}
        return replace(self, **moments)

    def advance(self, x: Array, back: Array, lanes: Lanes) -> None:
        sums = lanes.damping, lanes.var_sum, lanes.move
        _advance(x, back, lanes.gain, lanes.r_noise, *self.table(len(x), x.dtype), *sums)

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """Rows: the three sums of the slab, then the number of samples."""
        tile, noise = as_tile(r, r_var)
        sums = np.full((4, len(tile)), weight.sum(), np.result_type(tile, np.float64))
        _statistics(tile, noise, weight, *self.table(len(tile), tile.dtype), sums)
        return sums

    def updated(self, statistics: Array) -> Self:
        mean, var = self._moments("mean", "var", statistics)
        return self.with_estimates(mean=mean, var=var)


@dataclass(frozen=True, eq=False)
class Gaussian(_Slab):
    """x is Gaussian, and so not sparse.

    A parameter is a number, or one for each atom, or None to learn it: once for all atoms, or
    for each with `per_atom=True`.
    """

    parameters = ("mean", "var")
    mean: ArrayLike | None = None
    var: ArrayLike | None = None

    def started(self, rate: Array, var: Array) -> Self:
        return self.with_estimates(mean=0.0, var=self._pooled(rate * var))


@dataclass(frozen=True, eq=False)
class BernoulliGaussian(_Slab):
    """x is Gaussian with probability `rate`, and otherwise zero.

    A parameter is a number, or one for each atom, or None to learn it: once for all atoms, or
    for each with `per_atom=True`.
    """

    parameters = ("rate", "mean", "var")
    rate: ArrayLike | None = None
    mean: ArrayLike | None = None
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._require("rate", "above 0 and at most 1", lambda rate: (rate > 0) & (rate <= 1))
        super().__post_init__()

    def _odds_of_zero(self, atoms: int) -> Array:
        return 1 / np.maximum(self._for_each_atom("rate", atoms, float), 1e-12) - 1

    def started(self, rate: Array, var: Array) -> Self:
        return self.with_estimates(rate=self._pooled(rate), mean=0.0, var=self._pooled(var))

    def updated(self, statistics: Array) -> Self:
        rate = self._shares("rate", statistics[0].real, statistics[3].real)
        return super().updated(statistics).with_estimates(rate=np.clip(rate, 1e-9, 1 - 1e-6))


@inlined
def _slab_given(
    r: Any, noise: Any, sharpness: Any, odds: Any, mean: Any, var: Any
) -> tuple[Any, Any, Any]:
    """The probability of the slab, and the mean and variance of x within it.

    `sharpness` is 1 / noise: divisions are the dearest part of a pass.
    """
    one, half = type(noise)(1), type(noise)(0.5)
    precision = one / (var + noise)
    shrink, gain = noise * precision, var * precision
    misfit = abs2(r - mean) * precision - abs2(r) * sharpness
    if isinstance(r, (np.complex64, np.complex128)):
        slab, spike = shrink, exp(misfit)
    else:
        slab, spike = np.sqrt(shrink), exp(half * misfit)
    return slab / (slab + odds * spike), gain * r + shrink * mean, gain * noise


@inlined
def _mean_and_var(
    r: Any, noise: Any, sharpness: Any, odds: Any, mean: Any, var: Any
) -> tuple[Any, Any]:
    active, centre, spread = _slab_given(r, noise, sharpness, odds, mean, var)
    return active * centre, active * (spread + (type(noise)(1) - active) * abs2(centre))


@kernel
def _posterior(r: Any, r_var: Any, odds: Any, mean: Any, var: Any, x: Any, x_var: Any) -> None:
    for j in range(r.shape[0]):
        noise, atom = r_var[j % len(r_var)], (odds[j], mean[j], var[j])
        for t in range(r.shape[1]):
            x[j, t], x_var[j, t] = _mean_and_var(r[j, t], noise[t], np.reciprocal(noise[t]), *atom)


@kernel
def _advance(
    x: Any, back: Any, gain: Any, noise: Any, odds: Any, mean: Any, var: Any,
    damping: Any, var_sum: Any, move: Any,
) -> None:  # fmt: skip
    var_sum[:] = 0
    move[:] = 0
    sharpness = np.reciprocal(noise)
    for j in range(x.shape[0]):
        atom = odds[j], mean[j], var[j]
        for t in range(x.shape[1]):
            r = x[j, t] + gain[t] * back[j, t]
            new, spread = _mean_and_var(r, noise[t], sharpness[t], *atom)
            x[j, t] = damped(x[j, t], new, spread, t, damping, var_sum, move)


@kernel
def _statistics(r: Any, r_var: Any, weight: Any, odds: Any, mean: Any, var: Any, sums: Any) -> None:
    for j in range(r.shape[0]):
        noise, atom = r_var[j % len(r_var)], (odds[j], mean[j], var[j])
        count = real = imag = second = r_var.dtype.type(0)
        for t in range(r.shape[1]):
            active, centre, spread = _slab_given(r[j, t], noise[t], np.reciprocal(noise[t]), *atom)
            share = active * weight[t]
            count += share
            real += share * centre.real
            imag += share * centre.imag
            second += share * (abs2(centre) + spread)
        sums[0, j], sums[1, j], sums[2, j] = count, real, second
        if isinstance(mean[j], (np.complex64, np.complex128)):
            sums[1, j] += 1j * imag
