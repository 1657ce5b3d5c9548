"""Vector AMP as a method of recovery: after a rotation, or for rows that are already orthogonal."""

from typing import Any

import numpy as np

from daskamp.arrays import Array, real_dtype
from daskamp.channels import GaussianNoise
from daskamp.operators import Operator, rotated
from daskamp.operators.general import Products
from daskamp.solvers.gaps import Gaps, rotate
from daskamp.solvers.recovery.amp import Gamp
from daskamp.solvers.recovery.method import Beliefs, Sensing
from daskamp.solvers.tile import Tile


class Unitary(Gamp):
    name, orthogonal = "unitary", True

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not isinstance(beliefs.channel, GaussianNoise):
            return "its rotation needs the channel GaussianNoise"
        return None if sensing.phi.writable else "it needs a dense phi"

    def _scaled(self) -> tuple[Array, Operator]:
        self.basis, operator = rotated(self.phi.unit_dense)
        return self.phi.lengths, operator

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


class VectorAmp(Gamp):
    """For an operator such as a subsampled transform, which is too large to decompose."""

    name, orthogonal = "vamp", True

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not isinstance(beliefs.channel, GaussianNoise) or sensing.phi_var is not None:
            return "it needs the channel GaussianNoise, and takes no phi_var"
        if not sensing.phi.row_power:
            return "it needs the rows of phi to be orthogonal and of one length"
        return "it does not seek a mode" if beliefs.prior.is_mode else None

    def _scaled(self) -> tuple[Array, Operator]:
        """By one factor: one for each column would spoil the rows."""
        (features, atoms), real = self.phi.shape, real_dtype(self.phi.dtype)
        lengths = np.full(atoms, (self.phi.row_power * features / atoms) ** 0.5, real)
        power = np.full(features, atoms / features)
        return lengths, Products(self.phi, 1 / lengths[:, None], power)
