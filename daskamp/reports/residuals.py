"""How a dictionary or a calibration meets a bounded set of rows from the data."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, energy, recorded, squared, zero_filled
from daskamp.channels.noisy import Additive
from daskamp.engine import runners
from daskamp.errors import InputError
from daskamp.solvers.pool import pool_row_numbers
from daskamp.storage.samples import Samples

MOST_DICTIONARY_ENTRIES = 2**26  # coding a sample loads the whole dictionary
_MOST_ROWS, _FEWEST_ROWS, _MOST_PREDICTED = 4096, 16, 1024
_MOST_ENTRIES, _MOST_PRODUCTS = 2**22, 2**32
_HIDDEN_SHARE = 0.1


def spread_rows(shape: tuple[int, int], atoms: int = 1) -> Array:
    """The numbers of the rows to look at: fewer if they are long, or dear to code."""
    affordable = min(_MOST_ENTRIES // max(shape[1], atoms), _MOST_PRODUCTS // (shape[1] * atoms))
    most = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
    return thinned(pool_row_numbers(shape, most), most)


def thinned(values: Array, most: int) -> Array:
    return values[:: -(-len(values) // most)]


def clear_use(mean: Array, var: Array) -> Array:
    """For each atom, the share of the samples whose code is three deviations from zero."""
    return (squared(mean) > 9 * var).mean(0)


class Residuals:
    def __init__(self, model: Any, samples: Samples) -> None:
        self.model = model
        rows = runners.take(samples, spread_rows(samples.shape, len(model.components_)))
        self.rows, self.length = rows[recorded(rows)], samples.shape[0]
        if not len(self.rows):
            raise InputError("The samples that were read from the data are all zero or missing.")
        self.rows[:, model.dead_features_] = np.nan
        self.seen = ~np.isnan(self.rows)
        mean, var = model.posterior(model._oriented(self.rows))
        self.use = clear_use(mean, var)
        self.left = zero_filled(self.rows - self._rebuilt(mean))
        # Under other channels, a sample is not its signal plus noise of a known size.
        self.comparable = isinstance(model.channel_, Additive)
        noise = model.channel_.column(rows).T if self.comparable else self._mean_square(self.left)
        self.scaled = self.left / np.sqrt(noise + np.finfo(float).tiny)

    def _rebuilt(self, codes: Array) -> Array:
        return self.model._oriented(self.model.inverse_transform(codes))

    def _mean_square(self, values: Array) -> float:
        return float(squared(values).sum(dtype=float) / max(self.seen.sum(), 1))

    @cached_property
    def _centred(self) -> Array:
        """About the data's own mean; or about the model's, where the rows are too few for one."""
        if len(self.rows) < _FEWEST_ROWS:
            return zero_filled(self.rows - self.model.mean_)
        return zero_filled(self.rows - zero_filled(self.rows).sum(0) / self._counts(0))

    def _counts(self, axis: int) -> Array:
        return np.maximum(self.seen.sum(axis), 1)

    @property
    def values(self) -> Array:
        """The residuals of the entries that were seen, in units of the noise."""
        return self.scaled[self.seen]

    @cached_property
    def unexplained(self) -> float:
        """The share of the data's variance that is left."""
        return self._mean_square(self.left) / max(self._mean_square(self._centred), 1e-300)

    @cached_property
    def by_sample(self) -> Array:
        """The mean square in units of the noise, which is a little under 1 in a good fit."""
        return energy(self.scaled, 1) / self._counts(1)

    @cached_property
    def _tamed(self) -> Array:
        """With the worst samples scaled down: a few failures of inference are not a pattern."""
        cap = np.quantile(self.by_sample, 0.97) + 1e-300
        return self.scaled * np.sqrt(cap / np.maximum(self.by_sample, cap))[:, None]

    @cached_property
    def by_feature(self) -> Array:
        """As `by_sample`, with NaN for a feature that was never seen."""
        return np.where(self.seen.any(0), energy(self._tamed, 0) / self._counts(0), np.nan)

    @cached_property
    def pattern(self) -> float:
        """The variance in the strongest direction, over the most that noise alone would give."""
        length, features = self._tamed.shape
        largest = scipy.linalg.svdvals(self._tamed)[0]
        return float(largest**2 / (length**0.5 + features**0.5) ** 2)

    @cached_property
    def skill(self) -> float:
        """The share of the variance of hidden entries that the other entries predict."""
        rows, centred = (thinned(part, _MOST_PREDICTED) for part in (self.rows, self._centred))
        draws = np.random.default_rng(0).random(rows.shape) + np.isnan(rows)
        count = max(round(_HIDDEN_SHARE * rows.shape[1]), 1)
        hidden = (draws <= np.sort(draws, 1)[:, count - 1, None]) & ~np.isnan(rows)
        codes = self.model.transform(self.model._oriented(np.where(hidden, np.nan, rows)))
        errors = (zero_filled(rows - self._rebuilt(codes)), centred)
        informed, blind = (energy(error * hidden, 1).astype(float) for error in errors)
        capped = [np.minimum(part, np.quantile(part, 0.99)).sum() for part in (informed, blind)]
        return float(1 - capped[0] / max(capped[1], 1e-300))
