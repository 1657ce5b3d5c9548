"""Effects, as a method of recovery."""

from collections.abc import Generator

import numpy as np

from daskamp.arrays import Array
from daskamp.channels import GaussianNoise
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.effects import EffectsCoder
from daskamp.solvers.recovery.method import Beliefs, Lesson, Method, Outcome, Sensing

_MOST_ATOMS = 2**13  # it holds their Gram matrix


class Effects(Method):
    name, first_noise = "effects", 0.1

    @classmethod
    def objection(cls, sensing: Sensing, beliefs: Beliefs) -> str | None:
        if not EffectsCoder.supports(beliefs.prior) or not isinstance(
            beliefs.channel, GaussianNoise
        ):
            return "it needs the prior BernoulliGaussian and the channel GaussianNoise"
        if sensing.phi_var is not None:
            return "it takes no phi_var"
        fits = sensing.phi.writable and sensing.phi.shape[1] <= _MOST_ATOMS
        return None if fits else f"it needs a dense phi of at most {_MOST_ATOMS} columns"

    @property
    def flops(self) -> float:
        return 2.0 * EffectsCoder.products * self.phi.shape[0] * self.phi.shape[1]

    @property
    def tile(self) -> int:
        return 8 * super().tile  # each call forms the Gram matrix

    def _coder(self, beliefs: Beliefs) -> EffectsCoder:
        atoms = self.phi.unit_dense.T
        prior = beliefs.prior.stretched(self.phi.lengths)
        assert prior is not None
        return EffectsCoder(
            Dictionary(np.ascontiguousarray(atoms), 0 * atoms[0], prior, beliefs.channel)
        )

    def lessons(self, y: Array, beliefs: Beliefs) -> Generator[Lesson, Beliefs, None]:
        while True:
            evidence = self._coder(beliefs).evidence(np.ascontiguousarray(y.T))
            prior = evidence.prior / self.phi.lengths ** np.array([0, 1, 2, 0])[:, None]
            channel = np.array([[evidence.misfit], [evidence.samples]])
            beliefs = yield Lesson(prior, channel, beliefs.channel.noise_var)

    def solve(self, y: Array, beliefs: Beliefs) -> Outcome:
        mean, var = self._coder(beliefs).posterior(np.ascontiguousarray(y.T))
        lengths = self.phi.lengths
        return Outcome((mean / lengths).T, (var / lengths**2).T, np.zeros(y.shape[1], bool))
