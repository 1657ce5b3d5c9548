"""Vector AMP, for an operator with orthogonal rows of one length, such as a subsampled transform.

It is expectation propagation with one variance a sample, which for such an operator needs no
decomposition. AMP's Onsager term is wrong there, and swings on compressible signals.
"""

from collections.abc import Generator

import numpy as np

from daskamp.arrays import Array, energy, zero_filled
from daskamp.channels import GaussianNoise
from daskamp.solvers.recovery.iterative import Cavities, Iterative
from daskamp.solvers.recovery.method import Beliefs, Sensing, laid_flat, seen_share


class VectorAmp(Iterative):
    name, steps, dampings = "vamp", 200, (0.9, 0.4)

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not isinstance(beliefs.channel, GaussianNoise) or sensing.phi_var is not None:
            return "it needs the channel GaussianNoise, and takes no phi_var"
        if not sensing.phi.row_power:
            return "it needs the rows of phi to be orthogonal and of one length"
        return super().objection(sensing, beliefs)

    @property
    def flops(self) -> float:
        return 6000.0 * self.phi.shape[1]

    def _cavities(
        self, y: Array, beliefs: Beliefs, damping: float
    ) -> Generator[Cavities, Beliefs, None]:
        phi, power, rows = self.phi, self.phi.row_power, len(y) * seen_share(y)
        ratio = phi.shape[1] / rows  # the rows that were seen are orthogonal too
        x, x_var = self._first(y, beliefs)
        x_var = x_var.mean(0, keepdims=True)
        while True:
            p = phi.given @ x
            # The variance of r is measured, which keeps it right under a prior that is not.
            seen = energy(residual := zero_filled(y - p), 0)[None] / rows
            r_var = (
                (ratio - 1) * seen + np.minimum(seen, beliefs.channel.noise_var)
            ) / power + 1e-300
            r = x + ratio / power * (phi.adjoint @ residual)
            beliefs = yield Cavities(r, r_var, p, power * x_var)
            mean, var = laid_flat(beliefs.prior, y.shape[1]).posterior(r, r_var)
            slope = np.clip(var.mean(0) / r_var, 0, 0.99)
            x += damping * ((mean - slope * r) / (1 - slope) - x)
            x_var = x_var + damping * (r_var * slope / (1 - slope) - x_var)
