"""Streamed's phases on the pool under a linked prior: search, arrange, refine, and check."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.priors import BernoulliGaussian
from daskamp.priors.linked import Linked
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import Schedule
from daskamp.solvers.pool import Pool
from daskamp.solvers.refinement import Draft, Refine, batch_for_rare_atoms, batch_size
from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.streamed.search import Search
from daskamp.solvers.structured.arranging import arrangement
from daskamp.solvers.structured.coder import LinkedCoder

_ROUNDS = 4


def linked(pool: Pool, start: Dictionary) -> Schedule[Draft]:
    """The search knows nothing of the structure, so its atoms come in any order."""
    prior, search = start.prior, Search(pool, start.atoms)
    assert isinstance(prior, Linked)
    found = yield search
    plain = search.found(replace(start, prior=BernoulliGaussian(mean=0.0, per_atom=True)))
    size = max(batch_for_rare_atoms(search.evidence, pool.atoms), batch_size(pool.atoms, 24))
    drafts: list[Draft] = []
    order = _arranged(prior, plain, pool)
    for _ in range(_ROUNDS):
        plain = replace(plain, atoms=plain.atoms[order], prior=plain.prior.part(order))
        begun = prior.started(*(getattr(plain.prior, name) for name in ("rate", "var")))
        refine = Refine(LinkedCoder, replace(plain, prior=begun), pool, start.channel.var, size)
        drafts.append(refine.draft((yield refine) and found))
        plain = replace(plain, atoms=refine.dictionary.atoms, offset=refine.dictionary.offset)
        order = _arranged(prior, plain, pool)
        if _same_links(refine.dictionary.prior, order):
            break
    return min(drafts, key=lambda draft: draft.dictionary.channel.noise_var)


def _arranged(prior: Linked, plain: Dictionary, pool: Pool) -> Array:
    square = squared(StreamedCoder(plain).rough_codes(pool.rows[: max(8192, 64 * pool.atoms)]))
    return arrangement(prior, square / (square + 4 * plain.channel.noise_var))


def _same_links(prior: Any, order: Array) -> bool:
    """Whether the new order keeps each atom's company, as it does if it only swaps like parts."""
    parents, ties = prior.parents_of(len(order)), prior.implied(len(order))
    child = np.flatnonzero(parents >= 0)
    ties[parents[child], child] = True
    return bool((ties | ties.T)[order[parents[child]], order[child]].all())
