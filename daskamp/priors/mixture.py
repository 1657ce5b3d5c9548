"""A mixture of Gaussians, for codes whose sizes are heavy-tailed or clustered."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior, normal, squared
from daskamp.compiled import abs2, exp, kernel
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior, as_tile


@dataclass(frozen=True, eq=False)
class GaussianMixture(ComponentPrior):
    """x comes from component c with probability `weights[c]`. A variance of 0 is a spike.

    A parameter has shape (components,) or (atoms, components), or is None to learn it: once for
    all atoms, or for each with `per_atom=True`. Learning starts from a spike at zero and slabs
    of different widths. `n_components` counts only when no parameter is given.
    """

    parameters = ("weights", "means", "variances")
    weights: ArrayLike | None = None
    means: ArrayLike | None = None
    variances: ArrayLike | None = None
    n_components: int = 3

    def __post_init__(self) -> None:
        self._require("weights", "shares that sum to 1", are_shares)
        self._require("means", "finite")
        self._require("variances", "zero or positive", lambda var: var >= 0)
        if not isinstance(self.n_components, int | np.integer) or self._shared_shape()[0] < 2:
            raise InputError("GaussianMixture needs a whole number of components, at least 2.")

    def _shared_shape(self) -> tuple[int, ...]:
        shapes = (np.shape(getattr(self, name)) for name in self.parameters)
        return next((shape[-1:] for shape in shapes if shape), (self.n_components,))

    def started(self, rate: Array, var: Array) -> Self:
        slabs = self._shared_shape()[0] - 1
        widths = np.append(0, 4.0 ** np.arange(slabs))
        weights = np.column_stack([1 - rate, *[rate / slabs] * slabs])
        return self.with_estimates(
            weights=self._pooled(weights),
            means=np.zeros(slabs + 1),
            variances=self._pooled(np.outer(var, widths * slabs / widths.sum())),
        )

    def _components(self, r: ArrayLike, r_var: ArrayLike) -> tuple[Array, Array, Array]:
        """The probability, mean and variance of each component, as (components, atoms, samples)."""
        tile, noise = as_tile(r, r_var)
        weights, means, variances = (
            self._for_each_atom(name, len(tile), dtype)
            for name, dtype in zip(
                self.parameters, (noise.dtype, tile.dtype, noise.dtype), strict=True
            )
        )
        shape = (weights.shape[1], *tile.shape)
        found = (
            np.empty(shape, noise.dtype),
            np.empty(shape, tile.dtype),
            np.empty(shape, noise.dtype),
        )
        _components_given(tile, noise, weights, means, variances, *found)
        return found

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        share, centre, spread = self._components(r, r_var)
        mean = np.einsum("cjt,cjt->jt", share, centre)
        var = np.einsum("cjt,cjt->jt", share, spread + squared(centre - mean))
        return Posterior(mean.reshape(np.shape(r)), var.reshape(np.shape(r)))

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        share, centre, spread = self._components(r, r_var)
        sums = np.stack([share, share * centre, share * (squared(centre) + spread)]) @ weight
        return sums.transpose(0, 2, 1).astype(np.result_type(sums, np.float64))

    def updated(self, statistics: Array) -> Self:
        count = statistics[0].real
        samples = np.broadcast_to(count.sum(1, keepdims=True), count.shape)
        means, variances = self._moments("means", "variances", statistics)
        return self.with_estimates(
            weights=self._shares("weights", count, samples), means=means, variances=variances
        )

    def sample(self, rng: np.random.Generator, count: int, dtype: Any = float) -> Array:
        weights, means, variances = (np.asarray(self._known(name)) for name in self.parameters)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        return means[chosen] + np.sqrt(variances[chosen]) * normal(rng, (count,), dtype)


def are_shares(weights: Array) -> Array:
    return (weights >= 0) & np.isclose(np.atleast_1d(weights).sum(-1, keepdims=True), 1, atol=1e-4)


@kernel
def _components_given(
    r: Any, r_var: Any, weights: Any, means: Any, variances: Any,
    share: Any, centre: Any, spread: Any,
) -> None:  # fmt: skip
    real, is_complex = r_var.dtype.type, r.itemsize > r_var.itemsize
    least, total = np.empty_like(r_var[0]), np.empty_like(r_var[0])
    for j in range(r.shape[0]):
        noise = r_var[j % len(r_var)]
        least[:], total[:] = 1e37, 0
        for c in range(weights.shape[1]):
            mean, var = means[j, c], variances[j, c]
            for t in range(r.shape[1]):
                precision = real(1) / (var + noise[t])
                centre[c, j, t] = mean + var * precision * (r[j, t] - mean)
                spread[c, j, t] = var * precision * noise[t]
                share[c, j, t] = abs2(r[j, t] - mean) * precision
                if weights[j, c] > 0:
                    least[t] = min(least[t], share[c, j, t])
        for c in range(weights.shape[1]):
            weight, var = weights[j, c], variances[j, c]
            for t in range(r.shape[1]):
                shrink, excess = noise[t] / (var + noise[t]), least[t] - share[c, j, t]
                if not is_complex:
                    shrink, excess = np.sqrt(shrink), real(0.5) * excess
                share[c, j, t] = weight * shrink * exp(excess)
                total[t] += share[c, j, t]
        for c in range(weights.shape[1]):
            for t in range(r.shape[1]):
                share[c, j, t] /= total[t]
