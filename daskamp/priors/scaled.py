"""A prior in other units, so that solvers can work with atoms of length one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior
from daskamp.lanes import Lanes
from daskamp.priors.base import Prior


@dataclass(frozen=True, eq=False)
class Scaled(Prior):
    """The prior of `scale` · x, where x has the prior `base`. Its statistics are those of x."""

    base: Prior
    scale: Array  # positive, for each atom

    @cached_property
    def _closed_form(self) -> Prior | None:
        return self.base.stretched(self.scale)

    def _unscaled(self, r: ArrayLike, r_var: ArrayLike) -> tuple[Array, Array]:
        inverse = 1 / self.scale[:, None]
        return np.multiply(r, inverse), np.multiply(r_var, inverse**2)

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        if self._closed_form:
            return self._closed_form.posterior(r, r_var)
        mean, var = self.base.posterior(*self._unscaled(r, r_var))
        return Posterior(mean * self.scale[:, None], var * self.scale[:, None] ** 2)

    def stretched(self, scale: Array) -> Prior:
        return Scaled(self.base, self.scale * scale)

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        return self.base.statistics(*self._unscaled(r, r_var), weight)

    def advance(self, x: Array, back: Array, lanes: Lanes) -> None:
        (self._closed_form.advance if self._closed_form else super().advance)(x, back, lanes)
