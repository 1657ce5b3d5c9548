"""A whole dictionary or calibration: into memory, or resumably into a result store."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dask.utils import format_time

from daskamp.engine import exports, solving
from daskamp.engine.job import Job
from daskamp.engine.loop import Record
from daskamp.engine.plan import Choice, Plan
from daskamp.engine.planning import make_plan
from daskamp.engine.progress import Progress
from daskamp.engine.resources import Resources, scratch_folder, size
from daskamp.errors import InputError
from daskamp.solvers.problem import Fit
from daskamp.storage import beliefs, fits
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.journal import Journal
from daskamp.storage.labels import NAMELESS, Axis, write_axes
from daskamp.storage.outputs import Output
from daskamp.storage.samples import Samples


def fit_in_memory(job: Job, progress: Progress) -> tuple[Fit, list[Record]]:
    choice = make_plan(job, Resources.current(), to_store=False).choice
    with scratch_folder() as scratch:
        job = solving.restaged(job, choice, scratch, Journal(), progress)
        fit, loop = solving.solve(job, choice, scratch, Journal(), progress)
        if fit.blocks is not None:
            atoms, var = fit.blocks.whole(loop.state)  # here, so that no worker holds them
            fit = replace(fit, atoms=atoms, atoms_var=var, blocks=None)
    return fit, loop.history


def output_for(job: Job, path: PathLike, overwrite: bool) -> Output:
    problem, shaping = job.problem, job.problem.shaping
    beliefs.require_storable(problem.prior, problem.channel, shaping.prior if shaping else None)
    return Output(path, overwrite, [file for one in job.inputs.values() for file in one.files])


def fit_to_store(job: Job, output: Output, codes: bool, progress: Progress) -> None:
    def write(journal: Journal) -> dict[str, Any]:
        earlier = journal.load("plan")
        plan = make_plan(job, Resources.current(), codes, choice=earlier and Choice(*earlier))
        if not journal.resumed:
            _check_disk(plan, output.folder)
            journal.save("plan", tuple(plan.choice))
            progress.note(f"This should take about {format_time(plan.seconds)}")
        staged = solving.restaged(job, plan.choice, output.work, journal, progress)
        fit, loop = solving.solve(staged, plan.choice, output.work, journal, progress)
        if fit.blocks is None:
            (output.work / "state").remove()
        folder, resumed, (samples, features) = output.members, journal.resumed, job.samples.axes
        exports.write_atoms(folder, fit, loop.state, resumed, progress)
        if codes:
            exports.write_codes(folder, fit, staged.samples, loop.state, resumed, progress)
        write_axes(folder, (samples if codes else NAMELESS, features))
        return _write_rest(folder, fit, loop.history, job.settings, staged.inputs)

    output.produce({**job.identity(), "the request for codes": codes}, write, progress.note)


def save(
    output: Output, fit: Fit, history: list[Record], settings: dict[str, Any],
    inputs: Mapping[str, Samples], codes_of: Samples | None, features: Axis, progress: Progress,
) -> None:  # fmt: skip
    def write(_: Journal) -> dict[str, Any]:
        exports.write_atoms(output.members, fit, None, False, progress)
        if codes_of is not None:
            exports.write_codes(output.members, fit, codes_of, None, False, progress)
        write_axes(output.members, (codes_of.axes[0] if codes_of else NAMELESS, features))
        return _write_rest(output.members, fit, history, settings, inputs)

    output.produce(None, write)


def _write_rest(
    folder: Folder, fit: Fit, history: list[Record], settings: dict[str, Any],
    inputs: Mapping[str, Samples],
) -> dict[str, Any]:  # fmt: skip
    """Returns the store's attributes."""
    nominal = {name: samples for name, samples in inputs.items() if name.startswith("nominal")}
    exports.write_matrices(folder, nominal)
    fits.write_small_members(folder, fit, history)
    estimator = "DictionaryLearning" if fit.mismatch is None else "Calibration"
    return {**fits.describe(fit), "estimator": estimator, "settings": settings}


def _check_disk(plan: Plan, folder: Folder) -> None:
    needed = plan.scratch_disk + plan.result_disk
    if folder.local and needed > (free := shutil.disk_usage(Path(folder.location)).free):
        raise InputError(
            f"This job cannot fit: it needs {size(needed)} of disk at {folder}, which has "
            f"{size(free)} free. Make room, or choose another output."
        )
