"""What a refined dictionary still gets wrong, and the atoms mended accordingly.

Flaws that the search's high noise hides are plain at the true noise level, but no gradient mends
them there: the other atoms explain the error away.
"""

from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, squared, unit_rows
from daskamp.solvers.atoms import clusters, nearest, prune
from daskamp.solvers.coder import Dictionary, Evidence
from daskamp.solvers.refinement import batch_for_rare_atoms
from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.streamed.search import Search

_SUPPORT = 5  # residuals that must agree on a missing atom


class Audit(NamedTuple):
    flawed: float  # the share of the samples that the flaws touch
    cost: float  # lower is better: the atoms that a sample uses, plus a penalty for flaws
    atoms: Array  # mended, as the search sees them


def usage(codes: Array, noise_var: float, power: float) -> Array:
    """1 where a sample clearly uses a unit atom, and otherwise 0."""
    return (squared(codes) > max(16 * noise_var, 1e-3 * power)).astype(np.float32)


def mixed(used: Array) -> bool:
    """Whether the atoms look like mixtures of the true ones."""
    return bool(_partners(used)) or _bent_share(used) > 0


def audit(search: Search, dictionary: Dictionary, evidence: Evidence) -> Audit:
    atoms = unit_rows(dictionary.atoms @ search.lens.inward)
    rows = search.pool.rows[: max(1024, batch_for_rare_atoms(evidence, len(atoms)))]
    codes = StreamedCoder(dictionary).rough_codes(rows)
    used = usage(codes, dictionary.channel.noise_var, search.pool.power)
    flawed = _bent_share(used)
    partners, energy = _partners(used), evidence.energy.copy()
    for atom, partner in partners.items():
        pair, mutual = [atom, partner], partners.get(partner) == atom
        if mutual and partner < atom:
            continue
        together = used[:, pair].all(1)
        parts = codes[together][:, pair] @ dictionary.atoms[pair] @ search.lens.inward
        # Within the pair's plane, the samples lie along the true atom, or the two true atoms.
        atoms[pair[: 1 + mutual]], along = clusters(parts[:256], 1 + mutual)
        if mutual and along[0] > 0.9 * len(parts[:256]):  # one atom was split in two
            energy[pair] = energy[pair].sum(), 0
        flawed += float(together.mean())
    missing, support = _missing(search, atoms, evidence.worst.rows)
    kept, _ = prune(atoms, energy, len(atoms) - len(missing))
    flawed += support / max(evidence.samples, 1)
    return Audit(flawed, float(used.sum(1).mean()) + 4 * flawed, np.vstack([kept, missing]))


def _missing(search: Search, atoms: Array, suspects: Array) -> tuple[Array, int]:
    """New directions that the residuals of badly explained samples share."""
    worst = search.coder(atoms, len(suspects)).evidence(search.lens.samples(suspects)).worst
    directions, support = clusters(worst.residuals, len(atoms) // 4)
    alike = squared(directions @ directions.conj().T) > 0.25
    # In few dimensions, residuals agree by chance.
    by_chance = len(suspects) * 0.5 ** (atoms.shape[1] / 3)
    found: list[int] = []
    for new in np.flatnonzero(
        (support >= _SUPPORT + by_chance) & (nearest(directions, atoms) < 0.7)
    ):
        if not alike[new, found].any():
            found.append(int(new))
    return directions[found], int(support[found].sum())


def _partners(used: Array) -> dict[int, int]:
    """For each atom that is tilted towards another, that other, which must cancel the tilt."""
    counts = used.sum(0)
    base = counts / len(used)
    excess = (used.T @ used) / np.maximum(counts, 1)[:, None] - base
    np.fill_diagonal(excess, 0)
    partner = excess.argmax(1)
    by_chance = 6 * np.sqrt(base[partner] / np.maximum(counts, 1))
    tilted = (excess.max(1) > np.maximum(0.3, by_chance)) & (counts >= 12)
    return {int(atom): int(partner[atom]) for atom in np.flatnonzero(tilted)}


def _bent_share(used: Array) -> float:
    """The share of samples that use an atom so far off that it takes several others to cancel."""
    per_sample, counts = used.sum(1), used.sum(0)
    company = per_sample @ used / np.maximum(counts, 1)
    margin = 0.3 + 4.5 * per_sample.std() / np.sqrt(np.maximum(counts, 1))
    return float(counts[company > np.median(company) + margin].sum() / len(used))
