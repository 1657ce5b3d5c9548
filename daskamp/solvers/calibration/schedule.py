"""Calibration from start to end, for a Φ that fits in a worker."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from daskamp.arrays import Array, energy, squared, unit_rows
from daskamp.channels import GaussianNoise
from daskamp.errors import FitError
from daskamp.priors import BernoulliGaussian
from daskamp.solvers.calibration.coder import CalibrationCoder, Estimate, ScaledCoder
from daskamp.solvers.calibration.structures import STRUCTURES, Entries
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import Schedule
from daskamp.solvers.fitted import finished
from daskamp.solvers.gauge import FIRST_MISMATCH, Gauge, overlap, shows_offset, usable_lengths
from daskamp.solvers.pool import Pool
from daskamp.solvers.prediction import LEAST_SKILL, Predictor, skill
from daskamp.solvers.problem import Fit, Problem
from daskamp.solvers.refinement import Draft, Finish, Refine, batch_size
from daskamp.solvers.stateful import schedule as stateful
from daskamp.solvers.streamed import StreamedCoder, audit, streamed

_FIRST_NOISE = 0.05  # of the samples' power


def calibrate(
    problem: Problem, method: str, pool: Pool, nominal: Array, nominal_var: Array | float | None
) -> Schedule[Fit]:
    structure = STRUCTURES[str(problem.structure)](nominal, nominal_var)
    offset = _first_offset(problem, pool, nominal)
    if method == "stateful":
        fit = yield from stateful.gathered(
            (yield from stateful.calibrate(problem, nominal, offset))
        )
        return _judged(problem, fit, structure, pool)
    sound = None
    if method == "auto" and problem.few_samples:
        with suppress(FitError):
            fit = yield from stateful.gathered(
                (yield from stateful.calibrate(problem, nominal, offset))
            )
            sound = (
                _judged(problem, fit, structure, pool) if fit.stop_reason != "max_iter" else None
            )
        if sound and (sound.stop_reason != "converged" or not _mixed(problem, sound, pool)):
            return sound
    mismatch = FIRST_MISMATCH if nominal_var is None else 1.0
    noise = _FIRST_NOISE * pool.power_about(offset)
    refine, draft = yield from _refined(
        problem, pool, structure, structure.start, offset, mismatch, noise
    )
    mended = None
    if _mixed(problem, draft.dictionary, pool):
        mended = yield from _unmixed(problem, pool, structure, refine)
    if sound and not mended:
        return sound
    draft = mended or draft
    finish = Finish(draft, pool, problem.channel.var)
    settled = (yield finish) and draft.settled
    model: Any = finish.dictionary
    var = np.vstack([structure.atoms_var(finish.var[:-1]), finish.var[-1] * model.offset.any()])
    fit = replace(finished(problem, finish, var, settled), mismatch=model.mismatch)
    if problem.pilots:
        coder: Any = finish.coder
        fit = replace(fit, anchored=np.resize(coder.anchored(finish.evidence), problem.atoms))
    if problem.structure == "gains":
        fit = replace(fit, gains=model.free[0], gains_var=finish.var[0])
    return _judged(problem, fit, structure, pool)


def _first_offset(problem: Problem, pool: Pool, nominal: Array) -> Array:
    """The samples' mean, if the nominal predicts them better without it. Signals may have one."""
    none, lengths = 0 * pool.mean, usable_lengths(energy(nominal, 1))
    if not (problem.channel.shifts and shows_offset(pool.mean, len(pool.rows) / pool.power)):
        return none
    errors = []
    for offset in none, pool.mean:
        sparse = BernoulliGaussian(mean=0.0)
        prior = stateful.first_prior(sparse, 0 * lengths + 1, pool.features, pool.power)
        model = Dictionary(
            unit_rows(nominal), offset, prior, GaussianNoise(_FIRST_NOISE * pool.power)
        )
        errors.append(
            np.median(Predictor(StreamedCoder, model).errors(pool.rows[:256, : pool.features]))
        )
    # The codes of a Φ that is not wide may be dense, and then they do as well as an offset.
    margin = 0.97 if pool.atoms > pool.features else 0.7
    return pool.mean if errors[1] < margin * errors[0] else none


