"""What the built-in channels share: Gaussian noise of variance `var` is added to z first."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from daskamp.arrays import Array, Posterior, normal, squared
from daskamp.channels.base import Channel


@dataclass(frozen=True, eq=False)
class Noisy(Channel):
    _stride: ClassVar[float] = 1.6  # the most that one update multiplies or divides the noise by

    def _one_variance(self) -> None:
        self._require("var", "one positive number", lambda var: (var > 0) & (var.ndim == 0))

    @property
    def noise_var(self) -> float:
        return float(np.median(self._known("var")))

    @property
    def shifts(self) -> bool:
        return True

    def started(self, noise_var: float) -> Self:
        return self.with_estimates(var=noise_var)

    def posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        s, s_var = self.output(p, p_var, y)
        return Posterior(p + p_var * s, p_var * (1 - p_var * s_var))

    def statistics(self, p: Array, p_var: Array, y: Array) -> Array:
        """Rows: Σ |s|² and Σ μs, which are equal when the noise level is right; and the samples."""
        s, s_var = self.seen_output(p, p_var, y)
        rows = squared(s), np.broadcast_to(s_var, s.shape), ~np.isnan(y)
        return np.stack([row.sum(1, float) for row in rows])

    def _factor(self, energy: Any, precision: Any) -> Any:
        ratio = energy / np.maximum(precision, 1e-300)
        return np.minimum(np.maximum(ratio, 1 / self._stride), self._stride)

    def updated(self, statistics: Array, least_noise: float) -> Self:
        factor = float(self._factor(*statistics[:2].sum(1)))
        return self.with_estimates(var=max(self.noise_var * factor, least_noise))

    def sample(self, rng: np.random.Generator, z: Array) -> Array:
        return z + np.sqrt(np.reshape(self._known("var"), (-1, 1))) * normal(rng, z.shape, z.dtype)


class Additive(Noisy):
    """Nothing else happens to z, so what y says of it is exactly Gaussian."""

    def column(self, like: Array) -> Array:
        """The variance of the noise: one row, or one for each feature."""
        return np.asarray(self._known("var"), like.real.dtype).reshape(-1, 1)

    def posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        gain = p_var / (p_var + self.column(p))
        return Posterior(p + gain * (y - p), gain * self.column(p))

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        s_var = 1 / (p_var + self.column(p))
        return s_var * (y - p), s_var
