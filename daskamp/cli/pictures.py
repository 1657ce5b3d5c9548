"""What the commands on pictures share: their files, the checks on them, and the writing."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from daskamp.cli.options import with_options
from daskamp.errors import InputError

if TYPE_CHECKING:
    from daskamp.arrays import Posterior
    from daskamp.storage.pictures import Picture

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)

picture_options = with_options(
    [
        click.argument("image", type=INPUT),
        click.option(
            "-o", "--output", type=_FILE, required=True, help="The image or .npy file to write."
        ),
        click.option("--variance", type=_FILE, help="Also write each pixel's variance, as .npy."),
    ]
)


def checked_outputs(
    picture: "Picture", sources: list[Path], output: Path, variance: Path | None, overwrite: bool
) -> list[Path]:
    """The files to write. Whatever would stop them fails now, and not after the work."""
    from daskamp.storage.outputs import local_output

    if variance and variance.suffix.lower() != ".npy":
        raise InputError(f"--variance takes a .npy file, not {variance}.")
    outputs = [output, variance] if variance else [output]
    if len({local_output(path) for path in outputs}) < len(outputs):
        raise InputError("--output and --variance name the same file.")
    for path in filter(Path.exists, outputs):
        if any(map(path.samefile, sources)):
            raise InputError(f"The output {path} is the input. Choose another path.")
        if not overwrite:
            raise InputError(f"{path} exists. Replace it with --overwrite, or choose another path.")
    picture.encoded(picture.pixels, output)
    return outputs


def write_outputs(picture: "Picture", posterior: "Posterior", outputs: list[Path]) -> None:
    for path, values in zip(outputs, posterior, strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.encoded(values, path))
