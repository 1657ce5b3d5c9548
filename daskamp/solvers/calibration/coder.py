"""Streamed for calibration: atoms of any length, pilots, and a prior centred on a nominal."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from daskamp.arrays import Array, Posterior, energy, squared, unit_rows
from daskamp.solvers.calibration.structures import Entries
from daskamp.solvers.coder import Dictionary, Evidence, Worst
from daskamp.solvers.gauge import Gauge, overlap, shows_offset
from daskamp.solvers.streamed.coder import StreamedCoder, clear_uses


@dataclass(frozen=True)
class Estimate(Dictionary):
    """A dictionary whose atoms follow from a structure's free numbers."""

    structure: Entries
    free: Array
    mismatch: float


@dataclass(frozen=True)
class Snapshots(Evidence):
    """A gradient and a Gram matrix for the inferred codes, and then for any known ones."""

    precision: Array  # Σ μs along each direction of the basis, and last along any other
    trust: float
    offset_pull: Array  # Σ s
    blind: int  # samples with a code to infer


class ScaledCoder(StreamedCoder):
    """Infers codes for atoms of any length. A row may end with its known codes, NaN if unknown."""

    @cached_property
    def lengths(self) -> Array:
        return np.sqrt(energy(self.dictionary.atoms, 1))

    @property
    def normalised(self) -> Dictionary:
        return self.dictionary.normalised

    def _unexplained(self, rows: Array) -> tuple[Array, Array | None, Array | None]:
        """The samples less the offset and their known part; its codes; and which codes are free."""
        atoms = self.dictionary.atoms
        samples, codes = np.split(rows, [atoms.shape[1]], 1)
        samples, free = samples - self.dictionary.offset, np.isnan(codes)
        if free.all():
            return samples, None, None
        known = np.where(free, 0, codes)
        return samples - known @ atoms, known, np.ascontiguousarray(free.T)

    def _tile_codes(self, rows: Array) -> Array:
        rest, known, free = self._unexplained(rows)
        codes = self._read(rest, free).x.T / self.lengths
        return codes if known is None else codes + known

    def _tile_posterior(self, rows: Array) -> Posterior:
        rest, known, free = self._unexplained(rows)
        mean, var = self._posterior(self._read(rest, free))
        mean, var = mean / self.lengths, var / self.lengths**2
        return Posterior(mean, var) if free is None else Posterior(mean + known, var * free.T)


