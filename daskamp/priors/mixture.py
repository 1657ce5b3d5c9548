"""A mixture of Gaussians, for codes whose sizes are heavy-tailed or clustered."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior, as_tile, normal
from daskamp.compiled import abs2, exp, kernel
from daskamp.errors import InputError
from daskamp.priors.components import ComponentPrior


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

    def _inferred(self, r: ArrayLike, r_var: ArrayLike, weight: Any = ()) -> tuple[Array, ...]:
        """The mean and the variance; and with a weight for each sample, the statistics."""
        tile, noise = as_tile(r, r_var)
        kinds = noise.dtype, tile.dtype, noise.dtype
        weights, means, variances = map(
            self._for_each_atom, self.parameters, [len(tile)] * 3, kinds
        )
        found = (
            np.empty_like(tile),
            np.empty(tile.shape, noise.dtype),
            np.empty((3, *weights.shape), np.result_type(tile, float)),
        )
        _infer(tile, noise, weights, means, variances, np.asarray(weight, noise.dtype), *found)
        return found

    def stretched(self, scale: Array) -> Self:
        means, variances = (np.asarray(self._known(name)) for name in ("means", "variances"))
        factor = scale[..., None]
        return replace(self, means=means * factor, variances=variances * factor**2)

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        return Posterior(*(part.reshape(np.shape(r)) for part in self._inferred(r, r_var)[:2]))

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        return self._inferred(r, r_var, weight)[2]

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
def _infer(
    r: Any, r_var: Any, weights: Any, means: Any, variances: Any, weight: Any,
    x: Any, x_var: Any, sums: Any,
) -> None:  # fmt: skip
    real, is_complex = r_var.dtype.type, r.itemsize > r_var.itemsize
    components, samples = weights.shape[1], r.shape[1]
    shares, shrinks = np.empty((components, samples), real), np.empty((components, samples), real)
    centres = np.empty((components, samples), r.dtype)
    least, total = np.empty(samples, real), np.empty(samples, real)
    for j in range(len(r)):
        noise, seen, mean, var = r_var[j % len(r_var)], r[j], x[j], x_var[j]
        for t in range(samples):
            least[t], total[t], mean[t], var[t] = 1e37, 0, 0, 0
        for c in range(components):
            share, shrink, centre = shares[c], shrinks[c], centres[c]
            middle, width, absent = means[j, c], variances[j, c], real(1e37 * (weights[j, c] <= 0))
            for t in range(samples):
                precision = real(1) / (width + noise[t])
                shrink[t] = noise[t] * precision
                centre[t] = middle + width * precision * (seen[t] - middle)
                share[t] = abs2(seen[t] - middle) * precision
                least[t] = min(least[t], max(share[t], absent))
        for c in range(components):
            share, shrink, prior = shares[c], shrinks[c], weights[j, c]
            for t in range(samples):
                excess = least[t] - share[t]
                height = shrink[t] if is_complex else np.sqrt(shrink[t])
                share[t] = prior * height * exp(excess if is_complex else real(0.5) * excess)
                total[t] += share[t]
        for t in range(samples):
            total[t] = real(1) / total[t]
        for c in range(components):
            share, centre = shares[c], centres[c]
            for t in range(samples):
                share[t] *= total[t]
                mean[t] += share[t] * centre[t]
        for c in range(components):
            share, shrink, centre, width = shares[c], shrinks[c], centres[c], variances[j, c]
            for t in range(samples):
                var[t] += share[t] * (width * shrink[t] + abs2(centre[t] - mean[t]))
            count, first, second = real(0), r.dtype.type(0), real(0)
            for t in range(len(weight)):
                count += share[t] * weight[t]
                first += share[t] * weight[t] * centre[t]
                second += share[t] * weight[t] * (abs2(centre[t]) + width * shrink[t])
            sums[0, j, c], sums[1, j, c], sums[2, j, c] = count, first, second
