"""The phases that both methods end with: refine on batches, then finish on all the data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, squared, unit_rows
from daskamp.solvers.atoms import change
from daskamp.solvers.coder import Coder, Dictionary, Evidence
from daskamp.solvers.contract import ALL, Phase, Status, Sweep
from daskamp.solvers.pool import Pool
from daskamp.solvers.tile import TILE

_CALM = 0.25  # the relative change in the noise below which it counts as learned
_STILL = 0.05


def batch_size(atoms: int, per_atom: int) -> int:
    return -(-atoms * per_atom // TILE) * TILE


def batch_for_rare_atoms(evidence: Evidence, atoms: int) -> int:
    """A batch in which all but the very rarest atoms are used a few dozen times."""
    rare = (np.quantile(np.sort(evidence.uses)[-atoms:], 0.04) + 1) / (evidence.samples + 1)
    return batch_size(atoms, int(np.clip(32 / rare / atoms, 8, 48)))


class Draft(NamedTuple):
    """What a method made of the pool, and whether its phases settled."""

    method: type[Coder]
    dictionary: Dictionary
    settled: bool
    var: Array  # as `Coder.variance` gives it
    flawed: bool = False  # an audit found something that repair did not mend


class Descent(Phase):
    """Newton steps on the atoms and offset, with EM steps on the prior and the noise."""

    fastest = 0.2  # the noise falls no faster than this a step, even to a level that was given

    def __init__(
        self, method: type[Coder], dictionary: Dictionary, pool: Pool, given_noise: float | None
    ) -> None:
        self.method, self.dictionary, self.pool = method, dictionary, pool
        self.given_noise = given_noise

    def _sweep(self, rows: Array | None, worst: int = 0, part: slice = ALL) -> Sweep:
        self.coder = self.method(self.dictionary, worst)
        return self.coder.sweep(rows, part)

    def draft(self, settled: bool) -> Draft:
        return Draft(self.method, self.dictionary, settled, self.coder.variance(self.evidence))

    def _step(self, evidence: Evidence, memory: Array | float = 0.0) -> Status:
        """Settled here means that the noise has stopped changing."""
        before, self.evidence = self.dictionary, evidence
        bounded = self.pool.shaping and self.pool.shaping.non_negative
        step = self.coder.non_negative_step if bounded else self.coder.newton_step
        self.move, noise = step(evidence, memory), self._next_noise(evidence)
        self.dictionary = replace(
            self.coder.updated(evidence, self.move), channel=replace(before.channel, var=noise)
        )
        if self.pool.shaping:
            self._shape(before.atoms)
        calm = abs(noise / before.channel.noise_var - 1) < _CALM
        changes = change(unit_rows(before.atoms), unit_rows(self.dictionary.atoms))
        return Status(calm, float(changes.mean()), noise)

    def _shape(self, before: Array) -> None:
        """Bring in the atoms' prior. The move is then judged by the error bars that it leaves."""
        assert self.pool.shaping
        self.unshaped, var = self.dictionary.atoms, self.coder.variance(self.evidence)[:-1]
        atoms, narrower = self.pool.shaping(self.unshaped, var).atoms
        move = atoms - np.vecdot(before, atoms)[:, None] * before
        self.move[:-1] = move * float(var.sum() / narrower.sum()) ** 0.5
        self.dictionary = replace(self.dictionary, atoms=atoms)

    def _next_noise(self, evidence: Evidence) -> float:
        pool, noise = self.pool, self.dictionary.channel.noise_var
        # Fitting the atoms uses up some of the noise, and a dead feature never had any.
        freedom = max(1 - self.coder.unknowns / pool.length, 0.5)
        freedom *= 1 - float(pool.dead_features.mean())
        wanted = self.given_noise or noise * evidence.misfit / max(evidence.samples * freedom, 1e-9)
        return max(
            min(wanted, 4 * noise), self.fastest * noise, self.given_noise or pool.least_noise
        )


