"""Atoms that switch on in groups, down a tree, or in runs.

A rate is one number, or None to learn it. `var` is a number, one for each atom, or None to learn
it: once for all atoms, or for each with `per_atom=True`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.priors.linked import Counts, Linked

_LEAKY = 0.01  # from here on, atoms are on without their parents often enough to tell them apart


def _whole(values: Array) -> Array:
    return (values == np.round(values)) & (values.ndim == 1 or (not values.ndim and values > 0))


def _share(part: Array, whole: Array) -> float:
    return float(np.clip((part.sum() + 1e-3) / (whole.sum() + 1), 0, 1))


def _transitions(counts: Counts, parents: Array) -> tuple[float, float]:
    """The share of atoms that are on, under a parent that is on and under one that is off."""
    child = parents >= 0
    on, both, _, samples = (part[child] for part in counts)
    above = counts.on[parents[child]]
    return _share(both, above), _share(on - both, samples - above)


@dataclass(frozen=True, eq=False)
class Groups(Linked):
    """The atoms of a group are on together, at the `rate`.

    `labels` has a whole number for each atom; or it is the size of groups that follow one another.
    """

    parameters = ("labels", "rate", "var")
    labels: ArrayLike
    rate: float | None = None
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_rates("rate")
        self._require("labels", "the size of a group, or a whole number for each atom", _whole)
        self._known("labels")

    def labels_of(self, atoms: int) -> Array:
        """Numbered from 0."""
        labels = np.asarray(self.labels).astype(int)
        if not labels.ndim and atoms % labels:
            raise InputError(f"{atoms} atoms do not make whole groups of {labels}.")
        return (
            np.unique(labels, return_inverse=True)[1] if labels.ndim else np.arange(atoms) // labels
        )

    def parents_of(self, atoms: int) -> Array:
        labels, parents = self.labels_of(atoms), np.full(atoms, -1)
        order = np.argsort(labels, kind="stable")
        parents[order[1:]] = np.where(np.diff(labels[order]), -1, order[:-1])
        return parents

    def implied(self, atoms: int) -> Array:
        labels = self.labels_of(atoms)
        return (labels[:, None] == labels) & ~np.eye(atoms, dtype=bool)

    def _links(self, parents: Array) -> tuple[Any, Any]:
        return 1, self._known("rate") * (parents < 0)

    def _first_links(self, rate: float) -> dict[str, Any]:
        return {"rate": rate}

    def _learned_links(self, counts: Counts, parents: Array) -> dict[str, Any]:
        return {"rate": _share(counts.on[parents < 0], counts.samples[parents < 0])}


@dataclass(frozen=True, eq=False)
class Tree(Linked):
    """An atom is on at the `rate` if its parent is, and at the `leak` if not. Roots have their own.

    `parents` has each atom's parent, or -1 for a root. Or it is the number of children, b, of every
    atom: the parent of atom j is then (j - 1) // b.
    """

    parameters = ("parents", "rate", "leak", "root_rate", "var")
    parents: ArrayLike = 2
    rate: float | None = None
    leak: float | None = None
    root_rate: float | None = None
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_rates("rate", "leak", "root_rate")
        self._require("parents", "the number of children, or a whole number for each atom", _whole)
        self._known("parents")

    def parents_of(self, atoms: int) -> Array:
        parents = np.asarray(self.parents).astype(int)
        if not parents.ndim:
            return (np.arange(atoms) - 1) // parents
        if (wrong := (parents < -1) | (parents >= atoms)).any():
            raise InputError(
                f"Tree: the parent of atom {wrong.argmax()} is {parents[wrong.argmax()]}, but it "
                f"must be -1 or one of the {atoms} atoms."
            )
        return parents

    def implied(self, atoms: int) -> Array:
        (parents, order), ancestors = self._forest(atoms), np.zeros((atoms, atoms), bool)
        for atom in order[parents[order] >= 0] if self._known("leak") < _LEAKY else ():
            ancestors[atom] = ancestors[parents[atom]]
            ancestors[atom, parents[atom]] = True
        return ancestors.T

    def _links(self, parents: Array) -> tuple[Any, Any]:
        if_off = np.where(parents < 0, self._known("root_rate"), self._known("leak"))
        return self._known("rate"), if_off

    def _first_links(self, rate: float) -> dict[str, Any]:
        return {"rate": 0.5, "leak": rate / 10, "root_rate": 0.9}

    def _learned_links(self, counts: Counts, parents: Array) -> dict[str, Any]:
        rate, leak = _transitions(counts, parents)
        root_rate = _share(counts.on[parents < 0], counts.samples[parents < 0])
        return {"rate": rate, "leak": leak, "root_rate": root_rate}


@dataclass(frozen=True, eq=False)
class Chain(Linked):
    """Atoms are on at the `rate`, in runs: after one that is on, the next is with `persistence`."""

    parameters = ("rate", "persistence", "var")
    rate: float | None = None
    persistence: float | None = None
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_rates("rate", "persistence")

    def parents_of(self, atoms: int) -> Array:
        return np.arange(atoms) - 1

    def _links(self, parents: Array) -> tuple[Any, Any]:
        rate, persistence = self._known("rate"), self._known("persistence")
        onset = rate * (1 - persistence) / max(1 - rate, 1e-9)
        return persistence, np.where(parents < 0, rate, onset)

    def _first_links(self, rate: float) -> dict[str, Any]:
        return {"rate": rate, "persistence": 0.6}

    def _learned_links(self, counts: Counts, parents: Array) -> dict[str, Any]:
        persistence = _transitions(counts, parents)[0]
        return {"rate": _share(counts.on, counts.samples), "persistence": persistence}
