"""Image files: anything that Pillow reads, and arrays."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import require
from daskamp.storage.files import reader_of
from daskamp.storage.sources import opened
from daskamp.storage.views import whole

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F")


def frame_count(file: Any) -> int:
    """A camera's further frames are only previews."""
    return 1 if file.format == "MPO" else int(getattr(file, "n_frames", 1))


@dataclass(frozen=True)
class Picture:
    pixels: Array
    alpha: Array | None = None
    colour_profile: bytes | None = None

    @classmethod
    def read(cls, path: Path) -> "Picture":
        """A picture, or an array in any other kind of file."""
        if not path.is_file() or reader_of(path) not in (None, "pictures.picture"):
            return cls(whole(opened(path).array))
        if len(frames := list(islice(cls.frames(path), 2))) > 1:
            raise InputError(f"{path} holds several frames. Give one at a time.")
        return frames[0]

    @classmethod
    def frames(cls, path: Path) -> Iterator["Picture"]:
        pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
        try:
            with pillow.open(path) as file:
                for frame in range(frame_count(file)):
                    file.seek(frame)
                    yield cls._of(operations.exif_transpose(file))
        except (OSError, pillow.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be read as an image: {error}") from None

    @classmethod
    def _of(cls, image: Any) -> "Picture":
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        if image.mode not in _PLAIN_MODES:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        elif image.mode in ("L", "RGB") and image.has_transparency_data:
            image = image.convert(image.mode + "A")
        pixels = np.asarray(image)
        if image.mode.endswith("A"):
            return cls(pixels[..., :-1], pixels[..., -1], profile)
        return cls(pixels, None, profile)

    @property
    def transparent(self) -> Array:
        """Where nothing of the picture shows, in the shape of its pixels."""
        if self.alpha is None:
            return np.zeros(self.pixels.shape, bool)
        return np.broadcast_to(self.alpha[..., None] == 0, self.pixels.shape)

    def marked_by(self, path: Path) -> Array:
        """Where a mask is visible and not zero. Only a `.npy` mask can mark single channels."""
        mask, shape = Picture.read(path), self.pixels.shape
        marks = (mask.pixels != 0) & ~mask.transparent
        if marks.ndim == 3 and path.suffix.lower() != ".npy":
            marks = marks.any(2)
        if marks.shape not in (shape, shape[:2]):
            raise InputError(f"The mask {path} has shape {marks.shape}, and the image {shape}.")
        return np.broadcast_to(marks.T, shape[::-1]).T

    def revealed(self, marked: Array) -> "Picture":
        """Opaque where it was transparent and marked. An alpha that hides nothing is dropped."""
        if self.alpha is None:
            return self
        alpha = self.alpha.copy()
        alpha[(marked & self.transparent).any(2)] = 255
        return replace(self, alpha=alpha if (alpha < 255).any() else None)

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
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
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
