"""Dictionary learning from start to end: choose a method, run it, and judge the result."""

from contextlib import suppress
from dataclasses import replace

from daskamp.arrays import Array
from daskamp.channels import GaussianNoise
from daskamp.errors import FitError
from daskamp.priors.linked import Linked
from daskamp.solvers.atoms import distinct
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import Schedule
from daskamp.solvers.effects import EffectsCoder, effects
from daskamp.solvers.effects.untangling import tangled, untangled
from daskamp.solvers.fitted import finished, shaped
from daskamp.solvers.pool import Pool
from daskamp.solvers.prediction import LEAST_SKILL, skill
from daskamp.solvers.problem import Fit, Problem
from daskamp.solvers.refinement import Draft, Finish, Refine, batch_size
from daskamp.solvers.stateful import schedule as stateful
from daskamp.solvers.streamed import streamed
from daskamp.solvers.structured.schedule import linked

_MARGIN = 0.15  # in skill, by which Effects must beat a settled result of Streamed


def learn(problem: Problem, method: str, pool: Pool, first: Array) -> Schedule[Fit]:
    """For a Φ that fits in a worker. The search starts from the `first` atoms, if there are any."""
    fit, identified = yield from _learned(problem, method, pool, distinct(first))
    fit = shaped(fit, problem.shaping)
    return fit if identified else _unidentified(fit)


def _learned(problem: Problem, method: str, pool: Pool, first: Array) -> Schedule[tuple[Fit, bool]]:
    start = Dictionary(
        first,
        pool.mean,
        problem.prior,
        problem.channel if problem.white else GaussianNoise(),
    )
    if method == "auto" and EffectsCoder.supports(problem.prior):
        score, draft = yield from _best_draft(pool, start)
    else:
        drafter = linked if isinstance(problem.prior, Linked) else streamed
        draft = yield from (effects if method == "effects" else drafter)(pool, start)
        score = _skill(draft, pool)
    identified = score > LEAST_SKILL and len(pool.rows) >= 2 * pool.atoms
    if method == "stateful":
        fit = yield from stateful.gathered((yield from stateful.learn(problem, draft)))
        return fit, identified
    if method == "auto" and problem.few_samples and identified and draft.method.name == "streamed":
        with suppress(FitError):
            fit = yield from stateful.gathered((yield from stateful.learn(problem, draft)))
            if fit.stop_reason == "converged":
                return fit, identified
    finish = Finish(draft, pool, problem.channel.var)
    if not (identified and draft.settled):
        finish.limit = 2  # more passes would not mend it
    settled = (yield finish) and draft.settled
    return finished(problem, finish, finish.var, settled), identified


def _unidentified(fit: Fit) -> Fit:
    fit.atoms_var[:] = 1 / fit.atoms.shape[1]
    return replace(fit, stop_reason="unidentified")


def _skill(draft: Draft, pool: Pool) -> float:
    return skill(draft.method, draft.dictionary, pool)


def _best_draft(pool: Pool, start: Dictionary) -> Schedule[tuple[float, Draft]]:
    """Streamed, unless held-out samples say that its atoms or its inference fall short."""
    first = yield from streamed(pool, start)
    score = _skill(first, pool)
    suited = first.settled and score > _skill(first._replace(method=EffectsCoder), pool) - _MARGIN
    scored = [(score, first)]
    if first.settled and tangled(first):
        mended = yield from untangled(pool, start, first.dictionary)
        # Held-out samples hardly show a few atoms, so the burden of proof is on the old ones.
        if mended.settled and (mended_score := _skill(mended, pool)) > score - _MARGIN:
            scored = [(mended_score, mended)]
            if suited:
                return scored[0]
    elif suited and not first.flawed:
        return scored[0]
    elif first.settled:
        size = batch_size(pool.atoms, 16)
        refine = Refine(EffectsCoder, first.dictionary, pool, start.channel.var, size)
        recoded = refine.draft((yield refine))
        scored.append((_skill(recoded, pool), recoded))
    best = max(scored, key=lambda pair: pair[0])
    rival = yield from effects(pool, start)
    score = _skill(rival, pool)
    # Effects' own search misses more atoms, which a few held-out samples hardly show. But a draft
    # that has not settled will not stay as good as it seems.
    margin = _MARGIN if first.settled else -_MARGIN / 3 * rival.settled
    return (score, rival) if score > best[0] + margin else best
