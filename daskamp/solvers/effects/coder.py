"""Effects' local step, and the least-squares step on Φ that its sums give."""

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, Posterior, energy, real_dtype, squared
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.coder import Coder, Dictionary, Evidence, Worst
from daskamp.solvers.effects.ascent import ATOM_GROUP, Moments, Slabs, ascend

# In units of the noise. Smaller effects would pass for noise, and multiply without end.
_LEAST_SLAB = 9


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
        self.gram, self.matcher = padded @ padded.conj().T, padded.conj().T / self.unit
        self.slabs = Slabs(*(np.pad(part, (0, padding)) for part in self._slabs()))
        self.slabs.bias[len(atoms) :] = -1e3
        self.most = min(atoms.shape[1], 2 * len(atoms), 128)

    @classmethod
    def supports(cls, prior: Prior) -> bool:
        return type(prior) is BernoulliGaussian

    def _slabs(self) -> Slabs:
        prior, atoms = self.dictionary.prior, self.dictionary.atoms
        assert isinstance(prior, BernoulliGaussian)
        odds_of_zero, mean, var = prior.table(len(atoms), atoms.dtype)
        mean, var, half = mean / self.unit, var / self.unit**2, 1 if np.iscomplexobj(atoms) else 0.5
        var = np.maximum(var, _LEAST_SLAB)
        gain, pull = var / (1 + var), mean / (1 + var)
        bias = -np.log1p(odds_of_zero) - half * (np.log1p(var) + squared(mean) / (1 + var))
        return Slabs(bias, half * gain, 2 * half * pull, gain, pull)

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
        ascend(centred @ self.matcher, self.gram, self.slabs, self.most, *effort, odds, bits, out)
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
        r = found.codes + (centred - found.codes @ model.atoms) @ model.atoms.conj().T
        alone = model.prior.posterior(r.T, model.channel.noise_var).var.T
        return Posterior(found.codes, np.maximum(found.var, alone))

    def _tile_evidence(self, rows: Array) -> Evidence:
        model, centred = self.dictionary, rows - self.dictionary.offset
        found = self.infer(centred, self.learning, sums=True)
        residuals = centred - found.codes @ model.atoms
        misfit = (energy(residuals, 1) + found.fit_var) / (rows.shape[1] * self.unit**2)
        x = np.column_stack([found.codes, np.ones(len(rows), rows.dtype)])
        gradient, curvature = x.conj().T @ residuals, x.conj().T @ x
        gradient[:-1] -= found.covariance @ model.atoms
        curvature[:-1, :-1] += found.covariance
        worst = Worst.pick(misfit, self.worst)
        return Evidence(
            samples=len(rows),
            misfit=float(misfit.sum()),
            gradient=gradient / self.unit**2,
            curvature=curvature / self.unit**2,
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
        return scale * scipy.linalg.cho_solve(factor, scale * evidence.gradient, check_finite=False)

    def variance(self, evidence: Evidence) -> Array:
        precision, scale = self._precision(evidence, 0.0)
        features = self.dictionary.atoms.shape[1]
        # The codes were fitted to the same samples, which leaves less of each to inform the atoms.
        left = max(1 - evidence.uses.sum() / max(evidence.samples * features, 1), 0.25)
        var = scale**2 * np.linalg.inv(precision).diagonal().real[:, None] / left
        var[:-1] = np.minimum(var[:-1], 1 / features)
        return np.repeat(var, features, 1).astype(real_dtype(evidence.gradient.dtype))
