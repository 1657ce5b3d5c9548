"""Effects' local step, and the least-squares step on Φ that its sums give."""

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, Posterior, energy, real_dtype, squared, zero_filled
from daskamp.priors import BernoulliGaussian, NonNegative, Prior
from daskamp.solvers.coder import BOLDEST, Coder, Dictionary, Evidence, Worst
from daskamp.solvers.effects.ascent import ATOM_GROUP, Holes, Moments, Slabs, ascend

# In units of the noise. Smaller effects would pass for noise, and multiply without end.
_LEAST_SLAB = 9
_PASSES = 6


class EffectsCoder(Coder):
    """An atom's rate is its prior odds in each effect, and its slab is that effect's size.

    Newton terms are those of least squares, with a row for each atom and one for the offset.
    """

    name, products = "effects", 12
    learning, coding = (4, 0.7), (12, 0.2)  # sweeps, and the shift in noise units that ends them

    def __init__(self, dictionary: Dictionary, worst: int = 0) -> None:
        super().__init__(dictionary, worst)
        atoms, self.unit = dictionary.atoms, dictionary.channel.noise_var**0.5
        padding = -len(atoms) % ATOM_GROUP
        padded = np.pad(atoms, ((0, padding), (0, 0)))
        self.columns = np.ascontiguousarray(padded.conj().T)
        self.gram, self.matcher = padded @ self.columns, self.columns / self.unit
        self.slabs = self._slabs(np.ones((1, len(padded)), real_dtype(atoms.dtype)))
        if dictionary.prior.non_negative:  # no effect can undo another, which must itself give way
            self.learning = self.coding = (30, 0.05)
        self.most = min(atoms.shape[1], 2 * len(atoms), 128)

    @classmethod
    def supports(cls, prior: Prior) -> bool:
        return type(prior) in (BernoulliGaussian, NonNegative)

    def _slabs(self, reach: Array) -> Slabs:
        prior, atoms = self.dictionary.prior, self.dictionary.atoms
        assert isinstance(prior, BernoulliGaussian | NonNegative)
        padding = 0, reach.shape[1] - len(atoms)
        odds_of_zero, mean, var = (
            np.pad(part, padding) for part in prior.table(len(atoms), atoms.dtype)
        )
        mean, var, half = mean / self.unit, var / self.unit**2, 1 if np.iscomplexobj(atoms) else 0.5
        var = np.maximum(var, _LEAST_SLAB)
        spread = 1 + var * reach
        gain, pull = var / spread, mean / spread
        bias = -np.log1p(odds_of_zero) - half * (np.log(spread) + squared(mean) * reach / spread)
        bias[:, len(atoms) :] = -1e3
        return Slabs(bias, half * gain, 2 * half * pull, gain, pull, reach)

    def infer(
        self, centred: Array, effort: tuple[int, float], var: bool = False, sums: bool = False
    ) -> Moments:
        """One tile's codes, and the further moments that are asked for, in the data's units."""
        dtype, real = centred.dtype, real_dtype(centred.dtype)
        samples, width, n = len(centred), len(self.gram), len(self.dictionary.atoms)
        out = Moments(
            np.zeros((samples, n), dtype),
            np.zeros((samples * var, n), real),
            np.zeros(samples, real),
            np.zeros((n * sums, n), dtype),
            np.zeros((3, n), np.result_type(dtype, np.float64)),
        )
        odds = np.empty(width + 1, real)
        bits = odds.view(f"i{real.itemsize}")
        whole, slabs, missing = zero_filled(centred), self.slabs, np.zeros((0, 0), bool)
        if whole is not centred:
            missing = np.isnan(centred, order="C")
            slabs = self._slabs(~missing @ squared(self.columns))
        ascend(
            whole @ self.matcher, self.gram, slabs, Holes(missing, self.columns),
            self.dictionary.prior.non_negative, self.most, *effort, odds, bits, out,
        )  # fmt: skip
        for first_moment in out.codes, out.statistics[1]:
            first_moment *= self.unit
        for second_moment in out.var, out.fit_var, out.covariance, out.statistics[2]:
            second_moment *= self.unit**2
        return out

    def _tile_codes(self, rows: Array) -> Array:
        return self.infer(rows - self.dictionary.offset, self.coding).codes

    def _tile_posterior(self, rows: Array) -> Posterior:
        model, centred = self.dictionary, rows - self.dictionary.offset
        found = self.infer(centred, self.coding, var=True)
        # No effect lists an improbable atom, whose variance given all the others is still above 0.
        r = found.codes + zero_filled(centred - found.codes @ model.atoms) @ model.atoms.conj().T
        alone = model.prior.posterior(r.T, model.channel.noise_var).var.T
        return Posterior(found.codes, np.maximum(found.var, alone))

    def _tile_evidence(self, rows: Array) -> Evidence:
        model, centred = self.dictionary, rows - self.dictionary.offset
        found = self.infer(centred, self.learning, sums=True)
        residuals, seen = zero_filled(centred - found.codes @ model.atoms), ~np.isnan(rows)
        expected = seen.sum(1) * self.unit**2
        # Many vague effects overstate their variance, which would raise the noise without end.
        misfit = (energy(residuals, 1) + np.minimum(found.fit_var, expected / 2)) / expected
        by_feature = seen.sum(0)
        share = (by_feature / max(len(rows), 1)).astype(found.fit_var.dtype)
        x = np.column_stack([found.codes, np.ones(len(rows), rows.dtype)])
        gradient, curvature = x.conj().T @ residuals, x.conj().T @ x
        gradient[:-1] -= found.covariance @ model.atoms * share
        curvature[:-1, :-1] += found.covariance
        worst = Worst.pick(misfit, self.worst)
        return Evidence(
            samples=len(rows),
            misfit=float(misfit.sum()),
            gradient=gradient / self.unit**2,
            curvature=curvature * share.mean() / self.unit**2,
            seen=by_feature,
            energy=found.statistics[2].real,
            uses=found.statistics[0].real,
            prior=np.vstack([found.statistics, np.full(len(model.atoms), len(rows))]),
            worst=Worst(self.worst, misfit[worst], rows[worst], residuals[worst]),
        )

    def _precision(self, evidence: Evidence, memory: Array | float) -> tuple[Array, Array]:
        """The precision matrix with a unit diagonal, and the scales that give it one."""
        atoms, features = self.dictionary.atoms.shape
        # A priori, an entry of a unit atom has variance 1/M.
        ridge = np.append(np.full(atoms, features), 1e-6 / self.unit**2) + memory
        scale = 1 / np.sqrt(evidence.curvature.diagonal().real + ridge)[:, None]
        precision = scale * evidence.curvature * scale.T
        np.fill_diagonal(precision, 1 + 1e-4)  # the excess outweighs single-precision rounding
        return precision, scale

    def newton_step(self, evidence: Evidence, memory: Array | float = 0.0) -> Array:
        precision, scale = self._precision(evidence, memory)
        factor = scipy.linalg.cho_factor(precision, check_finite=False)
        move = scale * scipy.linalg.cho_solve(factor, scale * evidence.gradient, check_finite=False)
        return move * np.minimum(evidence.scarcity, BOLDEST)

    def non_negative_step(self, evidence: Evidence, memory: Array | float) -> Array:
        """Row by row, so that each atom makes up for what was cut off the others."""
        (precision, scale), atoms = self._precision(evidence, memory), self.dictionary.atoms
        pull, least = scale * evidence.gradient, -atoms.real / scale[:-1]
        move = np.zeros_like(pull)
        for row in np.tile(np.arange(len(move)), _PASSES):
            move[row] += pull[row] - precision[row] @ move
            if row < len(atoms):
                move[row] = np.maximum(move[row].real, least[row])
        return scale * move

    def variance(self, evidence: Evidence) -> Array:
        precision, scale = self._precision(evidence, 0.0)
        features = self.dictionary.atoms.shape[1]
        # The codes were fitted to the same samples, which leaves less of each to inform the atoms.
        left = max(1 - evidence.uses.sum() / max(evidence.seen.sum(), 1), 0.25)
        var = scale**2 * np.linalg.inv(precision).diagonal().real[:, None] / left
        var = var * evidence.scarcity
        var[:-1] = np.minimum(var[:-1], 1 / features)
        return var.astype(real_dtype(evidence.gradient.dtype))
