"""Streamed's local step, and the Newton step on Φ that its sums give."""

import numpy as np

from daskamp.arrays import Array, Posterior, energy, squared
from daskamp.operators import rotated
from daskamp.solvers.coder import Coder, Dictionary, Evidence, Worst
from daskamp.solvers.recursion import Recursion, Tile

_OUTLIER = 2.5  # the misfit beyond which a sample's weight falls


class StreamedCoder(Coder):
    """Works in the basis that makes the rows of Φ orthogonal.

    Newton terms have a row for each direction of that basis and a column for each atom, then one
    for the offset. With fewer atoms than features, further rows stand for what lies outside their
    span: M of the gradient, and one of the curvature.
    """

    name, products = "streamed", 20
    learning, coding = (32, 0.4), (60, 0.07)  # the recursion's steps and tolerance

    def __init__(self, dictionary: Dictionary, worst: int = 0) -> None:
        super().__init__(dictionary, worst)
        self.basis, self.operator = rotated(dictionary.atoms.T)
        self.outside = self.basis.shape[0] - self.basis.shape[1]

    def _centred(self, rows: Array) -> tuple[Array, Array]:
        """The samples to code, and the code of the offset in each."""
        return rows - self.dictionary.offset, np.ones(len(rows), rows.real.dtype)

    def _infer(self, centred: Array, effort: tuple[int, float]) -> tuple[Tile, Array]:
        recursion = Recursion(
            self.operator, self.dictionary.prior, self.dictionary.channel, *effort
        )
        y = self.basis.conj().T @ centred.T
        return recursion.run(y, self._start(y))

    def _start(self, y: Array) -> Posterior | None:
        """Ridge regression, if Φ is not wide: from zero, dense codes would converge only as 1/t."""
        if len(y) < len(self.dictionary.atoms):
            return None
        power, noise = self.operator.power, self.dictionary.channel.noise_var
        prior_var = energy(y, 0) / power.sum()
        gain = prior_var / (power[:, None] * prior_var + noise)
        return Posterior(self.operator.matrix.conj().T @ (gain * y), noise * gain.mean(0))

    def _tile_posterior(self, rows: Array) -> Posterior:
        tile, r = self._infer(self._centred(rows)[0], self.coding)
        # The mean is the damped iterate: a last, undamped step would undo what damping saved.
        return Posterior(tile.x.T, self.dictionary.prior.posterior(r, tile.lanes.r_noise).var.T)

    def _tile_evidence(self, rows: Array) -> Evidence:
        prior, noise = self.dictionary.prior, self.dictionary.channel.noise_var
        centred, always = self._centred(rows)
        tile, r = self._infer(centred, self.learning)
        lanes, s = tile.lanes, tile.s
        s_var = 1 / (self.operator.power[:, None] * lanes.x_var + noise)
        if self.outside:
            s = np.vstack([s, (centred.T - self.basis @ tile.y) / noise])
        misfit = energy(s, 0) / (s_var.sum(0) + self.outside / noise)
        weight = _OUTLIER / np.maximum(misfit, _OUTLIER)
        s_var *= weight
        x = np.vstack([tile.x, always])
        x_square, x_var = squared(x), prior.posterior(r, lanes.r_noise).var
        gradient = (s * weight) @ x.conj().T
        onsager = (s_var * (lanes.r_var / lanes.r_noise)) @ x_var.T
        gradient[: len(s_var), :-1] -= self.operator.matrix * onsager
        if self.outside:
            s_var = np.vstack([s_var, weight / noise])
        worst = Worst.pick(lanes.r_noise, self.worst)
        residuals = tile.s[:, worst].T @ self.basis.T
        return Evidence(
            samples=len(rows),
            misfit=float(misfit @ weight),
            gradient=gradient,
            curvature=s_var @ x_square.T,
            energy=x_square[:-1] @ weight,
            uses=np.count_nonzero(x_square[:-1] > 9 * lanes.r_noise, axis=1),
            prior=prior.statistics(r, lanes.r_noise, weight),
            worst=Worst(self.worst, lanes.r_noise[worst], rows[worst], residuals),
        )

    def _precision(self, evidence: Evidence) -> Array:
        precision = evidence.curvature.copy()
        precision[:, :-1] += len(self.basis)  # a priori, an entry of a unit atom has variance 1/M
        precision[:, -1] += 1e-6 / self.dictionary.channel.noise_var
        return precision

    def newton_step(self, evidence: Evidence, memory: Array | float = 0.0) -> Array:
        precision, rank = self._precision(evidence), self.basis.shape[1]
        # An atom that a batch hardly used must not chase the few samples that did use it.
        precision[:, :-1] += 1e-3 * precision[:, :-1].mean(1, keepdims=True)
        precision += memory
        move = self.basis @ (evidence.gradient[:rank] / precision[:rank])
        if self.outside:
            move += evidence.gradient[rank:] / precision[rank]
        return move.T

    def variance(self, evidence: Evidence) -> Array:
        share = squared(self.basis)
        if self.outside:
            share = np.column_stack([share, np.maximum(1 - share.sum(1), 0)])
        return (share @ (1 / self._precision(evidence))).T