def _refined(
    problem: Problem, pool: Pool, structure: Entries, free: Array, offset: Array, mismatch: float,
    noise: float,
) -> Schedule[tuple[Refine, Draft]]:  # fmt: skip
    lengths = usable_lengths(energy(structure.nominal, 1))
    prior = stateful.first_prior(problem.prior, lengths, pool.features, pool.power_about(offset))
    channel = replace(problem.channel, var=max(noise, problem.channel.var or 0))
    start = Estimate(structure.atoms(free), offset, prior, channel, structure, free, mismatch)
    refine = Refine(CalibrationCoder, start, pool, problem.channel.var, batch_size(len(free), 6))
    return refine, refine.draft((yield refine))


def _mixed(problem: Problem, model: Dictionary | Fit, pool: Pool) -> bool:
    """Whether cross-talk between the nominal's columns survives, explained away by the codes."""
    if problem.structure != "entries" or isinstance(problem.nominal_var, str):
        return False
    coder = ScaledCoder(Dictionary(model.atoms, model.offset, model.prior, model.channel))
    codes = coder.rough_codes(pool.rows[: max(1024, 4 * pool.atoms), : pool.features])
    return audit.mixed(audit.usage(codes, model.channel.noise_var, pool.power))


def _unmixed(
    problem: Problem, pool: Pool, structure: Entries, first: Refine
) -> Schedule[Draft | None]:
    """Dictionary learning's search, from these atoms; kept if the codes become sparser."""
    prior = BernoulliGaussian(mean=0.0, per_atom=True)
    start = Dictionary(unit_rows(first.dictionary.atoms), pool.mean, prior, GaussianNoise())
    samples, known = np.split(pool.rows, [pool.features], 1)
    blind = Pool(samples, pool.length, pool.atoms, np.random.default_rng(problem.seed))
    found = (yield from streamed(blind, start)).dictionary
    likeness = squared(unit_rows(structure.nominal) @ found.atoms.conj().T)
    if (pilots := np.flatnonzero(~np.isnan(known).all(1))[: 8 * pool.atoms]).size:
        codes = StreamedCoder(found).rough_codes(samples[pilots])
        likeness += squared(unit_rows(np.nan_to_num(known[pilots].T)) @ unit_rows(codes.T).conj().T)
    free = found.atoms[scipy.optimize.linear_sum_assignment(likeness, maximize=True)[1]]
    gauge = Gauge.of(overlap(free, structure.start, structure.prior_var), free.dtype)
    mismatch = float(gauge.distance.sum()) / free.size if structure.given_var is None else 1.0
    free, noise = free * gauge.pin[:, None], 4 * found.channel.noise_var
    second, draft = yield from _refined(
        problem, pool, structure, free, first.dictionary.offset, mismatch, noise
    )
    uses = [phase.evidence.uses.sum() / phase.evidence.samples for phase in (first, second)]
    noises = [phase.dictionary.channel.noise_var for phase in (first, second)]
    sound = not _mixed(problem, draft.dictionary, pool)
    better = uses[1] < (1.03 if sound else 0.97) * uses[0] and noises[1] < 1.3 * noises[0]
    return draft if better else None


def _judged(problem: Problem, fit: Fit, structure: Entries, pool: Pool) -> Fit:
    """If the snapshots told nothing, how far they moved the atoms is error, not knowledge."""
    unit = Dictionary(fit.atoms, fit.offset, fit.prior, fit.channel).normalised
    testable = len(pool.held_out) >= 8 and not problem.pilots and problem.white
    if fit.samples >= len(structure.start) and (
        not testable or skill(StreamedCoder, unit, pool) > LEAST_SKILL
    ):
        return fit
    moved = squared(fit.atoms - structure.nominal).mean(1, keepdims=True)
    wide = structure.atoms_var(structure.prior_var * max(fit.mismatch or 0, FIRST_MISMATCH))
    return replace(fit, stop_reason="unidentified", atoms_var=fit.atoms_var * 0 + wide + moved)
