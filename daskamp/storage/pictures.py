"""Image files: anything that Pillow reads, and `.npy`."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import require
from daskamp.storage.readers import NpyFile

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F")


@dataclass(frozen=True)
class Picture:
    pixels: Array
    alpha: Array | None = None
    colour_profile: bytes | None = None

    @classmethod
    def read(cls, path: Path) -> "Picture":
        if path.suffix.lower() == ".npy":
            return cls(NpyFile(str(path)).whole())
        pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
        try:
            with pillow.open(path) as file:
                if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":
                    raise InputError(f"{path} holds {file.n_frames} frames. Give one at a time.")
                image = operations.exif_transpose(file)
        except (OSError, pillow.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read as an image: {error}") from None
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        if image.mode not in _PLAIN_MODES:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels = np.asarray(image)
        if image.mode.endswith("A"):
            return cls(pixels[..., :-1], pixels[..., -1], profile)
        return cls(pixels, None, profile)

    def encoded(self, values: Array, path: Path) -> bytes:
        """A file like this picture, with other values. Only `.npy` leaves them unrounded."""
        buffer, suffix = io.BytesIO(), path.suffix.lower()
        if suffix == ".npy":
            np.save(buffer, values)
            return buffer.getvalue()
        if self.pixels.dtype.kind in "iu":
            limits = np.iinfo(self.pixels.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        pixels = values.astype(self.pixels.dtype)
        pixels = pixels if self.alpha is None else np.dstack([pixels, self.alpha])
        pillow: Any = require("PIL.Image", "images")
        try:
            kind = pillow.registered_extensions()[suffix]
            options = {"quality": 95} if kind in ("JPEG", "WEBP") else {}
            pillow.fromarray(pixels).save(buffer, kind, icc_profile=self.colour_profile, **options)
        except (KeyError, OSError, TypeError, ValueError):
            raise InputError(
                f"{path}: a {suffix or 'nameless'} format cannot hold this {pixels.dtype} image of "
                f"shape {pixels.shape}. Try .png, .tif or .npy."
            ) from None
        return buffer.getvalue()
