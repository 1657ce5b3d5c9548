"""From a few samples: choose the method, and learn what was not given of the prior and channel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, recorded, squared, zero_filled
from daskamp.channels import Channel, GaussianNoise
from daskamp.channels.noisy import Additive
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, GaussianMixture, Prior
from daskamp.solvers.pool import dead_features, least_noise
from daskamp.solvers.recovery.amp import Deflated, Gamp, Unitary
from daskamp.solvers.recovery.bp import BeliefPropagation
from daskamp.solvers.recovery.ep import ExpectationPropagation, step_flops
from daskamp.solvers.recovery.greedy import Effects
from daskamp.solvers.recovery.method import Beliefs, Method, Sensing
from daskamp.solvers.recovery.recoverer import Recoverer
from daskamp.solvers.recovery.vamp import VectorAmp

METHODS: dict[str, type[Method]] = {
    kind.name: kind
    for kind in (Gamp, Unitary, VectorAmp, Effects, BeliefPropagation, ExpectationPropagation)
}
_LESSONS = 200
_STEADY = 0.15  # the damping of last resort
_CHEAP_ROTATION = 220  # rows
_SPARSE = 24  # non-zeros a column, below which AMP's averages fail
_COHERENT, _REPEATING = 0.75, 0.95  # the |cos| between two columns
_EP_BUDGET = 1e11  # flops of one step on all the samples, which makes about a minute in all
_LEAST_FOR_MIXTURE = 128  # measurements in all
_WELL_EXPLAINED = 3e-4  # noise over power, below which no richer prior is tried


def pool_size(features: int) -> int:
    """The samples to learn from."""
    return int(np.clip(2**22 // features, 1, 1024))


def sturdier(sensing: Sensing, beliefs: Beliefs) -> list[tuple[type[Method], Sensing]]:
    """What to try on the samples that AMP fails."""
    ways: list[tuple[type[Method], Sensing]] = [(Gamp, replace(sensing, damping=_STEADY))]
    ways.append((ExpectationPropagation, sensing))
    return [(kind, way) for kind, way in ways if not kind.objection(way, beliefs)]


class _Learned(NamedTuple):
    beliefs: Beliefs
    doubt: float


def _unlearned(beliefs: Beliefs) -> bool:
    return any(part.learns(name) for part in beliefs for name in part.parameters)


def _learned(method: Method, rows: Array, given: Beliefs, power: float) -> _Learned:
    """EM within the method's own iterations."""
    (features, atoms), beliefs = method.phi.shape, _started(given, method, power)
    if not _unlearned(given):
        return _Learned(beliefs, 0.0)
    floor, calm, before = least_noise(power, rows.dtype), 0, np.zeros(2)
    count = max(min(int(5e10 / method.flops), 2**21 // max(features, atoms)), 1)
    if given.prior.uniform and isinstance(given.channel, GaussianNoise):
        count = min(count, max(2**14 // features, 48))  # enough for a few shared parameters
    with np.errstate(all="ignore"):
        lesson = next(lessons := method.lessons(rows[:count].T, beliefs))
        for _ in range(_LESSONS):
            if (
                not all(np.isfinite(part).all() for part in lesson)
                or beliefs.channel.noise_var > 1e3 * power
                or lesson.doubt > 1e12 * power
            ):
                return _Learned(_started(given, method, power), np.inf)
            # Less noise than this would change nothing, except to slow the recursion.
            least = max(floor, 0.03 * lesson.hidden)
            beliefs = Beliefs(
                beliefs.prior.updated(lesson.prior), beliefs.channel.updated(lesson.channel, least)
            )
            now = np.array([lesson.doubt, beliefs.channel.noise_var])
            # With the noise still hidden, a slow fall may be a bottleneck and not the end.
            patience = 0.002 if now[1] <= 2 * least else 0.01
            calm, before = calm + 1 if np.allclose(now, before, [patience, 0.03], 0) else 0, now
            if calm == 3:
                break
            lesson = lessons.send(beliefs)
    return _Learned(beliefs, lesson.doubt)


def _started(given: Beliefs, method: Method, power: float) -> Beliefs:
    (features, atoms), lengths = method.phi.shape, method.phi.lengths.astype(float)
    rate = np.full(atoms, min(0.25 * features / atoms, 0.5))
    return Beliefs(
        given.prior.started(rate, power * features / np.sum(lengths**2) / rate),
        given.channel.started(method.first_noise * power),
    )


def _coherence(sensing: Sensing) -> float:
    """The |cos| to its nearest neighbour that a fifth of some columns exceed."""
    unit = sensing.phi.unit_dense
    likeness = abs(unit[:, :: -(-unit.shape[1] // 128)].conj().T @ unit)
    return float(np.quantile(np.partition(likeness, -2)[:, -2], 0.8)) if unit.shape[1] > 1 else 0


def _ill_conditioned(sensing: Sensing, rotated: bool) -> bool:
    """Whether the spectrum is so wide that AMP falls short of the best. A rotation helps much."""
    unit = sensing.phi.unit_dense
    unit = unit if len(unit) <= unit.shape[1] else unit.T
    low, high, top = np.quantile(np.linalg.eigvalsh(unit @ unit.conj().T), [0.2, 0.8, 1])
    return bool(high > 100 * low or (top > 2.5 * high and not rotated))


def _uneven(sensing: Sensing) -> bool:
    """Whether the error of Φ sits in a few of its entries, which a rotation would smear."""
    var = sensing.phi_var
    return (
        np.ndim(var) == 2 and (var * var).sum() * var.shape[0] * var.shape[1] > 2 * var.sum() ** 2
    )


def _specialist(
    sensing: Sensing, beliefs: Beliefs, length: int, affordable: bool
) -> type[Method] | None:
    """The method that this Φ calls for, if unitary AMP or GAMP would not be the best."""
    phi, lengths = sensing.phi, sensing.phi.lengths
    if not (
        phi.explicit
        or VectorAmp.objection(sensing, beliefs)
        or np.ptp(lengths) > 0.5 * lengths.mean()
    ):
        return VectorAmp
    if phi.explicit and phi.nonzeros <= min(_SPARSE, 0.1 * phi.shape[0]) * phi.shape[1]:
        return BeliefPropagation
    if not phi.writable:
        helps = Gamp(sensing).first_damping < 0.5 * Deflated(sensing).first_damping
        return Deflated if helps else None
    if (coherence := _coherence(sensing)) > _COHERENT:
        # Effects is tens of dB worse on columns that all but repeat, which is worth any wait.
        needed = (affordable or coherence > _REPEATING) and not ExpectationPropagation.objection(
            sensing, beliefs
        )
        return ExpectationPropagation if needed else Effects
    if min(phi.shape) > max(_CHEAP_ROTATION, 10 * length) and Gamp(sensing).first_damping == 1:
        return Gamp  # a rotation would cost more than all the samples, and gain nothing
    rotated = isinstance(beliefs.channel, GaussianNoise) and not _uneven(sensing)
    return ExpectationPropagation if affordable and _ill_conditioned(sensing, rotated) else None


def _candidates(sensing: Sensing, beliefs: Beliefs, length: int) -> list[type[Method]]:
    """In order of preference."""
    affordable = step_flops(sensing) * length <= _EP_BUDGET
    wanted = (
        _specialist(sensing, beliefs, length, affordable),
        None if _uneven(sensing) else Unitary,
        Gamp,
    )
    order = [kind for kind in wanted if kind and not kind.objection(sensing, beliefs)]
    order.insert(1 if affordable else len(order), ExpectationPropagation)
    order += [Unitary, Effects]
    return [kind for kind in dict.fromkeys(order) if not kind.objection(sensing, beliefs)]


def _with_default_prior(method: Method, rows: Array, channel: Channel, power: float) -> _Learned:
    """Exactly sparse, unless that leaves much unexplained and a mixture sees the codes better."""
    sparse = _learned(method, rows, Beliefs(BernoulliGaussian(), channel), power)
    richer = Beliefs(GaussianMixture(n_components=4), channel)
    explained = channel.learns("var") and sparse.beliefs.channel.noise_var < _WELL_EXPLAINED * power
    if explained or rows.size < _LEAST_FOR_MIXTURE or method.objection(method.sensing, richer):
        return sparse
    mixture = _learned(method, rows, richer, power)
    return mixture if mixture.doubt < 0.8 * sparse.doubt else sparse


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
    kinds = _candidates(sensing, given, length) if method == "auto" else [METHODS[method]]
    power = float(np.nanmean(squared(channel.tamed(rows)), dtype=float))
    if isinstance(channel, GaussianNoise) and channel.var and power:
        channel = replace(channel, var=max(channel.var, least_noise(power, rows.dtype)))
    given, power = given._replace(channel=channel), power or 1.0
    steady = [] if sensing.damping or sensing.max_iter else [replace(sensing, damping=_STEADY)]
    ways = [(kind, sensing) for kind in kinds]
    ways += [(kind, way) for kind in kinds[:1] for way in steady if issubclass(kind, Gamp)]
    best: _Trial | None = None
    for at, (kind, way) in enumerate(ways):
        if best and at >= len(kinds) and best.failing <= 1:
            break  # heavy damping is slow, and worth it only if all else diverged
        first = kind(way)
        found = (
            _learned(first, rows, given, power)
            if prior
            else _with_default_prior(first, rows, channel, power)
        )
        rest = [
            later for later in ways[at + 1 :] if not later[0].objection(later[1], found.beliefs)
        ]
        if sensing.max_iter:
            return Recoverer(first, found.beliefs)
        trial = _Trial(Recoverer(first, found.beliefs, rest[:2]), 2.0 * np.isinf(found.doubt), 0)
        if len(kinds) > 1 and not trial.failing:
            trial = _tried(trial.recoverer, given_rows, power)
        if best is None or trial.beats(best):
            best = trial
        # Belief propagation can stall, and rightly say so, where a full covariance gets through.
        stalled = kind is BeliefPropagation and ExpectationPropagation in kinds[1:2]
        if best.failing <= 0.25 and not (stalled and best.vagueness > _WELL_EXPLAINED):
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
