"""Missing entries under the rotation that makes Φ's rows orthogonal, which mixes the features.

Each step replaces a sample by a whole one with more white noise, which tells the same of Φx. That
is expectation propagation between the rotated recursion and the entries that were seen.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskamp.arrays import Array, energy, squared
from daskamp.compiled import kernel
from daskamp.lanes import Lanes


@dataclass
class Gaps:
    """Of some samples, one a column, in the features' own coordinates."""

    basis: Array
    seen: Array
    recorded: Array  # with zeros for what is missing
    odds: Array  # for each sample, of an entry being missing
    filled: Array  # the whole samples that stand in

    @classmethod
    def of(cls, basis: Array, seen: Array, recorded: Array) -> "Gaps":
        odds = (len(seen) / np.maximum(seen.sum(0), 1) - 1).astype(recorded.real.dtype)
        return cls(basis, seen, recorded, odds, recorded * (1 + odds))

    def restarted(self) -> "Gaps":
        return Gaps.of(self.basis, self.seen, self.recorded)

    def take(self, columns: Array) -> "Gaps":
        parts = self.seen, self.recorded, self.odds, self.filled
        return Gaps(self.basis, *(part.take(columns, -1, mode="clip") for part in parts))

    @property
    def first_var(self) -> Array:
        """The further noise in `filled`, before anything is known of the codes."""
        return energy(self.recorded, 0) * self.odds * (1 + self.odds) / len(self.seen)

    @cached_property
    def _shares(self) -> tuple[Array, Array]:
        """Of each feature: its share in each direction of the basis, and outside them all."""
        overlap = squared(self.basis)
        return overlap, np.maximum(1 - overlap.sum(1), 0) * (len(overlap) > overlap.shape[1])

    def rotated(self) -> Array:
        return self.basis.conj().T @ self.filled

    def refill(
        self, y: Array, z: Array, s: Array, power: Array, noise: Array | float, lanes: Lanes
    ) -> None:
        """Bring `filled`, its rotated copy y and `lanes.gap_var` up to date with z = Φx."""
        noise = noise + np.zeros_like(self.odds)
        inside, left = np.empty_like(y), np.empty(y.shape, noise.dtype)
        _fit(y, z, s, power, noise + lanes.gap_var, lanes.x_var, lanes.onsager, inside, left)
        # With one leverage for all features, weak ones would swing and strong ones creep.
        overlap, outside = self._shares
        _refill(
            self.basis @ inside, overlap @ left, outside, noise, self.seen, self.recorded,
            self.odds, lanes.damping, lanes.gap_var, self.filled,
        )  # fmt: skip
        np.matmul(self.basis.conj().T, self.filled, out=y)


def rotate(basis: Array, samples: Array) -> tuple[Array, Gaps | None]:
    """The samples, one a column, in the basis; and their gaps, if any entry is NaN."""
    missing = np.isnan(samples)
    if not missing.any():
        return basis.conj().T @ samples, None
    seen, recorded = (np.ascontiguousarray(part) for part in (~missing, np.nan_to_num(samples)))
    return (gaps := Gaps.of(basis, seen, recorded)).rotated(), gaps


@kernel
def _fit(
    y: Any, z: Any, s: Any, power: Any, var: Any, x_var: Any, onsager: Any, inside: Any, left: Any
) -> None:
    """In the basis: the posterior mean of Φx, and the share of a change in y that it has `left`."""
    for i in range(len(y)):
        for t in range(len(var)):
            p = z[i, t] - power[i] * onsager[t] * s[i, t]
            left[i, t] = share = var[t] / (power[i] * x_var[t] + var[t])
            inside[i, t] = y[i, t] + share * (p - y[i, t])


@kernel
def _refill(
    fitted: Any, left: Any, outside: Any, noise: Any, seen: Any, recorded: Any, odds: Any,
    damping: Any, gap_var: Any, filled: Any,
) -> None:  # fmt: skip
    """The codes and the other entries `guess` an entry, with a variance of `var` · `doubt`."""
    zero, one = noise.dtype.type(0), noise.dtype.type(1)
    var, doubt, of_missing = noise + gap_var, left, np.zeros_like(noise)
    for i in range(len(filled)):
        for t in range(len(var)):
            doubt[i, t] = max(one / (left[i, t] + outside[i]) - one, zero)
            of_missing[t] += zero if seen[i, t] else doubt[i, t]
    gap_var[:] = np.where(
        damping > 0, var * of_missing * (one + odds) / len(filled) + odds * noise, gap_var
    )
    for i in range(len(filled)):
        for t in range(len(var)):
            value = recorded[i, t]
            guess = fitted[i, t] + doubt[i, t] * (fitted[i, t] - filled[i, t])
            stretch = gap_var[t] / (var[t] * doubt[i, t] + noise[t])
            new = value + stretch * (value - guess) if seen[i, t] else guess
            filled[i, t] = new if damping[t] > 0 else filled[i, t]
