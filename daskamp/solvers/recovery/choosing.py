"""The methods of recovery that suit a Φ, judged from Φ alone."""

from dataclasses import replace

import numpy as np

from daskamp.channels import GaussianNoise
from daskamp.solvers.recovery.amp import Deflated, Gamp
from daskamp.solvers.recovery.bp import BeliefPropagation
from daskamp.solvers.recovery.ep import ExpectationPropagation, step_flops
from daskamp.solvers.recovery.greedy import Effects
from daskamp.solvers.recovery.method import Beliefs, Method, Sensing
from daskamp.solvers.recovery.vamp import Unitary, VectorAmp

METHODS: dict[str, type[Method]] = {
    kind.name: kind
    for kind in (Gamp, Unitary, VectorAmp, Effects, BeliefPropagation, ExpectationPropagation)
}
STEADY = 0.15  # the damping of last resort
_CHEAP_ROTATION = 128  # rows
_SPARSE = 24  # non-zeros a column, below which AMP's averages fail
_COHERENT, _REPEATING = 0.75, 0.95  # the |cos| between two columns
_EP_BUDGET = 1e11  # flops of one step on all the samples, which makes about a minute in all
_COMPARED = 32  # columns, each with all the others


def sturdier(sensing: Sensing, beliefs: Beliefs) -> list[tuple[type[Method], Sensing]]:
    """What to try on the samples that AMP fails."""
    ways: list[tuple[type[Method], Sensing]] = [(Gamp, replace(sensing, damping=STEADY))]
    ways.append((ExpectationPropagation, sensing))
    return [(kind, way) for kind, way in ways if not kind.objection(way, beliefs)]


def _coherence(sensing: Sensing) -> float:
    """The |cos| to its nearest neighbour that a fifth of some columns exceed."""
    unit = sensing.phi.coarse
    some = np.arange(0, unit.shape[1], -(-unit.shape[1] // _COMPARED))
    likeness = abs(unit[:, some].conj().T @ unit)
    likeness[np.arange(len(some)), some] = 0
    return float(np.sort(likeness.max(1))[4 * (len(some) - 1) // 5])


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
    """The method that this Φ calls for, if a rotation or GAMP would not be the best."""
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


def candidates(sensing: Sensing, beliefs: Beliefs, length: int) -> list[type[Method]]:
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
