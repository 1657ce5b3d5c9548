"""Gaussian noise with occasional large errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from daskamp.arrays import Array, normal, squared
from daskamp.channels.noisy import Noisy


@dataclass(frozen=True, eq=False)
class Outliers(Noisy):
    """y = z + noise of variance `var`, and at the `rate` an error of variance `outlier_var`.

    Each is one number, or None to learn it.
    """

    parameters = ("var", "rate", "outlier_var")
    var: float | None = None
    rate: float | None = None
    outlier_var: float | None = None

    def __post_init__(self) -> None:
        self._one_variance()
        self._require(
            "rate", "between 0 and 1", lambda rate: (rate > 0) & (rate < 1) & (rate.ndim == 0)
        )
        self._require("outlier_var", "one positive number", lambda var: (var > 0) & (var.ndim == 0))

    def started(self, noise_var: float) -> Self:
        return self.with_estimates(var=noise_var, rate=0.05, outlier_var=1e4 * noise_var)

    def tamed(self, rows: Array) -> Array:
        """Entries over five times their sample's typical distance from the middle go to it."""
        middle = _median(rows.real, 0) * (len(rows) > 16)
        size = np.maximum(abs(rows - middle), np.finfo(rows.dtype).tiny)
        most = 5 * _median(size, 1)[:, None]
        return (middle + (rows - middle) * (size <= most)).astype(rows.dtype)

    def probability(self, p: Array, p_var: Array, y: Array) -> Array:
        """That each entry is an outlier."""
        narrow, extra = p_var + self.noise_var, float(self._known("outlier_var"))
        evidence = squared(y - p) * (extra / (narrow + extra)) / narrow - np.log1p(extra / narrow)
        return expit(
            float(logit(self._known("rate"))) + evidence * (1 if np.iscomplexobj(p) else 0.5)
        )

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        share, narrow = self.probability(p, p_var, y), 1 / (p_var + self.noise_var)
        wide = 1 / (p_var + self.noise_var + float(self._known("outlier_var")))
        precision = (1 - share) * narrow + share * wide
        return precision * (y - p), precision - share * (1 - share) * squared(
            (narrow - wide) * (y - p)
        )

    def statistics(self, p: Array, p_var: Array, y: Array) -> Array:
        share = self.probability(p, p_var, y)
        sums: Any = [np.nansum(part, 1, float) for part in (share, share * squared(y - p))]
        return np.vstack([super().statistics(p, p_var, y), sums])

    def updated(self, statistics: Array, least_noise: float) -> Self:
        entries, count, energy = statistics[2:].sum(1)
        # A wide component that came down to the noise would stand in for it, and catch no outlier.
        var = max((energy + self._known("outlier_var")) / (count + 1), 30 * self.noise_var)
        rate = min((count + 0.5) / (entries + 1), 0.5)
        return (
            super()
            .updated(statistics, least_noise)
            .with_estimates(rate=float(rate), outlier_var=float(var))
        )

    def sample(self, rng: np.random.Generator, z: Array) -> Array:
        errors = self._known("outlier_var") ** 0.5 * normal(rng, z.shape, z.dtype)
        return super().sample(rng, z) + errors * (rng.random(z.shape) < self._known("rate"))


def _median(values: Array, axis: int) -> Array:
    """Of the entries that were seen; 0 if none was."""
    if not np.isnan(values).any():
        return np.median(values, axis)
    return np.ma.median(np.ma.masked_invalid(values), axis).filled(0)
