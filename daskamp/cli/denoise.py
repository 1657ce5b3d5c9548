"""`daskamp denoise`."""

from pathlib import Path

import click

from daskamp.cli.options import Where, job_options
from daskamp.errors import InputError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("image", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=_FILE, required=True, help="The image or .npy file to write.")
@click.option("--variance", type=_FILE, help="Also write each pixel's variance, as .npy.")
@click.option("--model", metavar="PATH", help="Use these atoms instead of learning from IMAGE.")
@click.option(
    "--sigma",
    type=click.FloatRange(min=0, min_open=True),
    help="The noise's standard deviation, if it is known.",
)
@job_options
def denoise(
    image: Path, output: Path, variance: Path | None, model: str | None, sigma: float | None,
    where: Where, seed: int, overwrite: bool, quiet: bool,
) -> None:  # fmt: skip
    """Remove white noise from IMAGE, a grey or colour picture or a .npy file.

    \b
    daskamp denoise noisy.png -o clean.png --variance variance.npy
    """
    from daskamp import images, load
    from daskamp.storage.pictures import Picture

    if variance and variance.suffix.lower() != ".npy":
        raise InputError(f"--variance takes a .npy file, not {variance}.")
    picture = Picture.read(image)
    noise_var = sigma**2 if sigma else images.noise_var(picture.pixels)
    outputs = [output, variance] if variance else [output]
    _check_outputs(image, outputs, overwrite)
    picture.encoded(picture.pixels, output)  # an unsuitable format fails now, not after the work
    atoms = load(model) if model else None
    with where.cluster():
        posterior = images.denoise(
            picture.pixels,
            atoms,
            noise_var=noise_var or None,
            random_state=seed,
            progress=not quiet,
        )
    for path, values in zip(outputs, posterior, strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.encoded(values, path))
    click.echo(f"Removed noise of standard deviation {noise_var**0.5:.3g}. Wrote {output}")


def _check_outputs(source: Path, outputs: list[Path], overwrite: bool) -> None:
    from daskamp.storage.outputs import local_output

    if len({local_output(path) for path in outputs}) < len(outputs):
        raise InputError("--output and --variance name the same file.")
    for path in filter(Path.exists, outputs):
        if path.samefile(source):
            raise InputError(f"The output {path} is the input. Choose another path.")
        if not overwrite:
            raise InputError(f"{path} exists. Replace it with --overwrite, or choose another path.")
