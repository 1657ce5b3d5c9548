"""Streamed's local step, and the Newton step on Φ that its sums give."""

from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, Posterior, energy, squared
from daskamp.operators import rotated
from daskamp.solvers.coder import BOLDEST, Coder, Dictionary, Evidence, Worst
from daskamp.solvers.gaps import rotate
from daskamp.solvers.recursion import Recursion, variance_correction
from daskamp.solvers.retrying import retry
from daskamp.solvers.tile import Tile

_OUTLIER = 2.5  # the misfit beyond which a sample's weight falls


def outlier_weight(misfit: Array) -> Array:
    return _OUTLIER / np.maximum(misfit, _OUTLIER)


def clear_uses(x_square: Array, r_noise: Array) -> Array:
    """For each atom, the samples whose code for it stands clear of the noise."""
    return (x_square > 9 * r_noise).view(np.uint8).sum(1, np.int32).astype(int)


class Residuals(NamedTuple):
    """μs is close to (a share for each row) × (a trust for each sample), sparing two products."""

    pull: Array  # s, times each sample's weight
    misfit: float
    weight: Array
    trust: Array
    share: Array
    beyond: Array  # weight · μs along any direction that the atoms do not span
    seen: Array  # as in `Evidence`


class StreamedCoder(Coder):
    """Works in the basis that makes the rows of Φ orthogonal.

    Newton terms have a row for each direction of that basis and a column for each atom, then one
    for the offset. With fewer atoms than features, further rows stand for what lies outside their
    span: M of the gradient, and one of the curvature.
    """

    name, products, vector = "streamed", 20, True
    learning, coding = (32, 0.4), (200, 0.07)  # the recursion's steps and tolerance

    def __init__(self, dictionary: Dictionary, worst: int = 0) -> None:
        super().__init__(dictionary, worst)
        unit = self.normalised
        self.prior, (self.basis, self.operator) = unit.prior, rotated(unit.atoms.T)
        self.outside = self.basis.shape[0] - self.basis.shape[1]
        vector = self.vector and not self.prior.is_mode
        parts, power = (self.operator, self.prior, dictionary.channel), self.operator.power
        # At full rank r hardly depends on x, so an excess in s shows a prior that is not yet right.
        rank = np.count_nonzero(power > 0.01 * power.mean()) if vector else 0
        passed = min(max(4 * (1 - rank / len(dictionary.atoms)), 0.2), 1.0)
        self.learner = Recursion(*parts, *self.learning, vector, passed=passed)
        self.reader = Recursion(*parts, *self.coding, vector)

    def _centred(self, rows: Array) -> tuple[Array, Array]:
        """The samples to code, and the code of the offset in each."""
        return rows - self.dictionary.offset, np.ones(len(rows), rows.real.dtype)

    def _infer(self, centred: Array, recursion: Recursion, free: Array | None = None) -> Tile:
        y, gaps = rotate(self.basis, centred.T)
        return recursion.run(y, free, gaps)

    def _read(self, centred: Array, free: Array | None = None) -> Tile:
        tile = self._infer(centred, self.reader, free)
        retry(self.reader, tile)
        return tile

    def rough_codes(self, rows: Array) -> Array:
        """Of the unit atoms, as learning sees them."""
        return np.vstack(
            [self._infer(self._centred(part)[0], self.learner).x.T for part in self._tiles(rows)]
        )

    def _tile_codes(self, rows: Array) -> Array:
        return self._read(self._centred(rows)[0]).x.T

    def _tile_posterior(self, rows: Array) -> Posterior:
        return self._posterior(self._read(self._centred(rows)[0]))

    def _posterior(self, tile: Tile) -> Posterior:
        lanes = tile.lanes
        # Atoms that were fitted to these very samples hide their own error from s, and more.
        least = lanes.r_var * (1 + min(self.dictionary.blur_share, 0.33))
        r_noise = np.maximum(lanes.r_noise, least)
        var = self.prior.posterior(self.reader.observed(tile), r_noise).var
        var *= variance_correction(lanes.r_var, r_noise, lanes.onsager)
        # Even on the wrong atoms, the codes are better than none.
        if (stuck := lanes.stuck).any():
            var[:, stuck] /= np.maximum(var[:, stuck].sum(0) / energy(tile.y[:, stuck], 0) / 0.6, 1)
        # The mean is the damped iterate: a last, undamped step would undo what damping saved.
        return Posterior(tile.x.T, var.T)

    def _code_sums(self, tile: Tile, weight: Array, trust: Array) -> tuple[Array, Array]:
        """For each atom Σ trust · μx, and the prior's statistics."""
        prior, lanes, r = self.prior, tile.lanes, self.learner.observed(tile)
        doubt = prior.posterior(r, lanes.r_noise).var @ (trust * lanes.reaction)
        return doubt, prior.statistics(r, lanes.r_noise, weight)

    def _residuals(self, centred: Array, tile: Tile) -> Residuals:
        noise, s, gaps = self.dictionary.channel.noise_var + tile.lanes.gap_var, tile.s, tile.gaps
        s_var = 1 / (self.operator.power[:, None] * tile.lanes.x_var + noise)
        if self.outside:
            s = np.vstack([s, ((gaps.filled if gaps else centred.T) - self.basis @ tile.y) / noise])
        precision = s_var.sum(0)
        misfit = energy(s, 0) / (precision + self.outside / noise)
        weight = outlier_weight(misfit)
        trust = weight * precision
        share = s_var @ weight / (trust.sum() if len(centred) else 1)
        seen = gaps.seen.sum(1) if gaps else np.full(len(self.basis), len(centred))
        return Residuals(
            s * weight, float(misfit @ weight), weight, trust, share, weight / noise, seen
        )

    def _doubt_pull(self, found: Residuals, doubt: Array) -> Array:
        """What the codes' variances take from the gradient. A feature gives as it was seen."""
        pull = self.operator.matrix * np.outer(found.share, doubt)
        if not np.ptp(found.seen):
            return pull
        whole = self.basis @ pull * (found.seen / found.seen.mean()).astype(doubt.dtype)[:, None]
        pull = self.basis.conj().T @ whole
        return np.vstack([pull, whole - self.basis @ pull]) if self.outside else pull

    def _tile_evidence(self, rows: Array) -> Evidence:
        centred, always = self._centred(rows)
        tile = self._infer(centred, self.learner)
        lanes, x_square = tile.lanes, squared(tile.x)
        pull, misfit, weight, trust, share, beyond, seen = found = self._residuals(centred, tile)
        doubt, statistics = self._code_sums(tile, weight, trust)
        gradient = np.column_stack([pull @ tile.x.conj().T, pull @ always])
        taken = self._doubt_pull(found, doubt)
        gradient[: len(taken), :-1] -= taken
        curvature = np.outer(share, np.append(x_square @ trust, always**2 @ trust))
        if self.outside:
            curvature = np.vstack([curvature, np.append(x_square @ beyond, always**2 @ beyond)])
        worst = Worst.pick(lanes.r_noise, self.worst)
        return self._evidence(
            tile,
            weight,
            samples=len(rows),
            misfit=misfit,
            gradient=gradient,
            curvature=curvature,
            energy=x_square @ weight,
            uses=clear_uses(x_square, lanes.r_noise),
            prior=statistics,
            seen=seen,
            first=np.append(tile.x @ (always * trust), always**2 @ trust),
            worst=Worst(
                self.worst, lanes.r_noise[worst], rows[worst], tile.s[:, worst].T @ self.basis.T
            ),
        )

    def _evidence(self, tile: Tile, weight: Array, **sums: Any) -> Evidence:
        return Evidence(**sums)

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
        # Codes with a mean move together, and with the offset. Centred on it, they do not.
        mean = evidence.first[:-1] / (evidence.first[-1].real or 1)
        gradient = evidence.gradient - np.outer(
            evidence.gradient[:, -1], np.pad(mean.conj(), (0, 1))
        )
        move = self.basis @ (gradient[:rank] / precision[:rank])
        if self.outside:
            move += gradient[rank:] / precision[rank]
        move[:, -1] -= move[:, :-1] @ mean
        return move.T * np.minimum(evidence.scarcity, BOLDEST)

    def variance(self, evidence: Evidence) -> Array:
        share = squared(self.basis)
        if self.outside:
            share = np.column_stack([share, np.maximum(1 - share.sum(1), 0)])
        var = (share @ (1 / self._precision(evidence))).T * evidence.scarcity
        var[:-1] = np.minimum(var[:-1], 1 / len(self.basis))
        return var
