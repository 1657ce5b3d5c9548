"""What BP and EP share: both find the beliefs r and p about each x and z, step by step."""

from abc import abstractmethod
from collections.abc import Generator
from typing import ClassVar, NamedTuple

import numpy as np

from daskamp.arrays import Array, Posterior, squared
from daskamp.solvers.recovery.method import (
    Beliefs,
    Lesson,
    Method,
    Outcome,
    Sensing,
    laid_flat,
    lowest,
)
from daskamp.solvers.retrying import wider_priors


class Cavities(NamedTuple):
    """What the rest of the model says of each x, and of each z."""

    r: Array
    r_var: Array
    p: Array
    p_var: Array
    sites: Array | None = None  # the variances that stood for each x and then each y, if any did


class _Run(NamedTuple):
    mean: Array
    var: Array
    unrest: Array  # under 1 if the sample is sound
    freedom: Array
    sites: Array

    @property
    def failed(self) -> Array:
        return ~(self.unrest < 1)

    def adopt(self, columns: Array, other: "_Run", better: Array) -> None:
        """From another run of these columns."""
        for whole, part in zip(self, other, strict=True):
            whole[..., columns[better]] = part[..., better]


class Iterative(Method):
    steps: ClassVar[int]
    dampings: ClassVar[tuple[float, ...]]  # each is tried on the samples that the one before failed

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        return "it does not seek a mode" if beliefs.prior.is_mode else None

    @abstractmethod
    def _cavities(
        self, y: Array, beliefs: Beliefs, damping: float
    ) -> Generator[Cavities, Beliefs, None]:
        """In double precision, which subtracting a message from a sum needs."""

    def _first(self, y: Array, beliefs: Beliefs) -> Posterior:
        moments = laid_flat(beliefs.prior, 1).moments(self.phi.shape[1], y.dtype)
        return Posterior(*(np.repeat(part, y.shape[1], 1) for part in moments))

    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        y, weight = y.astype(np.result_type(y, float), order="C"), np.ones(y.shape[1])
        found = next(steps := self._cavities(y, beliefs, self.sensing.damping or self.dampings[0]))
        while True:
            prior = laid_flat(beliefs.prior, len(weight)).statistics(found.r, found.r_var, weight)
            channel = beliefs.channel.statistics(found.p, found.p_var, y)
            doubt = np.median(found.r_var * self.phi.lengths[:, None] ** 2)
            beliefs = yield Lesson(prior, channel, float(doubt), lowest(found.p_var))
            found = steps.send(beliefs)

    def solve(self, y: Array, beliefs: Beliefs) -> Outcome:
        best = self.best_run(y, beliefs)
        mean, var = best.mean.astype(y.dtype), best.var.astype(y.real.dtype)
        return Outcome(mean, var, best.failed, best.freedom)

    def best_run(self, y: Array, beliefs: Beliefs) -> _Run:
        wide, given = y.astype(np.result_type(y, float), order="C"), self.sensing.damping
        first, *later = [given] if given else self.dampings[: 1 if self.sensing.max_iter else None]
        best = self._run(wide, beliefs, first)
        for damping in later:
            if (again := np.flatnonzero(best.failed)).size:
                found = self._run(wide[:, again], beliefs, damping)
                calmer = found.unrest < np.nan_to_num(best.unrest[again], nan=np.inf)
                best.adopt(again, found, calmer)
        doubtful = (
            (best.failed | (best.freedom > len(y) / 2)) & beliefs.channel.shifts & bool(later)
        )
        for _, prior, again in wider_priors(beliefs.prior, self.phi.lengths**2, y, doubtful):
            found = self._run(wide[:, again], beliefs._replace(prior=prior), first)
            best.adopt(again, found, ~found.failed & (found.freedom <= len(y) / 2))
        return best

    def _run(self, y: Array, beliefs: Beliefs, damping: float) -> _Run:
        """A sample that keeps swinging gets the average of its estimates, and their spread."""
        prior, (mean, var) = laid_flat(beliefs.prior, y.shape[1]), self._first(y, beliefs)
        steps, limit = self._cavities(y, beliefs, damping), self.sensing.max_iter or self.steps
        moving, misfit, swing = np.ones(y.shape[1], bool), *np.zeros((2, y.shape[1]))
        for step in range(limit):
            found = steps.send(beliefs) if step else next(steps)
            new, spread = prior.posterior(found.r, found.r_var)
            move = squared(new - mean)
            share = 1 if self.sensing.max_iter else 1 / max(step - 0.6 * limit, 1)
            total, before = spread.sum(0) + 1e-300, var.sum(0)
            mean = np.where(moving, mean + share * (new - mean), mean)
            var = np.where(moving, var + share * (spread + (1 - share) * move - var), var)
            s, s_var = beliefs.channel.seen_output(found.p, found.p_var, y)
            misfit = np.where(
                moving, np.mean(squared(s), 0) / np.mean(abs(s_var) + 0 * s.real, 0), misfit
            )
            swing = np.where(moving, var.sum(0) / total, swing)
            calm = (move.sum(0) <= 3e-3 * damping**2 * total) & (
                abs(total - before) <= 0.02 * damping * total
            )
            moving &= ~(calm & (step > 2) & (not self.sensing.max_iter)) & np.isfinite(total)
            if not moving.any():
                break
        unrest, freedom = np.maximum(misfit, swing) / 10, np.sum(spread / found.r_var, 0)
        return _Run(mean, var, unrest, freedom, var[:0] if found.sites is None else found.sites)
