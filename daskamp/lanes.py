"""The per-sample scalars that a solver shares with the passes of a prior and a channel."""

import numpy as np
from numpy.typing import DTypeLike

from daskamp.arrays import Array


class Lanes:
    """One column per sample of a tile. Each attribute is a contiguous row of `table`."""

    def __init__(self, table: Array) -> None:
        self.table = table
        (
            self.damping,  # the share of an update that a sample takes; 0 once it has converged
            self.x_var,  # mean variance of the codes that Φ multiplies
            self.onsager,  # p = Φx - power · onsager · s
            self.lean,  # in vector AMP, Φ multiplies x + lean · (x - r)
            self.gain,  # r = x + gain · Φᴴs
            self.r_var,  # predicted variance of r
            self.r_noise,  # the variance really in r, as measured from s
            self.s_precision,  # from the channel: Σ power · μs
            self.s_energy,  # from the channel: Σ power · |s|²
            self.var_sum,  # from the prior: Σ μx
            self.move,  # from the prior: Σ |new x - old x|²
            self.last_move,
            self.steps,
            self.gap_var,  # the further noise that stands for a sample's missing entries
            self.gap_odds,  # of an entry being missing
        ) = table

    @property
    def stuck(self) -> Array:
        """The samples whose residual is far larger than predicted: they have the wrong atoms."""
        return self.r_noise > 3 * self.r_var

    @property
    def reaction(self) -> Array:
        """The factor from a code's posterior variance to how far it gives way to a change in Φ."""
        return (1 + self.lean) * self.r_var / self.r_noise

    @property
    def freedom(self) -> Array:
        """The degrees of freedom that each sample's codes take: about their non-zeros."""
        return self.var_sum / self.r_noise

    @classmethod
    def zeros(cls, samples: int, dtype: DTypeLike) -> "Lanes":
        return cls(np.zeros((15, samples), dtype))
