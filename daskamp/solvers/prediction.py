"""How well a dictionary predicts features that were hidden from it: one score for all methods."""

from dataclasses import dataclass, replace

import numpy as np

from daskamp.arrays import Array, energy, unit_rows, zero_filled
from daskamp.solvers.coder import Dictionary, Reader
from daskamp.solvers.contract import Sums
from daskamp.solvers.pool import Pool

LEAST_SKILL = 0.03
_FOLDS = 2  # each hides a different tenth of the features


@dataclass(frozen=True)
class SquaredError(Sums):
    samples: float
    total: float


class Predictor:
    def __init__(self, method: type[Reader], dictionary: Dictionary) -> None:
        features = dictionary.atoms.shape[1]
        order, size = np.random.default_rng(0).permutation(features), max(features // 10, 1)
        self.hidden = order[: _FOLDS * size].reshape(_FOLDS, size)
        self.offset, self.folds = dictionary.offset, []
        for hidden in self.hidden:
            seen = np.setdiff1d(order, hidden)
            atoms = dictionary.atoms[:, seen]
            fold = replace(
                dictionary, offset=self.offset[seen], channel=dictionary.channel.part(seen)
            )
            coder = method(replace(fold, atoms=unit_rows(atoms)))
            length = np.maximum(np.sqrt(energy(atoms, 1)), 0.1)[:, None]
            self.folds.append((coder, seen, hidden, dictionary.atoms[:, hidden] / length))
        self.flops = _FOLDS * coder.flops

    def errors(self, rows: Array) -> Array:
        """For each sample, the mean squared error of a hidden feature; 0 for a missing one."""
        total = np.zeros(len(rows))
        for coder, seen, hidden, readout in self.folds:
            guess = coder.codes(rows[:, seen]) @ readout + self.offset[hidden]
            total += energy(zero_filled(rows[:, hidden] - guess), 1)
        return total / self.hidden.size

    def _seen(self, rows: Array) -> float:
        return float((~np.isnan(rows[:, self.hidden])).sum() / self.hidden.size)

    def total(self, rows: Array) -> SquaredError:
        return SquaredError(self._seen(rows), float(self.errors(rows).sum()))


def skill(method: type[Reader], dictionary: Dictionary, pool: Pool) -> float:
    """How much better than the mean it predicts hidden features of the held-out samples.

    A log ratio of errors: half that of a typical sample, and half that of their total, so that
    neither the largest samples nor the easiest decide.
    """
    if not len(pool.held_out):
        return 0.0
    predictor = Predictor(method, dictionary)
    hidden = zero_filled(pool.held_out - pool.mean)[:, predictor.hidden.ravel()]
    blind, informed = energy(hidden, 1) / hidden.shape[1], predictor.errors(pool.held_out)
    blind, informed = blind + pool.least_noise, informed + pool.least_noise
    # One sample on which the inference fails must not pass for a bad dictionary.
    capped = [np.minimum(errors, np.quantile(errors, 0.9)).sum() for errors in (blind, informed)]
    return float(np.log(blind / informed).mean() + np.log(capped[0] / capped[1])) / 2
