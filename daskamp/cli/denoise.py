"""`daskamp denoise`."""

from pathlib import Path

import click

from daskamp.cli.options import POSITIVE, Where, job_options
from daskamp.cli.outcomes import Summary, shows_progress, wrote
from daskamp.cli.pictures import checked_outputs, picture_options, write_outputs


@click.command()
@picture_options
@click.option("--model", metavar="PATH", help="Use these atoms instead of learning from IMAGE.")
@click.option(
    "--sigma",
    type=POSITIVE,
    help="The noise's standard deviation, if it is known.",
)
@job_options
def denoise(
    image: Path, output: Path, variance: Path | None, model: str | None, sigma: float | None,
    where: Where, seed: int, overwrite: bool,
) -> Summary:  # fmt: skip
    """Remove white noise from IMAGE, a grey or colour picture or an array.

    \b
    daskamp denoise noisy.png -o clean.png --variance variance.npy
    """
    import daskamp
    from daskamp import images
    from daskamp.storage.pictures import Picture

    picture = Picture.read(image)
    noise_var = sigma**2 if sigma else images.noise_var(picture.pixels)
    outputs = checked_outputs(picture, [image], output, variance, overwrite)
    atoms = daskamp.load(model) if model else None
    with where.cluster():
        posterior = images.denoise(
            picture.pixels,
            atoms,
            noise_var=noise_var or None,
            random_state=seed,
            progress=shows_progress(),
        )
    write_outputs(picture, posterior, outputs)
    text = f"Removed noise of standard deviation {noise_var**0.5:.3g}"
    return wrote({"text": text, "noise_var": noise_var}, *outputs)
