"""Dictionary learning from start to end: choose a method, run it, and judge the result."""

from dataclasses import dataclass, replace

import numpy as np

from daskamp.arrays import Array, energy
from daskamp.channels import GaussianNoise
from daskamp.priors import Prior
from daskamp.solvers.coder import Coder, Dictionary, Evidence
from daskamp.solvers.contract import Schedule
from daskamp.solvers.effects import EffectsCoder, effects
from daskamp.solvers.pool import Pool
from daskamp.solvers.prediction import Predictor
from daskamp.solvers.refinement import Draft, Finish, Refine, batch_size
from daskamp.solvers.streamed import StreamedCoder, streamed

CODERS: dict[str, type[Coder]] = {coder.name: coder for coder in (StreamedCoder, EffectsCoder)}
_LEAST_SKILL = 0.03
_MARGIN = 0.15  # in skill, by which Effects must beat a settled result of Streamed


@dataclass(frozen=True)
class Fit:
    method: str
    dictionary: Dictionary
    var: Array  # of the atoms, with that of the offset as a last row
    samples: int  # those learned from, which leaves out rows of zeros
    stop_reason: str

    @property
    def coder(self) -> Coder:
        return CODERS[self.method](self.dictionary)


def learn(pool: Pool, method: str, prior: Prior, channel: GaussianNoise) -> Schedule[Fit]:
    start = Dictionary(pool.rows[:0], pool.mean, prior, channel)
    if method == "auto" and EffectsCoder.supports(prior):
        skill, draft = yield from _best_draft(pool, start)
    else:
        draft = yield from (effects if method == "effects" else streamed)(pool, start)
        skill = _skill(draft, pool)
    identified = skill > _LEAST_SKILL and len(pool.rows) >= 2 * pool.atoms
    finish = Finish(draft, pool, channel.var)
    if not (identified and draft.settled):
        finish.limit = 2  # more passes would not mend it
    settled = (yield finish) and draft.settled
    channel = channel.with_estimates(var=finish.dictionary.channel.var)
    if not identified:
        finish.var[:-1] = 1 / pool.features
    reason = "unidentified" if not identified else "converged" if settled else "max_iter"
    dictionary = replace(finish.dictionary, channel=channel)
    return Fit(draft.method.name, dictionary, finish.var, finish.evidence.samples, reason)


def _best_draft(pool: Pool, start: Dictionary) -> Schedule[tuple[float, Draft]]:
    """Streamed, unless held-out samples say that its atoms or its inference fall short."""
    first = yield from streamed(pool, start)
    skill = _skill(first, pool)
    sound = first.settled and not first.flawed
    if sound and skill > _skill(first._replace(method=EffectsCoder), pool) - _MARGIN:
        return skill, first
    scored = [(skill, first)]
    if first.settled:
        size = batch_size(pool.atoms, 16)
        refine = Refine(EffectsCoder, first.dictionary, pool, start.channel.var, size)
        settled = yield refine
        recoded = Draft(EffectsCoder, refine.dictionary, settled)
        scored.append((_skill(recoded, pool), recoded))
    best = max(scored, key=lambda pair: pair[0])
    rival = yield from effects(pool, start)
    skill = _skill(rival, pool)
    # Effects' own search misses more atoms, which a few held-out samples hardly show.
    return (skill, rival) if skill > best[0] + _MARGIN * first.settled else best


def _skill(draft: Draft, pool: Pool) -> float:
    """How much better than the mean it predicts hidden features of the held-out samples.

    A log ratio of errors: half that of a typical sample, and half that of their total, so that
    neither the largest samples nor the easiest decide.
    """
    if not len(pool.held_out):
        return 0.0
    predictor = Predictor(draft.method, draft.dictionary)
    hidden = (pool.held_out - pool.mean)[:, predictor.hidden.ravel()]
    blind, informed = energy(hidden, 1) / hidden.shape[1], predictor.errors(pool.held_out)
    blind, informed = blind + pool.least_noise, informed + pool.least_noise
    # One sample on which the inference fails must not pass for a bad dictionary.
    capped = [np.minimum(errors, np.quantile(errors, 0.9)).sum() for errors in (blind, informed)]
    return float(np.log(blind / informed).mean() + np.log(capped[0] / capped[1])) / 2


def absorb(fit: Fit, coder: Coder, evidence: Evidence) -> Fit:
    """The fit after further samples, which weigh in by their precision."""
    if not evidence.samples:
        return fit
    before, samples = fit.dictionary, fit.samples + evidence.samples
    moved = coder.moved(coder.newton_step(evidence, 1 / fit.var.mean(1)))
    gained = 1 / coder.variance(evidence)
    gained[:-1] = np.maximum(gained[:-1] - before.atoms.shape[1], 0)  # the prior counts only once
    noise = before.channel.noise_var * (fit.samples + evidence.misfit) / samples
    dictionary = replace(moved, channel=before.channel.with_estimates(var=noise))
    return replace(fit, dictionary=dictionary, var=1 / (1 / fit.var + gained), samples=samples)
