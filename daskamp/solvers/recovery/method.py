"""What a method of recovery must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import Channel
from daskamp.operators.general import Phi
from daskamp.priors import Prior
from daskamp.priors.flattened import Flattened


class Beliefs(NamedTuple):
    prior: Prior
    channel: Channel


class Lesson(NamedTuple):
    """What a step says of the parameters."""

    prior: Array
    channel: Array
    doubt: float  # the noise in r for a typical sample, at unit columns: lower is better
    hidden: float = 0.0  # the variance of p where it is low, under which noise cannot be seen


class Outcome(NamedTuple):
    """With a sample in each column."""

    mean: Array
    var: Array
    failed: Array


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
        """How many samples to take at once. If they are short, more share the slow ones' steps."""
        side = max(self.phi.shape)
        return max(min(2**20 // side, 512), min(2**18 // side, 2048), 1)

    @abstractmethod
    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        """Takes one step after another, each under the beliefs that it is sent."""

    @abstractmethod
    def solve(self, y: Array, beliefs: Beliefs) -> Outcome: ...


def seen_share(y: Array) -> Array:
    """For each sample, the share of its entries that are not missing, and never quite zero."""
    missing = np.isnan(y)
    counts = len(y) - missing.sum(0) if missing.any() else np.full(y.shape[1], len(y))
    return (np.maximum(counts, 1) / len(y)).astype(y.real.dtype)


def lowest(p_var: Array) -> float:
    """Of a typical sample, at the feature that is a twentieth of the way up."""
    ordered = np.sort(np.sort(p_var[:: -(-len(p_var) // 256)], 1), 0)
    return float(ordered[len(ordered) // 20, p_var.shape[1] // 2])


def laid_flat(prior: Prior, samples: int) -> Prior:
    """Compiled passes run along the samples, which is slow if there are few."""
    return Flattened(prior) if prior.uniform and samples < 32 else prior
