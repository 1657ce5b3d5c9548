"""Dictionary learning from start to end: choose a method, run it, and judge the result."""

from collections.abc import Callable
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
_SCHEDULES: dict[str, Callable[[Pool, Dictionary], Schedule[Draft]]] = {
    "streamed": streamed,
    "effects": effects,
}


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
    if method == "auto" and not EffectsCoder.supports(prior):
        method = "streamed"
    draft = yield from (_best_draft if method == "auto" else _SCHEDULES[method])(pool, start)
    identified = _identified(draft, pool)
    finish = Finish(draft, pool, channel.var)
    if not (identified and draft.settled):
        finish.limit = 2  # more passes would not mend it
    settled = (yield finish) and draft.settled
    dictionary = replace(
        finish.dictionary, channel=channel.with_estimates(var=finish.dictionary.channel.var)
    )
    if not identified:
        finish.var[:-1] = 1 / pool.features
    reason = "unidentified" if not identified else "converged" if settled else "max_iter"
    return Fit(draft.method.name, dictionary, finish.var, finish.evidence.samples, reason)


def _best_draft(pool: Pool, start: Dictionary) -> Schedule[Draft]:
    """Streamed, unless held-out samples say that its atoms or its inference fall short."""
    first = yield from streamed(pool, start)
    if not len(pool.held_out):
        return first
    error = _held_out_error(first, pool)
    rival = _held_out_error(first._replace(method=EffectsCoder), pool)
    if first.settled and error < 1.1 * rival:
        return first
    drafts = [first, (yield from effects(pool, start))]
    if first.settled:
        refine = Refine(
            EffectsCoder, first.dictionary, pool, start.channel.var, batch_size(pool.atoms, 16)
        )
        settled = yield refine
        drafts.append(Draft(EffectsCoder, refine.dictionary, settled))
    return min(drafts, key=lambda draft: _held_out_error(draft, pool))


def _held_out_error(draft: Draft, pool: Pool) -> float:
    """A geometric mean, so that the few largest samples do not decide."""
    errors = Predictor(draft.method, draft.dictionary).errors(pool.held_out)
    return float(np.exp(np.log(errors + pool.least_noise).mean()))


def _identified(draft: Draft, pool: Pool) -> bool:
    """Whether the atoms predict held-out samples better than the mean alone does."""
    if len(pool.rows) < 2 * pool.atoms or not len(pool.held_out):
        return False
    predictor = Predictor(draft.method, draft.dictionary)
    rows, hidden = pool.held_out, predictor.hidden.ravel()
    blind = energy((rows - pool.mean)[:, hidden], 1) / len(hidden) + pool.least_noise
    return bool(np.log(predictor.errors(rows) / blind + 1e-9).mean() < -0.02)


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
