"""A first look at the values, which sets the units that the solver works in."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.channels import Outliers
from daskamp.solvers.completion.entries import Partition
from daskamp.solvers.contract import BlockSweep, Parts, Phase, State, Status, Sums


@dataclass(frozen=True)
class Units:
    centre: Any
    scale: float
    least_noise: float  # in these units: what rounding leaves

    def standard(self, values: Array) -> Array:
        return (values - self.centre) / self.scale


def rescaled(channel: Any, factor: float) -> Any:
    """The channel of values that are `factor` times as large."""
    variances = {name: getattr(channel, name) for name in channel.parameters if "var" in name}
    return replace(channel, **{name: var and var * factor**2 for name, var in variances.items()})


@dataclass(frozen=True)
class _Look(Sums):
    probe: Parts
    moments: Parts  # each block's count, mean and variance


def _look(partition: Partition, state: State, block: int, _: int) -> _Look:
    values = partition.read(state, block).values
    wide = values.astype(np.result_type(values, float))
    moments = np.array([[len(wide)], [wide.mean()], [wide.var()]])
    return _Look(Parts({block: partition.probed(values)}), Parts({block: moments}))


class Survey(Phase):
    name, limit = "survey", 1
    units: Units
    var: float  # of all the values, in those units

    def __init__(self, partition: Partition, channel: Any) -> None:
        self.partition, self.robust = partition, isinstance(channel, Outliers)

    def sweep(self) -> BlockSweep:
        return BlockSweep(partial(_look, self.partition), (self.partition.blocks, 1), 0, {})

    def update(self, sums: _Look) -> Status:
        counts, means, variances = sums.moments.joined()
        centre = np.average(means, weights=counts.real)
        var = typical = np.average(variances.real + squared(means - centre), weights=counts.real)
        if self.robust:
            probe = sums.probe.joined().astype(means.dtype)
            centre = probe[abs(probe - np.median(probe.real)).argmin()]
            typical = (1.5 * np.median(abs(probe - centre))) ** 2 or var
        dtype = self.partition.dtype
        # Values that are all the same differ from their mean by rounding alone.
        scale = float(max(typical**0.5, np.finfo(dtype).eps * abs(centre))) or 1.0
        least = max(1e-13, 300 * float(np.finfo(dtype).eps) ** 2)
        self.units, self.var = Units(dtype.type(centre), scale, least), float(var) / scale**2
        return Status(True, 1.0, var)
