"""What the priors that are built from Gaussian components share: layout and parameter updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from daskamp.arrays import Array, squared
from daskamp.errors import InputError
from daskamp.priors.base import Prior

# An atom's own parameters lean on those of all atoms with the weight of this many uses.
_BORROWED_USES = 4


@dataclass(frozen=True, eq=False)
class ComponentPrior(Prior):
    """Its statistics are (3, atoms, components): Σ π, Σ π E[x] and Σ π E[|x|²].

    π is the posterior probability that a component produced an entry.
    """

    per_atom: bool = field(default=False, kw_only=True)

    def _shared_shape(self) -> tuple[int, ...]:
        return ()

    def check(self, atoms: int, dtype: DTypeLike) -> None:
        shared = self._shared_shape()
        for name in self.parameters:
            value, label = getattr(self, name), f"{type(self).__name__}: {name}"
            if value is not None and np.shape(value) not in ((), shared, (atoms, *shared)):
                raise InputError(
                    f"{label} has shape {np.shape(value)}; with {atoms} atoms it must be "
                    f"{shared} or {(atoms, *shared)}."
                )
            if np.iscomplexobj(value) and np.dtype(dtype).kind != "c":
                raise InputError(f"{label} is complex, but the data are real.")

    @property
    def uniform(self) -> bool:
        shared = len(self._shared_shape())
        return not self.per_atom and all(
            np.ndim(getattr(self, name)) <= shared for name in self.parameters
        )

    def part(self, atoms: Any) -> Self:
        values = {name: np.asarray(getattr(self, name)) for name in self.parameters}
        shared = len(self._shared_shape())
        cut: Any = {name: value[atoms] for name, value in values.items() if value.ndim > shared}
        return replace(self, **cut) if cut else self

    def joined(self, statistics: Sequence[Array]) -> Array:
        return np.concatenate(statistics, 1)

    def _for_each_atom(self, name: str, atoms: int, dtype: DTypeLike) -> Array:
        return np.full((atoms, *self._shared_shape()), self._known(name), dtype)

    def _pooled(self, values: Array) -> Array:
        return values if self.per_atom else values.mean(0)

    def _ratio(self, name: str, top: Array, bottom: Array, borrowed: Any = _BORROWED_USES) -> Array:
        """The estimate top / bottom, for each atom or for all; or the value that was given."""
        if not self.learns(name):
            return np.asarray(getattr(self, name))
        shared = top.sum(0) / np.maximum(bottom.sum(0), 1e-300)
        return (top + borrowed * shared) / (bottom + borrowed) if self.per_atom else shared

    def _shares(self, name: str, count: Array, samples: Array) -> Array:
        mean_share = max(count.sum() / samples.sum(), 1e-9)
        return self._ratio(name, count, samples, 1 / mean_share)

    def _moments(self, mean_name: str, var_name: str, statistics: Array) -> tuple[Array, Array]:
        count, first, second = statistics[0].real, statistics[1], statistics[2].real
        mean = self._ratio(mean_name, first, count)
        scatter = second - 2 * (mean.conj() * first).real + count * squared(mean)
        return mean, self._ratio(var_name, np.maximum(scatter, 0), count)
