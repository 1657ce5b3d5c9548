"""The contract that every prior meets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from daskamp.arrays import Array, Posterior, normal
from daskamp.compiled import abs2, inlined, kernel
from daskamp.lanes import Lanes
from daskamp.parameters import Parametric


class Prior(Parametric, ABC):
    """Only `posterior` is required, and plain NumPy will do.

    Arrays are laid out (atoms, samples), so a prior sees whole samples.
    """

    @abstractmethod
    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        """The posterior of x, given r = x + Gaussian noise. `r_var` broadcasts against `r`."""

    def check(self, atoms: int, dtype: DTypeLike) -> None:
        """Raise `InputError` if the given parameters do not suit codes of this size and type."""

    def started(self, rate: Array, var: Array) -> Self:
        """Fill in what was not given, from a rough rate and non-zero variance for each atom."""
        return self

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """The weighted sums over samples that `updated` needs."""
        return np.zeros(0)

    def updated(self, statistics: Array) -> Self:
        """One step of expectation maximisation on the parameters that are learned."""
        return self

    @property
    def uniform(self) -> bool:
        """Whether it treats each entry alone and all atoms alike, so that any layout will do."""
        return False

    @property
    def separable(self) -> bool:
        """Whether `part` can cut it between any two atoms."""
        return True

    @property
    def is_mode(self) -> bool:
        """Whether `posterior` gives a mode and its curvature, not moments."""
        return False

    @property
    def non_negative(self) -> bool:
        """Whether x is never negative, so that a learned atom's sign matters."""
        return False

    def suited(self, delta: float, dtype: DTypeLike) -> Self:
        """The prior for M/N = delta, if it depends on that."""
        return self

    def moments(self, atoms: int, dtype: DTypeLike) -> Posterior:
        """Its own mean and variance, in a column: the posterior when r tells nothing."""
        return self.posterior(np.zeros((atoms, 1), np.result_type(dtype, float)), np.full(1, 1e40))

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        """Draws, for state evolution. These use `posterior` alone, and ever sharper views of x."""
        mean, var = self.moments(1, dtype)
        noises = var.item() * np.geomspace(1e3, 1e-9, 500)
        r = mean + (var + noises[0]) ** 0.5 * normal(rng, (1, count), dtype)
        for noise, kept in zip(noises, noises[1:] / noises[:-1], strict=False):
            mean, var = self.posterior(r, np.full(1, noise))
            spread = np.sqrt(kept * (1 - kept) * noise + (1 - kept) ** 2 * var)
            r = kept * r + (1 - kept) * mean + spread * normal(rng, r.shape, dtype)
        return mean[0]

    def part(self, atoms: Any) -> Self:
        """The prior of these atoms alone. Needed only if it differs from atom to atom."""
        return self

    def joined(self, statistics: Sequence[Array]) -> Array:
        """The statistics of all the atoms, from those of consecutive parts."""
        return np.sum(statistics, 0)

    def stretched(self, scale: Array) -> "Prior | None":
        """The prior of scale · x, with a scale for each atom, if it has a closed form."""
        return None

    def advance(self, x: Array, back: Array, lanes: Lanes) -> None:
        """Move x, in place, towards its posterior mean given r = x + gain · back.

        Fills `lanes.var_sum` and `lanes.move`. Override it only to fuse the passes.
        """
        self.advance_some(x, back, lanes, None)

    def advance_some(self, x: Array, back: Array, lanes: Lanes, free: Array | None) -> None:
        """`advance`, with the entries that are not `free` known to be zero."""
        mean, var = self.posterior(x + lanes.gain * back, lanes.r_noise)
        if free is not None:
            mean, var = mean * free, var * free
        _advance(x, mean, var, lanes.damping, lanes.var_sum, lanes.move)


@inlined
def damped(old: Any, mean: Any, var: Any, t: int, damping: Any, var_sum: Any, move: Any) -> Any:
    """An entry of sample t after its damped update, which is added to that sample's sums."""
    var_sum[t] += var
    move[t] += abs2(mean - old)
    return old + damping[t] * (mean - old)


@kernel
def _advance(x: Any, mean: Any, var: Any, damping: Any, var_sum: Any, move: Any) -> None:
    var_sum[:] = 0
    move[:] = 0
    for j in range(x.shape[0]):
        for t in range(x.shape[1]):
            x[j, t] = damped(x[j, t], mean[j, t], var[j, t], t, damping, var_sum, move)