class Refine(Descent):
    """Lowers the noise to its true level, then grows the batches."""

    name, limit = "refine", 60

    def __init__(
        self, method: type[Coder], dictionary: Dictionary, pool: Pool,
        given_noise: float | None, size: int,
    ) -> None:  # fmt: skip
        super().__init__(method, dictionary, pool, given_noise)
        self.size, self.calm = size, False
        # Steps for which a noise that has risen must first hold still, and the most to wait so.
        self.waiting, self.patience = 0, 12
        # After a batch of this size, one pass over all the data is usually enough.
        self.enough = min(pool.length // 12, len(pool.rows))

    def sweep(self) -> Sweep:
        rows, self.last = self.pool.batch(self.size), self.calm and self.size >= self.enough
        return self._sweep(rows, self.last * min(len(rows) // 8, max(256, self.pool.atoms)))

    def update(self, sums: Evidence) -> Status:
        before, status = self.dictionary.channel.noise_var, self._step(sums)
        # Under a prior that is too sparse, the noise rises, and turns only as the prior catches up.
        rising = status.noise_var > (1 + _CALM) * before
        if not self.calm and (self.waiting or rising):
            still = abs(status.noise_var / before - 1) < _STILL
            self.patience -= 1
            self.waiting = (self.waiting - 1 if still else 2) * (self.patience > 0)
            status = status._replace(settled=status.settled and not self.waiting)
        if status.settled:
            grown = max(min(2 * self.size, self.pool.length // 4), min(8 * self.size, self.enough))
            self.size, self.calm = max(self.size, grown), True
        return status._replace(settled=status.settled and self.last)


class Finish(Descent):
    """Passes over all the data, until another would move the atoms less than their error bars.

    Data much larger than the pool are first taken in interleaved parts that double in size, with
    a step after each. Later parts then meet atoms that are nearly final, and one pass is enough.
    """

    name, limit = "finish", 12

    def __init__(self, draft: Draft, pool: Pool, given_noise: float | None) -> None:
        channel = replace(draft.dictionary.channel, var=given_noise or draft.dictionary.channel.var)
        super().__init__(
            draft.method, replace(draft.dictionary, channel=channel), pool, given_noise
        )
        self.last_size, self.so_far = 0.0, None
        doublings = 0 if pool.has_pilots else int(np.log2(max(pool.length / len(pool.rows) / 2, 1)))
        later = [slice(2**power, None, 2 ** (power + 1)) for power in reversed(range(doublings))]
        self.parts = [slice(0, None, 2**doublings), *later]
        # In sorted data an early part may hardly use an atom, which the pool must then hold still.
        self.memory = 1 / draft.var.mean(1) if doublings else 0.0

    def sweep(self) -> Sweep:
        return self._sweep(None, part=self.parts[0])

    def update(self, sums: Any) -> Status | None:
        if self.so_far is not None:
            sums += self.coder.spent(self.so_far)
        if len(self.parts) > 1:
            self.parts, self.so_far = self.parts[1:], sums
            if sums.samples:
                move = self.coder.newton_step(sums, self.memory)
                self.dictionary = self.coder.updated(sums, move)
            return None
        status = self._step(sums, self.memory)
        staged, self.parts, self.so_far, self.memory = self.so_far is not None, [ALL], None, 0.0
        self.var, assumed = self.coder.variance(sums), self.coder.dictionary.channel
        sizes = (squared(self.move[:-1]) / self.var[:-1]).mean(1) * (
            assumed.noise_var / status.noise_var
        )
        if not self.given_noise:
            # The misfit was measured before this step, which removes some of it.
            removed = min(float(sizes.mean()) * self.coder.unknowns / max(sums.samples, 1), 0.2)
            status = status._replace(
                noise_var=max(status.noise_var * (1 - removed), self.pool.least_noise)
            )
            self.dictionary = replace(
                self.dictionary, channel=replace(assumed, var=status.noise_var)
            )
        self.var *= status.noise_var / assumed.noise_var
        size = float(max(sizes.mean(), sizes.max() / 4))
        # A first pass has nothing to compare with; uncorrelated codes give about this.
        density = sums.uses.sum() / max(sums.samples, 1) / self.pool.features
        expected = 0.005 + self.coder.unknowns / self.pool.length + 8 * density**4
        contraction = min(size / self.last_size if self.last_size else expected, 1)
        # Data that the model only approximates leave a slow drift, which is not worth a pass.
        drifting = bool(self.last_size) and contraction > 0.3 and status.change < 0.01
        self.last_size = 0.0 if staged else size
        return status._replace(settled=status.settled and (size * contraction < 0.4 or drifting))
