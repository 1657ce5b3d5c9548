"""Work on an image in overlapping bands of rows, on threads or on a cluster."""

from collections.abc import Callable

from daskamp.arrays import Array
from daskamp.engine import runners
from daskamp.engine.progress import Progress


def add_bands(
    sums: Array, step: Callable[[Array], Array], image: Array, height: int, overlap: int,
    progress: Progress, stage: str,
) -> None:  # fmt: skip
    """Add what `step` gives for each band, which is `height` rows and `overlap` of the next."""
    tops = range(0, len(image) - overlap, height)
    bands = [image[top : top + height + overlap] for top in tops]
    progress.stage(stage, sum(map(len, bands)), unit="rows")
    for top, part in zip(tops, runners.each(step, bands, progress.advance), strict=True):
        sums[top : top + len(part)] += part
