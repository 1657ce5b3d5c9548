"""`daskamp learn`."""

import warnings
from typing import Any

import click

from daskamp.cli.options import cluster, job_options
from daskamp.errors import ConvergenceWarning


@click.command()
@click.argument("data")
@click.option(
    "-n", "--n-components", type=click.IntRange(min=1), required=True, help="Atoms to learn."
)
@click.option("-o", "--output", metavar="PATH", required=True, help="The zarr store to write.")
@click.option("--codes", is_flag=True, help="Also store every sample's codes and their variances.")
@click.option("--method", default="auto", help="auto (the default), streamed or effects.")
@click.option("--sample-axis", type=int, default=0, help="1 if samples are columns, not rows.")
@click.option("--max-iter", type=click.IntRange(min=1), help="The most sweeps in any one phase.")
@job_options
def learn(
    data: str, output: str, codes: bool, workers: int | None, memory: str | None,
    scheduler: str | None, tls: str | None, seed: int, overwrite: bool, quiet: bool,
    **settings: Any,
) -> None:  # fmt: skip
    """Learn a dictionary from DATA, a zarr store or .npy file.

    \b
    daskamp learn data.zarr -n 128 -o model.zarr --codes --workers 2
    """
    from daskamp import DictionaryLearning
    from daskamp.estimators.settings import training_samples
    from daskamp.storage.results import check_output

    model = DictionaryLearning(**settings, random_state=seed, progress=not quiet)
    training_samples(model, data)
    check_output(output, overwrite, data)
    with cluster(workers, memory, scheduler, tls):
        fit_and_report(model, data)
        model.save(output, codes_of=data if codes else None, overwrite=overwrite)
    click.echo(f"Wrote {output}")


def fit_and_report(model: Any, data: str) -> None:
    from daskamp.estimators.dictionary_learning import TROUBLE

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(data)
    click.echo(
        f"{len(model.components_)} atoms from {model.n_samples_:,} samples: "
        f"method {model.method_}, {model.stop_reason_} after {len(model.history_)} sweeps, "
        f"noise variance {model.noise_var_:.3g}"
    )
    if model.stop_reason_ in TROUBLE:
        click.echo(f"Warning: {TROUBLE[model.stop_reason_]}", err=True)
