"""Picture files, as arrays: (height, width), with any channels last and any frames first."""

from pathlib import Path

import numpy as np

from daskamp.extras import require
from daskamp.storage.formats.base import Opened, require_small
from daskamp.storage.pictures import Picture, frame_count


def picture(path: Path, name: str) -> Opened:
    """A pixel that is fully transparent is missing."""
    with require("PIL.Image", "images").open(path) as file:
        count = frame_count(file)
        size = 4 * count * file.width * file.height * len(file.getbands())
    require_small(path, size, "Save its frames as files of their own, in one folder")
    frames = [
        np.where(one.transparent, np.float32("nan"), one.pixels)
        if one.transparent.any()
        else one.pixels
        for one in Picture.frames(path)
    ]
    return Opened(np.stack(frames) if count > 1 else frames[0], is_picture=count == 1)
