"""GAMP through any operator, and unitary AMP: the one recursion, as methods of recovery."""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from daskamp.arrays import Array, Posterior, energy, squared, zero_filled
from daskamp.channels import GaussianNoise
from daskamp.operators import Operator, rotated
from daskamp.operators.general import Phi
from daskamp.priors.scaled import Scaled
from daskamp.solvers.gaps import Gaps, rotate
from daskamp.solvers.recovery.method import (
    Beliefs,
    Lesson,
    Method,
    Outcome,
    Sensing,
    laid_flat,
    lowest,
    seen_share,
)
from daskamp.solvers.recursion import Recursion, Tile, variance_correction

_TOLERANCE = 0.15
_STEPS = (
    200,
    1000,
)  # a short sample that is still moving is stuck; a long one may be in a bottleneck
_SHORT = 1024  # atoms, up to which laying a sample flat costs more than it saves
_FAILED = 10  # r_noise over r_var


class Gamp(Method):
    name, rotates = "gamp", False

    def __init__(self, sensing: Sensing) -> None:
        super().__init__(sensing)
        self.lengths, self.operator = self.phi.lengths[:, None], self._operator()

    def _operator(self) -> Operator:
        return self.phi.unit

    @cached_property
    def first_damping(self) -> float:
        """What the largest singular value allows, beside that of a Gaussian matrix."""
        if self.sensing.damping or self.rotates:
            return self.sensing.damping or 1.0
        features, atoms = self.phi.shape
        excess = self.phi.dominant[1] / (1 + (atoms / features) ** 0.5) ** 2
        return 1.0 if excess < 1.1 else max(float(0.8 / excess**0.5), 0.02)

    @property
    def flops(self) -> float:
        return 60.0 * (self.phi.nonzeros if self.phi.explicit else 100 * max(self.phi.shape))

    def _seen(self, y: Array) -> tuple[Array, Gaps | None]:
        return np.ascontiguousarray(y), None

    def _run(self, recursion: Recursion, y: Array, beliefs: Beliefs) -> Tile:
        seen, gaps = self._seen(y)
        return recursion.run(seen, self._start(seen, beliefs), gaps=gaps)

    def _blur(self, x: Array, x_var: Array) -> Any:
        return self.sensing.blur((squared(x) + x_var) / self.lengths**2)

    def _further_noise(self, tile: Tile) -> Any:
        blur = 0 if self.sensing.phi_var is None else self._blur(tile.x, tile.lanes.x_var)
        return blur + tile.lanes.gap_var

    def _recursion(self, beliefs: Beliefs, samples: int) -> Recursion:
        prior, damping = beliefs.prior, self.sensing.damping
        recursion = Recursion(
            self.operator,
            Scaled(
                laid_flat(prior, samples) if len(self.lengths) > _SHORT else prior, self.phi.lengths
            ),
            beliefs.channel,
            self.sensing.max_iter
            or int(np.clip(2 * len(self.lengths) - 100, *_STEPS) / self.first_damping),
            # A mode is wanted exactly, not within its error bars.
            0.0 if self.sensing.max_iter else 1e-6 if prior.is_mode else _TOLERANCE,
            blur=None if self.sensing.phi_var is None else self._blur,
        )
        if (
            prior.is_mode
        ):  # its threshold follows the measured noise, or for the lasso the predicted
            excess = (1e-30, 1e30) if prior.learns("scale") else (1.0, 1.0)
            recursion = replace(recursion, excess=excess)
        first = float(self.first_damping)
        # A mode has no fixed point until its support is right, and braking would only delay that.
        heaviest = first if damping else first * 0.8 if prior.is_mode else min(first, 0.1)
        return replace(recursion, damping=(first, heaviest))

    def _start(self, y: Array, beliefs: Beliefs) -> Posterior:
        mean, var = laid_flat(beliefs.prior, 1).moments(len(self.lengths), y.dtype)
        x = np.empty((len(mean), y.shape[1]), y.dtype)
        x[:] = column = (mean * self.lengths).astype(y.dtype)
        if not isinstance(beliefs.channel, GaussianNoise) and not beliefs.prior.is_mode:
            return Posterior(x, np.mean(var * self.lengths**2))
        # Samples may differ in size, which each one tells.
        self.operator.forward(column, z := np.empty_like(y, shape=(len(y), 1)))
        return Posterior(x, energy(zero_filled(y - z), 0) / len(x) / seen_share(y))

    def _channel_statistics(
        self, y: Array, beliefs: Beliefs, tile: Tile, p: Array, p_var: Array
    ) -> Array:
        return beliefs.channel.statistics(p, p_var, tile.y)

    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        weight = np.ones(y.shape[1], self.lengths.dtype)
        recursion = self._recursion(beliefs, len(weight))
        tile = self._run(replace(recursion, steps=0), y, beliefs)
        while True:
            recursion, lanes = self._recursion(beliefs, len(weight)), tile.lanes
            prior = recursion.prior.statistics(recursion.observed(tile), lanes.r_noise, weight)
            heaviest = self.sensing.damping or 0.3 * self.first_damping
            recursion = replace(recursion, tolerance=-1.0, damping=(1.0, heaviest))
            for _ in range(
                min(int(self.first_damping**-2), 30) - 1
            ):  # the parameters must not outrun the codes
                recursion.step(tile)
            s = tile.s.copy()
            z = recursion.step(tile)
            onsager = self.operator.power[:, None] * lanes.x_var
            p_var = onsager + self._further_noise(tile)
            # A few samples that swing would pass for much noise in all of them.
            calm = np.flatnonzero(~lanes.stuck | (lanes.stuck.mean() > 0.5))
            given, p, p_var = (part.take(calm, 1) for part in (y, z - onsager * s, p_var))
            channel = self._channel_statistics(given, beliefs, tile.take(calm), p, p_var)
            beliefs = yield Lesson(prior, channel, float(np.median(lanes.r_noise)), lowest(onsager))

    def solve(self, y: Array, beliefs: Beliefs) -> Outcome:
        tile = self._run(recursion := self._recursion(beliefs, y.shape[1]), y, beliefs)
        if not (self.sensing.damping or self.sensing.max_iter or beliefs.prior.is_mode):
            recursion.retry(tile)
        lanes = tile.lanes
        var = recursion.prior.posterior(recursion.observed(tile), lanes.r_noise).var
        var *= variance_correction(lanes.r_var, lanes.r_noise, self.rotates * lanes.x_var)
        swinging = (
            (lanes.damping > 0)
            & ~(lanes.move < lanes.var_sum + lanes.r_noise)
            & (not self.sensing.max_iter)
        )
        wrong = ~(lanes.s_energy <= _FAILED * lanes.s_precision) & (not beliefs.prior.is_mode)
        tile.x *= 1 / self.lengths
        var *= 1 / self.lengths**2
        return Outcome(tile.x, var, swinging | wrong)


