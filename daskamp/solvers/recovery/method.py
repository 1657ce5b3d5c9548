"""What a method of recovery must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel
from daskamp.operators.general import Phi
from daskamp.priors import Prior
from daskamp.priors.flattened import Flattened
from daskamp.solvers.tile import tile_size


class Beliefs(NamedTuple):
    prior: Prior
    channel: Channel


class Lesson(NamedTuple):
    """What a step says of the parameters."""

    prior: Array
    channel: Array
    doubt: float  # the noise in r for a typical sample, at unit columns: lower is better
    hidden: float = 0.0  # the variance of p where it is low, under which noise cannot be seen
    slope: float = np.inf  # of the prior's estimate, over all the codes, if the method knows it
    at_rest: bool = False  # whether every sample has converged under the beliefs that were sent
    finish: Callable[[Beliefs], "Outcome"] | None = None  # solves these samples from where they are


class Outcome(NamedTuple):
    """With a sample in each column."""

    mean: Array
    var: Array
    failed: Array
    freedom: Any = 0  # as in `Lanes`, if the method knows them


@dataclass(frozen=True)
class Sensing:
    """What is given, apart from the prior and the channel."""

    phi: Phi
    phi_var: Any  # None; a number; or a matrix, dense or sparse
    max_iter: int | None
    damping: float | None
    offset: Array | None = None  # that a calibration found
    gaps: bool = False  # whether the samples that were looked at have missing entries
    dead: Array | None = None  # the sensors whose zeros are no measurement

    def readied(self, rows: Array) -> Array:
        """Samples in rows, as the methods take them."""
        if self.dead is not None:
            rows = np.where(self.dead & (rows == 0), np.nan, rows)
        return rows if self.offset is None else rows - self.offset

    def blur(self, second_moments: Array) -> Array | float:
        """The variance that the error of Φ adds to each entry of Φx."""
        if self.phi_var is None:
            return 0.0
        if np.ndim(self.phi_var) == 0:
            return self.phi_var * second_moments.sum(0, keepdims=True)
        return self.phi_var @ second_moments


class Method(ABC):
    """Arrays hold a sample in each column, and are in the user's units."""

    name: ClassVar[str]
    first_noise: ClassVar[float] = 1e-3  # of the samples' power, where learning starts

    def __init__(self, sensing: Sensing) -> None:
        self.sensing, self.phi = sensing, sensing.phi

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        """Why it cannot be used, if it cannot."""
        return None

    @property
    @abstractmethod
    def flops(self) -> float:
        """Roughly, for each sample."""

    @property
    def tile(self) -> int:
        """How many samples to take at once."""
        return tile_size(self.phi.shape, self.phi.dtype)

    @abstractmethod
    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        """Takes one step after another, each under the beliefs that it is sent."""

    @abstractmethod
    def solve(self, y: Array, beliefs: Beliefs) -> Outcome: ...


def middle(values: Array) -> float:
    """A median, in a tenth of NumPy's time."""
    return float(np.sort(values)[len(values) // 2])


def lowest(p_var: Array) -> float:
    """Of a typical sample, at the feature that is a twentieth of the way up."""
    ordered = np.sort(np.sort(p_var[:: -(-len(p_var) // 256)], 1), 0)
    return float(ordered[len(ordered) // 20, p_var.shape[1] // 2])


def laid_flat(prior: Prior, samples: int) -> Prior:
    """Compiled passes run along the samples, which is slow if there are few."""
    return Flattened(prior) if prior.uniform and samples < 32 else prior
