"""Φ as it is known so far, block by block, and its half of the recursion.

Blocks are (atoms, features), and atoms have about length one. Factors that need a sum over all the
blocks, such as those that pin the atoms, are applied as a block is read.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from daskamp.arrays import Array, Posterior, normal, squared
from daskamp.solvers.contract import Layout, Parts, State, Sums
from daskamp.solvers.gauge import FIRST_MISMATCH, Gauge, overlap, prior_var
from daskamp.solvers.stateful.grid import Grid


class Terms(NamedTuple):
    """Σ μs |x|² over the samples is curvature[j] · share[i], and Σ μs μx is doubt[j] · share[i]."""

    share: Array
    curvature: Array
    doubt: Array


@dataclass(frozen=True)
class Spread(Sums):
    """Sums of |a|² and μa along each axis."""

    by_feature: Parts
    by_atom: Parts

    @classmethod
    def of(cls, j: int, i: int, mean: Array, var: Array) -> "Spread":
        square = squared(mean)
        return cls(
            Parts({i: np.stack([square.sum(0), var.sum(0)])}),
            Parts({j: np.stack([square.sum(1), var.sum(1)])}),
        )


@dataclass(frozen=True)
class Moved(Sums):
    spread: Spread
    overlap: Parts
    resolved: float


@dataclass(frozen=True, kw_only=True)
class Matrix(ABC):
    grid: Grid
    lengths: Array  # of the atoms in "nominal"
    mismatch: float = FIRST_MISMATCH
    power: Array = None  # type: ignore[assignment]  # Σ |a|² for each feature
    feature_var: Array = None  # type: ignore[assignment]  # the mean of μa for each feature
    atom_var: Array = None  # type: ignore[assignment]  # and for each atom
    unrest: float = np.inf  # the last step's squared move over the variance, for a typical entry

    def nominal(self, state: State, j: int, i: int) -> Array:
        return state.get("nominal", j, i) / self.lengths[self.grid.atoms[j], None]

    def spread(self, state: State, j: int, i: int) -> Spread:
        return Spread.of(j, i, *self.posterior(state, j, i))

    def measured(self, spread: Spread, factor: Any = 1.0) -> Self:
        """With the sums that the halves for s and x need, after a factor on each atom."""
        by_feature, by_atom = spread.by_feature.joined(), spread.by_atom.joined()
        pinned = by_atom * abs(factor) ** 2
        power, var = by_feature * (pinned.sum(1) / by_atom.sum(1))[:, None]
        features, atoms = self.grid.features.length, self.grid.atoms.length
        return replace(self, power=power, feature_var=var / atoms, atom_var=pinned[1] / features)

    @abstractmethod
    def mean(self, state: State, j: int, i: int) -> Array: ...

    @abstractmethod
    def damped(self, state: State, j: int, i: int) -> Array:
        """The copy that the backward half uses."""

    @abstractmethod
    def posterior(self, state: State, j: int, i: int) -> Posterior: ...

    @abstractmethod
    def step(
        self, state: State, j: int, i: int, pull: Array, terms: Terms, damping: float, tag: str
    ) -> Sums:
        """From pull = Σ conj(x) s over the samples. New blocks go in matrices named with `tag`."""

    @abstractmethod
    def after(self, sums: Sums, terms: Terms, damping: float, tag: str) -> Self: ...

    def writes(self, tag: str) -> dict[str, Layout]:
        return {}


@dataclass(frozen=True, kw_only=True)
class Entries(Matrix):
    """Every entry is free, about the nominal."""

    given_var: float | str | None = None  # a number, or the name of a matrix of the state
    tag: str | None = None  # None until the first step
    pin: Array = None  # type: ignore[assignment]
    stretch: Array | None = None
    terms: Terms | None = None

    def _block(self, name: str, state: State, j: int, i: int) -> Array:
        if self.tag is None:
            return self.nominal(state, j, i)
        return state.get(f"{name}.{self.tag}", j, i) * self.pin[self.grid.atoms[j], None]

    def mean(self, state: State, j: int, i: int) -> Array:
        return self._block("phi", state, j, i)

    def damped(self, state: State, j: int, i: int) -> Array:
        return self._block("phi_damped", state, j, i)

    def writes(self, tag: str) -> dict[str, Layout]:
        layout = self.grid.layout(self.grid.atoms, self.grid.features)
        return {f"phi.{tag}": layout, f"phi_damped.{tag}": layout}

    def _prior_var(self, state: State, j: int, i: int) -> Array:
        """At a mismatch of 1."""
        square, given = self.lengths[self.grid.atoms[j]] ** 2, self.given_var
        var = state.get(given, j, i) if isinstance(given, str) else given
        return prior_var(square / self.grid.features.length, var) / square[:, None]

    def _precision(self, terms: Terms, j: int, i: int) -> Array:
        return np.outer(terms.curvature[self.grid.atoms[j]], terms.share[self.grid.features[i]])

    def posterior(self, state: State, j: int, i: int) -> Posterior:
        mean, prior = self.mean(state, j, i), self.mismatch * self._prior_var(state, j, i)
        gained = (
            np.zeros_like(mean.real) if self.terms is None else self._precision(self.terms, j, i)
        )
        return Posterior(mean, 1 / (gained + 1 / prior))

    def _centre(self, state: State, j: int, i: int, damped: Array) -> tuple[Array, Array | float]:
        """The direction that the prior holds the atoms to, and the factor on it."""
        stretch = 1.0 if self.stretch is None else self.stretch[self.grid.atoms[j], None]
        return self.nominal(state, j, i), stretch

    def step(
        self, state: State, j: int, i: int, pull: Array, terms: Terms, damping: float, tag: str
    ) -> Moved:
        damped, shape = self.damped(state, j, i), self._prior_var(state, j, i)
        centre, stretch = self._centre(state, j, i, damped)
        prior, gained = 1 / (self.mismatch * shape), self._precision(terms, j, i)
        kept = self._precision(terms._replace(curvature=terms.curvature - terms.doubt), j, i)
        var = 1 / (gained + prior)
        mean = var * (np.maximum(kept, 0) * damped + pull + prior * stretch * centre)
        move = mean - damped
        state.put(f"phi.{tag}", j, i, mean)
        state.put(f"phi_damped.{tag}", j, i, damped + damping * move)
        return Moved(
            Spread.of(j, i, mean, var),
            Parts({j: np.vstack([overlap(mean, centre, shape), overlap(move, damped, var)])}),
            float((gained * var).sum()),
        )

    def after(self, sums: Moved, terms: Terms, damping: float, tag: str) -> Self:  # type: ignore[override]
        to_centre, (moved, along, size) = np.split(sums.overlap.joined(), 2)
        gauge = Gauge.of(to_centre, self.grid.dtype)
        sideways = float(np.sum(moved - squared(along) / size).real)
        return replace(
            self.measured(sums.spread, gauge.pin),
            tag=tag,
            terms=terms,
            pin=gauge.pin,
            stretch=gauge.stretch,
            mismatch=self._next_mismatch(gauge, sums.resolved),
            unrest=sideways / (self.grid.atoms.length * self.grid.features.length),
        )

    def _next_mismatch(self, gauge: Gauge, resolved: float) -> float:
        return gauge.mismatch(self.mismatch, resolved) if self.given_var is None else self.mismatch


@dataclass(frozen=True, kw_only=True)
class Unknown(Entries):
    """No nominal: a prior as wide as an atom, which only holds the entries where they are."""

    mismatch: float = 1.0
    reborn: Array | None = None  # the atoms that read as random ones, until the next step
    seed: int = 0

    def _block(self, name: str, state: State, j: int, i: int) -> Array:
        if self.reborn is None:
            return super()._block(name, state, j, i)
        reborn, features = self.reborn[self.grid.atoms[j]], self.grid.features
        shape = (len(reborn), len(range(features.length)[features[i]]))
        rng = np.random.default_rng([self.seed, j, i])
        drawn = normal(rng, shape, self.grid.dtype) / features.length**0.5
        return (
            drawn
            if reborn.all()
            else np.where(reborn[:, None], drawn, super()._block(name, state, j, i))
        )

    def _centre(self, state: State, j: int, i: int, damped: Array) -> tuple[Array, Array | float]:
        return damped, 1.0

    def after(self, sums: Moved, terms: Terms, damping: float, tag: str) -> Self:  # type: ignore[override]
        pin = sums.spread.by_atom.joined()[0] ** -0.5
        return replace(
            super().after(sums, terms, damping, tag).measured(sums.spread, pin),
            pin=pin,
            reborn=None,
        )

    def _next_mismatch(self, gauge: Gauge, resolved: float) -> float:
        return self.mismatch


@dataclass(frozen=True)
class Pulls(Sums):
    """On each gain: its pull, curvature and doubt."""

    by_feature: Parts


@dataclass(frozen=True, kw_only=True)
class Gains(Matrix):
    """The nominal, with a factor on each feature. No block is ever rewritten."""

    given_var: Array | float | None
    gains: Array
    gains_damped: Array
    gains_var: Array
    stretch: float = 1.0

    def mean(self, state: State, j: int, i: int) -> Array:
        return self.nominal(state, j, i) * self.gains[self.grid.features[i]]

    def damped(self, state: State, j: int, i: int) -> Array:
        return self.nominal(state, j, i) * self.gains_damped[self.grid.features[i]]

    def posterior(self, state: State, j: int, i: int) -> Posterior:
        nominal, features = self.nominal(state, j, i), self.grid.features[i]
        return Posterior(
            nominal * self.gains[features], squared(nominal) * self.gains_var[features]
        )

    def step(
        self, state: State, j: int, i: int, pull: Array, terms: Terms, damping: float, tag: str
    ) -> Pulls:
        nominal, atoms = self.nominal(state, j, i), self.grid.atoms[j]
        weights = np.stack(
            [terms.curvature[atoms], terms.doubt[atoms], np.ones_like(terms.doubt[atoms])]
        )
        return Pulls(
            Parts({i: np.vstack([np.vecdot(nominal.T, pull.T), weights @ squared(nominal)])})
        )

    def after(self, sums: Pulls, terms: Terms, damping: float, tag: str) -> Self:  # type: ignore[override]
        pull, *rest = sums.by_feature.joined()
        curvature, doubt, power = np.real(rest)
        shape = prior_var(np.ones(1, self.grid.real), self.given_var)
        prior, gained = 1 / (self.mismatch * shape[0]), curvature * terms.share
        var, kept = 1 / (gained + prior), np.maximum(curvature - doubt, 0) * terms.share
        gains = var * (kept * self.gains_damped + pull + prior * self.stretch)
        gauge = Gauge.of(overlap(gains[None], np.ones_like(gains[None]), shape), self.grid.dtype)
        gains *= gauge.pin
        move, learned = gains - self.gains_damped, self.given_var is None
        return replace(
            self,
            gains=gains,
            gains_damped=self.gains_damped + damping * move,
            gains_var=var,
            stretch=float(gauge.stretch[0]),
            mismatch=gauge.mismatch(self.mismatch, gained @ var) if learned else self.mismatch,
            power=power * squared(gains),
            feature_var=power * var / len(self.lengths),
            atom_var=np.full_like(self.atom_var, power @ var / self.lengths.size / len(var)),
            unrest=float(np.mean(squared(move) / var)),
        )
