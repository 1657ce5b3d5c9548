"""The search for atoms: whitened samples of equal size, spare atoms, and the noise held high."""

from dataclasses import replace

import numpy as np

from daskamp.arrays import Array, energy, unit_rows
from daskamp.channels import GaussianNoise
from daskamp.priors import BernoulliGaussian
from daskamp.solvers.atoms import change, nearest, prune, reseeded, topped_up
from daskamp.solvers.coder import Dictionary, Evidence
from daskamp.solvers.contract import Phase, Status, Sweep
from daskamp.solvers.pool import Pool
from daskamp.solvers.refinement import batch_for_rare_atoms, batch_size
from daskamp.solvers.streamed.coder import StreamedCoder
from daskamp.solvers.tile import Tile

_REVIEW = 3  # sweeps between births and deaths


class Lens:
    """Whitens samples, to a mean squared length of 1, so that coherent atoms stand apart."""

    def __init__(self, pool: Pool) -> None:
        variances, directions = pool.spectrum
        # The floor keeps directions that hold only noise from being blown up.
        stretch = variances + 0.5 * np.median(variances) + 1e-6
        stretch = np.sqrt(stretch * max(float(np.sum(variances / stretch)), 1e-3)) * pool.power**0.5
        self.inward, self.outward = directions.conj() / stretch, (directions * stretch).T
        self.pool, self.mean = pool, pool.mean

    def samples(self, rows: Array) -> Array:
        return self.pool.filled(rows - self.mean) @ self.inward


class _SearchCoder(StreamedCoder):
    """A few steps of GAMP, which find only the strongest atoms, on samples of about length 1."""

    products, learning, vector = 8, (3, 0.0), False

    def _centred(self, rows: Array) -> tuple[Array, Array]:
        centred = rows - self.dictionary.offset
        scale = 1 / np.sqrt(0.9 * energy(centred, 1) + 0.1)
        return centred * scale[:, None], scale

    def _code_sums(self, tile: Tile, weight: Array, trust: Array) -> tuple[Array, Array]:
        """Not needed: the prior is fixed, and after whitening the variances only rescale atoms."""
        return np.zeros(len(tile.x), trust.dtype), np.zeros(0)


