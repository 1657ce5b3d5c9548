"""Gaussian noise with occasional large errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from daskamp.arrays import Array, as_tile, normal, squared
from daskamp.channels.noisy import Noisy
from daskamp.compiled import abs2, exp, kernel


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

    def _found(self, p: Array, p_var: Array, y: Array) -> tuple[Array, ...]:
        """s, μs, and the probability that each entry is an outlier."""
        error = np.subtract(y, p)
        tile, narrow = as_tile(error, np.add(p_var, self.noise_var))
        rate, real = self._known("rate"), narrow.dtype.type
        found = np.empty_like(tile), *np.empty((2, *tile.shape), real)
        _output(tile, narrow, real(self._known("outlier_var")), real((1 - rate) / rate), *found)
        return tuple(part.reshape(error.shape) for part in found)

    def probability(self, p: Array, p_var: Array, y: Array) -> Array:
        """That each entry is an outlier."""
        return np.where(np.isnan(y), np.nan, self._found(p, p_var, y)[2])

    def swamped(self, p: Array, p_var: Array, y: Array) -> Array:
        """The samples with so many outliers that the signal may have been taken for them."""
        excess = self.probability(p, p_var, y) - max(0.5, 1.5 * self._known("rate"))
        return np.nansum(excess, 0) > 0

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        s, s_var, _ = self._found(p, p_var, y)
        return s, s_var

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


@kernel
def _output(error: Any, var: Any, extra: Any, odds: Any, s: Any, s_var: Any, share: Any) -> None:
    one, half, is_complex = var.dtype.type(1), var.dtype.type(0.5), error.itemsize > var.itemsize
    for i in range(len(error)):
        noise = var[i % len(var)]
        for t in range(error.shape[1]):
            narrow, wide = one / noise[t], one / (noise[t] + extra)
            gap = extra * wide * narrow
            surprise, height = abs2(error[i, t]) * gap, noise[t] * wide
            usual = odds * exp(-surprise if is_complex else -half * surprise)
            odd = height if is_complex else np.sqrt(height)
            outlier, plain = odd / (odd + usual), usual / (odd + usual)
            precision = plain * narrow + outlier * wide
            share[i, t], s[i, t] = outlier, precision * error[i, t]
            s_var[i, t] = precision - outlier * plain * surprise * gap
