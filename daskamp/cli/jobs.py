"""`daskamp learn`, `calibrate` and `plan`."""

from contextlib import nullcontext, suppress
from shlex import quote
from types import SimpleNamespace
from typing import Any

import click

from daskamp.cli.beliefs import BELIEFS, NAMES, PRIORS, beliefs, named_prior
from daskamp.cli.options import (
    COUNT,
    OUTPUT,
    Where,
    cutting_options,
    job_options,
    kept_on_failure,
    with_options,
)
from daskamp.cli.outcomes import Summary, fit_summary, shows_progress, wrote
from daskamp.errors import InputError

_ATOMS: Any = {"type": COUNT, "help": "Atoms to learn."}
_NOMINAL: Any = {"metavar": "PATH", "help": "Φ as it is believed to be: (features, atoms)."}
_FITTING = [
    click.option(
        "--codes", is_flag=True, help="Also store every sample's codes and their variances."
    ),
    click.option(
        "--method",
        default="auto",
        help="auto (the default), streamed, stateful, or for learn effects.",
    ),
    click.option("--max-iter", type=COUNT, help="The most sweeps in any one phase."),
    *BELIEFS,
]
_LEARNING = [
    click.option("--dict-init", metavar="PATH", help="Atoms to start from, in rows."),
    click.option("--atom-prior", type=PRIORS, help="The kind of entries that the atoms have."),
    click.option(
        "--base", metavar="PATH", help="Learn atoms that are sparse in this matrix's columns."
    ),
]
_CALIBRATING = [
    click.option("--structure", help="entries (the default), or gains for one factor a sensor."),
    click.option(
        "--nominal-var",
        metavar="NUMBER|PATH",
        help="The variance of the nominal's error. By default it is learned.",
    ),
    click.option(
        "--pilots",
        metavar="PATH",
        help="The known signals, (samples, atoms), with NaN where unknown.",
    ),
]


@click.command()
@click.argument("data")
@click.option("-n", "--n-components", required=True, **_ATOMS)
@with_options([OUTPUT, *_LEARNING, *_FITTING])
@job_options
@cutting_options
def learn(**options: Any) -> Summary:
    """Learn a dictionary from DATA: a file, a folder or a pattern. Run it again to resume.

    \b
    daskamp learn spectra.csv -n 20 -o model.zarr
    daskamp learn 'photographs/*.png' --patches 8 --stride 2 -n 128 -o model.zarr
    daskamp learn data.zarr -n 128 -o model.zarr --codes --workers 2
    """
    return _run(**options)


@click.command()
@click.argument("data")
@click.option("--nominal", required=True, **_NOMINAL)
@with_options([OUTPUT, *_CALIBRATING, *_FITTING])
@job_options
@cutting_options
def calibrate(**options: Any) -> Summary:
    """Calibrate an instrument's matrix from the snapshots in DATA. Run it again to resume.

    \b
    daskamp calibrate run.mat/Y --sample-axis 1 --nominal run.mat/Phi -o model.zarr
    daskamp calibrate data.zarr --nominal phi.npy -o model.zarr --workers 2 --memory 1GB
    """
    return _run(**options)


@click.command()
@click.argument("data")
@click.option("-n", "--n-components", **_ATOMS)
@click.option("--nominal", **_NOMINAL)
@click.option(
    "-o", "--output", metavar="PATH", help="Ignored, so that a job's options fit as they are."
)
@with_options([*_LEARNING, *_CALIBRATING, *_FITTING])
@job_options
@cutting_options
def plan(
    codes: bool, where: Where, output: str | None, overwrite: bool, **settings: Any
) -> Summary:
    """Predict the method, memory, reads, disk and time of `learn` (-n) or `calibrate` (--nominal).

    \b
    daskamp plan data.zarr -n 128 --codes --workers 2 --memory 1GB
    """
    if (settings["n_components"] is None) == (settings["nominal"] is None):
        raise InputError("Give either -n, to plan `learn`, or --nominal, to plan `calibrate`.")
    from daskamp.engine.planning import make_plan
    from daskamp.engine.resources import Resources

    job = _job(**settings)
    with where.cluster() if where.scheduler else nullcontext():
        found = make_plan(job, where.resources() or Resources.current(), codes)
    return {
        "text": str(found),
        **{name: value for name, value in vars(found).items() if name != "choice"},
    }


def _job(data: str, cutting: Any, seed: int, pilots: str | None = None, **settings: Any) -> Any:
    from daskamp.estimators.jobs import calibration_job, learning_job
    from daskamp.storage.samples import Samples

    settings["prior"], settings["channel"] = beliefs(*map(settings.pop, NAMES))
    settings["atom_prior"] = named_prior(settings.get("atom_prior"))
    given = {name for name, value in settings.items() if value is not None}
    if "nominal" not in given and given & {"structure", "nominal_var"}:
        raise InputError(
            "--structure and --nominal-var are for calibration, which needs --nominal."
        )
    if "nominal" in given and given & {"atom_prior", "base", "dict_init"}:
        raise InputError("--atom-prior, --base and --dict-init do not go with --nominal.")
    if "nominal_var" in given:
        with suppress(ValueError):  # it is a path
            settings["nominal_var"] = float(settings["nominal_var"])
    if "structure" not in given:
        settings["structure"] = "entries"
    axis = 0 if cutting.window else cutting.sample_axis
    model = SimpleNamespace(**settings, sample_axis=axis, random_state=seed)
    job_of = calibration_job if "nominal" in given else learning_job
    return job_of(model, Samples.open(data, cutting), pilots)


def _run(output: str, codes: bool, where: Where, overwrite: bool, **settings: Any) -> Summary:
    from daskamp.engine.fitting import fit_to_store, output_for
    from daskamp.engine.planning import make_plan
    from daskamp.engine.progress import Progress

    job = _job(**settings)
    target = output_for(job, output, overwrite)
    if where.workers:  # refuse now, not after the workers have started
        make_plan(job, where.resources(), codes)
    with kept_on_failure(target), where.cluster(), Progress(shows_progress()) as progress:
        fit_to_store(job, target, codes, progress)
    summary = wrote(model_summary(output), output)
    return {**summary, "text": f"{summary['text']}\nTo judge it: daskamp report {quote(output)}"}


def model_summary(path: Any) -> Summary:
    from daskamp.estimators.troubles import OF_ATOMS
    from daskamp.storage.results import Result

    attrs = (result := Result(path)).attrs
    (atoms, features), dead = result.whole("components").shape, attrs["dead_features"]
    learned = attrs["settings"].get("nominal_var") is None and "nominal_var" not in result
    mismatch = attrs["mismatch"] if learned else None
    opening = f"{atoms} atoms from {attrs['n_samples']:,} samples of {features} features"
    summary = fit_summary(
        result, OF_ATOMS, opening, n_components=atoms, n_features=features, dead_features=dead,
        mismatch=mismatch,
    )  # fmt: skip
    summary["text"] += f", nominal off by {mismatch**0.5:.1%}" if mismatch else ""
    summary["text"] += f". {len(dead)} of the features never vary" if dead else ""
    return summary
