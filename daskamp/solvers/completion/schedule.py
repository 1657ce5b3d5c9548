"""Choose the method; grow the rank until factors start to die; then refine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel, Outliers
from daskamp.solvers.completion import gauge
from daskamp.solvers.completion.amp import Amp
from daskamp.solvers.completion.descent import Aim, Descent
from daskamp.solvers.completion.entries import Partition
from daskamp.solvers.completion.iterate import Context, Iterate
from daskamp.solvers.completion.method import Columns, Method, Nodes
from daskamp.solvers.completion.population import Population
from daskamp.solvers.completion.survey import Survey, rescaled
from daskamp.solvers.completion.variational import Variational
from daskamp.solvers.contract import Schedule

AMP, VARIATIONAL = Amp(), Variational()
METHODS: dict[str, Method] = {method.name: method for method in (AMP, VARIATIONAL)}
_FIRST_RANK = 8
_SEARCH = Aim("search", damping=1.0, grace=4, sweeps=7)
_BOLD_SEARCH = Aim("search", damping=1.0, grace=8, bold=6, sweeps=12)
_REFINE = Aim("refine", damping=0.9, tolerance=1e-4)
_FINISH = Aim("finish", damping=1.0, grace=1, sweeps=1)
_LEAST_EXPLAINED = 0.05  # the variance of the predictions, over that of their errors


@dataclass(frozen=True)
class Problem:
    partition: Partition
    row_counts: Array
    column_counts: Array
    rank: int | None
    method: str
    channel: Channel
    seed: int
    afford: Callable[[Method, int], None]  # raises if the memory cannot hold this rank


class Outcome(NamedTuple):
    context: Context
    iterate: Iterate
    stop_reason: str


def first_method(method: str, row_counts: Array, column_counts: Array) -> Method:
    """AMP needs many entries in nearly every row and column."""
    if method != "auto":
        return METHODS[method]
    even = all(
        np.quantile(counts, 0.02) >= max(20, counts.mean() / 3)
        for counts in (row_counts, column_counts)
    )
    return AMP if even else VARIATIONAL


def complete(problem: Problem) -> Schedule[Outcome]:
    yield (survey := Survey(problem.partition, problem.channel))
    method = first_method(problem.method, problem.row_counts, problem.column_counts)
    rng = np.random.default_rng(problem.seed)
    phase, settled = yield from _ranked(problem, *_start(problem, method, survey), rng)
    if phase.diverged and method is AMP:
        context, fresh = _start(problem, VARIATIONAL, survey)
        usable = phase.iterate.error < 0.5 and phase.iterate.rank <= VARIATIONAL.most_rank
        fresh = replace(fresh, generation=phase.iterate.generation)
        now = phase.iterate.handed_over() if usable else fresh
        phase, settled = yield from _ranked(problem, context, now, rng)
    if phase.diverged:
        return Outcome(phase.context, phase.iterate, "diverged")
    context, given = phase.context, phase.context.noise_var is not None
    if given:
        aim = _REFINE._replace(given_noise=True)
        settled = yield (phase := Descent(aim, context, phase.iterate))
    now = phase.iterate
    if now.censuses:
        now = now.changed(*gauge.canonical(*now.censuses)[:2])
    aim = _FINISH._replace(damping=phase.damping, given_noise=given)
    yield (phase := Descent(aim, context, now))
    reason = "converged" if settled else "max_iter"
    if now.rank == context.method.most_rank != problem.rank and not phase.exact:
        reason = "max_rank"
    return Outcome(context, phase.iterate, "unidentified" if _only_noise(phase) else reason)


def _only_noise(phase: Descent) -> bool:
    """Whether factors and offsets together explain next to nothing."""
    assert phase.probe is not None
    explained = np.var(phase.probe) / phase.iterate.error
    return bool(explained < _LEAST_EXPLAINED and not phase.exact)


def _start(problem: Problem, method: Method, survey: Survey) -> tuple[Context, Iterate]:
    dtype, units, counts = problem.partition.dtype, survey.units, problem.column_counts
    given: Any = rescaled(problem.channel, 1 / units.scale)
    channel = replace(given, var=None).with_estimates(var=1.0)
    if isinstance(channel, Outliers):
        channel = channel.with_estimates(rate=0.1, outlier_var=max(10 * survey.var, 30.0))
    context = Context(method, problem.partition, counts, units, given.var)
    columns = Columns(Nodes.blank(len(counts), 1, dtype), method.blank_cov(len(counts), dtype))
    priors = (Population.of_offsets(side, 0.1, dtype) for side in (problem.row_counts, counts))
    return context, Iterate(columns, next(priors), next(priors), channel)


def _ranked(
    problem: Problem, context: Context, now: Iterate, rng: np.random.Generator
) -> Schedule[tuple[Descent, bool]]:
    """The last phase, and whether it settled."""
    method, aim = context.method, _SEARCH
    most = min(method.most_rank, len(problem.column_counts))
    wanted = min(problem.rank or most, most)
    # Without spares, one factor that starts badly would leave a true one unfound.
    most = min(wanted + max(2, wanted // 4), most)
    first = most if problem.rank and method is AMP else _FIRST_RANK  # the other pays its square
    more, refine = 0 if now.rank else first, _REFINE._replace(most_rank=wanted)
    while True:
        before, tried = now, min(now.rank + more, most)
        problem.afford(method, tried)
        yield (phase := Descent(aim, context, now.grown(tried - now.rank, rng)))
        now, searched = phase.iterate, phase.iterate.error
        if phase.diverged:
            return phase, False
        most_lived = 4 * (now.rank - before.rank) > 3 * (tried - before.rank)
        if most_lived and now.error < 0.98 * before.error and now.rank < wanted and not phase.exact:
            more = now.rank
            continue
        settled = yield (phase := Descent(refine, context, now))
        now, more = phase.iterate, max(4, phase.iterate.rank // 4)
        if phase.exact or phase.diverged or now.rank == wanted:
            return phase, settled
        gained = now.rank > before.rank and now.error < 0.98 * before.error
        if method.timid and (gained or not aim.bold) and now.error > context.floor:
            aim = _BOLD_SEARCH
        # Weak factors can hide behind the error of the strong ones, so look again if that fell.
        elif not gained or now.error > 0.8 * searched:
            return phase, settled
