"""The recursion as a method of recovery: GAMP, through any operator."""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from daskamp.arrays import Array, energy, seen_share, squared, zero_filled
from daskamp.channels import GaussianNoise
from daskamp.channels.noisy import Additive
from daskamp.operators import Operator
from daskamp.operators.general import Phi
from daskamp.priors.scaled import Scaled
from daskamp.solvers.gaps import Gaps
from daskamp.solvers.recovery.method import (
    Beliefs,
    Lesson,
    Method,
    Outcome,
    Sensing,
    laid_flat,
    lowest,
    middle,
)
from daskamp.solvers.recursion import Recursion, variance_correction
from daskamp.solvers.retrying import retry
from daskamp.solvers.tile import Tile

_TOLERANCE, _VECTOR_TOLERANCE = 0.15, 0.45  # vector AMP ends half a step further on
# A short sample that is still moving is stuck; a long one may be in a bottleneck.
_STEPS = 200, 1000
_SHORT = 1024  # atoms, up to which laying a sample flat costs more than it saves
_STEPS_A_LESSON = 6
_FAILED = 10  # r_noise over r_var


class Gamp(Method):
    name, orthogonal = "gamp", False  # whether the rows are, which vector AMP needs

    def __init__(self, sensing: Sensing) -> None:
        super().__init__(sensing)
        lengths, self.operator = self._scaled()
        self.lengths = lengths[:, None]

    def _scaled(self) -> tuple[Array, Operator]:
        """Lengths for the columns, and Φ without them."""
        return self.phi.lengths, self.phi.unit

    @cached_property
    def first_damping(self) -> float:
        """What the largest singular value allows, beside that of a Gaussian matrix."""
        if self.sensing.damping or self.orthogonal:
            return self.sensing.damping or 1.0
        features, atoms = self.phi.shape
        excess = self.phi.dominant[1] / (1 + (atoms / features) ** 0.5) ** 2
        return 1.0 if excess < 1.1 else max(float(0.8 / excess**0.5), 0.02)

    @property
    def flops(self) -> float:
        return 60.0 * (self.phi.nonzeros if self.phi.explicit else 100 * max(self.phi.shape))

    def _seen(self, y: Array) -> tuple[Array, Gaps | None]:
        return np.ascontiguousarray(y), None

    def _blur(self, x: Array, x_var: Array) -> Any:
        return self.sensing.blur((squared(x) + x_var) / self.lengths**2)

    def _further_noise(self, tile: Tile) -> Any:
        blur = 0 if self.sensing.phi_var is None else self._blur(tile.x, tile.lanes.x_var)
        return blur + tile.lanes.gap_var

    def _recursion(self, beliefs: Beliefs, samples: int) -> Recursion:
        (prior, channel), sensing, first = beliefs, self.sensing, float(self.first_damping)
        tolerance, heaviest = _VECTOR_TOLERANCE if self.orthogonal else _TOLERANCE, min(first, 0.1)
        settings: Any = {"tolerance": tolerance, "vector": self.orthogonal}
        if prior.is_mode:
            # It is wanted exactly. Its threshold follows the measured noise, or for the lasso the
            # predicted. It has no fixed point until its support is right, which braking delays.
            excess = (1e-30, 1e30) if prior.learns("scale") else (1.0, 1.0)
            settings, heaviest = {"tolerance": 1e-6, "excess": excess}, 0.8 * first
        if sensing.max_iter:
            settings["tolerance"] = 0.0
        prior = laid_flat(prior, samples) if len(self.lengths) > _SHORT else prior
        steps = min(max(2 * len(self.lengths) - 100, _STEPS[0]), _STEPS[1])
        return Recursion(
            self.operator,
            Scaled(prior, self.lengths[:, 0]),
            channel,
            sensing.max_iter or int(steps / first),
            damping=(first, first if sensing.damping else heaviest),
            blur=None if sensing.phi_var is None else self._blur,
            **settings,
        )

    def _started(self, y: Array, beliefs: Beliefs) -> Tile:
        mean, var = laid_flat(beliefs.prior, 1).moments(len(self.lengths), y.dtype)
        mean = (mean * self.lengths).astype(y.dtype)
        seen, gaps = self._seen(y)
        start: Any = None
        if not (isinstance(channel := beliefs.channel, GaussianNoise) or beliefs.prior.is_mode):
            start = np.mean(var * self.lengths**2)
            if channel.shifts and not (isinstance(channel, Additive) or self.sensing.max_iter):
                # Started smaller than it is, a large sample would pass for outliers.
                start = np.maximum(start, energy(zero_filled(y), 0) / len(mean) / seen_share(y))
        return self._recursion(beliefs, y.shape[1]).started(seen, None, gaps, mean, start)

    def _channel_statistics(
        self, y: Array, beliefs: Beliefs, tile: Tile, p: Array, p_var: Array
    ) -> Array:
        return beliefs.channel.statistics(p, p_var, tile.y)

    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        weight, power = np.ones(y.shape[1], self.lengths.dtype), self.operator.power[:, None]
        tile, heaviest = self._started(y, beliefs), self.sensing.damping or 0.3 * self.first_damping
        # The parameters must not outrun the codes, and updating them costs as much as a few steps.
        lanes, steps = tile.lanes, min(max(int(self.first_damping**-2), _STEPS_A_LESSON), 30)
        while True:
            recursion = self._recursion(beliefs, len(weight))
            recursion = replace(recursion, damping=(1.0, heaviest))
            self._revive(tile)
            recursion.advance(tile, steps - 1)
            prior = recursion.prior.statistics(recursion.observed(tile), lanes.r_noise, weight)
            s = tile.s.copy()
            p = recursion.advance(tile, 1) - power * lanes.onsager * s
            p_var, part, given = power * lanes.x_var + self._further_noise(tile), tile, y
            # A few samples that swing would pass for much noise in all of them.
            if 0 < np.count_nonzero(stuck := lanes.stuck) <= len(stuck) / 2:
                part = tile.take(calm := np.flatnonzero(~stuck))
                given, p, p_var = (whole.take(calm, 1) for whole in (y, p, p_var))
            beliefs = yield Lesson(
                prior,
                self._channel_statistics(given, beliefs, part, p, p_var),
                middle(lanes.r_noise),
                lowest(power) * middle(lanes.x_var),
                middle(lanes.freedom) / len(tile.x),
                not lanes.damping.any(),
                partial(self._finished, tile),
            )

    def _revive(self, tile: Tile) -> None:
        """Under new beliefs, a sample that had converged must move again."""
        at_rest = tile.lanes.damping == 0
        tile.lanes.damping[at_rest], tile.lanes.steps[at_rest] = self.first_damping, 0

    def solve(self, y: Array, beliefs: Beliefs) -> Outcome:
        return self._finished(self._started(y, beliefs), beliefs)

    def _finished(self, tile: Tile, beliefs: Beliefs) -> Outcome:
        recursion = self._recursion(beliefs, tile.y.shape[1])
        self._revive(tile)
        recursion.advance(tile, recursion.steps)
        lanes, exact, counted = tile.lanes, beliefs.prior.is_mode, bool(self.sensing.max_iter)
        if not (self.sensing.damping or counted or exact):
            retry(recursion, tile)
        # Vector AMP's prediction is exact, so a measurement within chance of it only adds error.
        chance = (1 + 4 * (2 / len(tile.y)) ** 0.5) * recursion.vector
        r_noise = np.where(lanes.r_noise < chance * lanes.r_var, lanes.r_var, lanes.r_noise)
        mean, var = recursion.prior.posterior(recursion.observed(tile), r_noise)
        # That last, undamped step would undo what damping saved of a sample that still moves.
        if recursion.vector:
            moving = np.flatnonzero(lanes.damping)
            mean[:, moving] = tile.x[:, moving]
        else:
            mean = tile.x
        var *= variance_correction(lanes.r_var, r_noise, self.orthogonal * lanes.onsager)
        swinging = (lanes.damping > 0) & ~(lanes.move < lanes.var_sum + lanes.r_noise)
        wrong = ~(lanes.s_energy <= _FAILED * lanes.s_precision)
        mean *= 1 / self.lengths
        var *= 1 / self.lengths**2
        failed = (swinging & (not counted)) | (wrong & (not exact))
        return Outcome(mean, var, failed, lanes.freedom)


def _across(direction: Array, y: Array) -> Array:
    return y - direction @ (direction.conj().T @ y)


class Deflated(Gamp):
    """GAMP without the one direction that dwarfs the rest, as the mean of a 0/1 operator does."""

    def __init__(self, sensing: Sensing) -> None:
        self.direction = sensing.phi.dominant[0]
        size = len(self.direction)
        dtype = self.direction.dtype
        step = partial(_across, self.direction)
        across = LinearOperator((size, size), step, step, step, dtype, step)
        super().__init__(
            replace(sensing, phi=Phi(across @ aslinearoperator(sensing.phi.given), dtype))
        )

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        white = isinstance(beliefs.channel, GaussianNoise) and not sensing.gaps
        return None if white else "it needs the channel GaussianNoise, and no missing entry"

    def _seen(self, y: Array) -> tuple[Array, None]:
        return _across(self.direction, y), None
