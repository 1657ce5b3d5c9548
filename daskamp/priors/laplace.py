"""The Laplace prior: its posterior mean, or its mode, which is soft thresholding."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.optimize import minimize_scalar
from scipy.special import expit, gamma, gammaincc

from daskamp.arrays import Array, Posterior, real_dtype
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior, as_tile
from daskamp.truncated import by_parts, truncated


def best_threshold(delta: float, is_complex: bool = False) -> tuple[float, float]:
    """At M/N = delta without noise: the threshold in standard deviations, and its K/M."""
    half = 1.0 if is_complex else 0.5

    def reach(threshold: float) -> float:
        # E (|z| - threshold)₊², where half · |z|² has a gamma distribution of shape `half`.
        tail = [
            gammaincc(half + k / 2, half * threshold**2)
            * gamma(half + k / 2)
            / gamma(half)
            / half ** (k / 2)
            for k in range(3)
        ]
        on_zero = tail[2] - 2 * threshold * tail[1] + threshold**2 * tail[0]
        return float((delta - on_zero) / (1 + threshold**2 - on_zero) / delta)

    found = minimize_scalar(lambda threshold: -reach(threshold), bounds=(1e-3, 6), method="bounded")
    return float(found.x), reach(found.x)


@dataclass(frozen=True, eq=False)
class Laplace(ComponentPrior):
    """x has the density exp(-|x| / scale); a complex x has it in each part, or with "map" in |x|.

    With `estimate="map"` the answer is the lasso's, and its variances are only the curvature at
    the mode. Without a `scale`, the threshold is then the best for noise-free recovery.
    """

    parameters = ("scale",)
    scale: ArrayLike | None = None
    estimate: str = "mean"
    threshold: float = field(default=1.0, kw_only=True, repr=False)  # in standard deviations of r

    def __post_init__(self) -> None:
        self._require("scale", "positive", lambda scale: scale > 0)
        if self.estimate not in ("mean", "map"):
            raise InputError(f"Laplace: estimate must be 'mean' or 'map', not {self.estimate!r}.")

    @property
    def is_mode(self) -> bool:
        return self.estimate == "map"

    def frozen(self) -> Self:
        """A mode's learned scale is only a record: as a given one, it would set the threshold."""
        return self.as_given() if self.is_mode else super().frozen()

    def suited(self, delta: float, dtype: DTypeLike) -> Self:
        return replace(
            self, threshold=best_threshold(min(delta, 0.9), np.dtype(dtype).kind == "c")[0]
        )

    def started(self, rate: Array, var: Array) -> Self:
        return self.with_estimates(scale=self._pooled(np.sqrt(rate * var / 2)))

    def _moments_given(self, r: Array, r_var: Array) -> tuple[Array, ...]:
        """The mean, the variance and the mean modulus."""
        scale = self._for_each_atom("scale", len(r), float)[:, None]

        def moments(var: Array, r: Array) -> tuple[Array, ...]:
            up, down = (truncated(side * r - var / scale, var, 0, np.inf) for side in (1, -1))
            share = expit(up[0] - down[0] - 2 * r / scale)
            spread = share * up[2] + (1 - share) * (down[2] + share * (up[1] + down[1]) ** 2)
            return (
                share * up[1] - (1 - share) * down[1],
                spread,
                share * up[1] + (1 - share) * down[1],
            )

        return by_parts(moments, r_var.astype(float), r)

    def _mode(self, r: Array, r_var: Array) -> tuple[Array, Array]:
        half, size = 0.5 if np.iscomplexobj(r) else 1, np.maximum(abs(r), 1e-30)
        threshold = self.threshold * np.sqrt(r_var)
        if not self.learns("scale"):
            threshold = half * r_var / self._for_each_atom("scale", len(r), r_var.dtype)[:, None]
        cut = np.minimum(threshold / size, 1)
        return r * (1 - cut), r_var * (cut < 1) * (1 - (1 - half) * cut)

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        tile, noise = as_tile(r, r_var)
        mean, var, *_ = (self._mode if self.is_mode else self._moments_given)(tile, noise)
        shape = np.shape(r)
        return Posterior(
            mean.astype(tile.dtype).reshape(shape),
            var.astype(real_dtype(tile.dtype)).reshape(shape),
        )

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """Rows: Σ E|x|, and the number of real parts."""
        tile, noise = as_tile(r, r_var)
        size = abs(tile) if self.is_mode else self._moments_given(tile, noise)[2]
        return np.stack(
            [size @ weight, np.full(len(tile), weight.sum() * (1 + np.iscomplexobj(r)))]
        )

    def updated(self, statistics: Array) -> Self:
        return self.with_estimates(scale=np.maximum(self._ratio("scale", *statistics), 1e-30))

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        parts = rng.laplace(0, self._known("scale"), (count, 2))
        return (parts.view(complex) if np.dtype(dtype).kind == "c" else parts)[:, 0]
