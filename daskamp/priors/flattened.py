"""A prior that treats all atoms alike, run on long rows: fast and small for few long signals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior, real_dtype
from daskamp.priors.base import Prior

_PIECE = 2**14


@dataclass(frozen=True, eq=False)
class Flattened(Prior):
    """Its statistics are those of one atom."""

    base: Prior

    def _pieces(self, r: Array, *others: ArrayLike) -> Iterator[tuple[slice, list[Array]]]:
        step = max(_PIECE // r.shape[1], 1)
        whole = [np.broadcast_to(other, r.shape) for other in (r, *others)]
        for start in range(0, len(r), step):
            rows = slice(start, start + step)
            yield rows, [values[rows].reshape(1, -1) for values in whole]

    def posterior(self, r: ArrayLike, r_var: ArrayLike) -> Posterior:
        r = np.asarray(r)
        found = Posterior(np.empty(r.shape, r.dtype), np.empty(r.shape, real_dtype(r.dtype)))
        for rows, piece in self._pieces(r, r_var):
            for whole, part in zip(found, self.base.posterior(*piece), strict=True):
                whole[rows] = part.reshape(-1, r.shape[1])
        return found

    def statistics(self, r: Array, r_var: Array, weight: Array) -> Array:
        pieces = (piece for _, piece in self._pieces(r, r_var, weight))
        return np.sum(
            [self.base.statistics(r, var, weight[0].copy()) for r, var, weight in pieces], 0
        )
