"""The bounded set of samples that batches are drawn from."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, energy, normal, recorded, squared, zero_filled
from daskamp.errors import InputError

if TYPE_CHECKING:
    from daskamp.solvers.structured.shaping import Shaping

_SPECTRUM_ROWS = 4096
_REFILLS, _FILL_STEPS = 3, 6
ALL_ZERO = "The samples are all zero or missing: there is nothing to learn from."


def pool_capacity(features: int, atoms: int) -> int:
    """About 65,000 rows; fewer if they are long, and more if the atoms are many."""
    return max(min(2**16, 2**25 // features), 32 * atoms)


def pool_row_numbers(shape: tuple[int, int], capacity: int) -> Array:
    """Runs of rows from places spread over the data, because real files are sorted."""
    length, entries = shape[0], shape[0] * shape[1]
    if length <= capacity:
        return np.arange(length)
    # Each place costs a stored chunk, and 256 of them would be most of a store of a few GB.
    places = 256 if entries < 2**27 else int(np.clip(entries >> 23, 64, 256))
    run = -(-capacity // places)
    starts = np.arange(places) * (length - run) // (places - 1)
    return np.unique(starts[:, None] + np.arange(run))


def least_noise(power: float, dtype: np.dtype[Any]) -> float:
    """The lowest noise that this type can tell from entries of this variance."""
    precision = np.finfo(dtype)
    low, high = float(precision.tiny) ** 0.3, float(precision.max) ** 0.3
    if not power:
        raise InputError(ALL_ZERO)
    if not low < power**0.5 < high:
        raise InputError(
            f"The samples vary by about {power**0.5:.1e}, but {dtype} allows only "
            f"{low:.0e} to {high:.0e}. Change their units."
        )
    return power * max(float(precision.eps) ** 1.4, 1e-14)


def dead_features(rows: Array) -> Array:
    """Which features never vary, and so carry no noise."""
    missing = np.isnan(rows)
    constant = (rows == rows[missing.argmin(0), np.arange(rows.shape[1])]) | missing
    return constant.all(0) & ((~missing).sum(0) > 16)


class Pool:
    """Shuffled samples, a few of them held out, and what their second moments say."""

    has_pilots = False

    def __init__(
        self, rows: Array, length: int, atoms: int, rng: np.random.Generator,
        shaping: "Shaping | None" = None,
    ) -> None:  # fmt: skip
        """`shaping` is any prior on the atoms. Here it stays out of checkpoints, as the rows do."""
        self.length, self.atoms, self.rng, self.shaping = length, atoms, rng, shaping
        rows = rows[rng.permutation(np.flatnonzero(recorded(rows)))]
        if not len(rows):
            raise InputError(ALL_ZERO)
        spare = min(256, len(rows) // 16)
        self.held_out, self.rows = rows[:spare], rows[spare:]
        self.features, self.dtype = rows.shape[1], rows.dtype
        wide = np.result_type(rows, np.float64)
        whole = zero_filled(self.rows)
        seen = len(whole) if whole is self.rows else np.maximum((~np.isnan(self.rows)).sum(0), 1)
        self.mean = (whole.sum(0, dtype=wide) / seen).astype(rows.dtype)
        first = self.rows[: max(_SPECTRUM_ROWS, 8 * atoms)] - self.mean
        self.centred, missing = zero_filled(first), np.isnan(first)
        spread = energy(self.centred.astype(wide), 1).sum() / (~missing).sum()
        self.power = float(spread or np.abs(self.mean).max().astype(float) ** 2)  # of an entry
        self.least_noise = least_noise(self.power, rows.dtype)
        self._next = 0
        self.dead_features = dead_features(first)
        for _ in range(_REFILLS * missing.any()):
            self.centred = self.filled(first)
            del self.spectrum

    @property
    def position(self) -> tuple[int, Any]:
        """All that changes as a pool is used, and so all that a checkpoint needs of it."""
        return self._next, self.rng.bit_generator.state

    @position.setter
    def position(self, position: tuple[int, Any]) -> None:
        self._next, self.rng.bit_generator.state = position

    def batch(self, size: int) -> Array:
        """The next rows in turn, so that none is used twice before all are used once."""
        self._next += size * (size < len(self.rows))
        return _in_turn(self.rows, self._next - size, size)

    def power_about(self, offset: Array) -> float:
        """Of an entry, with any mean beyond this offset left in."""
        return self.power + float(squared(self.mean - offset).mean())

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

    def filled(self, centred: Array) -> Array:
        """With the missing entries as a Gaussian would predict them, by conjugate gradients."""
        if (whole := zero_filled(centred)) is centred:
            return centred
        (variances, directions), missing = self.spectrum, np.isnan(centred)
        rest = max(self.features - variances.sum(), 0) / max(self.features - len(variances), 1)
        rest = min(rest, variances.min()) + 0.1 * np.median(variances) + 1e-6
        explained = directions.T * (variances / (variances + rest))[:, None]

        def surprise(rows: Array) -> Array:
            return (rows - (rows @ directions.conj()) @ explained) * missing

        whole /= self.power**0.5
        left = heading = -surprise(whole)
        size = energy(left, 1) + 1e-12
        for _ in range(_FILL_STEPS):
            bent = surprise(heading)
            step = (size / (abs(np.vecdot(heading, bent)) + 1e-12))[:, None]
            whole, left, before = whole + step * heading, left - step * bent, size
            size = energy(left, 1) + 1e-12
            heading = left + (size / before)[:, None] * heading
        return whole * self.power**0.5


class PilotPool(Pool):
    """Each row ends with its known codes, or NaN. Every batch has pilots, as they set the scale."""

    has_pilots = True

    def __init__(self, rows: Array, length: int, atoms: int, rng: np.random.Generator) -> None:
        super().__init__(rows[:, :-atoms], length, atoms, rng)
        self.rows = rows[rng.permutation(len(rows))]
        blind = np.isnan(self.rows[:, -atoms:]).all(1)
        self._kinds = np.flatnonzero(blind), np.flatnonzero(~blind)

    def batch(self, size: int) -> Array:
        self._next += size
        chosen = [_in_turn(kind, self._next - size, size) for kind in self._kinds]
        return self.rows[np.concatenate(chosen)]


def _in_turn(rows: Array, start: int, size: int) -> Array:
    return rows if size >= len(rows) else rows[np.arange(start, start + size) % len(rows)]
