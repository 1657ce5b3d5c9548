"""Stateful from start to end, for calibration and for dictionary learning."""

from dataclasses import replace

import numpy as np

from daskamp.arrays import Array, squared, unit_rows
from daskamp.channels import Channel, GaussianNoise
from daskamp.errors import FitError
from daskamp.operators.dense import orthogonalising
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.contract import BlockSweep, Schedule
from daskamp.solvers.gauge import FIRST_MISMATCH, prior_var
from daskamp.solvers.problem import Fit, Problem, stop_reason
from daskamp.solvers.refinement import Draft
from daskamp.solvers.stateful import intake, starts
from daskamp.solvers.stateful.grid import Grid
from daskamp.solvers.stateful.halves import Iterate, Scales
from daskamp.solvers.stateful.iteration import Iteration
from daskamp.solvers.stateful.matrix import Entries, Gains, Matrix, Terms, Unknown
from daskamp.solvers.stateful.search import Search

_DAMPINGS = (0.8, 0.4, 0.15)  # each is tried if the one before diverges
# Of the samples' power. Low, as the variances of Φ and X stand for what is not yet explained.
_FIRST_NOISE = 0.003


def first_prior(prior: Prior, lengths: Array, features: int, power: float) -> Prior:
    """Fairly sparse, with each atom bringing an equal share of the samples' power."""
    rate = min(0.15 * features / len(lengths), 0.5)
    var = power * features / (len(lengths) * rate) / lengths.astype(float) ** 2
    return prior.started(np.full(len(lengths), rate), var)


def calibrate(
    problem: Problem, nominal: Array | None, offset: Array | None = None
) -> Schedule[Fit]:
    """`nominal` holds the nominal's atoms, if they fit in memory. `offset` is where that starts."""
    grid, given = Grid.of(problem.shape, problem.atoms, problem.dtype), problem.nominal_var
    # A prior that differs from feature to feature would not survive the rotation.
    even = problem.structure == "entries" and not isinstance(given, str) and problem.white
    data = yield from intake.take_data(grid, _orthogonalising(grid, nominal if even else None))
    lengths = yield from intake.take_atoms(grid, "nominal", basis := data.basis)
    if isinstance(given, str):
        yield from intake.take_variances(grid)
    scales, mismatch = None, FIRST_MISMATCH if given is None else 1.0
    if problem.pilots:
        yield from intake.take_pilots(grid)
        scales = Scales(np.ones(len(lengths), grid.dtype), np.full_like(lengths, 0.1), 0.1)
    matrix: Matrix
    if problem.structure == "gains":
        assert not isinstance(given, str)
        ones = np.ones(grid.features.length, grid.dtype)
        var = mismatch * prior_var(ones.real[:1], given)[0] * ones.real
        matrix = Gains(
            grid=grid, lengths=lengths, mismatch=mismatch, given_var=given,
            gains=ones, gains_damped=ones, gains_var=var,
        )  # fmt: skip
    else:
        assert not isinstance(given, np.ndarray)
        matrix = Entries(grid=grid, lengths=lengths, mismatch=mismatch, given_var=given)
    offset = 0 * data.mean if offset is None else offset if basis is None else offset @ basis.conj()
    prior = first_prior(problem.prior, lengths, grid.features.length, data.power_about(offset))
    channel = problem.channel.started(_FIRST_NOISE * data.power_about(offset))
    first = yield from _first(matrix, prior, channel, offset, scales, basis)
    phase, settled = yield from _iterated(Iteration, first, data)
    return _fit(phase, settled)


def learn(problem: Problem, draft: Draft | None) -> Schedule[Fit]:
    """From Streamed's draft, if Φ is small enough for there to be one."""
    grid = Grid.of(problem.shape, problem.atoms, problem.dtype)
    basis = _orthogonalising(grid, draft.dictionary.atoms if draft and problem.white else None)
    data = yield from intake.take_data(grid, basis)
    basis = data.basis
    if draft:
        yield from intake.take_atoms(grid, draft.dictionary.atoms, basis)
        offset = draft.dictionary.offset
        start = starts.Start(
            np.ones(problem.atoms, grid.real),
            offset if basis is None else offset @ basis.conj(),
            draft.dictionary.prior,
            draft.dictionary.channel.noise_var,
            draft.var[:-1].mean(1),
            draft.settled,
        )
    elif problem.atoms <= starts.MOST_SKETCHED:
        start = yield from starts.sketched(problem, grid, data.mean)
    else:
        first, found = yield from _searched(problem, grid, data)
        phase, settled = yield from _iterated(Iteration, first, data)
        return _fit(phase, settled and found)
    terms = Terms(np.ones(grid.features.length, grid.real), 0.5 / start.var, 0 * start.var)
    matrix = Unknown(grid=grid, lengths=start.lengths, terms=terms)
    channel = problem.channel.started(start.noise_var)
    first = yield from _first(matrix, start.prior, channel, start.offset, None, basis)
    phase, settled = yield from _iterated(Iteration, first, data)
    return _fit(phase, settled and start.settled)


