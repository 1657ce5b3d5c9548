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
    var: float | None = None

    def __post_init__(self) -> None:
        self._one_variance()

    @property
    def noise_var(self) -> float:
        return float(self._known("var"))

    def advance(self, y: Array, z: Array, s: Array, power: Array, lanes: Lanes) -> None:
        noise = lanes.gap_var + self.noise_var
        _advance(
            y, z, s, power, noise, lanes.x_var, lanes.damping, lanes.s_precision, lanes.s_energy
        )


@kernel
def _advance(
    y: Any, z: Any, s: Any, power: Any, noise: Any, x_var: Any, damping: Any,
    precision: Any, energy: Any,
) -> None:  # fmt: skip
    precision[:] = 0
    energy[:] = 0
    for i in range(y.shape[0]):
        row_power = power[i]
        for t in range(y.shape[1]):
            p_var, old = row_power * x_var[t], s[i, t]
            s_var = power.dtype.type(1) / (p_var + noise[t])
            new = old + damping[t] * (s_var * (y[i, t] - z[i, t] + p_var * old) - old)
            s[i, t] = new
            precision[t] += row_power * s_var
            energy[t] += row_power * abs2(new)
