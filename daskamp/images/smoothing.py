"""A smooth first guess at missing pixels, from coarse to fine."""

from typing import Any

import numpy as np
import scipy.ndimage

from daskamp.arrays import Array
from daskamp.compiled import kernel

_STEPS = 10  # of conjugate gradients at each level, which starts from the coarser one
_TENSION = 0.1  # a plate with none would overshoot in a wide hole


def smooth_fill(planes: Array, seen: Array) -> Array:
    """A channel that is missing where others are seen takes its detail from them."""
    channels = planes.shape[2]
    guess = np.dstack([_surface(planes[..., c], seen[..., c]) for c in range(channels)])
    for c in np.flatnonzero((seen.any(2, keepdims=True) & ~seen).any((0, 1))):
        bends = [
            laplacian(scipy.ndimage.gaussian_filter(guess[..., k], 1)) for k in range(channels)
        ]
        own = bends.pop(c).ravel()
        slopes = np.linalg.lstsq(np.reshape(bends, (channels - 1, -1)).T, own, rcond=0.02)[0]
        guide = np.delete(guess, c, 2) @ slopes
        guess[..., c] = guide + _surface(planes[..., c] - guide, seen[..., c])
    return guess


def _surface(plane: Array, seen: Array) -> Array:
    """The surface through the seen pixels that bends least."""
    if seen.all():
        return plane
    count = halved(seen.astype(plane.dtype))
    coarse = _surface(halved(np.where(seen, plane, 0)) / np.maximum(count, 1), count > 0)
    return _relaxed(np.where(seen, plane, _doubled(coarse, plane.shape)), ~seen)


def _relaxed(surface: Array, free: Array) -> Array:
    residual = -_bending(surface) * free
    direction, progress = residual.copy(), np.vdot(residual, residual)
    for _ in range(_STEPS):
        if progress < 1e-20:
            break
        curved = _bending(direction) * free
        length = progress / np.vdot(direction, curved)
        surface += length * direction
        residual -= length * curved
        previous, progress = progress, np.vdot(residual, residual)
        direction = residual + progress / previous * direction
    return surface


def _bending(surface: Array) -> Array:
    curvature = laplacian(surface)
    return laplacian(curvature) - _TENSION * curvature


@kernel
def laplacian(surface: Any) -> Any:
    found, (height, width) = np.empty_like(surface), surface.shape
    for i in range(height):
        up, row, down = surface[max(i - 1, 0)], surface[i], surface[min(i + 1, height - 1)]
        for j in range(width):
            sides = row[max(j - 1, 0)] + row[min(j + 1, width - 1)]
            found[i, j] = up[j] + down[j] + sides - 4 * row[j]
    return found


def halved(plane: Array) -> Array:
    """The sums of 2×2 cells."""
    even = np.pad(plane, [(0, length % 2) for length in plane.shape])
    rows = even[::2] + even[1::2]
    return rows[:, ::2] + rows[:, 1::2]


def _doubled(plane: Array, shape: tuple[int, ...]) -> Array:
    """Bilinear interpolation back to the shape that was halved."""
    wide = np.pad(plane.repeat(2, 0).repeat(2, 1), 1, "edge")
    rows = wide[:-2] + 2 * wide[1:-1] + wide[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:])[: shape[0], : shape[1]] / 16
