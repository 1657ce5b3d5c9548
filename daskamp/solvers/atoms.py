"""The birth and death of atoms: which ones to drop, and where to look for new ones."""

import numpy as np

from daskamp.arrays import Array, normal, squared, unit_rows

_SPANNERS = 3
_TWIN = 0.8  # the |cos|² above which two atoms are one


def change(before: Array, after: Array) -> Array:
    """1 - |cos|² between the unit atoms in the same row, accurate when it is small."""
    along = np.vecdot(before, after)
    return squared(after - along[:, None] * before).sum(1)


def nearest(atoms: Array, others: Array) -> Array:
    """For each atom, the largest |cos|² with any of the others."""
    return squared(atoms @ others.conj().T).max(1)


def distinct(atoms: Array) -> Array:
    """At length one, without those that are zero or repeat an earlier one."""
    unit = unit_rows(atoms[atoms.any(1)])
    return unit[~np.tril(squared(unit @ unit.conj().T) > 0.99, -1).any(1)]


def _novelty(gram: Array) -> tuple[Array, Array]:
    """The share of each atom that a few others cannot span, and which those others are."""
    each = np.arange(len(gram))
    match, novelty = gram.copy(), np.ones(len(gram))
    unspanned = 1 - np.eye(len(gram), dtype=gram.real.dtype)
    basis: list[Array] = []
    spanners = []
    for _ in range(_SPANNERS):
        gain = (unspanned > 1e-3) * squared(match) / np.maximum(unspanned, 1e-3)
        best = gain.argmax(1)
        novelty -= gain[each, best]
        length = np.sqrt(np.maximum(unspanned[each, best], 1e-3))[:, None]
        direction = (gram[best] - sum(q[each, best, None].conj() * q for q in basis)) / length
        match -= match[each, best, None] / length * direction
        unspanned -= squared(direction)
        basis.append(direction)
        spanners.append(best)
    return np.maximum(novelty, 1e-3), np.column_stack(spanners)


def prune(atoms: Array, energy: Array, count: int) -> tuple[Array, Array]:
    """The `count` atoms that cost most to lose, and their energies. Twins are merged.

    Energy alone would drop rare atoms and keep mixtures of common ones, so it is discounted
    steeply by how nearly other atoms span an atom.
    """
    atoms, energy = atoms.copy(), energy.astype(float)
    while len(atoms) > count:
        gram = atoms @ atoms.conj().T
        novelty, spanners = _novelty(gram)
        kept, needed = np.ones((2, len(atoms)), bool)
        needed[:] = False
        for atom in np.argsort(energy * novelty**3, kind="stable")[: len(atoms) - count]:
            if needed[atom] or not kept[spanners[atom]].all():
                continue  # its worth has changed with this round's drops
            kept[atom], twin = False, spanners[atom, 0]
            needed[twin] = True
            if abs(gram[twin, atom]) ** 2 > _TWIN and energy[atom] > 0:
                share = energy[atom] / (energy[atom] + energy[twin])
                atoms[twin] += share * (gram[twin, atom] * atoms[atom] - atoms[twin])
                energy[twin] += energy[atom]
        atoms, energy = unit_rows(atoms[kept]), energy[kept]
    return atoms, energy


def clusters(residuals: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` directions that many residuals share, and how many lie close to each."""
    unit = unit_rows(residuals)
    gram = unit @ unit.conj().T
    close = squared(gram)
    density, centres = (close**2).sum(1), []
    for _ in range(min(count, len(unit))):
        centres.append(density.argmax())
        density *= (1 - close[centres[-1]]) ** 4
    directions = unit_rows((gram[centres] * close[centres]) @ unit)
    return directions, (squared(directions @ unit.conj().T) > 0.5).sum(1)


def topped_up(atoms: Array, candidates: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` unit atoms: these, then the candidates that are not zero, then random ones."""
    atoms = np.vstack([atoms, candidates[candidates.any(1)]])[:count]
    drawn = normal(rng, (count - len(atoms), atoms.shape[1]), atoms.dtype)
    return unit_rows(np.vstack([atoms, drawn]))


def reseeded(atoms: Array, residuals: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` atoms: these, then new directions that the residuals share, then random ones."""
    born, _ = clusters(residuals, count - len(atoms))
    # Once all atoms are found, residuals point along them, and such twins would upset them.
    return topped_up(atoms, born[nearest(born, atoms) < 0.5], count, rng)
