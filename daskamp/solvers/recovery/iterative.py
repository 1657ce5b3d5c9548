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


class Cavities(NamedTuple):
    """What the rest of the model says of each x, and of each z."""

    r: Array
    r_var: Array
    p: Array
    p_var: Array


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
        wide, given = y.astype(np.result_type(y, float), order="C"), self.sensing.damping
        first, *later = [given] if given else self.dampings[: 1 if self.sensing.max_iter else None]
        mean, var, unrest, freedom = self._run(wide, beliefs, first)
        for damping in later:
            if (again := np.flatnonzero(~(unrest < 1))).size:
                found = self._run(wide[:, again], beliefs, damping)
                better = found[2] < np.nan_to_num(unrest[again], nan=np.inf)
                for whole, part in zip((mean, var, unrest, freedom), found, strict=True):
                    whole[..., again[better]] = part[..., better]
        return Outcome(mean.astype(y.dtype), var.astype(y.real.dtype), ~(unrest < 1), freedom)

    def _run(self, y: Array, beliefs: Beliefs, damping: float) -> tuple[Array, ...]:
        """The mean, the variance, a measure of trouble that is under 1 if sound, and the freedom.

        A sample that keeps swinging gets the running average of its estimates, and their spread.
        """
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
        return mean, var, np.maximum(misfit, swing) / 10, np.sum(spread / found.r_var, 0)
