"""Missing entries under the rotation that makes Φ's rows orthogonal, which mixes the features.

Each step replaces a sample by a whole one with more white noise, which tells the same of Φx. That
is expectation propagation between the rotated recursion and the entries that were seen.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskamp.arrays import Array, energy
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

    def rotated(self) -> Array:
        return self.basis.conj().T @ self.filled

    def refill(
        self, y: Array, z: Array, s: Array, power: Array, noise: Array | float, lanes: Lanes
    ) -> None:
        """Bring `filled`, its rotated copy y and `lanes.gap_var` up to date with z = Φx."""
        noise, inside = noise + np.zeros_like(self.odds), np.empty_like(y)
        kept = _cavity(
            y, z, s, power, len(self.seen), noise, lanes.x_var, lanes.onsager, lanes.damping,
            self.odds, lanes.gap_var, inside,
        )  # fmt: skip
        _refill(
            self.basis @ inside, kept, self.seen, self.recorded, self.odds, lanes.damping,
            self.filled,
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
def _cavity(
    y: Any, z: Any, s: Any, power: Any, features: int, noise: Any, x_var: Any, onsager: Any,
    damping: Any, odds: Any, gap_var: Any, inside: Any,
) -> Any:  # fmt: skip
    """What the codes and the other entries say of each entry: kept · filled + basis @ inside."""
    one, outside = power.dtype.type(1), power.dtype.type(features - len(y))
    var = noise + gap_var
    unexplained, explained = np.full_like(var, outside), np.zeros_like(var)
    for i in range(len(y)):
        for t in range(len(var)):
            p_var = power[i] * x_var[t]
            share = one / (p_var + var[t])
            unexplained[t] += var[t] * share
            explained[t] += p_var * share
            p = z[i, t] - power[i] * onsager[t] * s[i, t]
            inside[i, t] = share * (p_var * y[i, t] + var[t] * p)
    ratio = explained / unexplained
    for i in range(len(y)):
        for t in range(len(var)):
            inside[i, t] *= one + ratio[t]
    gap_var[:] = np.where(damping > 0, odds * (var * ratio + noise), gap_var)
    return -ratio


@kernel
def _refill(
    cavity: Any, kept: Any, seen: Any, recorded: Any, odds: Any, damping: Any, filled: Any
) -> None:
    for i in range(len(filled)):
        for t in range(len(kept)):
            guess, value = cavity[i, t] + kept[t] * filled[i, t], recorded[i, t]
            new = value + odds[t] * (value - guess) if seen[i, t] else guess
            filled[i, t] = new if damping[t] > 0 else filled[i, t]
