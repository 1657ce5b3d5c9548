"""Carry out a plan: prepare the inputs, and run the solver's schedule."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskamp.engine import runners
from daskamp.engine.folding import Watch
from daskamp.engine.job import Job
from daskamp.engine.loop import Loop
from daskamp.engine.plan import Choice, copying
from daskamp.engine.progress import Progress
from daskamp.errors import InputError
from daskamp.solvers.calibration.schedule import calibrate
from daskamp.solvers.contract import Layout, Schedule
from daskamp.solvers.learning import learn
from daskamp.solvers.pool import PilotPool, Pool, pool_capacity, pool_row_numbers
from daskamp.solvers.problem import Fit
from daskamp.solvers.stateful import schedule as stateful
from daskamp.storage.blocks import Blocks, missing_chunk
from daskamp.storage.folders import Folder
from daskamp.storage.formats.zarrs import ZarrArray
from daskamp.storage.journal import Journal
from daskamp.storage.samples import Samples
from daskamp.storage.state import MemoryState, StoredState


def restaged(
    job: Job, choice: Choice, scratch: Folder, journal: Journal, progress: Progress
) -> Job:
    """The job, on copies of the inputs whose chunks do not suit it."""
    inputs = dict(job.inputs)
    for name in choice.restaged:
        samples, reading, record = inputs[name], copying(job, choice, name), f"copy-of-{name}"
        copy = Blocks(scratch / record, Layout(samples.shape, reading.block, samples.dtype))
        if not journal.load(f"{record}-done"):
            progress.stage(f"copy of the {name}", int(np.prod(reading.regions.grid)), "parts")
            watch = Watch(lambda cells: progress.advance(len(cells)), journal, record)
            runners.copy(samples, reading, copy, watch)
            journal.save(f"{record}-done", True)
        if lost := missing_chunk(copy.folder, copy.array):
            raise InputError(f"The chunk {lost} is missing: do the workers share that folder?")
        inputs[name] = Samples(ZarrArray(copy.array, copy.folder), name=name)
    return replace(job, inputs=inputs)


def solve(
    job: Job, choice: Choice, scratch: Folder, journal: Journal, progress: Progress
) -> tuple[Fit, Loop]:
    """The fit, and the loop that holds its history and any state."""
    state = StoredState(scratch / "state") if choice.stored else MemoryState()
    loop = Loop(job.samples, progress, job.max_iter, job.inputs, journal, state)
    return loop.run(_schedule(job, choice, journal)), loop


def _schedule(job: Job, choice: Choice, journal: Journal) -> Schedule[Fit]:
    problem = job.problem
    if not choice.whole:
        return (stateful.calibrate if problem.structure else stateful.learn)(problem, None)
    numbers = pool_row_numbers(problem.shape, pool_capacity(problem.shape[1], problem.atoms))
    rows = journal.remembered("pool", lambda: runners.take(job.samples, numbers))
    sizes = problem.shape[0], problem.atoms, np.random.default_rng(problem.seed)
    if not problem.structure:
        tamed = problem.channel.tamed(rows)  # for the search
        first = job.inputs["dict_init"].read() if "dict_init" in job.inputs else rows[:0]
        return learn(problem, choice.method, Pool(tamed, *sizes, problem.shaping), first)
    pool = (PilotPool if problem.pilots else Pool)(rows, *sizes)
    given: Any = problem.nominal_var
    var = job.inputs[given].read() if isinstance(given, str) else given
    return calibrate(problem, choice.method, pool, job.inputs["nominal"].read(), var)
