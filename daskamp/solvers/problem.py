"""What a solver is asked, and what it answers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import GaussianNoise
from daskamp.priors import Prior
from daskamp.solvers.stateful.grid import SIDE

if TYPE_CHECKING:
    from daskamp.solvers.structured.shaping import Shaping


@dataclass(frozen=True)
class Problem:
    """All but the large inputs, which the engine holds: data, nominal, nominal_var and codes."""

    shape: tuple[int, int]  # of the data, with samples in rows
    dtype: np.dtype[Any]
    atoms: int
    prior: Prior
    channel: Any
    seed: int
    structure: str | None = None  # None in dictionary learning
    nominal_var: Array | float | str | None = None  # a str is the name of an input
    pilots: bool = False
    shaping: "Shaping | None" = None  # any prior on the atoms

    @property
    def white(self) -> bool:
        """Whether the noise is white and Gaussian, as all methods but Stateful need."""
        return isinstance(self.channel, GaussianNoise)

    @property
    def few_samples(self) -> bool:
        """So few that Φ's uncertainty matters to the codes, which only Stateful allows for."""
        least = {None: 10, "entries": 16, "gains": 0}[self.structure]
        return self.shape[0] < least * self.atoms and self.cuttable

    @property
    def cuttable(self) -> bool:
        """Whether the prior allows Stateful's blocks of atoms."""
        return self.prior.separable or self.atoms <= SIDE


def stop_reason(identified: bool, settled: bool) -> str:
    return "unidentified" if not identified else "converged" if settled else "max_iter"


@dataclass(frozen=True)
class Fit:
    """While Φ is in a solver's state, `atoms` and `atoms_var` are None and `blocks` reads it."""

    method: str
    stop_reason: str
    samples: int  # those learned from, which leaves out rows of zeros
    atoms: Any
    atoms_var: Any
    offset: Array
    offset_var: Array
    prior: Prior
    channel: Any
    blur: float  # the variance that the atoms' uncertainty adds to an entry of a typical sample
    dead: list[int]  # the features that never vary
    mismatch: float | None = None
    gains: Array | None = None
    gains_var: Array | None = None
    anchored: Array | None = None  # the atoms whose scale and phase pilots have set
    coefficients: Array | None = None  # of the atoms in a base, (N, P)
    coefficients_var: Array | None = None
    blocks: Any = None
