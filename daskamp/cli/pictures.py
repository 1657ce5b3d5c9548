"""What the commands on pictures share: their files, the checks on them, and the writing."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from daskamp.cli.options import with_options

if TYPE_CHECKING:
    from daskamp.arrays import Posterior
    from daskamp.storage.pictures import Picture

INPUT = click.Path(path_type=Path)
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
    from daskamp.storage.files import located
    from daskamp.storage.folders import Folder
    from daskamp.storage.single_files import checked_file

    taken = [file for source in sources for file in located(source)[0]]
    checked_file(output, None, overwrite, taken)
    picture.encoded(picture.pixels, output)
    if variance:
        checked_file(variance, [".npy"], overwrite, [*taken, Folder.at(output)])
    return [output, variance] if variance else [output]


def write_outputs(picture: "Picture", posterior: "Posterior", outputs: list[Path]) -> None:
    from daskamp.storage.single_files import drafted

    for path, values in zip(outputs, posterior, strict=False):
        with drafted(path) as draft:
            draft.write_bytes(picture.encoded(values, path))
