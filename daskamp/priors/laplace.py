"""The Laplace prior: its posterior mean, or its mode, which is soft thresholding."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import gamma, gammaincc

from daskamp.arrays import Array, Posterior, as_tile
from daskamp.compiled import abs2, kernel
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior
from daskamp.truncated import above_zero, by_parts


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

    found = scipy.optimize.minimize_scalar(
        lambda threshold: -reach(threshold), bounds=(1e-3, 6), method="bounded"
    )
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
        scale = self._for_each_atom("scale", len(r), r_var.dtype)

        def moments(var: Array, r: Array) -> tuple[Array, ...]:
            _moments(r, var, scale, found := np.empty((3, *r.shape), r.dtype))
            return tuple(found)

        return by_parts(moments, r_var, r)

    def _mode(self, r: Array, r_var: Array) -> tuple[Array, Array]:
        half, given = 0.5 if np.iscomplexobj(r) else 1.0, not self.learns("scale")
        slopes = half / self._for_each_atom("scale", len(r), float) if given else np.zeros(len(r))
        mean, var, real = np.empty_like(r), np.empty(r.shape, r_var.dtype), r_var.dtype.type
        _shrink(
            r, r_var, slopes.astype(real), real(self.threshold * (not given)), real(half), mean, var
        )
        return mean, var

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        tile, noise = as_tile(r, r_var)
        mean, var, *_ = (self._mode if self.is_mode else self._moments_given)(tile, noise)
        shape = np.shape(r)
        return Posterior(
            mean.astype(tile.dtype, copy=False).reshape(shape),
            var.astype(noise.dtype, copy=False).reshape(shape),
        )

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        """Rows: Σ E|x|, and the number of real parts."""
        tile, noise = as_tile(r, r_var)
        size = abs(tile) if self.is_mode else self._moments_given(tile, noise)[2]
        parts = np.full(len(tile), weight.sum() * (1 + np.iscomplexobj(r)))
        return np.array([size @ weight, parts], float)

    def updated(self, statistics: Array) -> Self:
        return self.with_estimates(scale=np.maximum(self._ratio("scale", *statistics), 1e-30))

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        parts = rng.laplace(0, self._known("scale"), (count, 2))
        return (parts.view(complex) if np.dtype(dtype).kind == "c" else parts)[:, 0]


@kernel
def _moments(r: Any, r_var: Any, scale: Any, out: Any) -> None:
    """The posterior is a Gaussian's tail on each side of zero."""
    one = r.dtype.type(1)
    for j in range(len(r)):
        noise, rate = r_var[j % len(r_var)], one / scale[j]
        x, x_var, size = out[0, j], out[1, j], out[2, j]
        for t in range(r.shape[1]):
            spread = np.sqrt(noise[t])
            seen, pull = r[j, t] / spread, spread * rate
            up_ratio, up, up_var = above_zero(seen - pull)
            down_ratio, down, down_var = above_zero(-seen - pull)
            total = one / (up_ratio + down_ratio)
            above, below = down_ratio * total, up_ratio * total
            x[t] = spread * (above * up - below * down)
            size[t] = spread * (above * up + below * down)
            x_var[t] = noise[t] * (above * up_var + below * (down_var + above * (up + down) ** 2))


@kernel
def _shrink(r: Any, r_var: Any, slopes: Any, sigmas: Any, half: Any, x: Any, x_var: Any) -> None:
    """Soft thresholding, at a slope times the variance of r plus some standard deviations."""
    real = r_var.dtype.type
    for j in range(len(r)):
        noise = r_var[j % len(r_var)]
        for t in range(r.shape[1]):
            threshold = slopes[j] * noise[t] + sigmas * np.sqrt(noise[t])
            cut = threshold / max(np.sqrt(abs2(r[j, t])), real(1e-30))
            x[j, t] = r[j, t] * max(real(1) - cut, real(0))
            x_var[j, t] = noise[t] * (real(1) - (real(1) - half) * cut) if cut < 1 else real(0)
