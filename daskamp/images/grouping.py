"""One pass of inpainting: group like patches, condition them on what is seen, and average them."""

from functools import partial
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import kernel
from daskamp.engine.progress import Progress
from daskamp.images.bands import add_bands
from daskamp.images.patching import add_patches, bell, windows
from daskamp.solvers.conditioning import corrections

SIZE, _STRIDE = 8, 7  # of the patches, and between those that lead a group
REACH = 8  # how far a group's members lie from its leader
_SPAN, _MEMBERS = 2 * REACH, 32
_GROUPS = 128  # at a time: with fewer, threads would wait for the GIL
_BAND = 9 * _STRIDE


def improved(guess: Array, missing: Array, shrinkage: float, turn: int, bar: Progress) -> Array:
    """A better guess at the missing pixels. The grid of leaders moves with each `turn`."""
    top, left = REACH + 2 * turn % _STRIDE, REACH + 4 * turn % _STRIDE
    beyond = REACH + SIZE - 1
    margins = [(top, beyond), (left, beyond), (0, 0)]
    padded = np.pad(np.dstack([guess, missing]), margins, "reflect")
    sums, step = np.zeros_like(padded), partial(_band_sums, shrinkage)
    add_bands(sums, step, padded, _BAND, REACH + beyond, bar, f"inpaint, pass {turn + 1}")
    moves, weights = np.split(sums[top:-beyond, left:-beyond], 2, axis=2)
    return guess + np.divide(moves, weights, out=np.zeros_like(guess), where=weights > 0)


def _band_sums(shrinkage: float, band: Array) -> Array:
    """The channels of weighted moves and of their weights, from those of the guess and its mask."""
    guess, mask = np.split(band, 2, axis=2)
    guess, (height, width, channels) = np.ascontiguousarray(guess), guess.shape
    values, masks = windows(guess, SIZE), windows(mask > 0, SIZE)
    leaders, brightness = _leaders(masks), np.einsum("ijk->ij", guess)
    taper = np.outer(bell(SIZE), bell(SIZE).repeat(channels)).astype(band.dtype)
    sums = np.zeros((2, height, width * channels), band.dtype)
    no_means = np.zeros((_GROUPS * _MEMBERS, SIZE * channels), band.dtype)
    for start in range(0, leaders.shape[1], _GROUPS):
        members = _likest(brightness, *leaders[:, start : start + _GROUPS])
        shape = -1, _MEMBERS, taper.size
        missing = masks[members].reshape(shape)
        moves, precision = corrections(values[members].reshape(shape), missing, shrinkage)
        seen = (1 - missing.sum(2, np.uint16) / taper.size).astype(band.dtype).ravel()
        weights = precision.repeat(_MEMBERS, 0)
        add_patches(
            moves.reshape(weights.shape) * weights, no_means, seen, *members, taper, sums[0]
        )
        add_patches(weights, no_means, seen, *members, taper, sums[1])
    return np.dstack(list(sums.reshape(2, *guess.shape)))


def _leaders(masks: Array) -> Array:
    """The tops and lefts of the patches on a grid that hold both seen and missing pixels."""
    grid = masks[REACH:-REACH:_STRIDE, REACH:-REACH:_STRIDE]
    count = grid.sum((2, 3, 4))
    return REACH + _STRIDE * np.array(np.nonzero((count > 0) & (count < grid[0, 0].size)))


def _likest(brightness: Array, tops: Array, lefts: Array) -> tuple[Array, Array]:
    """The tops and lefts of the members of these leaders' groups, one group after another."""
    distances = _distances(brightness, tops, lefts).reshape(len(tops), -1)
    down, across = np.divmod(np.argpartition(distances, _MEMBERS)[:, :_MEMBERS], _SPAN)
    return (tops[:, None] - REACH + down).ravel(), (lefts[:, None] - REACH + across).ravel()


@kernel
def _distances(brightness: Any, tops: Any, lefts: Any) -> Any:
    distances = np.zeros((len(tops), _SPAN, _SPAN), brightness.dtype)
    for g in range(len(tops)):
        top, left = tops[g] - REACH, lefts[g] - REACH
        for down in range(_SPAN):
            for i in range(SIZE):
                own, line = brightness[tops[g] + i, lefts[g] :], brightness[top + down + i, left:]
                for across in range(_SPAN):
                    total = np.float32(0)
                    for j in range(SIZE):
                        total += (line[across + j] - own[j]) ** 2
                    distances[g, down, across] += total
        distances[g, REACH, REACH] = -1  # a leader is a member, even among its exact copies
    return distances
