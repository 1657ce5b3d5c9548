"""How well a dictionary predicts features that were hidden from it: one score for all methods."""

from dataclasses import dataclass, replace

import numpy as np

from daskamp.arrays import Array, energy, unit_rows
from daskamp.solvers.coder import Coder, Dictionary
from daskamp.solvers.contract import Sums

_FOLDS = 2  # each hides a different tenth of the features


@dataclass(frozen=True)
class SquaredError(Sums):
    samples: int
    total: float


class Predictor:
    def __init__(self, method: type[Coder], dictionary: Dictionary) -> None:
        features = dictionary.atoms.shape[1]
        order, size = np.random.default_rng(0).permutation(features), max(features // 10, 1)
        self.hidden = order[: _FOLDS * size].reshape(_FOLDS, size)
        self.offset, self.folds = dictionary.offset, []
        for hidden in self.hidden:
            seen = np.setdiff1d(order, hidden)
            atoms = dictionary.atoms[:, seen]
            coder = method(replace(dictionary, atoms=unit_rows(atoms), offset=self.offset[seen]))
            length = np.maximum(np.sqrt(energy(atoms, 1)), 0.1)[:, None]
            self.folds.append((coder, seen, hidden, dictionary.atoms[:, hidden] / length))
        self.flops = _FOLDS * coder.flops

    def errors(self, rows: Array) -> Array:
        """For each sample, the mean squared error of a hidden feature."""
        total = np.zeros(len(rows))
        for coder, seen, hidden, readout in self.folds:
            guess = coder.codes(rows[:, seen]) @ readout + self.offset[hidden]
            total += energy(rows[:, hidden] - guess, 1)
        return total / self.hidden.size

    def total(self, rows: Array) -> SquaredError:
        return SquaredError(len(rows), float(self.errors(rows).sum()))
