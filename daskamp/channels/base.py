"""The contract that every channel meets."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from daskamp.arrays import Array, Posterior, squared
from daskamp.errors import InputError
from daskamp.lanes import Lanes
from daskamp.parameters import Parametric


class Channel(Parametric, ABC):
    """Only `posterior` is required, and plain NumPy will do. Arrays are (features, samples)."""

    @abstractmethod
    def posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        """The posterior of z = Φx, given y and a Gaussian belief with mean p."""

    @property
    def noise_var(self) -> float:
        """The typical variance of the noise in an entry, if the channel knows it."""
        return 0.0

    @property
    def shifts(self) -> bool:
        """Whether an offset on z can be taken out of y."""
        return False

    def check(self, features: int) -> None:
        """Raise `InputError` if the given parameters do not suit samples of this length."""

    def started(self, noise_var: float) -> Self:
        """Fill in what was not given, from a rough level of noise."""
        return self

    def tamed(self, rows: Array) -> Array:
        """Samples, in rows, made fit for a first look that takes the noise to be Gaussian."""
        return rows

    def part(self, features: Any) -> Self:
        """The channel of these features alone. Needed only if it differs among them."""
        return self

    def statistics(self, p: Array, p_var: Array, y: Array) -> Array:
        """The sums over samples that `updated` needs, with a column for each feature."""
        return np.zeros((0, len(y)))

    def updated(self, statistics: Array, least_noise: float) -> Self:
        """One step on the parameters that are learned."""
        return self

    def sample(self, rng: np.random.Generator, z: Array) -> Array:
        """Draw y for each z. Only state evolution needs it."""
        raise InputError(f"{type(self).__name__} needs a method sample(rng, z) for this.")

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        """The scaled residual s and its precision μs."""
        # A belief far sharper than the noise would leave only rounding in these differences.
        least = 1e-10 * np.maximum(squared(p).mean(0), 1e-3 * squared(y).mean(0), dtype=float)
        wide = np.maximum(p_var, least + 1e-100, dtype=float)
        mean, var = self.posterior(p.astype(np.result_type(p, float)), wide, y)
        return ((mean - p) / wide).astype(p.dtype), ((1 - var / wide) / wide).astype(p.real.dtype)

    def seen_output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        """`output`, where y may hold NaN. A missing entry says nothing, so both are zero there."""
        missing = np.isnan(y)
        if not missing.any():
            return self.output(p, p_var, y)
        s, s_var = self.output(p, p_var, np.where(missing, p, y))
        return s * ~missing, s_var * ~missing

    def seen_posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        """`posterior`, where y may hold NaN."""
        missing = np.isnan(y)
        mean, var = self.posterior(p, p_var, np.where(missing, p, y))
        return Posterior(np.where(missing, p, mean), np.where(missing, p_var, var))

    def advance(self, y: Array, z: Array, s: Array, power: Array, lanes: Lanes) -> None:
        """Move s, in place, towards the output at p = z - power · onsager · s.

        The variance of p is power · x_var. Fills `lanes.s_precision` and `lanes.s_energy`.
        Override it only to fuse the passes.
        """
        self.advance_blurred(y, z, s, power, lanes, 0)

    def advance_blurred(
        self, y: Array, z: Array, s: Array, power: Array, lanes: Lanes, blur: Array | float
    ) -> None:
        """`advance`, with the variance that an uncertain Φ adds to p; y may hold NaN."""
        p_var = power[:, None] * lanes.x_var + (blur + lanes.gap_var)
        new, s_var = self.seen_output(z - power[:, None] * lanes.onsager * s, p_var, y)
        s += lanes.damping * (new - s)
        # μs is negative where the channel is torn between two explanations.
        lanes.s_precision[:] = np.maximum(power @ s_var, 0.1 * power @ abs(s_var)) + 1e-30
        lanes.s_energy[:] = power @ squared(s)
