"""Generalised AMP on one tile of samples, with one variance a sample.

With the rows of Φ made orthogonal (`operators.rotated`) it is unitary AMP. Every sample is damped
and stopped on its own, so its answer does not depend on its neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskamp.arrays import Array, Posterior, energy, zero_filled
from daskamp.channels import Channel
from daskamp.compiled import kernel
from daskamp.lanes import Lanes
from daskamp.operators import Operator
from daskamp.priors import Prior
from daskamp.solvers.gaps import Gaps

_LANE_GROUP = 32  # tiles shrink to multiples of this, which keeps the passes vectorised


def variance_correction(r_var: Array, r_noise: Array, rotated_x_var: Array | float) -> Array:
    """For each sample, the factor from the prior's posterior variance to the error of its codes.

    Unitary AMP's r_var exceeds the exact one, that of expectation propagation, by x_var. And a
    sample that is stuck fits part of its error, which s therefore does not show.
    """
    return np.maximum(1 - rotated_x_var / r_var, 0.3) * np.clip(r_noise / r_var / 1.3, 1, 80) ** 0.5


@dataclass
class Tile:
    """The state of some samples, one a column."""

    y: Array
    x: Array
    s: Array
    lanes: Lanes
    free: Array | None = None  # the entries of x that are not known to be zero; None for all
    gaps: Gaps | None = None  # if y is rotated, and stands in for samples with missing entries
    holed: bool = False  # whether y itself holds NaN

    def take(self, columns: Array) -> "Tile":
        y, x, s, table = (
            part.take(columns, 1, mode="clip")
            for part in (self.y, self.x, self.s, self.lanes.table)
        )
        free = None if self.free is None else self.free.take(columns, 1)
        return Tile(y, x, s, Lanes(table), free, self.gaps and self.gaps.take(columns), self.holed)

    def put(self, columns: Array, part: "Tile") -> None:
        _put(self.x, columns, part.x)
        _put(self.s, columns, part.s)
        _put(self.lanes.table, columns, part.lanes.table)
        if self.gaps and part.gaps:
            _put(self.y, columns, part.y)
            _put(self.gaps.filled, columns, part.gaps.filled)


@dataclass(frozen=True)
class Recursion:
    """A sample stops after `steps`, or when its squared move is `tolerance` of its variance."""

    operator: Operator
    prior: Prior
    channel: Channel
    steps: int
    tolerance: float
    damping: tuple[float, float] = (1.0, 0.1)  # at first, and the heaviest that swings lead to
    excess: tuple[float, float] = (0.8, 1e30)  # the least and the most of r_noise over r_var
    blur: Callable[[Array, Array], Array] | None = None  # from x and x_var, if Φ is uncertain

    def run(
        self, y: Array, start: Posterior | None = None, free: Array | None = None,
        gaps: Gaps | None = None,
    ) -> Tile:  # fmt: skip
        """`start` holds codes to start from, which are overwritten, and their variances."""
        power, samples = self.operator.power, y.shape[1]
        z, whole = np.zeros_like(y), zero_filled(y)
        if start is None:
            x = np.zeros((self.operator.shape[1], samples), y.dtype)
            x_var = energy(whole, 0) / power.sum()
        else:
            x, x_var = start
            if free is not None:
                x *= free
            self.operator.forward(x, z)
        tile = Tile(y, x, np.zeros_like(y), Lanes.zeros(samples, power.dtype), free, gaps)
        tile.holed = whole is not y
        if gaps:
            tile.lanes.gap_var[:], tile.lanes.gap_odds[:] = gaps.first_var, gaps.odds
        tile.lanes.damping[:], tile.lanes.x_var[:] = 1, x_var
        self._output_half(tile, z)
        tile.lanes.damping[:] = self.damping[0]
        self._iterate(tile, z, np.empty_like(x), self.steps)
        return tile

    def step(self, tile: Tile) -> Array:
        """One more step of a run, perhaps under other parameters. Returns Φx."""
        z = np.empty_like(tile.y)
        self._iterate(tile, z, np.empty_like(tile.x), 1)
        return z

    def retry(self, tile: Tile) -> None:
        """Run the samples that are stuck again, and keep those that come free.

        Measuring r_noise steadies most samples, but lets a few excuse a wrong choice of atoms.
        """
        failed = np.flatnonzero(tile.lanes.stuck)
        if len(failed):
            part = tile.take(failed)
            gaps = part.gaps and part.gaps.restarted()
            with np.errstate(all="ignore"):
                again = replace(self, damping=(0.7, 0.5), excess=(0.8, 2.0)).run(
                    gaps.rotated() if gaps else part.y, None, part.free, gaps
                )
                lanes = again.lanes
                lanes.r_noise[:] = lanes.r_var * np.maximum(lanes.s_energy / lanes.s_precision, 0.8)
            better = np.flatnonzero(~lanes.stuck & (lanes.r_noise < part.lanes.r_noise))
            tile.put(failed[better], again.take(better))

    def observed(self, tile: Tile) -> Array:
        """r: the codes, seen through Gaussian noise of variance `lanes.r_noise`."""
        r = np.empty_like(tile.x)
        self.operator.adjoint(tile.s * tile.lanes.r_var, r)
        return np.add(r, tile.x, out=r)

    def _iterate(self, tile: Tile, z: Array, back: Array, steps: int) -> None:
        for steps_left in reversed(range(steps)):
            self.operator.adjoint(tile.s, back)
            if tile.free is None:
                self.prior.advance(tile.x, back, tile.lanes)
            else:
                self.prior.advance_some(tile.x, back, tile.lanes, tile.free)
            _follow_codes(len(tile.x), tile.lanes.table)
            self.operator.forward(tile.x, z)
            moving = self._output_half(tile, z)
            if not moving:
                return
            width = -(-moving // _LANE_GROUP) * _LANE_GROUP
            if steps_left > 1 and 2 * width <= z.shape[1]:
                columns = np.argsort(tile.lanes.damping == 0, kind="stable")[:width]
                rest = tile.take(columns)
                self._iterate(rest, _narrowed(z, width), _narrowed(back, width), steps_left)
                tile.put(columns, rest)
                return

    def _output_half(self, tile: Tile, z: Array) -> int:
        arguments = tile.y, z, tile.s, self.operator.power, tile.lanes
        blur = self.blur(tile.x, tile.lanes.x_var) if self.blur else 0
        if tile.gaps:
            tile.gaps.refill(*arguments[:4], self.channel.noise_var + blur, tile.lanes)
        if self.blur or tile.holed:
            self.channel.advance_blurred(*arguments, blur)
        else:
            self.channel.advance(*arguments)
        limits = self.tolerance, self.damping[1], self.excess
        return _follow_residuals(len(tile.x), len(tile.y), *limits, tile.lanes.table)


def _narrowed(buffer: Array, width: int) -> Array:
    return buffer.reshape(-1)[: len(buffer) * width].reshape(-1, width)


@kernel
def _put(whole: Any, columns: Any, part: Any) -> None:
    for row in range(len(whole)):
        for t in range(len(columns)):
            whole[row, columns[t]] = part[row, t]


@kernel
def _follow_codes(atoms: int, table: Any) -> None:
    damping, x_var, r_var, r_noise, _, _, var_sum, _, _, steps, _, _ = table
    for t in range(table.shape[1]):
        # The slope of the prior's estimate, which the Onsager term needs, is μx / r_noise.
        new = var_sum[t] / atoms * (r_var[t] / r_noise[t])
        x_var[t] += damping[t] * (new - x_var[t])
        steps[t] += damping[t] > 0


@kernel
def _follow_residuals(
    atoms: int, features: int, tolerance: float, heaviest: float, excess: Any, table: Any
) -> int:
    """Set the variance of r, damp the samples that swing, and count those still moving."""
    damping, x_var, r_var, r_noise, s_precision, s_energy, var_sum, move, last_move = table[:9]
    steps, gap_odds, moving = table[9], table[11], 0
    for t in range(table.shape[1]):
        r_var[t] = atoms / s_precision[t]
        r_noise[t] = r_var[t] * min(max(s_energy[t] / s_precision[t], excess[0]), excess[1])
        # While a sample's variance dwarfs the noise, a small move means slow progress, not the end.
        noise_share = max(1 - (1 + gap_odds[t]) * x_var[t] * s_precision[t] / features, 0.2)
        doubt = var_sum[t] + 1e-2 * r_noise[t]  # an alphabet's variances may all be zero
        # Codes that are all still under a falling threshold have not begun to move.
        begun = steps[t] >= 2 and (var_sum[t] > 0 or noise_share > 0.99)
        if begun and damping[t] ** 2 * move[t] <= tolerance * noise_share**4 * doubt:
            damping[t] = 0
        elif steps[t] >= 2 and move[t] > last_move[t]:
            brake = 0.5 if move[t] > 3 * last_move[t] else 0.88
            damping[t] = min(damping[t], max(brake * damping[t], heaviest))
        last_move[t] = move[t]
        moving += damping[t] > 0
    return moving
