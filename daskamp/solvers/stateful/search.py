"""The search for atoms from random ones, for a dictionary with too many atoms for any other."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskamp.arrays import Array, squared, unit_rows
from daskamp.solvers.contract import BlockSweep, Parts, State, Status
from daskamp.solvers.stateful.halves import Iterate
from daskamp.solvers.stateful.intake import Data
from daskamp.solvers.stateful.iteration import Iteration
from daskamp.solvers.stateful.matrix import Matrix, Unknown
from daskamp.solvers.stateful.starts import projected

_REVIEW = 12  # steps between deaths and births
_SKETCH = 256  # dimensions, in which atoms are compared


class Search(Iteration):
    """The noise is held high and the prior far too sparse. Weak atoms and twins are redrawn."""

    name, limit, wait = "search", 15 * _REVIEW + _REVIEW - 1, 1

    def __init__(self, now: Iterate, data: Data, label: str) -> None:
        super().__init__(now, data, label)
        self.quiet_reviews = 0

    def _learn(self, misfit: float) -> None:
        """Learning the noise and the prior now would freeze the atoms in mixtures."""

    def sweep(self) -> BlockSweep:
        if self.half != "review":
            return super().sweep()
        grid = self.now.grid
        return BlockSweep(
            partial(_sketch, self.now.matrix), (len(grid.atoms), len(grid.features)), 0, {}
        )

    def _adopt(self) -> None:
        super()._adopt()
        if self.steps % _REVIEW == 0:
            self.half = "review"

    def _after_review(self, sums: Parts) -> None:
        matrix, energy = self.now.matrix, self.atoms.energy
        assert isinstance(matrix, Unknown)
        doomed = energy < 0.3 * np.median(energy)
        doomed |= _lesser_twins(unit_rows(sums.joined().T), energy)
        self.quiet_reviews = 0 if doomed.any() else self.quiet_reviews + 1
        matrix = replace(matrix, reborn=doomed, seed=matrix.seed + 1)
        self.now, self.half = replace(self.now, matrix=matrix, forgotten=doomed), "forward"

    def _status(self) -> Status:
        status = super()._status()
        return status._replace(settled=self.quiet_reviews >= 2 and status.change < 1e-4)


def _sketch(matrix: Matrix, state: State, j: int, i: int) -> Parts:
    return Parts({j: projected(matrix.mean(state, j, i), i, _SKETCH).T})


def _lesser_twins(atoms: Array, energy: Array) -> Array:
    """The atoms that lie close to a stronger one."""
    doomed = np.zeros(len(atoms), bool)
    for start in range(0, len(atoms), _SKETCH):
        some = slice(start, start + _SKETCH)
        close = squared(atoms[some] @ atoms.conj().T) > 0.4
        doomed[some] = (close & (energy > energy[some, None])).any(1)
    return doomed
