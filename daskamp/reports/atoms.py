"""What a dictionary or a calibration says of its own atoms, in bounded memory."""

from functools import cached_property
from typing import Any

import dask
import numpy as np

from daskamp.arrays import Array, squared, unit_rows
from daskamp.priors import BernoulliGaussian, Chain, Gaussian, Groups, NonNegative
from daskamp.storage.samples import Samples

_MOST_ENTRIES, _MOST_ATOMS = 2**24, 2**13  # that are loaded, to be drawn and compared
_COMPARED_AT_ONCE = 512
_TWIN_COSINE = 0.98


class Atoms:
    def __init__(self, model: Any, measured_use: Array | None) -> None:
        self.model, self._measured_use = model, measured_use
        self.count, self.features = model.components_.shape
        squares = squared(model.components_)
        energy, peak, var = dask.compute(
            squares.sum(1), squares.max(1), model.components_var_.sum(1)
        )
        self.energy = np.maximum(energy.astype(float), np.finfo(float).tiny)
        self.error = np.sqrt(var / self.energy)  # as a share of each atom's length
        self.peak_share = peak / self.energy  # of its energy, in its largest entry

    @cached_property
    def power(self) -> Array:
        """The energy that each atom is expected to put into a sample."""
        mean, var = self.model.prior_.moments(self.count, self.model.components_.dtype)
        return (squared(mean) + var).ravel() * self.energy

    @cached_property
    def rate(self) -> Array | None:
        """The prior's chance that each atom is on, if it has one."""
        prior = self.model.prior_
        if isinstance(prior, BernoulliGaussian | NonNegative | Groups | Chain):
            return np.broadcast_to(np.asarray(prior.rate, float), self.count)
        return np.ones(self.count) if isinstance(prior, Gaussian) else None

    @property
    def use(self) -> Array | None:
        """The share of the samples that use each atom: as measured, or else as the prior has it."""
        return self.rate if self._measured_use is None else self._measured_use

    @property
    def noise_share(self) -> float:
        noise = self.model.noise_var_ * self.features
        return float(noise / (noise + self.power.sum()))

    @cached_property
    def leading(self) -> tuple[Array, Array]:
        """The numbers and the values of as many of the strongest atoms as are safe to load."""
        most = min(max(_MOST_ENTRIES // self.features, 1), _MOST_ATOMS)
        numbers = np.argsort(-self.power, kind="stable")[:most]
        return numbers, np.asarray(self.model.components_[numbers])

    @cached_property
    def twins(self) -> list[tuple[int, int]]:
        """Each leading atom that repeats a stronger one, with that one."""
        numbers, values = self.leading
        unit, pairs = unit_rows(values), []
        # Codes that cannot be negative need an atom and its opposite.
        likeness: Any = np.real if self.model.prior_.non_negative else np.abs
        for start in range(0, len(unit), _COMPARED_AT_ONCE):
            block = unit[start : start + _COMPARED_AT_ONCE]
            cosines = np.tril(likeness(block.conj() @ unit.T), start - 1)
            for row in np.flatnonzero(cosines.max(1) > _TWIN_COSINE):
                pairs.append((int(numbers[start + row]), int(numbers[cosines[row].argmax()])))
        return pairs

    @cached_property
    def nominal(self) -> Any:
        """A calibration's, with atoms in rows. It is lazy unless it was given in memory."""
        matrix = Samples.open(self.model.nominal, 1, self.model.components_.dtype, "nominal")
        if not matrix.chunked:
            return matrix.read()
        return matrix.lazy((max(2**21 // self.features, 1), self.features))

    @cached_property
    def change(self) -> tuple[float, Array]:
        """How far Φ moved, as a share of the nominal's size; and each column's cosine with it."""
        found, nominal = self.model.components_, self.nominal
        moved, size, overlap = dask.compute(
            squared(found - nominal).sum(), squared(nominal).sum(1), (found * nominal.conj()).sum(1)
        )
        return float(np.sqrt(moved / size.sum())), abs(overlap) / np.sqrt(size * self.energy)