class Search(Phase):
    """Learning the noise and the prior from the start would freeze atoms in mixtures.

    Spare atoms are born and dropped until the best ones hold still. The search then closes
    without spares, until no atom is travelling.
    """

    name, limit = "search", 66

    def __init__(self, pool: Pool, atoms: Array) -> None:
        """It starts from these atoms, if there are any, and random ones."""
        self.pool, self.lens = pool, Lens(pool)
        self.features = len(self.lens.outward)
        self.offset = np.zeros(self.features, pool.dtype)
        self.size = batch_size(pool.atoms, 4)  # enough while the atoms are still rough
        self.active, self.noise_share = 1.0, 0.04
        seen = atoms @ self.lens.inward
        self._continue_from(topped_up(seen[:0], seen, 3 * pool.atoms // 2 + 2, pool.rng))
        self.reviewed, self.stable, self.reviews = self.atoms, 0.0, 0

    def _continue_from(self, atoms: Array) -> None:
        self.atoms, self.steps = atoms, 0
        self.heading, self.energy = np.zeros_like(atoms), np.zeros(len(atoms))

    def resume(self, atoms: Array, size: int) -> None:
        """Close again from mended atoms, on batches and at a noise level that suit rare ones."""
        self.name, self.size = "repair", max(self.size, size)
        self.noise_share = min(self.noise_share, 0.06)
        self._continue_from(atoms)

    @property
    def _closing(self) -> bool:
        return len(self.atoms) == self.pool.atoms

    def coder(self, atoms: Array, worst: int) -> StreamedCoder:
        prior = BernoulliGaussian(min(self.active / len(atoms), 0.5), 0.0, 1 / self.active)
        channel = GaussianNoise(self.noise_share / self.features)
        return _SearchCoder(Dictionary(atoms, self.offset, prior, channel), worst)

    def sweep(self) -> Sweep:
        self.steps += 1
        rows = self.lens.samples(self.pool.batch(self.size))
        reviewing = not self._closing and self.steps == _REVIEW
        self._coder = self.coder(self.atoms, min(2 * self.pool.atoms, len(rows) // 4) * reviewing)
        return self._coder.sweep(rows)

    def update(self, sums: Evidence) -> Status:
        move = self._coder.newton_step(sums)
        move[:-1] -= np.vecdot(self.atoms, move[:-1])[:, None] * self.atoms
        heading = unit_rows(move[:-1])
        # An atom that keeps its heading strides out; one that turns back is only jittering.
        onward = np.vecdot(heading, self.heading).real
        move[:-1] *= np.clip(1 + 1.5 * onward, 0.6, 2)[:, None]
        moved = self._coder.moved(move)
        changes = change(self.atoms, moved.atoms)
        self.atoms, self.offset, self.heading = moved.atoms, moved.offset, heading
        self.energy, self.evidence = 0.3 * self.energy + sums.energy, sums
        by_chance = min(2.5 / self.features**0.5, 0.7)
        travelling = (onward > by_chance) & (changes > max(5e-3, 2 * np.median(changes)))
        settled = self._closing and self.steps > 1 and (not travelling.any() or self.steps > 9)
        if not self._closing:
            self._follow(sums)
            if self.steps == _REVIEW:
                self._review(sums)
        return Status(bool(settled), float(changes.mean()), self.noise_var)

    def _follow(self, sums: Evidence) -> None:
        """Keep the prior far too sparse, and the noise as high as still lets atoms show."""
        misfit, uses = np.array([sums.misfit, sums.uses.sum()]) / max(sums.samples, 1)
        most = max(0.15 * self.features, 1)
        self.active = float(np.clip(self.active * np.clip(misfit, 0.8, 1.2), 0.5, most))
        factor = 1.6 if uses > 0.8 else 1 / 1.6 if uses < 0.3 else 1
        self.noise_share = float(np.clip(factor * self.noise_share, 0.04, 0.35))

    def _review(self, sums: Evidence) -> None:
        wanted, before = self.pool.atoms, self.stable
        self.reviews, self.steps = self.reviews + 1, 0
        if self.reviews == 1:
            self.reviewed = self.atoms
            return
        self.size = max(self.size, batch_size(wanted, 8))
        kept, energies = prune(self.atoms, self.energy, wanted + wanted // 10 + 1)
        best, energies = prune(kept, energies, wanted)
        self.stable, self.reviewed = float(np.mean(nearest(best, self.reviewed) > 0.9)), self.atoms
        if self.stable >= 0.99 or min(self.stable, before) >= 0.92:
            self._continue_from(best)
            self.energy, self.size = energies, max(self.size, batch_for_rare_atoms(sums, wanted))
            return
        self._continue_from(reseeded(kept, sums.worst.residuals, len(self.atoms), self.pool.rng))
        if self.reviews > 3 and self.stable < before + 0.1:
            self.size = min(3 * self.size // 2, batch_size(wanted, 32))

    @property
    def noise_var(self) -> float:
        """In the data's units: a level that is high for all but their strongest directions."""
        typical = float(np.median(self.pool.spectrum[0])) * self.features / self.pool.features
        return max(0.04 * min(2 * typical, 1) * self.pool.power, self.pool.least_noise)

    def found(self, start: Dictionary) -> Dictionary:
        """The best atoms so far, in the data's units, with the prior of `start` begun on them."""
        atoms, energies = prune(self.atoms, self.energy, self.pool.atoms)
        if start.prior.non_negative:
            # The search cannot tell an atom from its negative, but this prior can.
            codes = self.coder(atoms, 0).rough_codes(self.lens.samples(self.pool.rows[: self.size]))
            atoms = unit_rows(atoms * np.sum(codes * abs(codes) ** 2, 0)[:, None] + 1e-9 * atoms)
        atoms = atoms @ self.lens.outward
        rate = min(max(self.active, 2) / len(atoms), 0.5)
        share = (energies + 1e-9) / (energies + 1e-9).sum()
        return replace(
            start,
            atoms=unit_rows(atoms),
            offset=self.lens.mean + self.offset @ self.lens.outward,
            prior=start.prior.started(np.full(len(atoms), rate), energy(atoms, 1) * share / rate),
            channel=replace(start.channel, var=self.noise_var),
        )
