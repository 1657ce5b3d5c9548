"""A whole job: into memory, or resumably into a result store."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from dask.utils import format_time

from daskamp.engine import exports, runners, solving
from daskamp.engine.folding import Watch
from daskamp.engine.job import Job
from daskamp.engine.loop import Record
from daskamp.engine.plan import Choice, Plan, Resources, make_plan, size
from daskamp.engine.progress import Progress
from daskamp.engine.reading import Reading
from daskamp.errors import InputError
from daskamp.solvers.contract import Layout
from daskamp.solvers.problem import Fit
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.storage import beliefs, fits
from daskamp.storage.blocks import Blocks
from daskamp.storage.folders import Folder, PathLike
from daskamp.storage.journal import Journal
from daskamp.storage.labels import NAMELESS, Axis, write_axes
from daskamp.storage.outputs import Output
from daskamp.storage.samples import Samples

_CHUNK_BYTES = 2**22


def fit_in_memory(job: Job, progress: Progress) -> tuple[Fit, list[Record]]:
    choice, journal = make_plan(job, Resources.current(), to_store=False).choice, Journal()
    with TemporaryDirectory(
        "", "daskamp-", dask.config.get("temporary-directory", None), True
    ) as name:
        job = solving.restaged(job, choice, Folder.at(name), journal, progress)
        fit, loop = solving.solve(job, choice, Folder.at(name), journal, progress)
        if fit.blocks is not None:
            atoms, var = exports.atoms_in_memory(fit, loop.state)
            fit = replace(fit, atoms=atoms, atoms_var=var, blocks=None)
    return fit, loop.history


def output_for(job: Job, path: PathLike, overwrite: bool) -> Output:
    problem, shaping = job.problem, job.problem.shaping
    beliefs.require_storable(problem.prior, problem.channel, shaping.prior if shaping else None)
    return Output(path, overwrite, [file for one in job.inputs.values() for file in one.files])


def fit_to_store(job: Job, output: Output, codes: bool, progress: Progress) -> None:
    with output.claimed({**job.identity(), "the request for codes": codes}) as journal:
        if not output.complete:
            earlier = journal.load("plan")
            plan = make_plan(job, Resources.current(), codes, choice=earlier and Choice(*earlier))
            if journal.resumed:
                progress.note(f"Resuming the unfinished run in {output.folder}")
            else:
                _check_disk(plan, output.folder)
                journal.save("plan", tuple(plan.choice))
                progress.note(f"This should take about {format_time(plan.seconds)}")
            samples, features = job.samples.axes
            job = solving.restaged(job, plan.choice, output.work, journal, progress)
            fit, loop = solving.solve(job, plan.choice, output.work, journal, progress)
            if fit.blocks is None:
                (output.work / "state").remove()
            folder, resumed = output.members, journal.resumed
            exports.write_atoms(folder, fit, loop.state, resumed, progress)
            if codes:
                exports.write_codes(folder, fit, job.samples, loop.state, resumed, progress)
            _seal(
                output,
                fit,
                loop.history,
                job.settings,
                job.inputs,
                (samples if codes else NAMELESS, features),
            )
        output.commit()


def save(
    output: Output, fit: Fit, history: list[Record], settings: dict[str, Any],
    inputs: Mapping[str, Samples], codes_of: Samples | None, features: Axis, progress: Progress,
) -> None:  # fmt: skip
    with output.claimed(None):
        exports.write_atoms(output.members, fit, None, False, progress)
        if codes_of is not None:
            exports.write_codes(output.members, fit, codes_of, None, False, progress)
        _seal(
            output,
            fit,
            history,
            settings,
            inputs,
            (codes_of.axes[0] if codes_of else NAMELESS, features),
        )
        output.commit()


def recover_to_store(
    prepared: Callable[[], Recoverer], samples: Samples, output: Output,
    identity: dict[str, Any] | None, progress: Progress,
) -> None:  # fmt: skip
    """With an `identity`, the job can be resumed."""
    with output.claimed(identity) as journal:
        if not output.complete:
            recoverer, resumed = prepared(), journal.resumed
            beliefs.require_storable(*recoverer.beliefs)
            if identity:
                journal.save("begun", True)
            failed = exports.write_recovered(output.members, recoverer, samples, resumed, progress)
            write_axes(output.members, (samples.axes[0], NAMELESS))
            beliefs.write_prior(output.members, recoverer.beliefs.prior)
            attrs = {"estimator": "Recovery", "method": recoverer.method.name, "n_failed": failed}
            attrs["dead_features"] = recoverer.dead_features.tolist()
            output.seal({**attrs, **beliefs.describe(*recoverer.beliefs)})
        output.commit()


def convert(samples: Samples, output: Output, progress: Progress) -> None:
    """Write the samples as a store whose chunks are whole rows, of a size that suits every job."""
    rows = max(_CHUNK_BYTES // (samples.shape[1] * samples.dtype.itemsize), 1)
    layout = Layout(samples.shape, (min(rows, samples.shape[0]), samples.shape[1]), samples.dtype)
    with output.claimed(None):
        target = Blocks(output.members / "data", layout, ("sample", "feature"))
        reading = Reading.in_blocks(samples, layout.block)
        progress.stage("convert", samples.shape[0])
        runners.copy(
            samples, reading, target, Watch(runners.rows_ticker(reading, progress.advance))
        )
        write_axes(output.members, samples.axes)
        output.seal({"estimator": "Samples"})
        output.commit()


def _seal(
    output: Output,
    fit: Fit,
    history: list[Record],
    settings: dict[str, Any],
    inputs: Mapping[str, Samples],
    axes: tuple[Axis, Axis],
) -> None:
    write_axes(output.members, axes)
    nominal = {name: samples for name, samples in inputs.items() if name.startswith("nominal")}
    exports.write_matrices(output.members, nominal)
    fits.write_small_members(output.members, fit, history)
    estimator = "DictionaryLearning" if fit.mismatch is None else "Calibration"
    output.seal({**fits.describe(fit), "estimator": estimator, "settings": settings})


def _check_disk(plan: Plan, folder: Folder) -> None:
    needed = plan.scratch_disk + plan.result_disk
    if folder.local and needed > (free := shutil.disk_usage(Path(folder.location)).free):
        raise InputError(
            f"This job cannot fit: it needs {size(needed)} of disk at {folder}, which has "
            f"{size(free)} free. Make room, or choose another output."
        )
