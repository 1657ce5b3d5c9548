"""The contract that every channel meets."""

from abc import ABC, abstractmethod

from daskamp.arrays import Array, Posterior, squared
from daskamp.lanes import Lanes
from daskamp.parameters import Parametric


class Channel(Parametric, ABC):
    """Only `posterior` is required, and plain NumPy will do. Arrays are (features, samples)."""

    @abstractmethod
    def posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        """The posterior of z = Φx, given y and a Gaussian belief with mean p."""

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        """The scaled residual s and its precision μs."""
        mean, var = self.posterior(p, p_var, y)
        return (mean - p) / p_var, (1 - var / p_var) / p_var

    def advance(self, y: Array, z: Array, s: Array, power: Array, lanes: Lanes) -> None:
        """Move s, in place, towards the output at p = z - μp · s, where μp = power · x_var.

        Fills `lanes.s_precision` and `lanes.s_energy`. Override it only to fuse the passes.
        """
        p_var = power[:, None] * lanes.x_var
        new, s_var = self.output(z - p_var * s, p_var, y)
        s += lanes.damping * (new - s)
        lanes.s_precision[:] = power @ s_var
        lanes.s_energy[:] = power @ squared(s)
