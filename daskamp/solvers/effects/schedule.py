"""Effects' phases on the pool: a search from samples as atoms, then refinement."""

from dataclasses import replace

import numpy as np

from daskamp.arrays import Array, energy
from daskamp.priors import BernoulliGaussian, NonNegative
from daskamp.solvers.atoms import prune, reseeded, topped_up
from daskamp.solvers.coder import Dictionary, Evidence
from daskamp.solvers.contract import Schedule, Status, Sweep
from daskamp.solvers.effects.coder import EffectsCoder
from daskamp.solvers.pool import Pool
from daskamp.solvers.refinement import Descent, Draft, Refine, batch_size

_REVIEW = 5  # sweeps between births and deaths
_LEAST_REVIEWS = 3
_CLOSING = 20  # sweeps without spare atoms


class Search(Descent):
    """Online EM with spare atoms while the noise falls slowly, then some sweeps without them."""

    name, limit, fastest = "search", 300, 0.8

    def __init__(self, pool: Pool, start: Dictionary, spare: int, closing: int) -> None:
        self.width, self.closing_sweeps = pool.atoms + spare, closing
        bounded = pool.shaping and pool.shaping.non_negative
        # What is never negative reaches out from a corner of the data, not from its middle.
        one_sided = start.prior.non_negative or bounded
        corner = np.quantile(pool.centred.real, 0.02, 0).astype(pool.dtype) * bool(one_sided)
        rows = pool.centred[: 2 * self.width] - corner
        larger = rows[np.sort(np.argsort(-energy(rows, 1))[: self.width])]
        if bounded:  # the parts in which a sample stands out
            larger = np.maximum((larger + corner).real, 0).astype(pool.dtype)
        atoms = topped_up(start.atoms, larger, self.width, pool.rng)
        rate = np.array([min(2 / self.width, 0.5)])
        size = pool.power * pool.features / (rate * self.width)
        noise = start.channel.var or 0.0
        prior = NonNegative() if start.prior.non_negative else BernoulliGaussian(mean=0.0)
        dictionary = Dictionary(
            atoms,
            pool.mean + corner,
            prior.started(rate, size),
            replace(start.channel, var=max(min(0.3 * pool.power, 30 * noise or np.inf), noise)),
        )
        super().__init__(EffectsCoder, dictionary, pool, start.channel.var)
        self.size, self.reviews, self.reviewed_noise = batch_size(pool.atoms, 8), 0, 0.0
        self._continue_from(atoms)

    def _continue_from(self, atoms: Array) -> None:
        self.dictionary, self.steps = replace(self.dictionary, atoms=atoms), 0
        self.energy, self.memory = np.zeros(len(atoms)), np.zeros(len(atoms) + 1)

    @property
    def _closing(self) -> bool:
        return len(self.dictionary.atoms) == self.pool.atoms

    def sweep(self) -> Sweep:
        self.steps += 1
        rows, reviewing = self.pool.batch(self.size), not self._closing and self.steps == _REVIEW
        return self._sweep(rows, min(256, len(rows) // 4) * reviewing)

    def update(self, sums: Evidence) -> Status:
        if self.dictionary.prior.non_negative:  # an offset that left its corner could not return
            self.memory[-1] = 1e4 * sums.curvature[-1, -1].real
        status = self._step(sums, self.memory)
        late = self._closing and self.steps > 0.7 * self.closing_sweeps
        # Averaging the last batches quiets their noise; earlier it would only slow the atoms.
        self.memory = 0.85 * late * (self.memory + sums.curvature.diagonal().real)
        self.energy += sums.energy
        # Where most samples use no atom, it takes more of them to move one.
        per_atom = 24 * sums.samples / (sums.uses.sum() + 1)
        self.size = batch_size(self.pool.atoms, int(np.clip(per_atom, 8, 20)))
        if not self._closing and self.steps == _REVIEW:
            self._review(sums, status.noise_var)
        return status._replace(settled=self._closing and self.steps == self.closing_sweeps)

    def _review(self, sums: Evidence, noise: float) -> None:
        wanted, calm = self.pool.atoms, noise > 0.7 * self.reviewed_noise > 0
        self.reviews, self.reviewed_noise = self.reviews + 1, noise
        if calm and self.reviews >= _LEAST_REVIEWS:
            self._continue_from(prune(self.dictionary.atoms, self.energy, wanted)[0])
            return
        kept, _ = prune(self.dictionary.atoms, self.energy, (wanted + self.width) // 2)
        self._continue_from(reseeded(kept, sums.worst.residuals, self.width, self.pool.rng))

    def found(self, start: Dictionary) -> Dictionary:
        """The best atoms so far, with the prior of `start` begun on them."""
        atoms, _ = prune(self.dictionary.atoms, self.energy, self.pool.atoms)
        rate, var = (
            np.full(len(atoms), getattr(self.dictionary.prior, name)) for name in ("rate", "var")
        )
        return replace(self.dictionary, atoms=atoms, prior=start.prior.started(rate, var))


def sketch(pool: Pool, start: Dictionary, sweeps: int) -> Schedule[Dictionary]:
    """Plain online EM, for data such as photographs that have no true atoms to miss."""
    search = Search(pool, start, spare=0, closing=sweeps)
    yield search
    return search.dictionary


def effects(pool: Pool, start: Dictionary) -> Schedule[Draft]:
    search = Search(pool, start, spare=pool.atoms // 4 + 1, closing=_CLOSING)
    settled = yield search
    refine = Refine(EffectsCoder, search.found(start), pool, start.channel.var, search.size)
    settled &= yield refine
    return refine.draft(settled)
