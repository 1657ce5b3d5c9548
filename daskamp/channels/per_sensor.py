"""Gaussian noise whose level differs from sensor to sensor."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array
from daskamp.channels.noisy import Additive
from daskamp.errors import InputError

_BORROWED = 2  # the samples' worth by which a sensor's level leans on the typical one


@dataclass(frozen=True, eq=False)
class SensorNoise(Additive):
    """y = z + noise of variance `var[i]` at sensor i. If None, it is learned from many samples."""

    parameters = ("var",)
    var: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._require(
            "var", "positive numbers, one a sensor", lambda var: (var > 0) & (var.ndim <= 1)
        )

    def check(self, features: int) -> None:
        if np.shape(self.var) not in ((), (features,)):  # type: ignore[arg-type]
            raise InputError(
                f"SensorNoise: var has {np.size(self._known('var'))} values, not {features}."
            )

    def part(self, features: Any) -> Self:
        var = np.asarray(self._known("var"))
        return replace(self, var=var[features]) if var.ndim else self

    def updated(self, statistics: Array, least_noise: float) -> Self:
        energy, precision, samples = statistics
        own = self._known("var") * self._factor(energy, precision)
        var = (samples * own + _BORROWED * np.median(own)) / (samples + _BORROWED)
        return self.with_estimates(var=np.maximum(var, least_noise))
