"""`daskamp complete`."""

from collections.abc import Iterator
from typing import Any

import click

from daskamp.cli.options import (
    DECIMAL,
    OUTPUT,
    Where,
    job_options,
    kept_on_failure,
    names_or_numbers,
)
from daskamp.cli.outcomes import Summary, fit_summary, shows_progress, wrote
from daskamp.errors import InputError

_COUNT = click.IntRange(min=1)


@click.command()
@click.argument("data")
@OUTPUT
@click.option("--rank", type=_COUNT, help="The number of factors. By default it is learned.")
@click.option("--method", default="auto", help="auto (the default), amp or variational.")
@click.option("--channel", type=click.Choice(["gaussian", "outliers"]), help="The kind of noise.")
@click.option(
    "--noise-var",
    type=click.FloatRange(min=0, min_open=True),
    help="The noise's variance, if it is known.",
)
@click.option("--max-iter", type=_COUNT, help="The most sweeps in any one phase.")
@click.option(
    "--columns",
    metavar="ROW,COLUMN,VALUE",
    help="The table's columns, by name or by number from 0. By default its first three.",
)
@DECIMAL
@click.option("--pairs", metavar="PATH", help="A table of row and column ids to predict.")
@click.option("--predictions", metavar="CSV", help="Where to write those predictions.")
@click.option("--recommendations", metavar="CSV", help="Write every row's best unseen columns.")
@click.option("--top", type=_COUNT, default=10, help="How many for each row; 10 by default.")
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
    from daskamp import MatrixCompletion, channels, load
    from daskamp.estimators import rating
    from daskamp.estimators.matrix_completion import TROUBLE
    from daskamp.storage.files import located
    from daskamp.storage.folders import Folder
    from daskamp.storage.observations import Observations
    from daskamp.storage.outputs import Output
    from daskamp.storage.results import finished_group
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
    if reused:
        if not isinstance(model := load(data), MatrixCompletion):
            raise InputError(f"{data} holds a result, but not that of a completion.")
    else:
        noise = (channels.Outliers if channel == "outliers" else channels.GaussianNoise)(noise_var)
        model = MatrixCompletion(
            **settings, channel=noise, random_state=seed, progress=shows_progress()
        )
        job = model._job(data, names, decimal)
        with kept_on_failure(Output(output, overwrite, inputs)), where.cluster():
            model.fit_to_store(data, output, overwrite=overwrite, columns=names, decimal=decimal)
    for sheet, frames in (
        (predictions, lambda: _predictions(model, asked)),
        (recommendations, lambda: rating.best_for_all(model._fitted(), top)),
        (outliers, lambda: _outliers(model, job.data)),
    ):
        if sheet:
            write_sheet(sheets[sheet], frames())
    rows, items = len(model.row_ids_), len(model.column_ids_)
    size = f"{model.n_samples_:,} entries in {rows:,} rows and {items:,} columns"
    opening = f"Rank {model.rank_} from {size}"
    summary = fit_summary(model, TROUBLE, opening, rank=model.rank_, n_rows=rows, n_columns=items)
    return wrote(summary, *[output] * (not reused), *sheets)


def _predictions(model: Any, pairs: Any) -> Iterator[Any]:
    import pandas as pd

    from daskamp.estimators.rating import labelled

    for rows, columns, _ in labelled(model._fitted(), pairs):
        mean, var = model.posterior(rows, columns, noise=False)
        errors = {"sd": var**0.5, "sd_with_noise": model.posterior(rows, columns).var ** 0.5}
        yield pd.DataFrame({"row": rows, "column": columns, "prediction": mean, **errors})


def _outliers(model: Any, data: Any) -> Iterator[Any]:
    import pandas as pd

    from daskamp.estimators.rating import labelled

    for rows, columns, values in labelled(model._fitted(), data):
        yield pd.DataFrame({"row": rows, "column": columns, "value": values}).assign(
            prediction=model.predict(rows, columns),
            probability=model.outlier_probability(rows, columns, values),
        )
