"""The bounded set of samples that batches are drawn from."""

from functools import cached_property

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, energy, normal
from daskamp.errors import InputError

_PLACES = 256
_SPECTRUM_ROWS = 4096


def pool_capacity(features: int, atoms: int) -> int:
    """About 65,000 rows; fewer if they are long, and more if the atoms are many."""
    return max(min(2**16, 2**25 // features), 32 * atoms)


def pool_row_numbers(length: int, capacity: int) -> Array:
    """Runs of rows from places spread over the data, because real files are sorted."""
    if length <= capacity:
        return np.arange(length)
    run = -(-capacity // _PLACES)
    starts = np.arange(_PLACES) * (length - run) // (_PLACES - 1)
    return np.unique(starts[:, None] + np.arange(run))


class Pool:
    """Shuffled samples, a few of them held out, and what their second moments say."""

    def __init__(self, rows: Array, length: int, atoms: int, rng: np.random.Generator) -> None:
        self.length, self.atoms, self.rng = length, atoms, rng
        rows = rows[rng.permutation(np.flatnonzero(rows.any(1)))]
        if not len(rows):
            raise InputError("The samples are all zero: there is nothing to learn from.")
        spare = min(256, len(rows) // 16)
        self.held_out, self.rows = rows[:spare], rows[spare:]
        self.features, self.dtype = rows.shape[1], rows.dtype
        wide = np.result_type(rows, np.float64)
        self.mean = self.rows.mean(0, dtype=wide).astype(rows.dtype)
        self.centred = self.rows[: max(_SPECTRUM_ROWS, 8 * atoms)] - self.mean
        spread = energy(self.centred.astype(wide), 1).mean() / self.features
        self.power = float(spread or np.abs(self.mean).max().astype(float) ** 2)  # of an entry
        precision = np.finfo(rows.dtype)
        self.least_noise = self.power * max(float(precision.eps) ** 1.4, 1e-14)
        low, high = float(precision.tiny) ** 0.3, float(precision.max) ** 0.3
        if not low < self.power**0.5 < high:
            raise InputError(
                f"The samples vary by about {self.power**0.5:.1e}, but {rows.dtype} allows only "
                f"{low:.0e} to {high:.0e}. Change their units."
            )
        self._next = 0

    def batch(self, size: int) -> Array:
        """The next rows in turn, so that none is used twice before all are used once."""
        if size >= len(self.rows):
            return self.rows
        start, self._next = self._next, (self._next + size) % len(self.rows)
        return self.rows.take(np.arange(start, start + size), 0, mode="wrap")

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The min(M, N) largest variances, over `power`, and their directions in columns."""
        rows = self.centred / (self.power * len(self.centred)) ** 0.5
        span = np.eye(self.features, dtype=self.dtype)
        if self.features > 2 * self.atoms + 16:  # subspace iteration spares an M×M problem
            span = normal(self.rng, (self.features, self.atoms + 16), self.dtype)
            for _ in range(4):
                span = scipy.linalg.qr(rows.T @ (rows.conj() @ span), mode="economic")[0]
            rows = rows @ span.conj()
        variances, directions = scipy.linalg.eigh(rows.T @ rows.conj(), driver="evd")
        return np.maximum(variances[-self.atoms :], 0), span @ directions[:, -self.atoms :]

    @cached_property
    def dead_features(self) -> Array:
        """Which features never vary, and so carry no noise."""
        return (self.centred == self.centred[0]).all(0) & (len(self.centred) > 16)
