"""Output that tells only which interval z, with its noise, fell in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array
from daskamp.channels.noisy import Noisy
from daskamp.errors import InputError
from daskamp.truncated import by_parts, truncated


@dataclass(frozen=True, eq=False)
class Quantised(Noisy):
    """z + noise of variance `var` was rounded to a multiple of `step`, or cut at `thresholds`.

    With thresholds, y is any value in the same interval, which includes its upper end. The default
    is one bit, with a threshold at zero: y is ±1, or 0 and 1. Complex parts are cut separately.
    """

    parameters = ("var", "step", "thresholds")
    step: float | None = None
    thresholds: ArrayLike | None = None
    var: float | None = None

    def __post_init__(self) -> None:
        self._one_variance()
        self._require("step", "one positive number", lambda step: (step > 0) & (step.ndim == 0))
        rising = lambda cuts: cuts.ndim == 1 and cuts.size and (np.diff(cuts) > 0).all()  # noqa: E731
        self._require("thresholds", "a list of rising numbers", lambda cuts: bool(rising(cuts)))
        if self.step is not None and self.thresholds is not None:
            raise InputError("Quantised takes a step or thresholds, not both.")

    def learns(self, name: str) -> bool:
        return name == "var" and super().learns(name)

    @property
    def shifts(self) -> bool:
        return self.step is not None

    @property
    def _edges(self) -> Array:
        return np.r_[-np.inf, 0 if self.thresholds is None else self.thresholds, np.inf]

    def _interval(self, y: Array) -> tuple[Array, Array]:
        if self.step:
            return y - self.step / 2, y + self.step / 2
        cell = np.searchsorted(self._edges, y)
        return self._edges[cell - 1], self._edges[cell]

    def tamed(self, rows: Array) -> Array:
        if self.step or len(self._edges) > 3 or np.iscomplexobj(rows):
            return rows
        return (np.where(rows > self._edges[1], 1, -1) + 0 * rows).astype(rows.dtype)  # keeps NaN

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        def moments(var: Array, p: Array, y: Array) -> tuple[Array, ...]:
            return truncated(p, var, *self._interval(y.astype(float)))[1:]

        total = np.add(p_var, self.noise_var, dtype=float)
        mean, var = by_parts(moments, total, p, y)
        return ((mean - p) / total).astype(p.dtype), ((1 - var / total) / total).astype(
            p.real.dtype
        )

    def sample(self, rng: np.random.Generator, z: Array) -> Array:
        def cut(_: Any, values: Array) -> tuple[Array]:
            if self.step:
                return (self.step * np.round(values / self.step),)
            low, high = self._interval(values)
            ends = (
                np.where(np.isfinite(low), low, high - 2),
                np.where(np.isfinite(high), high, low + 2),
            )
            return (np.mean(ends, 0),)

        return by_parts(cut, 0, super().sample(rng, z))[0]
