"""Streamed for atoms that are never used without certain others.

Such an atom can tilt towards those others at no cost in sparsity, so the usual Newton step hardly
moves it. Only the independence of the codes tells the tilt, as in independent component analysis.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, Posterior, energy, squared
from daskamp.priors.linked import Linked
from daskamp.solvers.coder import Evidence
from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.tile import Tile

_SOFTNESS = 0.15  # of the score's step at zero, as a share of a code's variance
_UNKNOWN_TILT = 0.1  # its variance when nothing tells it, as with Gaussian codes in a group


@dataclass(frozen=True)
class Dependence(Evidence):
    """With u a code over its usual size, and ψ a soft sign."""

    pull: Array  # Σ ψ(u_j) conj(u_k), which is 0 when the atoms are right
    together: Array  # how many samples use both atoms
    moments: Array  # for each atom, where it is on: Σ 1, Σ |u|², Σ ψ', Σ ψ conj(u) and Σ |ψ|²


class _Tilts(NamedTuple):
    """Atom k is to gain mean[j, k] times atom j."""

    mean: Array
    var: Array


class LinkedCoder(StreamedCoder):
    products = 26

    @cached_property
    def _sizes(self) -> Array:
        prior: Any = self.prior
        return np.sqrt(prior.var + np.zeros(len(self.dictionary.atoms), self.operator.power.dtype))

    def _evidence(self, tile: Tile, weight: Array, **sums: Any) -> Dependence:
        assert isinstance(self.prior, Linked)
        weight = weight**2 * ~tile.lanes.stuck
        on = self.prior.activity(self.learner.observed(tile), tile.lanes.r_noise)
        u = tile.x / self._sizes[:, None].astype(on.dtype)
        square = squared(u)
        soft = 1 / np.sqrt(square + _SOFTNESS)
        slope = on * soft * (1 - square * soft**2 / (1 + np.iscomplexobj(u)))
        moments = [part @ weight for part in (on, square, slope, square * soft, square * soft**2)]
        pull = (u * soft * weight) @ u.conj().T
        together = (on * weight) @ on.T
        return Dependence(**sums, pull=pull, together=together, moments=np.array(moments, float))

    def _tilts(self, evidence: Any) -> _Tilts:
        """A Newton step for each pair. If each implies the other, their two tilts are coupled."""
        assert isinstance(self.prior, Linked)
        implied, count = self.prior.implied(len(self._sizes)), evidence.moments[0] + 1
        square, slope, match, power = evidence.moments[1:] / count + 1e-3
        pull, noise = evidence.pull / count, np.outer(power, square / count)
        own, cross = np.outer(slope, square), match[:, None] * (implied & implied.T)
        shared = cross * cross.T
        determinant = own * own.T - shared
        mean = own.T * pull - cross * pull.conj().T
        var = own.T**2 * noise + cross**2 * noise.T - 2 * own.T * cross * shared / count
        # Near a determinant of zero the pull is all chance, and the prior holds the pair still.
        held = implied / (determinant**2 + abs(var) / _UNKNOWN_TILT + 1e-12)
        ratio = self._sizes[:, None] / self._sizes
        return _Tilts(mean * determinant * held * ratio, abs(var) * held * ratio**2)

    def _slack(self, evidence: Any) -> Array:
        """By how much the usual step falls short, for pairs that are often but not always on."""
        assert isinstance(self.prior, Linked)
        count = evidence.moments[0] + 1
        rate = count[:, None] / (evidence.samples + 2)
        excess = np.clip((evidence.together / count - rate) / (1 - rate) - 2 / count**0.5, 0, 0.9)
        excess[self.prior.implied(len(count)) | np.eye(len(count), dtype=bool)] = 0
        return excess / (1 - excess)

    def newton_step(self, evidence: Evidence, memory: Array | float = 0.0) -> Array:
        move, tilts = super().newton_step(evidence, memory), self._tilts(evidence).mean
        tilts /= np.maximum(np.sqrt(energy(tilts, 0)) / 0.3, 1)  # the step holds for small tilts
        atoms = self.dictionary.atoms
        tilts += 0.7 * self._slack(evidence) * (atoms.conj() @ move[:-1].T)
        move[:-1] += tilts.T @ atoms
        return move

    def variance(self, evidence: Evidence) -> Array:
        var = super().variance(evidence)
        tilts_var = self._tilts(evidence).var + self._slack(evidence) * var[:-1].mean(1)
        var[:-1] += tilts_var.T @ squared(self.dictionary.atoms)
        return var

    def blur(self, evidence: Evidence, var: Array) -> float:
        """The codes take up any tilt, so it leaves ΦX as sharp as it was."""
        return super().blur(evidence, super().variance(evidence))

    def denoised(self, rows: Array, atoms_var: Array) -> Posterior:
        return super().denoised(rows, 0 * atoms_var)

    def spent(self, evidence: Any) -> Evidence:
        return super().spent(replace(evidence, pull=0 * evidence.pull))
