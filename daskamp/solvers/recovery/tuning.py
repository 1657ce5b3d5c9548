"""Learn what was not given of the prior and the channel, within a method's own iterations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel, GaussianNoise
from daskamp.priors import BernoulliGaussian, GaussianMixture
from daskamp.solvers.pool import least_noise
from daskamp.solvers.recovery.method import Beliefs, Lesson, Method, Outcome

WELL_EXPLAINED = 3e-4  # noise over power, below which no richer prior is tried
_LESSONS = 200
_CALM_LESSONS = 2
_LEAST_FOR_MIXTURE = 128  # measurements in all
# The slope of the estimate over the rate. It is 1 if no code is in doubt of being on, and so rises
# with the small codes that a mixture is for.
_DECISIVE = 1.4


class Tuned(NamedTuple):
    beliefs: Beliefs
    doubt: float  # this and the rest are those of the last `Lesson`
    slope: float = np.inf
    finish: Callable[[Beliefs], Outcome] | None = None


def tuned(method: Method, rows: Array, given: Beliefs, power: float) -> Tuned:
    """By EM, from these samples, whose entries have this `power`."""
    (features, atoms), beliefs = method.phi.shape, _started(given, method, power)
    if not any(part.learns(name) for part in given for name in part.parameters):
        return Tuned(beliefs, 0.0)
    floor, calm, doubt = least_noise(power, rows.dtype), 0, 0.0
    count = max(min(int(5e10 / method.flops), 2**21 // max(features, atoms)), 1)
    if given.prior.uniform and isinstance(given.channel, GaussianNoise):
        count = min(count, max(2**14 // features, 48))  # enough for a few shared parameters
    with np.errstate(all="ignore"):
        lessons = method.lessons(rows[:count].T, beliefs)
        for number in range(_LESSONS):
            lesson = lessons.send(beliefs) if number else next(lessons)
            noise = beliefs.channel.noise_var
            if _diverged(lesson, noise, power):
                return Tuned(_started(given, method, power), np.inf)
            # Less noise than this would change nothing, except to slow the recursion.
            least = max(floor, 0.03 * lesson.hidden)
            beliefs = Beliefs(
                beliefs.prior.updated(lesson.prior), beliefs.channel.updated(lesson.channel, least)
            )
            # With the noise still hidden, a slow fall may be a bottleneck and not the end.
            patience = 0.002 if beliefs.channel.noise_var <= 2 * least else 0.01
            steady = abs(lesson.doubt - doubt) <= patience * doubt
            steady &= abs(beliefs.channel.noise_var - noise) <= 0.03 * noise
            calm, doubt = (calm + 1) * steady, lesson.doubt
            if calm == _CALM_LESSONS or (steady and lesson.at_rest):
                break
    return Tuned(beliefs, doubt, lesson.slope, lesson.finish)


def _diverged(lesson: Lesson, noise: float, power: float) -> bool:
    finite = np.isfinite(lesson.prior).all() and np.isfinite(lesson.channel).all()
    return not (finite and noise <= 1e3 * power and lesson.doubt + lesson.hidden <= 1e12 * power)


def _started(given: Beliefs, method: Method, power: float) -> Beliefs:
    (features, atoms), lengths = method.phi.shape, method.phi.lengths.astype(float)
    rate = np.full(atoms, min(0.25 * features / atoms, 0.5))
    return Beliefs(
        given.prior.started(rate, power * features / np.sum(lengths**2) / rate),
        given.channel.started(method.first_noise * power),
    )


def with_default_prior(method: Method, rows: Array, channel: Channel, power: float) -> Tuned:
    """Exactly sparse, unless that leaves much in doubt and a mixture sees the codes better."""
    sparse = tuned(method, rows, Beliefs(BernoulliGaussian(), channel), power)
    richer, learned = Beliefs(GaussianMixture(n_components=4), channel), sparse.beliefs
    if (
        (channel.learns("var") and learned.channel.noise_var < WELL_EXPLAINED * power)
        or sparse.slope < _DECISIVE * min(getattr(learned.prior, "rate"), 0.3)  # noqa: B009
        or rows.size < _LEAST_FOR_MIXTURE
        or method.objection(method.sensing, richer)
    ):
        return sparse
    mixture = tuned(method, rows, richer, power)
    return mixture if mixture.doubt < 0.8 * sparse.doubt else sparse
