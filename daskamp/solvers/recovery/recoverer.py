"""A method with its learned beliefs, and the sturdier methods that take over where it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, energy, real_dtype, squared, zero_filled
from daskamp.channels import Outliers
from daskamp.solvers.recovery.method import Beliefs, Method, Outcome, Sensing, laid_flat
from daskamp.solvers.retrying import overfitted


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
    lone: Outcome | None = None  # if there is only one sample, which preparing has solved

    @property
    def flops(self) -> float:
        return self.method.flops

    @property
    def dead_features(self) -> Array:
        dead = self.method.sensing.dead
        return np.flatnonzero([] if dead is None else dead)

    def __call__(self, rows: Array) -> Recovered:
        rows, first = self.method.sensing.readied(rows), self.method
        shape = len(rows), first.phi.shape[1]
        mean, var = np.empty(shape, rows.dtype), np.empty(shape, real_dtype(rows.dtype))
        failed, empty = np.empty(len(rows), bool), np.isnan(rows[:, 0])
        freedom = np.empty(len(rows))
        for start in range(0, len(rows), first.tile):
            tile = slice(start, start + first.tile)
            found = self._checked(first, rows[tile].T)
            mean[tile], var[tile], failed[tile] = found.mean.T, found.var.T, found.failed
            freedom[tile] = found.freedom
        empty[empty] = np.isnan(rows[empty]).all(1)  # such a sample gets the prior
        var[empty], failed[empty] = np.nan, False
        for method in (kind(sensing) for kind, sensing in self.sturdier if failed.any()):
            left = np.flatnonzero(failed)
            for start in range(0, len(left), method.tile):
                some = left[start : start + method.tile]
                found = self._checked(method, rows[some].T)
                # An estimate is kept until a sound one comes, since it beats the prior.
                none = np.isnan(var[some, 0])
                sure = found.var.sum(0) < 0.1 * energy(found.mean - mean[some].T, 0)
                loose = overfitted(found.freedom, freedom[some], rows.shape[1])
                failed[some] = found.failed | (loose & sure & ~none)
                kept = ~failed[some] | none
                mean[some[kept]], var[some[kept]] = found.mean.T[kept], found.var.T[kept]
        if (unknown := failed | empty).any():
            prior_mean, prior_var = laid_flat(self.beliefs.prior, 1).moments(shape[1], rows.dtype)
            mean[np.isnan(var[:, 0])] = prior_mean.T
            var[unknown] = np.fmax(var[unknown], prior_var.T)
        return Recovered(mean, var, failed[:, None])

    def _checked(self, method: Method, y: Array) -> Outcome:
        """A sample that diverged has failed, and its variance is NaN."""
        with np.errstate(all="ignore"):
            solved = self.lone if method is self.method else None
            mean, var, failed, freedom = solved or method.solve(y, self.beliefs)
            sound = np.isfinite(mean.sum(0)) & np.isfinite(var.sum(0))
            if isinstance(channel := self.beliefs.channel, Outliers):
                z_var = method.phi.lengths**2 @ var / len(y)
                z_var = z_var + method.sensing.blur(squared(mean) + var)
                failed = failed | channel.swamped(method.phi.times(mean), z_var, y)
            if failed.any():
                z, seen = method.phi.times(mean[:, failed]), y[:, failed]
                sound[failed] &= energy(zero_filled(seen - z), 0) < energy(zero_filled(seen), 0)
        if not sound.all():
            mean, var = np.where(sound, mean, 0), np.where(sound, var, np.nan)
        return Outcome(mean, var, failed | ~sound, freedom)
