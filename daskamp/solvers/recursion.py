"""Generalised AMP and vector AMP on one tile of samples, with one variance a sample.

Both must keep a step from seeing its own last error. GAMP takes it out of Φx, by the Onsager term.
Vector AMP takes it out of x, which is exact for any Φ whose rows are orthogonal
(`operators.rotated`). Every sample is damped and stopped on its own, so its answer does not depend
on its neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskamp.arrays import Array, energy, seen_share, zero_filled
from daskamp.channels import Channel
from daskamp.compiled import inlined, kernel
from daskamp.lanes import Lanes
from daskamp.operators import Operator
from daskamp.priors import Prior
from daskamp.solvers.gaps import Gaps
from daskamp.solvers.tile import Tile

_LANE_GROUP = 32  # tiles shrink to multiples of this, which keeps the passes vectorised
_STEEPEST = 0.95  # slope of the prior's estimate; at 1, vector AMP's variance would be infinite


def variance_correction(r_var: Array, r_noise: Array, rotated_onsager: Array | float) -> Array:
    """For each sample, the factor from the prior's posterior variance to the error of its codes.

    On orthogonal rows, GAMP's r_var exceeds vector AMP's by its Onsager variance. And a sample that
    is stuck fits part of its error, which s therefore does not show.
    """
    stuck = np.clip(r_noise / r_var / 1.3, 1, 80) ** 0.5
    return np.maximum(1 - rotated_onsager / r_var, 0.3) * stuck


@dataclass(frozen=True)
class Recursion:
    """A sample stops after `steps`, or when its squared move is `tolerance` of its variance."""

    operator: Operator
    prior: Prior
    channel: Channel
    steps: int
    tolerance: float
    vector: bool = False
    damping: tuple[float, float] = (1.0, 0.1)  # at first, and the heaviest that swings lead to
    excess: tuple[float, float] = (0.8, 1e30)  # the least and the most of r_noise over r_var
    passed: float = 1.0  # the share of an excess in s that is taken to be in r too
    blur: Callable[[Array, Array], Array] | None = None  # from x and x_var, if Φ is uncertain

    def started(
        self, y: Array, free: Array | None = None, gaps: Gaps | None = None,
        mean: Array | None = None, var: Array | None = None,
    ) -> Tile:  # fmt: skip
        """From codes of this `mean`, a column, or zero. By default a sample tells their `var`."""
        power, whole = self.operator.power, zero_filled(y)
        x, z = np.zeros((self.operator.shape[1], y.shape[1]), y.dtype), np.zeros_like(y)
        if mean is not None:
            self.operator.forward(mean, column := np.empty_like(y, shape=(len(y), 1)))
            x[:], z[:] = mean, column
        lanes, r = Lanes.zeros(y.shape[1], power.dtype), x.copy() if self.vector else None
        tile = Tile(y, x, np.zeros_like(y), lanes, r, free, gaps, holed=whole is not y)
        if gaps:
            lanes.gap_var[:], lanes.gap_odds[:] = gaps.first_var, gaps.odds
        left = whole if mean is None else zero_filled(y - z)
        lanes.x_var[:] = energy(left, 0) / power.sum() / seen_share(y) if var is None else var
        lanes.damping[:] = 1
        self._output_half(tile, z)
        lanes.damping[:] = self.damping[0]
        return tile

    def run(self, y: Array, free: Array | None = None, gaps: Gaps | None = None) -> Tile:
        self.advance(tile := self.started(y, free, gaps), self.steps)
        return tile

    def advance(self, tile: Tile, steps: int) -> Array:
        """Up to this many steps more. After a single one, it returns what Φ then gave."""
        self._iterate(tile, z := np.empty_like(tile.y), np.empty_like(tile.x), steps)
        return z

    def observed(self, tile: Tile) -> Array:
        """r: the codes, seen through Gaussian noise of variance `lanes.r_noise`."""
        self.operator.adjoint(tile.s, r := np.empty_like(tile.x))
        _observe(tile.x, tile.x if tile.r is None else tile.r, tile.lanes.lean, tile.lanes.gain, r)
        return r

    def _iterate(self, tile: Tile, z: Array, back: Array, steps: int) -> None:
        x, r, lanes = tile.x, tile.r, tile.lanes
        for steps_left in reversed(range(steps)):
            self.operator.adjoint(tile.s, back)
            if r is not None:
                _advance_r(x, r, lanes.lean, lanes.gain, lanes.damping, back)
            if tile.free is None:
                self.prior.advance(x, back, lanes)
            else:
                self.prior.advance_some(x, back, lanes, tile.free)
            _follow_codes(len(x), self.vector, lanes.table)
            if r is not None:
                _leaning(x, r, lanes.lean, back)
            self.operator.forward(x if r is None else back, z)
            if not (moving := self._output_half(tile, z)):
                return
            width = -(-moving // _LANE_GROUP) * _LANE_GROUP
            if steps_left > 1 and 2 * width <= z.shape[1]:
                columns = np.argsort(lanes.damping == 0, kind="stable")[:width]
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
        limits = self.tolerance, self.damping[1], *self.excess, self.passed
        return _follow_residuals(len(tile.x), len(tile.y), self.vector, *limits, tile.lanes.table)


def _narrowed(buffer: Array, width: int) -> Array:
    return buffer.reshape(-1)[: len(buffer) * width].reshape(-1, width)


@inlined
def _leaned(x: Any, r: Any, lean: Any) -> Any:
    """x without its share of the noise in r."""
    return x + lean * (x - r)


@kernel
def _leaning(x: Any, r: Any, lean: Any, out: Any) -> None:
    for j in range(len(x)):
        for t in range(len(lean)):
            out[j, t] = _leaned(x[j, t], r[j, t], lean[t])


@kernel
def _observe(x: Any, r: Any, lean: Any, gain: Any, back: Any) -> None:
    """From Φᴴs to the next r, in place."""
    for j in range(len(x)):
        for t in range(len(lean)):
            back[j, t] = _leaned(x[j, t], r[j, t], lean[t]) + gain[t] * back[j, t]


@kernel
def _advance_r(x: Any, r: Any, lean: Any, gain: Any, damping: Any, back: Any) -> None:
    """Add the lean to `back`, so that the next r is x + gain · back, and move r towards that."""
    inverse = np.reciprocal(gain)
    for j in range(len(x)):
        for t in range(len(lean)):
            leaned = _leaned(x[j, t], r[j, t], lean[t])
            r[j, t] += damping[t] * (leaned + gain[t] * back[j, t] - r[j, t])
            back[j, t] += inverse[t] * (leaned - x[j, t])


@kernel
def _follow_codes(atoms: int, vector: bool, table: Any) -> None:
    damping, x_var, onsager, lean, _, r_var, r_noise, _, _, var_sum, _, _, steps, _, _ = table
    for t in range(table.shape[1]):
        slope = var_sum[t] / atoms / r_noise[t]  # of the prior's estimate
        if vector:
            odds = min(slope, _STEEPEST) / (1 - min(slope, _STEEPEST))
            lean[t] += damping[t] * (odds - lean[t])
            # A variance that took up all of the excess would hide that a sample is stuck.
            x_var[t] += damping[t] * (odds * min(r_noise[t], 1.5 * r_var[t]) - x_var[t])
        else:
            onsager[t] = x_var[t] = x_var[t] + damping[t] * (slope * r_var[t] - x_var[t])
        steps[t] += damping[t] > 0


@kernel
def _follow_residuals(
    atoms: int, features: int, vector: bool, tolerance: float, heaviest: float, least: float,
    most: float, passed: float, table: Any,
) -> int:  # fmt: skip
    """Set the variance of r, damp the samples that swing, and count those still moving."""
    damping, x_var, _, _, gain, r_var, r_noise, s_precision, s_energy = table[:9]
    (var_sum, move, last_move, steps, _, gap_odds), moving = table[9:], 0
    for t in range(table.shape[1]):
        gain[t] = atoms / s_precision[t]
        r_var[t] = max(gain[t] - vector * x_var[t], 1e-4 * gain[t])  # less would be rounding
        excess = 1 + passed * (s_energy[t] / s_precision[t] - 1)
        r_noise[t] = r_var[t] * min(max(excess, least), most)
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
