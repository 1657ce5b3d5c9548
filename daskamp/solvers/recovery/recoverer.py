"""A method with its learned beliefs, and the sturdier methods that take over where it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, energy, real_dtype, zero_filled
from daskamp.solvers.recovery.method import Beliefs, Method, Outcome, Sensing, laid_flat


class Recovered(NamedTuple):
    """With a sample in each row."""

    mean: Array
    var: Array
    failed: Array  # a column


@dataclass(frozen=True)
class Recoverer:
    method: Method
    beliefs: Beliefs
    sturdier: Sequence[tuple[type[Method], Sensing]] = ()  # each is set up only if it is needed

    @property
    def flops(self) -> float:
        return self.method.flops

    @property
    def dead_features(self) -> Array:
        dead = self.method.sensing.dead
        return np.flatnonzero([] if dead is None else dead)

    def __call__(self, rows: Array) -> Recovered:
        rows = self.method.sensing.readied(rows)
        shape = len(rows), self.method.phi.shape[1]
        mean, var = np.zeros(shape, rows.dtype), np.full(shape, np.nan, real_dtype(rows.dtype))
        empty = np.asarray(np.isnan(rows).all(1))  # such a sample gets the prior
        failed = ~empty
        later = (kind(sensing) for kind, sensing in self.sturdier if failed.any())
        for method in chain([self.method], later):
            left = np.flatnonzero(failed)
            for start in range(0, len(left), method.tile):
                some = left[start : start + method.tile]
                found = self._checked(method, rows[some].T)
                # An estimate that swings is kept until a sound one comes, since it beats the prior.
                kept = ~found.failed | np.isnan(var[some, 0])
                mean[some[kept]], var[some[kept]] = found.mean.T[kept], found.var.T[kept]
                failed[some] = found.failed
        if (unknown := failed | empty).any():
            prior_mean, prior_var = laid_flat(self.beliefs.prior, 1).moments(shape[1], rows.dtype)
            mean[np.isnan(var[:, 0])] = prior_mean.T
            var[unknown] = np.fmax(var[unknown], prior_var.T)
        return Recovered(mean, var, failed[:, None])

    def _checked(self, method: Method, y: Array) -> Outcome:
        """A sample that diverged has failed, and its variance is NaN."""
        with np.errstate(all="ignore"):
            mean, var, failed = method.solve(y, self.beliefs)
            sound = np.isfinite(mean).all(0) & np.isfinite(var).all(0)
            if failed.any():
                method.phi.unit.forward(
                    np.ascontiguousarray(mean * method.phi.lengths[:, None]),
                    z := np.empty(y.shape, y.dtype),
                )
                sound &= ~failed | (energy(zero_filled(y - z), 0) < energy(zero_filled(y), 0))
        return Outcome(np.where(sound, mean, 0), np.where(sound, var, np.nan), failed | ~sound)