def _searched(problem: Problem, grid: Grid, data: intake.Data) -> Schedule[tuple[Iterate, bool]]:
    ones, features = np.ones(problem.atoms, grid.real), grid.features.length
    matrix = Unknown(grid=grid, lengths=ones, reborn=ones > 0, seed=problem.seed)
    rate, signal = min(1.5 / problem.atoms, 0.5) * ones, data.variance * features
    var, held = signal / rate.sum() * ones, 0.04 * signal / min(features, problem.atoms)
    sparse = BernoulliGaussian(mean=0.0).started(rate, var)
    first = yield from _first(matrix, sparse, GaussianNoise(held), data.mean, None, None)
    search, found = yield from _iterated(Search, first, data)
    prior, channel = problem.prior.started(rate, var), problem.channel.started(held)
    return replace(search.now, prior=prior, channel=channel), found


def gathered(fit: Fit) -> Schedule[Fit]:
    """The fit with Φ in memory."""
    atoms, var = yield from intake.once(BlockSweep(fit.blocks.whole, (1, 1), 0, {}))
    return replace(fit, atoms=atoms, atoms_var=var, blocks=None)


def _orthogonalising(grid: Grid, atoms: Array | None) -> Array | None:
    return None if atoms is None or len(grid.features) > 1 else orthogonalising(unit_rows(atoms).T)


def _first(
    matrix: Matrix, prior: Prior, channel: Channel, offset: Array, scales: Scales | None,
    basis: Array | None,
) -> Schedule[Iterate]:  # fmt: skip
    grid = matrix.grid
    sweep = BlockSweep(matrix.spread, (len(grid.atoms), len(grid.features)), 0, {})
    matrix = matrix.measured((yield from intake.once(sweep)))
    centre = np.zeros(grid.atoms.length, grid.dtype)
    return Iterate(grid, matrix, prior, channel, offset, _DAMPINGS[0], scales, centre, basis)


def _iterated(
    kind: type[Iteration], first: Iterate, data: intake.Data
) -> Schedule[tuple[Iteration, bool]]:
    for attempt, damping in enumerate(_DAMPINGS):
        phase = kind(replace(first, damping=damping), data, f"{kind.name}-{attempt}-")
        settled = yield phase
        if not phase.diverged:
            return phase, settled
    raise FitError("The stateful method diverged at every damping. Try method 'streamed'.")


def _fit(phase: Iteration, settled: bool) -> Fit:
    now, matrix, data = phase.now, phase.now.matrix, phase.data
    blur, noise = float(phase.atoms.energy @ matrix.atom_var) / data.samples, now.channel.noise_var
    offset_var = np.full_like(matrix.power, (noise + blur) / data.samples)
    needed = (
        0 if isinstance(matrix, Gains) else len(matrix.lengths) * (1 + isinstance(matrix, Unknown))
    )
    identified = data.samples >= needed and noise < 0.9 * data.variance
    fit = Fit(
        method="stateful",
        stop_reason=stop_reason(identified, settled),
        samples=data.samples,
        atoms=None,
        atoms_var=None,
        offset=now.offset if now.basis is None else now.offset @ now.basis.T,
        offset_var=offset_var * bool(isinstance(matrix, Unknown) or now.offset.any()),
        prior=now.prior,
        channel=now.channel,
        blur=blur,
        dead=np.flatnonzero(data.dead).tolist(),
        mismatch=None if isinstance(matrix, Unknown) else matrix.mismatch,
        anchored=None if now.scales is None else now.scales.var > 0,
        blocks=now,
    )
    if not isinstance(matrix, Gains):
        return fit
    scale, scale_var = (1, 0) if now.scales is None else (now.scales.mean[0], now.scales.var[0])
    gains_var = matrix.gains_var * abs(scale) ** 2 + squared(matrix.gains) * scale_var
    return replace(fit, gains=matrix.gains * scale, gains_var=gains_var)
