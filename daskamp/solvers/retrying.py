"""Run the samples that the recursion got wrong again in other ways, and keep what is better."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from daskamp.arrays import Array, energy, seen_share, squared, zero_filled
from daskamp.lanes import Lanes
from daskamp.priors import Prior
from daskamp.priors.scaled import Scaled
from daskamp.solvers.recursion import Recursion
from daskamp.solvers.tile import Tile

# Measuring r_noise steadies most samples, but lets a few excuse a wrong choice of atoms.
_WAYS: tuple[dict[str, Any], ...] = (
    {"damping": (0.7, 0.5), "excess": (1.0, 1.0)},
    {"damping": (0.7, 0.5), "excess": (0.8, 2.0), "vector": False},
)
_LARGE = 4  # a sample's energy, over what the prior expects
_BLURRED = 3  # r_noise, over the channel's noise


def overfitted(freedom: Array, before: Array, features: int) -> Array:
    """Whether a second answer fits only by taking enough degrees of freedom to fit even noise."""
    return freedom > np.fmax(0.7 * features, 1.3 * before)


def retry(recursion: Recursion, tile: Tile) -> None:
    with np.errstate(all="ignore"):
        _distrust_wanderers(recursion, tile.lanes)
        for way in _WAYS:
            if len(stuck := np.flatnonzero(tile.lanes.stuck)):
                _rerun(recursion, way, tile, stuck, 1.0)
        _widen(recursion, tile)


def wider_priors(
    prior: Prior, power: Array, y: Array, doubtful: Array
) -> Iterator[tuple[float, Prior, Array]]:
    """For `doubtful` samples that are large: a factor, the prior that much wider, and its samples.

    A prior shrinks codes far beyond its reach to nothing. Their sample then stalls, spreads over
    many atoms, or passes for outliers. `power` is the squared length of each column of Φ.
    """
    if not len(columns := np.flatnonzero(doubtful)):
        return
    (mean, var), y = prior.moments(len(power), y.dtype), y[:, columns]
    size = energy(zero_filled(y), 0) / seen_share(y) / (power @ (squared(mean) + var))
    # A few distinct factors, so that samples share runs.
    factors = np.where(size > _LARGE, 4 ** np.ceil(np.log(size) / np.log(16)), 0)
    for factor in map(float, np.unique(factors[factors > 0])):
        yield factor, Scaled(prior, np.full_like(power, factor)), columns[factors == factor]


def _widen(recursion: Recursion, tile: Tile) -> None:
    noise, atoms = recursion.channel.noise_var, len(tile.x)
    power = np.full(atoms, recursion.operator.power.sum() / atoms)
    blurred = (tile.lanes.r_noise > _BLURRED * noise) & recursion.channel.shifts
    for factor, prior, columns in wider_priors(recursion.prior, power, tile.y, blurred):
        left = columns[~_rerun(recursion, {"prior": prior}, tile, columns, 0.5)]
        # What Φ gets wrong grows with the sample.
        blur = recursion.blur or (lambda *_, var=factor * noise: var)
        if len(left):
            _rerun(recursion, {**_WAYS[0], "prior": prior, "blur": blur}, tile, left, 0.5)


def _rerun(
    recursion: Recursion, way: dict[str, Any], tile: Tile, columns: Array, share: float
) -> Array:
    """Keep the sound answers that leave under this `share` of the noise in r, and say which."""
    part = tile.take(columns)
    gaps = part.gaps and part.gaps.restarted()
    again = replace(recursion, **way).run(gaps.rotated() if gaps else part.y, part.free, gaps)
    lanes = again.lanes
    lanes.r_noise[:] = lanes.r_var * np.maximum(lanes.s_energy / lanes.s_precision, 0.8)
    _distrust_wanderers(recursion, lanes)
    sound = ~lanes.stuck & ~overfitted(lanes.freedom, part.lanes.freedom, len(part.y))
    better = sound & (lanes.r_noise < share * part.lanes.r_noise)
    tile.put(columns[better], again.take(np.flatnonzero(better)))
    return better


def _distrust_wanderers(recursion: Recursion, lanes: Lanes) -> None:
    """Vector AMP can fit a sample with the wrong atoms. The sign is that it never rests."""
    if recursion.vector:
        lanes.r_noise[(lanes.damping > 0) & (lanes.move > 0.1 * lanes.var_sum)] *= 10