def _across(direction: Array, y: Array) -> Array:
    return y - direction @ (direction.conj().T @ y)


class Deflated(Gamp):
    """GAMP without the one direction that dwarfs the rest, as the mean of a 0/1 operator does."""

    def __init__(self, sensing: Sensing) -> None:
        self.direction = sensing.phi.dominant[0]
        size, dtype, step = (
            len(self.direction),
            self.direction.dtype,
            partial(_across, self.direction),
        )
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


class Unitary(Gamp):
    name, rotates = "unitary", True

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not isinstance(beliefs.channel, GaussianNoise):
            return "its rotation needs the channel GaussianNoise"
        return None if sensing.phi.writable else "it needs a dense phi"

    def _operator(self) -> Operator:
        self.basis, operator = rotated(self.phi.unit_dense)
        return operator

    def _seen(self, y: Array) -> tuple[Array, Gaps | None]:
        return rotate(self.basis, y)

    def _blur(self, x: Array, x_var: Array) -> Any:
        """The rotation spreads it evenly."""
        return super()._blur(x, x_var).mean(0)

    def _channel_statistics(
        self, y: Array, beliefs: Beliefs, tile: Tile, p: Array, p_var: Array
    ) -> Array:
        inside = beliefs.channel.statistics(p, p_var, tile.y)
        if len(y) == len(p):
            return inside
        # Outside the span of a tall Φ there is only noise.
        rest = (tile.gaps.filled if tile.gaps else y) - self.basis @ tile.y
        blur = self._further_noise(tile)
        outside = beliefs.channel.statistics(0 * rest, 0 * rest.real + blur, rest)
        outside[1:] *= 1 - len(p) / len(y)
        return np.hstack([inside, outside])
