"""Output that tells only which interval z, with its noise, fell in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, as_tile
from daskamp.channels.noisy import Noisy
from daskamp.compiled import kernel
from daskamp.errors import InputError
from daskamp.truncated import between, by_parts

_FAR = 1e20  # stands for infinity, which kernels do not take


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
        return np.r_[-_FAR, 0 if self.thresholds is None else self.thresholds, _FAR]

    def _interval(self, y: Array) -> tuple[Array, Array]:
        if self.step:
            return y - self.step / 2, y + self.step / 2
        edges = self._edges.astype(y.dtype)
        cell = (y > edges[1]) + 1 if len(edges) == 3 else np.searchsorted(edges, y)
        return edges.take(cell - 1, mode="clip"), edges.take(cell, mode="clip")

    def tamed(self, rows: Array) -> Array:
        if self.step or len(self._edges) > 3 or np.iscomplexobj(rows):
            return rows
        return (np.where(rows > self._edges[1], 1, -1) + 0 * rows).astype(rows.dtype)  # keeps NaN

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        def moments(var: Array, p: Array, y: Array) -> tuple[Array, ...]:
            low, high = (end.astype(p.dtype, copy=False) for end in self._interval(y))
            _output(p, var, low, high, found := np.empty((2, *p.shape), p.dtype))
            return tuple(found)

        tile, total = as_tile(p, np.add(p_var, self.noise_var))
        s, s_var = by_parts(
            moments, total, tile, np.broadcast_to(y, np.shape(p)).reshape(tile.shape)
        )
        parts = 1 + np.iscomplexobj(tile)
        return s.reshape(np.shape(p)) / parts, s_var.reshape(np.shape(p)) / parts**2

    def sample(self, rng: np.random.Generator, z: Array) -> Array:
        def cut(_: Any, values: Array) -> tuple[Array]:
            if self.step:
                return (self.step * np.round(values / self.step),)
            low, high = self._interval(values)
            ends = (
                np.where(low > -_FAR, low, high - 2),
                np.where(high < _FAR, high, low + 2),
            )
            return (np.mean(ends, 0),)

        return by_parts(cut, 0, super().sample(rng, z))[0]


@kernel
def _output(p: Any, total: Any, low: Any, high: Any, out: Any) -> None:
    one = p.dtype.type(1)
    for i in range(len(p)):
        var, s, s_var = total[i % len(total)], out[0, i], out[1, i]
        for t in range(p.shape[1]):
            unit = one / np.sqrt(var[t])
            mean, spread = between((low[i, t] - p[i, t]) * unit, (high[i, t] - p[i, t]) * unit)
            s[t], s_var[t] = mean * unit, (one - spread) * unit * unit