class CalibrationCoder(ScaledCoder):
    """Moves and variances are those of the structure's free numbers, and last of the offset."""

    products = 24
    dictionary: Estimate

    @property
    def unknowns(self) -> int:
        return len(self.dictionary.free)

    def _tile_evidence(self, rows: Array) -> Snapshots:
        model, (rest, known, free) = self.dictionary, self._unexplained(rows)
        tile = self._infer(rest, self.learner, free)
        pull, misfit, weight, trust, share, beyond, seen = found = self._residuals(rest, tile)
        r, lanes, rank = self.learner.observed(tile), tile.lanes, len(share)
        x_var, blind = self.prior.posterior(r, lanes.r_noise).var, np.ones(len(rows), bool)
        codes = [tile.x / self.lengths[:, None]]
        if known is not None and free is not None:
            x_var, blind = x_var * free, np.asarray(free.any(0))
            r = np.where(free, r, known.T * self.lengths[:, None])
            codes.append(known.T)
        kinds = 1 + (rows.shape[1] > rest.shape[1])
        gradient = np.zeros((kinds, *model.free.shape), rows.dtype)
        gram = np.zeros((kinds, len(r), len(r)), rows.dtype)
        first, total = np.zeros_like(gram[:, 0]), pull.sum(1)
        for kind, x in enumerate(codes):
            rotated = x.conj() @ pull.T
            if not kind:
                doubt = x_var @ (trust * lanes.reaction) / self.lengths
                taken = self._doubt_pull(found, doubt)
                rotated[:, : len(taken)] -= taken.T
            inside, outside = rotated[:, :rank], rotated[:, rank:] if self.outside else 0
            gradient[kind] = model.structure.adjoint(inside @ self.basis.T + outside)
            weighed = x * np.sqrt(trust)
            gram[kind], first[kind] = weighed.conj() @ weighed.T, x @ trust
        x_square = squared(tile.x)
        return Snapshots(
            samples=len(rows),
            misfit=misfit,
            gradient=gradient,
            curvature=gram,
            energy=x_square @ weight / self.lengths**2
            + sum(squared(x) @ weight for x in codes[1:]),
            uses=clear_uses(x_square, lanes.r_noise),
            prior=self.prior.statistics(r, lanes.r_noise, weight * blind),
            worst=Worst(0, weight[:0], rest[:0], rest[:0]),
            precision=np.append(share * trust.sum(), beyond.sum()),
            seen=seen,
            trust=float(trust.sum()),
            first=first,
            offset_pull=self.basis @ total[:rank] + (total[rank:] if self.outside else 0),
            blind=int(blind.sum()),
        )

    def anchored(self, evidence: Evidence) -> Array:
        """The rows of free numbers whose scale and phase the pilots tell."""
        return self.dictionary.structure.weights(evidence.curvature[1:].sum(0)).sum(1) > 0

    def _gauge(self, free: Array, evidence: Evidence) -> Gauge:
        structure = self.dictionary.structure
        sums = overlap(free, structure.start, structure.prior_var)
        return Gauge.of(sums, free.dtype, self.anchored(evidence))

    @property
    def _prior_precision(self) -> Array:
        return 1 / (self.dictionary.mismatch * self.dictionary.structure.prior_var)

    def _prior_pull(self, evidence: Evidence) -> Array:
        model = self.dictionary
        centre = self._gauge(model.free, evidence).stretch[:, None] * model.structure.start
        return self._prior_precision * (centre - model.free)

    def _shares(self, evidence: Any) -> tuple[Array, Array]:
        """μs over trust, along each direction of the basis and any other; and for each feature."""
        share = (evidence.precision / (evidence.trust or 1)).astype(self.lengths.dtype)
        share[-1] *= bool(self.outside)
        by_feature = squared(self.basis) @ (share[:-1] - share[-1]) + share[-1]
        return share, by_feature / evidence.scarcity

    def _scale_precision(self, evidence: Evidence) -> Array:
        """What the pilots and the prior tell of each row along its own direction."""
        weights = self.dictionary.structure.weights(evidence.curvature[1:].sum(0))
        precision = weights * self._shares(evidence)[1] + self._prior_precision
        return (precision * squared(unit_rows(self.dictionary.free))).sum(1)

    def _offset_precision(self, evidence: Any) -> Array:
        return evidence.trust * self._shares(evidence)[1] + 1e-6 / self.dictionary.channel.noise_var

    def newton_step(self, evidence: Any, memory: Array | float = 0.0) -> Array:
        model, precision = self.dictionary, self._offset_precision(evidence)
        shift = evidence.offset_pull / precision
        if not shows_offset(model.offset + shift, precision):
            return np.vstack([self._free_step(evidence, memory), -model.offset])
        # Codes with a mean move with the offset. Centred on it, they do not.
        means = evidence.first / (evidence.trust or 1)
        common = [np.outer(mean.conj(), evidence.offset_pull) for mean in means]
        centred = replace(
            evidence,
            gradient=evidence.gradient - np.array(list(map(model.structure.adjoint, common))),
            curvature=evidence.curvature - means.conj()[:, :, None] * evidence.first[:, None],
        )
        move = self._free_step(centred, memory)
        return np.vstack([move, shift - means.sum(0) @ model.structure.atoms(move)])

    def _free_step(self, evidence: Evidence, memory: Array | float) -> Array:
        """By conjugate gradients: codes that move together, as pilots may, couple the atoms."""
        model, structure, grams = self.dictionary, self.dictionary.structure, evidence.curvature
        (share, by_feature), anchored = self._shares(evidence), self.anchored(evidence)
        unit, weights = unit_rows(model.free), structure.weights(grams.sum(0))
        stiffness = self._prior_precision + np.broadcast_to(memory, len(unit) + 1)[:-1, None]
        stiffness = stiffness.astype(share.dtype) + 1e-4 * weights * by_feature
        scale, seen = (weights * by_feature + stiffness) ** -0.5, evidence.scarcity**-0.5

        def sideways(move: Array, rows: Array | bool) -> Array:
            return move - (rows * np.vecdot(unit, move))[:, None] * unit

        def bend(gram: Array, move: Array) -> Array:
            pushed = gram @ structure.atoms(move) * seen
            inside = (pushed @ self.basis.conj()) * (share[:-1] - share[-1])
            return structure.adjoint((inside @ self.basis.T + share[-1] * pushed) * seen)

        def curvature(vector: Array) -> Array:
            move = scale * vector.reshape(unit.shape)
            # Inferred codes absorb a change of scale, so they must not resist the pilots' pull.
            total = sideways(bend(grams[0], sideways(move, anchored)), anchored) + stiffness * move
            return (scale * sum((bend(gram, move) for gram in grams[1:]), total)).ravel()

        along = unit / scale
        boost = np.maximum(1 / self._scale_precision(evidence) - 1 / energy(along, 1), 0) * anchored

        def preconditioned(vector: Array) -> Array:
            rows = vector.reshape(unit.shape)
            return (rows + (boost * np.vecdot(along, rows))[:, None] * along).ravel()

        pull = sideways(evidence.gradient[0], True) + evidence.gradient[1:].sum(0)
        system, guide = (
            LinearOperator((unit.size, unit.size), product, dtype=unit.dtype)
            for product in (curvature, preconditioned)
        )
        wanted = (scale * (pull + self._prior_pull(evidence))).ravel()
        solution, _ = cg(
            system, wanted, rtol=0.02 if len(grams) == 1 else 1e-3, maxiter=50, M=guide
        )
        return scale * solution.reshape(unit.shape)

    def variance(self, evidence: Evidence) -> Array:
        structure, gram = self.dictionary.structure, evidence.curvature.sum(0)
        by_feature, prior = self._shares(evidence)[1], self._prior_precision
        confounding = structure.confounding(gram, prior.mean(1) / (by_feature.mean() or 1))
        var = np.minimum(confounding / (structure.weights(gram) * by_feature + prior), 1 / prior)
        scale_var = self.anchored(evidence) / self._scale_precision(evidence)
        var = np.maximum(var, scale_var[:, None] * squared(unit_rows(self.dictionary.free)))
        return np.vstack([var, 1 / self._offset_precision(evidence)])

    def updated(self, evidence: Any, move: Array) -> Estimate:
        model, free = self.dictionary, self.dictionary.free + move[:-1]
        gauge, mismatch = self._gauge(free, evidence), model.mismatch
        if model.structure.given_var is None:
            resolved = 1 - self.variance(evidence)[:-1] * self._prior_precision
            mismatch = gauge.mismatch(mismatch, float(resolved.sum()))
        free *= gauge.pin[:, None]
        prior = model.prior.updated(evidence.prior) if evidence.blind else model.prior
        atoms, offset = model.structure.atoms(free), model.offset + move[-1]
        return replace(model, atoms=atoms, offset=offset, free=free, mismatch=mismatch, prior=prior)

    def spent(self, evidence: Any) -> Evidence:
        """After the step, the samples pull as hard as the prior does, the other way."""
        gradient = -self._prior_pull(evidence)[None]
        return replace(evidence, gradient=gradient, offset_pull=0 * evidence.offset_pull)
