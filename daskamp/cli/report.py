"""`daskamp report`."""

from dataclasses import asdict
from typing import Any

import click

from daskamp.cli.options import OVERWRITE, cutting_options, names_or_numbers
from daskamp.cli.outcomes import Summary, summarised, wrote


@click.command()
@click.argument("model")
@click.option("--data", metavar="PATH", help="Also check the fit against samples from these data.")
@click.option(
    "-o", "--output", metavar="FILE", default="report.html", help="By default report.html."
)
@click.option("--shape", metavar="HxW", help="Draw atoms as tiles: 8x8, or 8x8x3 for colour.")
@click.option(
    "--style",
    type=click.Choice(["tiles", "curves", "heatmap"]),
    help="How to draw the atoms. By default, whichever suits them.",
)
@click.option("--columns", metavar="ROW,COLUMN,VALUE", help="For a completion: the table's three.")
@OVERWRITE
@summarised
@cutting_options
def report(
    model: str, data: str | None, output: str, shape: str | None, style: str | None,
    columns: str | None, cutting: Any, overwrite: bool,
) -> Summary:  # fmt: skip
    """Say whether to trust MODEL, a result store, on one HTML page with plots.

    \b
    daskamp report model.zarr --data data.zarr -o report.html
    daskamp report model.zarr --data photos/ --patches 8 --shape 8x8
    """
    from daskamp import reports

    names = names_or_numbers(columns) if columns else None
    found = reports.report(
        model, output, data, shape=shape, style=style, overwrite=overwrite, columns=names,
        cutting=cutting,
    )  # fmt: skip
    summary = {
        "verdict": found.level,
        "headline": found.headline,
        "reasons": [asdict(reason) for reason in found.reasons],
        "text": str(found),
    }
    return wrote(summary, output)
