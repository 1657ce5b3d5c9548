"""Cut the inputs into the state's blocks, and measure them on the way."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, energy, recorded, squared, zero_filled
from daskamp.solvers.contract import BlockSweep, Intake, Parts, Phase, State, Status, Sums
from daskamp.solvers.gauge import usable_lengths
from daskamp.solvers.pool import least_noise
from daskamp.solvers.stateful.grid import Grid

UNKNOWN = np.inf  # among the known codes; in the state, NaN means a lost block


class Once(Phase):
    name, limit = "read", 1

    def __init__(self, sweep: Intake | BlockSweep) -> None:
        self._sweep, self.sums = sweep, None

    def __getstate__(self) -> dict[str, Any]:
        return {"sums": self.sums}

    def sweep(self) -> Intake | BlockSweep:
        return self._sweep

    def update(self, sums: Any) -> Status:
        self.sums = sums
        return Status(True, 0.0, 0.0)


def once(sweep: Intake | BlockSweep) -> Generator[Phase, bool, Any]:
    yield (phase := Once(sweep))
    return phase.sums


class Data(NamedTuple):
    """Rows of zeros are gaps in the record, and count in none of these."""

    samples: int
    mean: Array
    variance: float  # of an entry
    dead: Array  # which features never vary, and so carry no noise
    alive: float  # the share of the entries that are of other features
    least_noise: float
    basis: Array | None  # in which the state holds them

    def power_about(self, offset: Array) -> float:
        return self.variance + float(squared(self.mean - offset).mean())


@dataclass(frozen=True)
class _Moments(Sums):
    missing: int
    recorded: Parts
    seen: Parts
    first: Parts
    second: Parts


def _take_data(basis: Array | None, state: State, k: int, i: int, rows: Array) -> _Moments:
    state.put("y", i, k, rows.T if basis is None else basis.conj().T @ rows.T)
    wide, used = zero_filled(rows).astype(np.result_type(rows, float)), recorded(rows)
    missing = np.isnan(rows)
    sums = used.sum(keepdims=True), (~missing[used]).sum(0), wide.sum(0), energy(wide, 0)
    return _Moments(int(missing.sum()), *(Parts({i: part}) for part in sums))


def take_data(grid: Grid, basis: Array | None) -> Generator[Phase, bool, Data]:
    """The state holds the samples' coordinates in the basis, unless any entry is missing."""
    block = (grid.samples.step, grid.features.step)
    layout = grid.layout(grid.features, grid.samples)
    sums = yield from once(Intake(partial(_take_data, basis), "data", block, {"y": layout}))
    if sums.missing and basis is not None:
        return (yield from take_data(grid, None))
    samples = max(int(sums.recorded.joined().max()), 1)
    seen = sums.seen.joined()
    mean, square = (part.joined() / np.maximum(seen, 1) for part in (sums.first, sums.second))
    spread = np.maximum(square - squared(mean), 0)
    variance = float(spread.mean() or square.max())
    dead = (spread <= 1e-14 * square) & (seen > 16)
    alive = float(np.average(~dead, weights=seen + 1e-9))
    mean = mean if basis is None else mean @ basis.conj()
    floor = least_noise(variance, grid.dtype)
    return Data(samples, mean.astype(grid.dtype), variance, dead, alive or 1.0, floor, basis)


def _take_atoms(basis: Array | None, state: State, j: int, i: int, atoms: Array) -> Parts:
    state.put("nominal", j, i, atoms if basis is None else atoms @ basis.conj())
    return Parts({j: energy(atoms.astype(np.result_type(atoms, float)), 1)})


def take_atoms(
    grid: Grid, source: str | Array, basis: Array | None
) -> Generator[Phase, bool, Array]:
    """Keep the atoms to start from as "nominal", and return their lengths."""
    layout = grid.layout(grid.atoms, grid.features)
    sums = yield from once(
        Intake(partial(_take_atoms, basis), source, layout.block, {"nominal": layout})
    )
    return usable_lengths(sums.joined()).astype(grid.real)


def _take_variances(state: State, j: int, i: int, var: Array) -> int:
    state.put("nominal_var", j, i, var)
    return 0


def take_variances(grid: Grid) -> Generator[Phase, bool, None]:
    layout = grid.layout(grid.atoms, grid.features, real=True)
    yield from once(Intake(_take_variances, "nominal_var", layout.block, {"nominal_var": layout}))


def _take_pilots(state: State, k: int, j: int, codes: Array) -> int:
    state.put("known", j, k, np.where(np.isnan(codes), UNKNOWN, codes).T)
    return 0


def take_pilots(grid: Grid) -> Generator[Phase, bool, None]:
    block, layout = (grid.samples.step, grid.atoms.step), grid.layout(grid.atoms, grid.samples)
    yield from once(Intake(_take_pilots, "codes", block, {"known": layout}))
