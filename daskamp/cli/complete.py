"""`daskamp complete`."""

from types import SimpleNamespace
from typing import Any

import click

from daskamp.cli.options import (
    COUNT,
    DECIMAL,
    OUTPUT,
    POSITIVE,
    Where,
    job_options,
    kept_on_failure,
    names_or_numbers,
)
from daskamp.cli.outcomes import Summary, fit_summary, shows_progress, wrote
from daskamp.errors import InputError


@click.command()
@click.argument("data")
@OUTPUT
@click.option("--rank", type=COUNT, help="The number of factors. By default it is learned.")
@click.option("--method", default="auto", help="auto (the default), amp or variational.")
@click.option("--channel", type=click.Choice(["gaussian", "outliers"]), help="The kind of noise.")
@click.option("--noise-var", type=POSITIVE, help="The noise's variance, if it is known.")
@click.option("--max-iter", type=COUNT, help="The most sweeps in any one phase.")
@click.option(
    "--columns",
    metavar="ROW,COLUMN,VALUE",
    help="The table's columns, by name or by number from 0. By default its first three.",
)
@DECIMAL
@click.option("--pairs", metavar="PATH", help="A table of row and column ids to predict.")
@click.option("--predictions", metavar="CSV", help="Where to write those predictions.")
@click.option("--recommendations", metavar="CSV", help="Write every row's best unseen columns.")
@click.option("--top", type=COUNT, default=10, help="How many for each row; 10 by default.")
@click.option("--outliers", metavar="CSV", help="Write each entry's probability of being one.")
@job_options
def complete(
    data: str, output: str, channel: str | None, noise_var: float | None, columns: str | None,
    decimal: str | None, pairs: str | None, predictions: str | None, recommendations: str | None,
    top: int, outliers: str | None, where: Where, seed: int, overwrite: bool, **settings: Any,
) -> Summary:  # fmt: skip
    """Complete or factorise DATA. Run it again to resume.

    DATA is a CSV or Parquet table of row ids, column ids and values; a sparse matrix; or an array
    with NaN where it is missing. It may also be the store of an earlier run, given as the output
    too, to write more CSV files without another fit.

    \b
    daskamp complete ratings.csv -o model.zarr --recommendations top.csv
    daskamp complete model.zarr -o model.zarr --pairs pairs.csv --predictions out.csv
    """
    from daskamp import channels
    from daskamp.engine.completing import complete_to_store
    from daskamp.engine.progress import Progress
    from daskamp.estimators import rating
    from daskamp.estimators.completion_job import completion_job
    from daskamp.estimators.troubles import OF_COMPLETION
    from daskamp.storage import completions
    from daskamp.storage.files import located
    from daskamp.storage.folders import Folder
    from daskamp.storage.observations import Observations
    from daskamp.storage.outputs import Output
    from daskamp.storage.results import Result, finished_group
    from daskamp.storage.single_files import checked_file, write_sheet

    reused = Folder.at(data) == Folder.at(output) and finished_group(Folder.at(data)) is not None
    if bool(pairs) != bool(predictions):
        raise InputError("--pairs and --predictions go together: what to predict, and where to.")
    if outliers and (reused or channel != "outliers"):
        raise InputError("--outliers needs the data, and --channel outliers.")
    inputs = [file for path in (data, pairs) if path for file in located(path)[0]]
    taken, sheets = [*inputs, Folder.at(output)], {}
    for path in filter(None, (predictions, recommendations, outliers)):
        sheets[path] = checked_file(path, [".csv"], overwrite, taken)
        taken.append(Folder.at(path))
    asked = Observations(pairs, pairs=True) if pairs else None
    names = names_or_numbers(columns) if columns else None
    if not reused:
        noise = (channels.Outliers if channel == "outliers" else channels.GaussianNoise)(noise_var)
        model = SimpleNamespace(**settings, channel=noise, random_state=seed)
        job, target = completion_job(model, data, names, decimal), Output(output, overwrite, inputs)
        with kept_on_failure(target), where.cluster(), Progress(shows_progress()) as progress:
            complete_to_store(job, target, progress)
    if (result := Result(output)).attrs["estimator"] != "MatrixCompletion":
        raise InputError(f"{data} holds a result, but not that of a completion.")
    found = completions.read(result)
    for sheet, frames in (
        (predictions, lambda: rating.predictions(found, asked)),
        (recommendations, lambda: rating.best_for_all(found, top)),
        (outliers, lambda: rating.outliers(found, job.data)),
    ):
        if sheet:
            write_sheet(sheets[sheet], frames())
    rank, rows, items = found.factors.rank, len(found.row_ids), len(found.column_ids)
    opening = f"Rank {rank} from {len(found.seen):,} entries in {rows:,} rows and {items:,} columns"
    summary = fit_summary(result, OF_COMPLETION, opening, rank=rank, n_rows=rows, n_columns=items)
    return wrote(summary, *[output] * (not reused), *sheets)
