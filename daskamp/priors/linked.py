"""Sparse codes in which whether an atom is on depends on whether its parent is.

Groups, trees and chains are all such forests, on which one pass up and one down is exact.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskamp.arrays import Array, Posterior, as_tile, squared
from daskamp.compiled import abs2, exp, kernel
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior

SURE = 1 - 1e-6  # no link is surer, so that an atom's own evidence can always overrule it


class Counts(NamedTuple):
    """For each atom, sums over the samples."""

    on: Array
    both_on: Array  # it and its parent
    second: Array  # Σ E|x|²
    samples: Array


class Linked(ComponentPrior):
    """An atom that is on has a Gaussian code of mean zero and variance `var`."""

    var: ArrayLike | None

    @abstractmethod
    def parents_of(self, atoms: int) -> Array:
        """Each atom's parent, or -1."""

    @abstractmethod
    def _links(self, parents: Array) -> tuple[Any, Any]:
        """The probability that an atom is on: if its parent is, and if it is not or has none."""

    @abstractmethod
    def _learned_links(self, counts: Counts, parents: Array) -> dict[str, Any]: ...

    @abstractmethod
    def _first_links(self, rate: float) -> dict[str, Any]: ...

    def __post_init__(self) -> None:
        self._require("var", "positive", lambda var: var > 0)

    def _require_rates(self, *names: str) -> None:
        for name in names:
            self._require(
                name, "one number from 0 to 1", lambda p: (p >= 0) & (p <= 1) & (not p.ndim)
            )

    def check(self, atoms: int, dtype: DTypeLike) -> None:
        super().check(atoms, dtype)
        self._forest(atoms)

    @property
    def uniform(self) -> bool:
        return False

    @property
    def separable(self) -> bool:
        return False

    def part(self, atoms: Any) -> Self:
        if not isinstance(atoms, slice):
            raise InputError(f"{type(self).__name__} links the atoms, so it needs them all.")
        return self

    @cached_property
    def _forests(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def _forest(self, atoms: int) -> tuple[Array, Array]:
        """The parents, and an order of the atoms in which each follows its parent."""
        if atoms not in self._forests:
            parents = self.parents_of(atoms)
            self._forests[atoms] = parents, np.argsort(depths(parents), kind="stable")
        return self._forests[atoms]

    def _inferred(self, r: ArrayLike, r_var: ArrayLike) -> tuple[Array, ...]:
        """The mean, the variance, and the probabilities of being on and of that with the parent."""
        tile, noise = as_tile(r, r_var)
        parents, order = self._forest(len(tile))
        links = [np.clip(link + 0.0 * parents, 1 - SURE, SURE) for link in self._links(parents)]
        table = np.array([*links, self._for_each_atom("var", len(tile), float)], noise.dtype)
        mean, rest = np.empty_like(tile), np.empty((3, *tile.shape), noise.dtype)
        _up_and_down(tile, noise, parents, order, table, mean, *rest)
        return mean, *rest

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        return Posterior(*(part.reshape(np.shape(r)) for part in self._inferred(r, r_var)[:2]))

    def activity(self, r: Array, r_var: Array) -> Array:
        """The probability that each atom is on."""
        return self._inferred(r, r_var)[2]

    def implied(self, atoms: int) -> Array:
        """At [j, k], whether atom k is all but never on without another atom j."""
        return np.zeros((atoms, atoms), bool)

    def started(self, rate: Array, var: Array) -> Self:
        return self.with_estimates(**self._first_links(float(rate.mean())), var=self._pooled(var))

    def stretched(self, scale: Array) -> Self:
        return replace(self, var=self._known("var") * scale**2)  # type: ignore[call-arg]

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        mean, var, on, both = self._inferred(r, r_var)
        sums = [part @ weight for part in (on, both, squared(mean) + var)]
        return np.array([*sums, np.full(len(on), weight.sum())], float)

    def updated(self, statistics: Array) -> Self:
        counts = Counts(*statistics.real)
        links = self._learned_links(counts, self._forest(len(counts.on))[0])
        var = np.maximum(self._ratio("var", counts.second, counts.on), 1e-60)
        return self.with_estimates(**links, var=var)

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        raise InputError("State evolution needs a prior that treats each atom alone.")


def depths(parents: Array) -> Array:
    """How many ancestors each atom has, by doubling the jumps."""
    depth, above = (parents >= 0).astype(int), parents
    for _ in range(len(parents).bit_length() + 1):
        depth = depth + np.where(above >= 0, depth[above], 0)
        above = np.where(above >= 0, above[above], -1)
    if (above >= 0).any():
        raise InputError(f"The parents form a loop, which atom {np.argmax(above >= 0)} leads into.")
    return depth


@kernel
def _up_and_down(
    r: Any, r_var: Any, parents: Any, order: Any, table: Any, mean: Any, var: Any, on: Any,
    both: Any,
) -> None:  # fmt: skip
    """Messages are odds of being on. Until an atom's results are due, its rows hold them."""
    real, samples = r_var.dtype.type, r.shape[1]
    one, half, is_complex = real(1), real(0.5), r.itemsize > r_var.itemsize
    below, sent, belief = var, both, on
    below[:] = 1
    for j in order[::-1]:
        (if_on, if_off, slab), noise = table[:, j], r_var[j % len(r_var)]
        for t in range(samples):
            shrink = noise[t] / (slab + noise[t])
            surprise = abs2(r[j, t]) * (one - shrink) / noise[t]
            own = shrink * exp(surprise) if is_complex else np.sqrt(shrink) * exp(half * surprise)
            odds = min(own * below[j, t], real(1e14))
            belief[j, t] = odds
            sent[j, t] = (if_on * odds + (one - if_on)) / (if_off * odds + (one - if_off))
        if parents[j] >= 0:
            gathered = below[parents[j]]
            for t in range(samples):
                gathered[t] = min(max(gathered[t] * sent[j, t], real(1e-6)), real(1e6))
    for j in order:
        if_on, if_off = table[0, j], table[1, j]
        above, linked = belief[max(parents[j], 0)], real(parents[j] >= 0)
        for t in range(samples):
            others = min(linked * above[t] / sent[j, t], real(1e10))
            through = if_on * others
            odds = (through + if_off) / ((one - if_on) * others + (one - if_off)) * belief[j, t]
            belief[j, t] = odds
            both[j, t] = through / (through + if_off) * (odds / (one + odds))
    for j in range(len(r)):
        slab, noise = table[2, j], r_var[j % len(r_var)]
        for t in range(samples):
            off, gain = one / (one + belief[j, t]), slab / (slab + noise[t])
            active, centre = belief[j, t] * off, gain * r[j, t]
            on[j, t], mean[j, t] = active, active * centre
            var[j, t] = active * (gain * noise[t] + off * abs2(centre))
