"""From an image to its patches, and back."""

import os
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from daskamp.arrays import Array
from daskamp.compiled import kernel
from daskamp.errors import InputError
from daskamp.estimators.files import read
from daskamp.estimators.settings import whole_number
from daskamp.storage.samples import working_dtype
from daskamp.storage.sources import opened
from daskamp.storage.views import Sliding, whole


def as_planes(image: ArrayLike, size: int, gaps: bool = False) -> Array:
    """A checked image, as floats of shape (height, width, channels).

    Missing pixels are NaN or masked. With `gaps` they come back as NaN; without, they are refused.
    """
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not 1 <= np.atleast_3d(pixels).shape[2] <= 4:
        raise InputError(
            "An image has shape (height, width), or (height, width, channels) with up to 4 "
            f"channels, not {pixels.shape}."
        )
    if working_dtype(pixels.dtype).kind == "c":
        raise InputError("An image must be real, and this one is complex.")
    if min(pixels.shape[:2]) < size:
        raise InputError(f"An image of shape {pixels.shape} is smaller than a {size}×{size} patch.")
    pixels = pixels.astype(working_dtype(pixels.dtype), copy=False)
    if np.ma.is_masked(image):
        pixels = np.where(np.ma.getmask(image), np.nan, pixels)
    refused = np.isinf(pixels) if gaps else ~np.isfinite(pixels)
    if refused.any():
        where = tuple(np.argwhere(refused)[0])
        advice = " `inpaint` fills missing pixels." if np.isnan(pixels[where]) else ""
        raise InputError(
            f"The pixel at row {where[0]}, column {where[1]} is {pixels[where]}.{advice}"
        )
    return np.ascontiguousarray(np.atleast_3d(pixels))


def windows(planes: Array, size: int) -> Array:
    """A view of every patch: (top, left, size, size, channels)."""
    return sliding_window_view(planes, (size, size, planes.shape[2]))[:, :, 0]


def centred(cut: Array) -> tuple[Array, Array]:
    """Patches as rows without each channel's mean, and those means."""
    channels = cut.shape[-1]
    rows = cut.reshape(-1, np.prod(cut.shape[-3:]))
    spread = np.tile(np.eye(channels, dtype=cut.dtype), rows.shape[1] // channels)
    means = rows @ spread.T * (channels / rows.shape[1])
    return rows - np.dot(means, spread), means


def some_patches(planes: Array, size: int, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` patches from random places: (count, size, size, channels)."""
    view = windows(planes, size)
    count = view.shape[0] * view.shape[1]
    return view[
        np.divmod(np.sort(rng.choice(count, min(most, count), replace=False)), view.shape[1])
    ]


def patches(image: Any, size: int = 8, stride: int = 1) -> Any:
    """Samples for `DictionaryLearning`: a row for each patch, without the mean of each channel.

    A row reshapes to (size, size) or (size, size, channels). Rows follow the image's own order.
    A chunked image, or the path of a file, a folder or a pattern, gives a lazy dask array.
    """
    whole_number("size", size, 2)
    whole_number("stride", stride, 1)
    if isinstance(image, str | os.PathLike) or getattr(image, "chunks", None):
        return read(image, patches=size, stride=stride).data
    return whole(Sliding(as_planes(image, size, gaps=True), size, stride, 2))


def loaded(image: Any) -> Any:
    """The array in the file, if it is a path."""
    return whole(opened(image).array) if isinstance(image, str | os.PathLike) else image


def bell(size: int) -> Array:
    """The weights along a patch, which knows its centre better than its rim."""
    return np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (0.35 * size)) ** 2)


@kernel
def add_patches(
    rows: Any, means: Any, weights: Any, tops: Any, lefts: Any, taper: Any, total: Any
) -> None:
    """Add weighted patches, with their means, into `total`, which is (height, width · channels).

    `taper` is (size, size · channels), and `means` has a row of that length for each patch.
    """
    size, span = taper.shape
    for t in range(len(rows)):
        mean, weight, left = means[t], weights[t], lefts[t] * (span // size)
        for i in range(size):
            line, part, fade = total[tops[t] + i, left:], rows[t, i * span :], taper[i]
            for j in range(span):
                line[j] += weight * fade[j] * (part[j] + mean[j])
