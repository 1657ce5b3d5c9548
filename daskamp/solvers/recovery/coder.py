"""The codes of a fitted model whose channel is not white Gaussian noise."""

from dataclasses import dataclass

import numpy as np

from daskamp.arrays import Array, Posterior
from daskamp.channels import Channel
from daskamp.operators.general import Phi
from daskamp.solvers.coder import Dictionary, Reader
from daskamp.solvers.recovery import choosing
from daskamp.solvers.recovery.amp import Gamp
from daskamp.solvers.recovery.method import Beliefs, Sensing
from daskamp.solvers.recovery.recoverer import Recoverer


@dataclass(frozen=True, eq=False)
class _Shifted(Channel):
    """The channel sees z + offset, which cannot be taken out of y."""

    base: Channel
    offset: Array

    @property
    def noise_var(self) -> float:
        return self.base.noise_var

    def posterior(self, p: Array, p_var: Array, y: Array) -> Posterior:
        mean, var = self.base.posterior(p + self.offset, p_var, y)
        return Posterior(mean - self.offset, var)

    def output(self, p: Array, p_var: Array, y: Array) -> tuple[Array, Array]:
        return self.base.output(p + self.offset, p_var, y)


class ChannelCoder(Reader):
    """It only codes: with such a channel, Stateful does the learning."""

    name, products = "gamp", 60

    def __init__(self, dictionary: Dictionary, atoms_var: Array | None = None) -> None:
        super().__init__(dictionary)
        self._atoms_var = atoms_var
        phi = Phi(dictionary.atoms.T, dictionary.atoms.dtype)
        channel, offset = dictionary.channel, dictionary.offset
        phi_var = None if atoms_var is None else atoms_var.T
        sensing = Sensing(phi, phi_var, None, None, offset if channel.shifts else None)
        beliefs = Beliefs(
            dictionary.prior, channel if channel.shifts else _Shifted(channel, offset[:, None])
        )
        self._recoverer = Recoverer(Gamp(sensing), beliefs, choosing.sturdier(sensing, beliefs))

    @property
    def normalised(self) -> Dictionary:
        return self.dictionary.normalised

    def _tile_posterior(self, rows: Array) -> Posterior:
        """A sample that fails shows it in variances that are at least the prior's."""
        samples, known = np.split(rows, [self.dictionary.atoms.shape[1]], 1)
        mean, var, _ = self._recoverer(samples)
        for t in np.flatnonzero(~np.isnan(known).all(1)):
            mean[t], var[t] = self._given(samples[t], known[t])
        return Posterior(mean, var)

    def _given(self, sample: Array, known: Array) -> Posterior:
        """The atoms whose codes are known join the offset, and the rest are inferred."""
        model, free = self.dictionary, np.isnan(known)
        mean, var = np.nan_to_num(known), np.zeros_like(known.real)
        if free.any():
            rest = Dictionary(
                model.atoms[free], model.offset + mean @ model.atoms, model.prior.part(free),
                model.channel,
            )  # fmt: skip
            atoms_var = None if self._atoms_var is None else self._atoms_var[free]
            mean[free], var[free] = (
                part[0] for part in ChannelCoder(rest, atoms_var).posterior(sample[None])
            )
        return Posterior(mean, var)

    def _tile_codes(self, rows: Array) -> Array:
        return self._tile_posterior(rows).mean
