"""`images.inpaint`: start from a smooth fill, improve it in passes, and measure its errors."""

import numpy as np
import scipy.ndimage
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.progress import Progress
from daskamp.errors import InputError
from daskamp.estimators.settings import whole_number
from daskamp.images import doubt, grouping
from daskamp.images.patching import as_planes, loaded
from daskamp.images.smoothing import smooth_fill

_FEWEST_PASSES, _MOST_PASSES = 4, 12
_FIRST_SHRINKAGE, _LAST_SHRINKAGE = 0.3, 0.05  # covariances earn trust as the guess improves
_HELD_SHARE, _MOST_HELD = 1 / 16, 2**13


def inpaint(image: ArrayLike, *, random_state: int | None = 0, progress: bool = False) -> Posterior:
    """The mean and variance of every pixel of a grey or colour image, given those that are seen.

    NaN or a mask marks what is missing, in any of the channels. Seen pixels come back as they are,
    with no variance, so the variance of a filled pixel includes any noise.
    """
    whole_number("random_state", random_state, 0, optional=True)
    planes = as_planes(image := loaded(image), 1, gaps=True)
    missing = np.isnan(planes)
    _check_something_seen(missing)
    mean, var = planes.copy(), np.zeros_like(planes)
    if missing.any():
        offset, unit = np.nanmean(planes, (0, 1), float), np.nanstd(planes, (0, 1), float)
        unit[np.nanmin(planes, (0, 1)) == np.nanmax(planes, (0, 1))] = 0
        scaled = ((planes - offset) / np.where(unit > 0, unit, np.inf)).astype(np.float32)
        with one_blas_thread(), Progress(progress) as bar:
            filled = _filled(scaled, missing, np.random.default_rng(random_state), bar)
        np.copyto(mean, filled.mean * unit + offset, where=missing)
        var[:] = filled.var * unit**2
    return Posterior(mean.reshape(np.shape(image)), var.reshape(np.shape(image)))


def _check_something_seen(missing: Array) -> None:
    empty = np.flatnonzero(missing.all((0, 1)))
    if len(empty):
        where = "the image" if missing.all() else f"channel {empty[0]}"
        raise InputError(
            f"Every pixel of {where} is missing (NaN or masked), so there is nothing to fill from."
        )


def _filled(scaled: Array, missing: Array, rng: np.random.Generator, bar: Progress) -> Posterior:
    held = _held_out(missing, rng)
    hidden = missing | held
    guess = smooth_fill(scaled, ~hidden)
    passes = min(max(round(2 / (1 - missing.mean())), _FEWEST_PASSES), _MOST_PASSES)
    for turn, shrinkage in enumerate(np.geomspace(_FIRST_SHRINKAGE, _LAST_SHRINKAGE, passes)):
        if turn == passes - passes // 4:  # held-out pixels return for the last quarter
            errors, guess, hidden = guess - scaled, np.where(held, scaled, guess), missing
        guess = grouping.improved(guess, hidden, float(shrinkage), turn, bar)
    var = np.zeros_like(guess)
    for c in np.flatnonzero(missing.any((0, 1))):
        gaps, tried = missing[..., c], held[..., c]
        var[gaps, c] = doubt.variances(guess[..., c], gaps, tried, errors[tried, c])
    return Posterior(guess, var)


def _held_out(missing: Array, rng: np.random.Generator) -> Array:
    """Seen pixels near the missing ones, which lose the same sets of channels as those did."""
    damaged = missing.any(2)
    near = scipy.ndimage.maximum_filter(damaged, 2 * grouping.REACH + 1) & ~missing.all(2)
    count = min(int(near.sum() * _HELD_SHARE), _MOST_HELD)
    rows, held = missing.reshape(damaged.size, -1), np.zeros_like(missing)
    chosen = rng.choice(np.flatnonzero(near), count, replace=False)
    held.reshape(rows.shape)[chosen] = rows[rng.choice(np.flatnonzero(damaged), count)]
    return held & ~missing & ~(held | missing).all((0, 1))
