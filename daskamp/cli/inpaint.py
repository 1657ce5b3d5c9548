"""`daskamp inpaint`."""

from pathlib import Path

import click

from daskamp.cli.options import Where, job_options
from daskamp.cli.outcomes import Summary, shows_progress, wrote
from daskamp.cli.pictures import INPUT, checked_outputs, picture_options, write_outputs


@click.command()
@picture_options
@click.option("--mask", type=INPUT, help="A picture or .npy file, non-zero where IMAGE is missing.")
@job_options
def inpaint(
    image: Path, output: Path, variance: Path | None, mask: Path | None, where: Where, seed: int,
    overwrite: bool,
) -> Summary:  # fmt: skip
    """Fill the pixels of IMAGE that are NaN, fully transparent, or marked by a mask.

    \b
    daskamp inpaint scratched.png --mask scratches.png -o whole.png
    """
    import numpy as np

    from daskamp import images
    from daskamp.storage.pictures import Picture

    picture = Picture.read(image)
    marked = picture.marked_by(mask) if mask else picture.transparent
    missing = marked | picture.transparent  # whose colours mean nothing, even if they stay hidden
    picture = picture.revealed(marked)
    sources = [image, mask] if mask else [image]
    outputs = checked_outputs(picture, sources, output, variance, overwrite)
    with where.cluster():
        posterior = images.inpaint(
            np.ma.masked_array(picture.pixels, missing),
            random_state=seed,
            progress=shows_progress(),
        )
    write_outputs(picture, posterior, outputs)
    filled = np.atleast_3d(marked | np.isnan(picture.pixels)).any(2)
    advice = "" if filled.any() else " Mark the missing ones with --mask."
    text = f"Filled {filled.sum():,} of {filled.size:,} pixels.{advice}"
    return wrote({"text": text, "n_filled": filled.sum()}, *outputs)
