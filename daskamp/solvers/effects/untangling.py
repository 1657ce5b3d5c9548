"""Mend a dictionary that is right but for a few atoms that all but repeat one another.

AMP shares a code between two such atoms, which then drift together, and a search at high noise
takes them for one. Effects tells them apart, so it refines them, and splits what was merged.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, squared, unit_rows, zero_filled
from daskamp.priors import Prior
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import Schedule
from daskamp.solvers.effects.coder import EffectsCoder
from daskamp.solvers.pool import Pool
from daskamp.solvers.refinement import Draft, Refine, batch_size

_NEAR, _CLOSE, _SAME = 0.3, 0.58, 0.96  # |cos|² between two atoms
_ROUNDS = 4
_VEIL = 30  # the factor on the noise under which no other atom makes up for a small error


def tangled(draft: Draft) -> bool:
    """Whether a few atoms, but not most, lie close enough to another to have misled AMP."""
    atoms = draft.dictionary.atoms
    likeness = np.tril(squared(atoms @ atoms.conj().T), -1).max(1)
    close = likeness.max() > (_NEAR if draft.flawed else _CLOSE)
    return bool(close and np.mean(likeness > _CLOSE) < 0.25)


def untangled(pool: Pool, start: Dictionary, first: Dictionary) -> Schedule[Draft]:
    rounds = [(yield from _annealed(pool, start, first, first.atoms))]
    for _ in range(_ROUNDS):
        if (atoms := _split(pool, model := rounds[-1][0].dictionary)) is None:
            break
        # Even with none to spare, the halves take two descents to part.
        wide, _ = yield from _annealed(pool, start, model, atoms)
        atoms = _most_useful(wide.dictionary.atoms, wide.evidence.uses, pool.atoms)
        rounds.append((yield from _annealed(pool, start, model, atoms)))
    return min(rounds, key=lambda pair: _uses(pair[0]))[1]


def _uses(refine: Refine) -> float:
    return float(refine.evidence.uses.sum() / refine.evidence.samples)


def _veiled(model: Dictionary, atoms: Array, prior: Prior, pool: Pool) -> Dictionary:
    noise = max(min(_VEIL * model.channel.noise_var, 0.04 * pool.power), model.channel.noise_var)
    return replace(model, atoms=atoms, prior=prior, channel=replace(model.channel, var=noise))


def _annealed(
    pool: Pool, start: Dictionary, model: Dictionary, atoms: Array
) -> Schedule[tuple[Refine, Draft]]:
    rate, var = (
        np.full(len(atoms), np.mean(getattr(model.prior, name))) for name in ("rate", "var")
    )
    veiled = _veiled(model, atoms, start.prior.started(rate, var), pool)
    refine = Refine(EffectsCoder, veiled, pool, start.channel.var, batch_size(pool.atoms, 40))
    refine.fastest = 0.6
    return refine, refine.draft((yield refine))


def _split(pool: Pool, model: Dictionary) -> Array | None:
    """The atoms, with two for each that is torn, and without those that only make up for one."""
    rows, atoms = pool.rows[: batch_size(pool.atoms, 64)] - model.offset, model.atoms
    veiled = _veiled(model, atoms, model.prior, pool)
    codes = EffectsCoder(veiled).codes(rows + model.offset)
    clear = (squared(codes) > 50 * veiled.channel.noise_var).sum(0).clip(2, 256)
    found = [_strain(j, atoms, rows, codes, clear[j]) for j in range(len(atoms))]
    strain, directions, dependence = map(np.array, zip(*found, strict=True))
    torn = np.argsort(-strain)[: min((strain > 2 * np.median(strain)).sum(), len(atoms) // 12)]
    torn = torn[np.argsort(-dependence[torn])]
    helping = min((dependence[torn] > 0.8).sum(), len(torn) // 2)
    halves = [(atoms + side * 0.35 * directions)[torn[helping:]] for side in (1, -1)]
    return unit_rows(np.vstack([np.delete(atoms, torn, 0), *halves])) if len(torn) else None


def _strain(
    j: int, atoms: Array, rows: Array, codes: Array, count: int
) -> tuple[float, Array, float]:
    """For the samples that use atom j most: how far beyond chance their residuals share one
    direction; that direction; and how often the commonest other atom is on with it."""
    strong = np.argsort(-abs(codes[:, j]))[:count]
    others = abs(codes[strong]) > 0.6 * abs(codes[strong, j, None])
    others[:, j] = False
    # Atoms that are only slightly on, or on suspiciously often, may be making up for this one.
    company = others.mean(0)
    left = zero_filled(rows[strong] - (codes[strong] * others * (company < 0.25)) @ atoms)
    left = unit_rows(left - np.outer(left @ atoms[j].conj(), atoms[j]))
    _, spreads, directions = scipy.linalg.svd(left, full_matrices=False, check_finite=False)
    return spreads[0] ** 2 / (1 + (count / left.shape[1]) ** 0.5) ** 2, directions[0], company.max()


def _most_useful(atoms: Array, uses: Array, count: int) -> Array:
    """Of two that are the same, one takes the uses of both."""
    atoms, uses = atoms.copy(), uses.astype(float)
    likeness = np.triu(squared(atoms @ atoms.conj().T), 1)
    for one, other in np.argwhere(likeness > _SAME):
        uses[one], uses[other] = uses[one] + uses[other], 0
    return atoms[np.sort(np.argsort(-uses)[:count])]
