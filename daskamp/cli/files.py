"""`daskamp convert` and `daskamp export`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from daskamp.cli.options import OUTPUT, OVERWRITE, cutting_options
from daskamp.cli.outcomes import Summary, shows_progress, summarised, wrote


@click.command()
@click.argument("data")
@OUTPUT
@OVERWRITE
@summarised
@cutting_options
def convert(data: str, output: str, cutting: Any, overwrite: bool) -> Summary:
    """Write DATA as a zarr store of samples, in chunks that suit every job.

    \b
    daskamp convert measurements/ -o data.zarr
    daskamp convert cube.mat/radiance --feature-axis 2 -o data.zarr
    daskamp convert 'photographs/*.png' --patches 8 --stride 2 -o data.zarr
    """
    from daskamp.engine import converting
    from daskamp.engine.progress import Progress
    from daskamp.storage.files import located
    from daskamp.storage.outputs import Output
    from daskamp.storage.samples import Samples

    target = Output(output, overwrite, located(data)[0])
    # Beside the output, since the usual temporary folder may be small or in memory.
    beside = next(filter(Path.exists, Path(target.folder.location).parents), None)
    with (
        TemporaryDirectory(dir=beside if target.folder.local else None) as spool,
        Progress(shows_progress()) as progress,
    ):
        samples = Samples.open(data, cutting, spool=Path(spool))
        converting.convert(samples, target, progress)
    (length, features), kind = samples.shape, str(samples.dtype)
    text = f"{length:,} samples of {features:,} features, as {kind}"
    return wrote({"text": text, "n_samples": length, "n_features": features, "dtype": kind}, output)


@click.command()
@click.argument("result")
@click.option("-o", "--output", metavar="FILE", required=True, help="A .npz, .mat or .csv file.")
@click.option(
    "--member",
    "members",
    metavar="NAME",
    multiple=True,
    help="An array to write, such as codes. By default all, or for CSV the main one.",
)
@OVERWRITE
@summarised
def export(result: str, output: str, members: tuple[str, ...], overwrite: bool) -> Summary:
    """Write the arrays of the store RESULT for NumPy, MATLAB or a spreadsheet.

    \b
    daskamp export model.zarr -o model.mat
    daskamp export model.zarr --member codes -o codes.csv
    """
    from daskamp.storage import exporting
    from daskamp.storage.results import Result

    names = exporting.export(Result(result), output, members, overwrite)
    return wrote({"text": ", ".join(names), "members": names}, output)
