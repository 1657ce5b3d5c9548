"""Additive white Gaussian noise."""

from dataclasses import dataclass
from typing import Any

from daskamp.arrays import Array
from daskamp.channels.noisy import Additive
from daskamp.compiled import abs2, kernel
from daskamp.lanes import Lanes


@dataclass(frozen=True, eq=False)
class GaussianNoise(Additive):
    """y = z + noise of variance `var`, which is learned if it is None."""

    parameters = ("var",)
    _stride = 4.0
    var: float | None = None

    def __post_init__(self) -> None:
        self._one_variance()

    @property
    def noise_var(self) -> float:
        return float(self._known("var"))

    def advance(self, y: Array, z: Array, s: Array, power: Array, lanes: Lanes) -> None:
        noise, sums = lanes.gap_var + self.noise_var, (lanes.s_precision, lanes.s_energy)
        _advance(y, z, s, power, noise, lanes.x_var, lanes.onsager, lanes.damping, *sums)


@kernel
def _advance(
    y: Any, z: Any, s: Any, power: Any, noise: Any, x_var: Any, onsager: Any, damping: Any,
    precision: Any, energy: Any,
) -> None:  # fmt: skip
    precision[:] = 0
    energy[:] = 0
    for i in range(y.shape[0]):
        row_power = power[i]
        for t in range(y.shape[1]):
            old, s_var = s[i, t], power.dtype.type(1) / (row_power * x_var[t] + noise[t])
            p = z[i, t] - row_power * onsager[t] * old
            new = old + damping[t] * (s_var * (y[i, t] - p) - old)
            s[i, t] = new
            precision[t] += row_power * s_var
            energy[t] += row_power * abs2(new)
