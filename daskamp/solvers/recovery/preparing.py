"""From a few samples: try the methods that may suit, and keep the first that does."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, recorded, squared, zero_filled
from daskamp.channels import Channel, GaussianNoise
from daskamp.channels.noisy import Additive
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.pool import dead_features, least_noise
from daskamp.solvers.recovery.amp import Gamp
from daskamp.solvers.recovery.bp import BeliefPropagation
from daskamp.solvers.recovery.choosing import METHODS, STEADY, candidates
from daskamp.solvers.recovery.ep import ExpectationPropagation
from daskamp.solvers.recovery.method import Beliefs, Sensing
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.solvers.recovery.tuning import WELL_EXPLAINED, tuned, with_default_prior


def pool_size(features: int) -> int:
    """The samples to learn from."""
    return int(np.clip(2**22 // features, 1, 1024))


def _dead_sensors(rows: Array) -> Array | None:
    """Those that always read zero, where noise keeps the others from it."""
    dead = dead_features(rows) & ~zero_filled(rows).any(0)
    return dead if dead.any() and np.mean(rows[:, ~dead] == 0) < 0.2 else None


def prepared(
    sensing: Sensing, method: str, prior: Prior | None, channel: Channel, rows: Array, length: int
) -> Recoverer:
    """`rows` are some of the `length` samples."""
    (features, atoms), stand_in = sensing.phi.shape, prior or BernoulliGaussian()
    given = Beliefs(stand_in.suited(features / atoms, rows.dtype), channel)
    if np.isnan(rows).all():
        raise InputError("Every entry of the samples is missing.")
    if isinstance(channel, Additive) and (used := recorded(rows)).any():
        rows = rows[used]
        sensing = replace(sensing, dead=_dead_sensors(rows))
    given_rows = rows[~np.isnan(rows).all(1)]
    rows = sensing.readied(given_rows)
    sensing = replace(sensing, gaps=bool(np.isnan(rows).any()))
    if method != "auto" and (objection := METHODS[method].objection(sensing, given)):
        raise InputError(f"method {method!r} cannot be used: {objection}.")
    kinds = candidates(sensing, given, length) if method == "auto" else [METHODS[method]]
    power = float(np.nanmean(squared(channel.tamed(rows)), dtype=float))
    if isinstance(channel, GaussianNoise) and channel.var and power:
        channel = replace(channel, var=max(channel.var, least_noise(power, rows.dtype)))
    given, power = given._replace(channel=channel), power or 1.0
    steady = [] if sensing.damping or sensing.max_iter else [replace(sensing, damping=STEADY)]
    ways = [(kind, sensing) for kind in kinds]
    ways += [(kind, way) for kind in kinds[:1] for way in steady if issubclass(kind, Gamp)]
    best: _Trial | None = None
    for at, (kind, way) in enumerate(ways):
        if best and at >= len(kinds) and best.failing <= 1:
            break  # heavy damping is slow, and worth it only if all else diverged
        first = kind(way)
        found = (
            tuned(first, rows, given, power)
            if prior
            else with_default_prior(first, rows, channel, power)
        )
        rest = [
            later for later in ways[at + 1 :] if not later[0].objection(later[1], found.beliefs)
        ]
        if sensing.max_iter:
            return Recoverer(first, found.beliefs)
        recoverer = Recoverer(first, found.beliefs, rest[:2])
        if length == 1 and np.isfinite(found.doubt):
            with np.errstate(all="ignore"):
                finish = found.finish or partial(first.solve, rows.T)
                recoverer = replace(recoverer, lone=finish(found.beliefs))
        trial = _Trial(recoverer, 2.0 * np.isinf(found.doubt), 0)
        if len(kinds) > 1 and not trial.failing:
            trial = _tried(trial.recoverer, given_rows, power)
        if best is None or trial.beats(best):
            best = trial
        # Belief propagation can stall, and rightly say so, where a full covariance gets through.
        stalled = kind is BeliefPropagation and ExpectationPropagation in kinds[1:2]
        if best.failing <= 0.25 and not (stalled and best.vagueness > WELL_EXPLAINED):
            break
    assert best is not None
    return best.recoverer


class _Trial(NamedTuple):
    recoverer: Recoverer
    failing: float  # the share of the samples; 2 if learning diverged
    vagueness: float  # the codes' variance over their energy

    def beats(self, other: "_Trial") -> bool:
        sharper = self.vagueness < 0.5 * other.vagueness
        return self.failing < other.failing or (self.failing == other.failing and sharper)


def _tried(recoverer: Recoverer, rows: Array, power: float) -> _Trial:
    """How the first method does by itself, on some samples."""
    channel, some = recoverer.beliefs.channel, rows[: int(np.clip(5e9 / recoverer.flops, 1, 64))]
    if channel.learns("var") and channel.noise_var > 0.5 * power:
        return _Trial(recoverer, 0.9, 1)  # to call it all noise is a last resort
    mean, var, failed = replace(recoverer, sturdier=())(some)
    return _Trial(
        recoverer, float(failed.mean()), float(var.sum() / (squared(mean).sum() + var.sum() or 1))
    )
