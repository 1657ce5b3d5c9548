"""The variance of filled pixels, measured on seen ones that were held out.

The groups' own variances are 0.5 to 10 times off, and far more in a hole: they are estimated from
guesses, which are smoother than the truth. Instead, a variance passes from a power of the local
roughness, beside seen pixels, to the variance of the surroundings, deep in a hole.
"""

import numpy as np
from scipy import ndimage

from daskamp.arrays import Array
from daskamp.engine.schedulers import threaded_map
from daskamp.images.smoothing import halved, laplacian

_POWERS = np.linspace(0, 1, 6)  # 0 suits pure noise, and 1 a clean drawing
_FADE = 3.3  # the depth in a hole, in pixels, over which its rim stops telling
_THINNESS = 2.6  # the depth that having no seen neighbours is worth
_WIDTH = 1.2  # of the surroundings, in cells of a pyramid
_LEAST = 1e-12  # for an image of variance 1


def variances(filled: Array, missing: Array, held: Array, errors: Array) -> Array:
    """For the `missing` pixels of one channel. `errors` are those made at the `held` pixels."""
    squares = errors.astype(float) ** 2 + _LEAST
    if not len(squares):
        return np.full(missing.sum(), filled[~missing].var())
    floor, masks = 1e-3 * squares.mean(), [(~(missing | held), held), (~missing, missing)]
    (rough, wide, fade), at_gaps = threaded_map(lambda two: _cues(filled, floor, *two), masks)
    fits = [_scale_for(squares, rough**power, wide, fade) for power in _POWERS]
    (_, scale), power = min(zip(fits, _POWERS, strict=True))
    rough, wide, fade = at_gaps
    return _blend(scale * rough**power, wide, fade)


def _blend(near: Array, wide: Array, fade: Array) -> Array:
    return near * (wide / near) ** fade


def _scale_for(squares: Array, near: Array, wide: Array, fade: Array) -> tuple[float, float]:
    """The scale of `near` that makes the variances sum to the squares: (misfit, scale)."""
    scale = squares.sum() / near.sum()
    for _ in range(12):
        scale *= squares.sum() / _blend(scale * near, wide, fade).sum()
    var = _blend(scale * near, wide, fade)
    return np.sum(np.log(var) + squares / var), scale


def _cues(filled: Array, floor: float, seen: Array, wanted: Array) -> tuple[Array, Array, Array]:
    """At the wanted pixels: the roughness, the variance of the surroundings, and its share."""
    weight = seen.astype(filled.dtype)
    bends, count = (
        ndimage.gaussian_filter(plane, 2)[wanted]
        for plane in (weight * laplacian(filled) ** 2, weight)
    )
    depth = ndimage.distance_transform_edt(~seen)[wanted]
    thinness = 1 - ndimage.uniform_filter(weight, 5)[wanted] * 25 / 24
    fade = 1 - np.exp(-np.maximum(depth - 1 + _THINNESS * thinness, 0) / _FADE)
    wide = _surrounding_variance(filled, weight, np.array(np.nonzero(wanted)), 1.4 * depth + 1)
    return bends / (count + 1e-3) + floor, wide + floor, fade


def _surrounding_variance(plane: Array, weight: Array, places: Array, radius: Array) -> Array:
    """Of the seen pixels within about `radius` of each place, from the two nearest levels."""
    level, variance = np.maximum(np.log2(radius / _WIDTH), 1), np.zeros(len(radius))
    moments = [weight, weight * plane.astype(float), weight * plane.astype(float) ** 2]
    for k in range(1, int(level.max()) + 2):
        moments = [halved(moment) for moment in moments]
        share = 1 - abs(level - k)
        near = share > 0
        cells = (places[:, near] + 0.5) / 2**k - 0.5
        count, total, squares = (
            ndimage.gaussian_filter(moment, _WIDTH, output=float) for moment in moments
        )
        count = np.maximum(count, _LEAST)
        local = np.maximum(squares / count - (total / count) ** 2, 0)
        variance[near] += share[near] * ndimage.map_coordinates(
            local, cells, order=1, mode="nearest"
        )
    return variance
