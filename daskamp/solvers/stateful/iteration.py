"""The phase that runs the recursion: backward, sideways to Φ, forward, and again."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.channels import GaussianNoise
from daskamp.solvers.contract import BlockSweep, Phase, Status
from daskamp.solvers.gauge import shows_offset
from daskamp.solvers.stateful.halves import AtomSums, Backward, Forward, Iterate, Scales, Tally
from daskamp.solvers.stateful.intake import Data
from daskamp.solvers.stateful.matrix import Gains, Terms, Unknown

_REST = 4e-3  # a step's squared move over the variance, below which the recursion has converged
_PATIENCE = 12  # steps that may pass without progress, before the damping is made heavier


class Iteration(Phase):
    """A step ends with the forward half, so that after any step the state gives the codes."""

    name, limit = "iterate", 400
    wait = 3  # steps for which Φ is held, until the codes say something

    def __init__(self, now: Iterate, data: Data, label: str) -> None:
        """`label` starts the tags of its matrices, and is new to the state."""
        self.now, self.data, self.label = now, data, label
        self.first_tags = now.x_tag, now.s_tag  # a run that diverges starts again from these
        self.tally = Tally(0, 0, 0, 0, 0)
        self.channel_sums = np.zeros(0)
        self.steps, self.half, self.diverged = 0, "forward", False
        self.doubt, self.least_unrest, self.stalled = np.inf, np.inf, 0

    @property
    def _tag(self) -> str:
        return f"{self.label}{self.steps}"

    def obsolete(self, name: str) -> bool:
        kind, _, tag = name.partition(".")
        now = self.now
        live = {"x": now.x_tag, "s": now.s_tag, "p": getattr(now.matrix, "tag", None)}
        return bool(tag) and tag not in (live[kind[0]], self._tag, *self.first_tags)

    def sweep(self) -> BlockSweep:
        if self.half == "sideways":
            return self.now.sideways(self._tag, self.terms, self.back.pull)
        return getattr(self.now, self.half)(self._tag)

    def update(self, sums: Any) -> Status | None:
        with np.errstate(all="ignore"):
            status = getattr(self, f"_after_{self.half}")(sums)
        return Status(True, 1.0, self.now.channel.noise_var) if self.diverged else status

    def _after_backward(self, sums: Backward) -> None:
        by_atom = sums.by_atom.joined()
        real = AtomSums(*by_atom.real.astype(self.now.grid.real))
        mixed = AtomSums(*by_atom.astype(self.now.grid.dtype))
        self.back, self.tally = sums, Tally(*sums.tally / len(self.now.grid.atoms))
        self.atoms = real._replace(first=mixed.first, pilot_pull=mixed.pilot_pull)
        signal = self.data.samples * self.data.power_about(0 * self.now.offset) * len(self.share)
        self.diverged = not (np.isfinite(by_atom).all() and real.energy.sum() < 1e4 * signal)
        self.terms = Terms(self.share, self.atoms.curvature, self.atoms.doubt)
        if self.steps > self.wait:
            self.half = "sideways"
        elif not self.diverged:
            self._adopt()

    def _after_sideways(self, sums: Any) -> None:
        matrix = self.now.matrix.after(sums, self.terms, self.now.damping, self._tag)
        travel = max(2 * matrix.unrest, 0.7 * self.now.travel)
        self.now = replace(self.now, matrix=matrix, travel=travel)
        self.diverged = not np.isfinite(matrix.unrest)
        if not self.diverged:
            self._adopt()

    def _adopt(self) -> None:
        """Take up the new codes, and what they say of the parameters."""
        now, tally = self.now, self.tally
        self.half, self.back = "forward", replace(self.back, pull=0)
        self.now = replace(
            now, x_tag=self._tag, forgotten=None, centre=self._centre(), scales=self._scales()
        )
        self._learn(tally.misfit / (tally.samples or 1) / self.data.alive)

    def _learn(self, misfit: float) -> None:
        now, least = self.now, self.data.least_noise
        prior, channel = now.prior, now.channel
        if isinstance(channel, GaussianNoise):
            noise = channel.noise_var * float(np.clip(misfit, 0.8, 1.2))
            channel = channel.with_estimates(var=max(noise, least))
        elif self.steps % 2:  # its own steps are bolder than the damped recursion can follow
            channel = channel.updated(self.channel_sums, least)
        if self.tally.blind:
            prior = prior.updated(prior.joined(self.back.prior.in_order()))
        self.now = replace(now, prior=prior, channel=channel)

    def _centre(self) -> Array:
        """Codes with a mean move together, so without this their atoms would overshoot together."""
        mean = self.atoms.first / float(self.tally.trust)
        common = self.tally.trust * np.sum(
            squared(mean) / (self.atoms.curvature + self.atoms.doubt)
        )
        return mean * float(np.nan_to_num(common / (1 + common)))

    def _scales(self) -> Scales | None:
        scales, pull, precision = self.now.scales, self.atoms.pilot_pull, self.atoms.pilot_precision
        if scales is None:
            return None
        if isinstance(self.now.matrix, Gains):
            pull, precision = (np.full_like(part, part.sum()) for part in (pull, precision))
        var = 1 / (precision + 1 / scales.prior_var) * (precision > 0)
        mean = 1 + var * (pull - precision)
        spread = float(np.sum(squared(mean - 1) + var)) / max(int((var > 0).sum()), 1)
        return Scales(mean, var, spread or scales.prior_var)

    def _after_forward(self, sums: Forward) -> Status | None:
        now, (precision, pull) = self.now, sums.by_feature.joined()
        self.channel_sums = sums.channel.joined()
        self.share = precision.real / precision.real.sum()
        self.diverged = not np.isfinite(pull).all()
        offset = now.offset
        if self.steps > self.wait:
            shift = pull / precision.real
            real = isinstance(now.matrix, Unknown) or shows_offset(offset + shift, precision.real)
            offset = (offset + 0.5 * now.damping * shift) * real
        self.now, self.half = replace(now, s_tag=self._tag, offset=offset), "backward"
        self.steps += 1
        if self.steps == 1:
            return None
        return self._status()

    def _status(self) -> Status:
        matrix, before = self.now.matrix, self.doubt
        unrest = max(matrix.unrest, self.tally.unrest / max(self.tally.samples, 1))
        self.doubt = float(self.atoms.doubt.sum() / self.tally.trust)
        calm = abs(self.doubt - before) <= 0.015 * self.doubt
        self.stalled = self.stalled + 1 if calm and unrest > 0.9 * self.least_unrest else 0
        self.least_unrest = min(self.least_unrest, unrest) if calm else np.inf
        if self.stalled == _PATIENCE:
            self.now, self.stalled = replace(self.now, damping=max(0.7 * self.now.damping, 0.1)), 0
        change = min(matrix.unrest * float(matrix.atom_var.mean()) * len(matrix.power), 1.0)
        return Status(calm and unrest < _REST, change, self.now.channel.noise_var)
