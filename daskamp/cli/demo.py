"""`daskamp demo`."""

from itertools import count
from pathlib import Path
from typing import Any

import click

from daskamp.cli.jobs import model_summary
from daskamp.cli.options import Where
from daskamp.cli.outcomes import Summary, shows_progress, summarised, wrote
from daskamp.errors import InputError
from daskamp.extras import require

_TRAINING = ("astronaut", "coffee", "chelsea", "coins", "rocket", "brick", "grass", "gravel")
_TEST, _SIGMA = "camera", 25
_SIZE, _ATOMS = 10, 256


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="An empty or new folder. By default daskamp-demo, numbered if that exists.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed; 0 by default.")
@summarised
def demo(output: Path | None, seed: int) -> Summary:
    """Learn from photographs on two workers, then denoise another.

    \b
    daskamp demo
    """
    import numpy as np

    from daskamp import DictionaryLearning, images, reports
    from daskamp.engine.progress import Progress

    for module in ("skimage", "matplotlib", "jinja2", "distributed"):
        require(module, "demo")
    from daskamp.reports.denoising import denoising_figure, psnr

    folder = _new_folder(output)
    store = _store_patches(folder / "patches.zarr")
    clean = _photograph(_TEST)
    noisy = clean + _SIGMA * np.random.default_rng([seed, 1]).standard_normal(clean.shape)
    model = DictionaryLearning(_ATOMS, random_state=seed, progress=shows_progress())
    Progress(model.progress).note(
        f"Learning from the patches of {len(_TRAINING)} photographs, in {store}, on a local "
        "cluster of 2 workers. A first run also compiles."
    )
    paths = [folder / name for name in ("demo.png", "report.html", "model.zarr")]
    with Where(2, None, None, None).cluster():
        model.fit_to_store(store, paths[2])
        posterior = images.denoise(noisy, model, random_state=seed, progress=model.progress)
    denoising_figure(model.components_, noisy, posterior, clean).savefig(paths[0])
    reports.report(model, paths[1], store)
    summary = model_summary(paths[2])
    before, after = psnr(noisy, clean), psnr(posterior.mean, clean)
    summary["text"] += (
        f"\nPSNR of '{_TEST}', which was not learned from: "
        f"{before:.2f} dB before, {after:.2f} dB after"
    )
    return wrote({**summary, "psnr_before": before, "psnr_after": after}, *paths)


def _new_folder(given: Path | None) -> Path:
    if given and given.exists() and any(given.iterdir()):
        raise InputError(f"{given} is not empty. Choose another folder.")
    names = (Path("daskamp-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = given or next(name for name in names if not name.exists())
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _photograph(name: str) -> Any:
    """One of the photographs that scikit-image ships, in grey levels from 0 to 255."""
    skimage = require("skimage", "demo")
    image = getattr(skimage.data, name)()
    return (255 * skimage.color.rgb2gray(image) if image.ndim == 3 else image).astype("float32")


def _store_patches(path: Path) -> str:
    import zarr

    from daskamp import images

    store = zarr.create_array(path, shape=(0, _SIZE**2), chunks=(16384, _SIZE**2), dtype="float32")
    for name in _TRAINING:
        store.append(images.patches(_photograph(name), _SIZE, stride=2))
    return str(path)
