"""`daskamp learn`, `calibrate` and `plan`."""

import warnings
from contextlib import nullcontext, suppress
from typing import Any

import click

from daskamp.cli.beliefs import BELIEFS, NAMES, PRIORS, beliefs, named_prior
from daskamp.cli.options import Where, job_options, kept_on_failure, with_options
from daskamp.errors import ConvergenceWarning, InputError

_ATOMS: Any = {"type": click.IntRange(min=1), "help": "Atoms to learn."}
_NOMINAL: Any = {"metavar": "PATH", "help": "Φ as it is believed to be: (features, atoms)."}
_OUTPUT = click.option(
    "-o", "--output", metavar="PATH", required=True, help="The zarr store to write, or its URL."
)
_FITTING = [
    click.option(
        "--codes", is_flag=True, help="Also store every sample's codes and their variances."
    ),
    click.option(
        "--method",
        default="auto",
        help="auto (the default), streamed, stateful, or for learn effects.",
    ),
    click.option("--sample-axis", type=int, default=0, help="1 if samples are columns, not rows."),
    click.option(
        "--max-iter", type=click.IntRange(min=1), help="The most sweeps in any one phase."
    ),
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
@with_options([_OUTPUT, *_LEARNING, *_FITTING])
@job_options
def learn(**options: Any) -> None:
    """Learn a dictionary from DATA, a zarr store or .npy file. Run it again to resume.

    \b
    daskamp learn data.zarr -n 128 -o model.zarr --codes --workers 2
    """
    _run(**options)


@click.command()
@click.argument("data")
@click.option("--nominal", required=True, **_NOMINAL)
@with_options([_OUTPUT, *_CALIBRATING, *_FITTING])
@job_options
def calibrate(**options: Any) -> None:
    """Calibrate an instrument's matrix from the snapshots in DATA. Run it again to resume.

    \b
    daskamp calibrate data.zarr --nominal phi.npy -o model.zarr --workers 2 --memory 1GB
    """
    _run(**options)


@click.command()
@click.argument("data")
@click.option("-n", "--n-components", **_ATOMS)
@click.option("--nominal", **_NOMINAL)
@click.option(
    "-o", "--output", metavar="PATH", help="Ignored, so that a job's options fit as they are."
)
@with_options([*_LEARNING, *_CALIBRATING, *_FITTING])
@job_options
def plan(
    data: str,
    codes: bool,
    where: Where,
    output: str | None,
    overwrite: bool,
    pilots: str | None,
    **settings: Any,
) -> None:
    """Predict the method, memory, reads, disk and time of `learn` (-n) or `calibrate` (--nominal).

    \b
    daskamp plan data.zarr -n 128 --codes --workers 2 --memory 1GB
    """
    if (settings["n_components"] is None) == (settings["nominal"] is None):
        raise InputError("Give either -n, to plan `learn`, or --nominal, to plan `calibrate`.")
    from daskamp.engine.plan import Resources, make_plan

    job = _model(**settings)._job(data, pilots)
    with where.cluster() if where.scheduler else nullcontext():
        click.echo(make_plan(job, where.resources() or Resources.current(), codes))


def _model(seed: int, quiet: bool, **settings: Any) -> Any:
    from daskamp import Calibration, DictionaryLearning

    settings["prior"], settings["channel"] = beliefs(*map(settings.pop, NAMES))
    settings["atom_prior"] = named_prior(settings.get("atom_prior"))
    given = {name: value for name, value in settings.items() if value is not None}
    if "nominal" not in given and given.keys() & {"structure", "nominal_var"}:
        raise InputError(
            "--structure and --nominal-var are for calibration, which needs --nominal."
        )
    if "nominal" in given and given.keys() & {"atom_prior", "base", "dict_init"}:
        raise InputError("--atom-prior, --base and --dict-init do not go with --nominal.")
    with suppress(KeyError, ValueError):
        given["nominal_var"] = float(given["nominal_var"])
    kind = Calibration if "nominal" in given else DictionaryLearning
    return kind(**given, random_state=seed, progress=not quiet)


def _run(
    data: str,
    output: str,
    codes: bool,
    where: Where,
    overwrite: bool,
    pilots: str | None = None,
    **settings: Any,
) -> None:
    from daskamp.engine.fitting import output_for
    from daskamp.engine.plan import make_plan

    model = _model(**settings)
    job = model._job(data, pilots)
    target = output_for(job, output, overwrite)
    if resources := where.resources():  # refuse now, not after the workers have started
        make_plan(job, resources, codes)
    with kept_on_failure(target), where.cluster(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit_to_store(data, output, with_codes=codes, overwrite=overwrite, codes=pilots)
    report(model)
    click.echo(f"Wrote {output}")


def report(model: Any) -> None:
    from daskamp.estimators.base import TROUBLE

    mismatch = getattr(model, "mismatch_", None)
    click.echo(
        f"{len(model.components_)} atoms from {model.n_samples_:,} samples: "
        f"method {model.method_}, {model.stop_reason_} after {len(model.history_)} sweeps, "
        f"noise variance {model.noise_var_:.3g}"
        + (f", nominal off by {mismatch**0.5:.1%}" if mismatch else "")
    )
    if model.stop_reason_ in TROUBLE:
        click.echo(f"Warning: {TROUBLE[model.stop_reason_]}", err=True)
