"""The bilinear recursion on blocks: forward to s, backward to x, and the pull on Φ.

Blocks of x, s and y hold a sample in each column. Variances are products of a factor for each
sample, atom or feature, so that a sweep costs three matrix products and not ten.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, Posterior, energy, squared, zero_filled
from daskamp.channels import Channel, GaussianNoise
from daskamp.priors import Prior
from daskamp.priors.scaled import Scaled
from daskamp.solvers.contract import BlockSweep, Parts, State, Sums
from daskamp.solvers.recursion import variance_correction
from daskamp.solvers.stateful.grid import Grid
from daskamp.solvers.stateful.intake import UNKNOWN
from daskamp.solvers.stateful.matrix import Matrix, Terms, Unknown
from daskamp.solvers.streamed.coder import clear_uses, outlier_weight


class Scales(NamedTuple):
    """With pilots: the factor from each pinned atom to the true one, and its variances."""

    mean: Array
    var: Array
    prior_var: float


@dataclass(frozen=True)
class Forward(Sums):
    by_feature: Parts  # Σ μs and Σ s
    channel: Parts


@dataclass(frozen=True)
class Backward(Sums):
    by_atom: Parts
    prior: Parts
    pull: Array | int  # only if Φ is one block, which spares reading s and x again
    tally: Array


class AtomSums(NamedTuple):
    curvature: Array
    doubt: Array
    first: Array  # Σ trust · x
    energy: Array
    uses: Array
    pilot_pull: Array
    pilot_precision: Array


class Tally(NamedTuple):
    """Sums over the samples, for each block of atoms."""

    samples: float
    misfit: float
    trust: float
    unrest: float  # the squared move of the codes over their variance, capped for each sample
    blind: float  # samples with a code to infer


class _Seen(NamedTuple):
    """What one block of s says of one block of x."""

    r: Array
    r_var: Array
    r_noise: Array
    damped: Array
    misfit: Array
    weight: Array
    trust: Array


@dataclass(frozen=True)
class Iterate:
    """All of the state that is small. The rest is in matrices whose names end with these tags."""

    grid: Grid
    matrix: Matrix
    prior: Prior
    channel: Channel
    offset: Array
    damping: float
    scales: Scales | None
    centre: Array  # taken from x in the pull on Φ
    basis: Array | None  # of the features, in which the state is held
    travel: float = 1.0  # the fading peak of Φ's squared move over its variance
    x_tag: str | None = None
    s_tag: str | None = None
    forgotten: Array | None = None  # the atoms that are newer than x, whose codes read as zero

    @property
    def code_scale(self) -> Array:
        """From the user's codes to those of the pinned, unit atoms."""
        if isinstance(self.matrix, Unknown):  # users get unit atoms too
            return np.ones_like(self.matrix.lengths)
        return self.matrix.lengths * (1 if self.scales is None else self.scales.mean)

    def forward(self, tag: str) -> BlockSweep:
        grid = self.grid
        writes = {
            f"s.{tag}": grid.layout(grid.features, grid.samples),
            f"s_lanes.{tag}": grid.lanes(grid.features, 8),
        }
        cells = len(grid.features), len(grid.samples)
        return BlockSweep(
            _Bound(self._forward, tag), cells, grid.block_flops * len(grid.atoms), writes
        )

    def backward(self, tag: str) -> BlockSweep:
        grid, x = self.grid, self.grid.layout(self.grid.atoms, self.grid.samples)
        writes = {f"x.{tag}": x, f"x_damped.{tag}": x, f"x_lanes.{tag}": grid.lanes(grid.atoms, 2)}
        flops = grid.block_flops * len(grid.features)
        return BlockSweep(
            _Bound(self._backward, tag), (len(grid.atoms), len(grid.samples)), flops, writes
        )

    def sideways(self, tag: str, terms: Terms, pull: Array | int) -> BlockSweep:
        """The step on Φ, from the same s and damped x as `backward(tag)`, and its weights."""
        grid = self.grid
        step, flops = _Bound(self._sideways, tag, terms, pull), grid.block_flops * len(grid.samples)
        cells = len(grid.atoms), len(grid.features)
        return BlockSweep(step, cells, flops * (not grid.whole_phi), self.matrix.writes(tag))

    def _forward(self, tag: str, state: State, i: int, k: int) -> Forward:
        grid, matrix, features = self.grid, self.matrix, self.grid.features[i]
        recorded = state.get("y", i, k)
        y, power = recorded - self.offset[features, None], matrix.power[features]
        z, (x_var, blur, weight) = np.zeros_like(y), np.zeros((3, y.shape[1]), grid.real)
        if self.x_tag is None:
            tame = zero_filled(self.channel.tamed(y.T)).T
            x_var, weight = energy(tame, 0) / max(power.sum(), 1e-30), weight + 1
        for j in grid.atoms.blocks if self.x_tag else ():
            x = self._x("x", state, j, k)
            var_sum, weight = state.get(f"x_lanes.{self.x_tag}", j, k)
            z += matrix.mean(state, j, i).T @ x
            blur += matrix.atom_var[grid.atoms[j]] @ squared(x)
            x_var += var_sum / grid.atoms.length
        old: Any = 0
        damping = self.damping if self.s_tag else 1
        if self.s_tag:
            old, lanes = (state.get(f"{name}.{self.s_tag}", i, k) for name in ("s", "s_lanes"))
            x_var, blur = lanes[:2] + damping * (np.stack([x_var, blur]) - lanes[:2])
        feature_var = matrix.feature_var[features]
        unevenness = feature_var / matrix.feature_var.mean()
        onsager = np.column_stack([power, unevenness]) @ np.stack([x_var, blur])
        p_var = onsager + np.outer(grid.atoms.length * feature_var, x_var)
        z -= onsager * old
        if isinstance(self.channel, GaussianNoise):
            (s, s_var), statistics = self.channel.seen_output(z, p_var, y), power[None][:0]
        else:
            channel = self.channel.part(features)
            p = z + self.offset[features, None]
            some = weight > 0
            s, s_var = channel.seen_output(p, p_var, recorded)
            statistics = channel.statistics(
                *(part.compress(some, 1) for part in (p, p_var, recorded))
            )
        # Neither a torn channel nor a missing entry may leave a sum without any precision.
        s_var = np.maximum(s_var, 1e-6 / (p_var + self.channel.noise_var))
        s = old + damping * (s - old)
        rows = np.stack([np.ones_like(power), power, unevenness])
        used = zero_filled(recorded).any(0)
        lanes = np.vstack([x_var, blur, rows @ s_var, rows[:2] @ squared(s), used])
        state.put(f"s.{tag}", i, k, s)
        state.put(f"s_lanes.{tag}", i, k, lanes)
        return Forward(Parts({i: np.stack([s_var @ weight, s @ weight])}), Parts({i: statistics}))

    def _damped_x(self, state: State, j: int, k: int, like: Array) -> Array:
        if self.x_tag is None:
            return np.zeros((len(self.centre[self.grid.atoms[j]]), like.shape[1]), like.dtype)
        return self._x("x_damped", state, j, k)

    def _x(self, name: str, state: State, j: int, k: int) -> Array:
        x = state.get(f"{name}.{self.x_tag}", j, k)
        return x if self.forgotten is None else x * ~self.forgotten[self.grid.atoms[j], None]

    def _seen(self, state: State, j: int, k: int) -> tuple[_Seen, Array]:
        """Also returns the last block of s."""
        back: Any = 0
        lanes: Any = 0
        for i in self.grid.features.blocks:
            s = state.get(f"s.{self.s_tag}", i, k)
            back += self.matrix.damped(state, j, i).conj() @ s
            lanes += state.get(f"s_lanes.{self.s_tag}", i, k)[1:]
        blur, precision, by_power, by_var, s_energy, energy_by_power, recorded = lanes
        r_var = self.grid.atoms.length / by_power
        # The noise that is really in r, measured from s. With the predicted one the sweeps diverge.
        r_noise = r_var * np.maximum(energy_by_power / by_power, 0.8)
        # While a tall Φ travels, its errors lie within its own span, so its height does not average
        # them out. Codes that took them up would hold the atoms in mixtures.
        tallness = max(self.grid.features.length / self.grid.atoms.length - 1, 0)
        r_noise += self.travel * tallness / len(self.grid.features) * blur
        damped = self._damped_x(state, j, k, s)
        kept = 1 - np.outer(self.matrix.atom_var[self.grid.atoms[j]], r_var * by_var)
        back *= r_var
        back += np.maximum(kept, 0, out=kept) * damped
        misfit = s_energy / precision
        weight = outlier_weight(misfit) * (recorded > 0)
        return _Seen(back, r_var, r_noise, damped, misfit, weight, weight * precision), s

    def _prior(self, j: int) -> Scaled:
        atoms = self.grid.atoms[j]
        return Scaled(self.prior.part(atoms), np.abs(self.code_scale[atoms]))

    def _known(self, state: State, j: int, k: int) -> tuple[Array, Array]:
        """Which codes are known; and those codes as they were given, with zeros for the rest."""
        codes = state.get("known", j, k)
        known = codes != UNKNOWN
        return known, np.where(known, codes, 0)

    def _backward(self, tag: str, state: State, j: int, k: int) -> Backward:
        atoms, prior, (seen, s) = self.grid.atoms[j], self._prior(j), self._seen(state, j, k)
        r, (x, x_var), blind = seen.r, prior.posterior(seen.r, seen.r_noise), seen.weight
        pilot_pull = pilot_precision = np.zeros(len(x), self.grid.real)
        if self.scales is not None:
            known, codes = self._known(state, j, k)
            codes *= self.matrix.lengths[atoms, None]
            sharpness = seen.weight / seen.r_noise
            pilot_pull, pilot_precision = (codes.conj() * r) @ sharpness, squared(codes) @ sharpness
            x = np.where(known, self.scales.mean[atoms, None] * codes, x)
            x_var = np.where(known, self.scales.var[atoms, None] * squared(codes), x_var)
            r, blind = np.where(known, x, r), blind * ~known.all(0)
        # The slope of the prior's estimate, which the Onsager terms need, is μx / r_noise.
        slope, move, square = seen.r_var / seen.r_noise, x - seen.damped, squared(x)
        var_sum, damping = x_var.sum(0), self.damping if self.x_tag else 1
        state.put(f"x.{tag}", j, k, x)
        state.put(f"x_damped.{tag}", j, k, seen.damped + damping * move)
        state.put(f"x_lanes.{tag}", j, k, np.stack([var_sum * slope, seen.weight]))
        sums = AtomSums(
            curvature=squared(seen.damped) @ seen.trust,
            doubt=x_var @ (seen.trust * slope),
            first=x @ seen.trust,
            energy=square @ seen.weight,
            uses=clear_uses(square, seen.r_noise),
            pilot_pull=pilot_pull,
            pilot_precision=pilot_precision,
        )
        tally = Tally(
            samples=int(np.count_nonzero(seen.weight)),
            misfit=float(seen.misfit @ seen.weight),
            trust=seen.trust.sum(),
            unrest=np.minimum(energy(move, 0) / (var_sum + seen.r_noise), 1) @ seen.weight,
            blind=blind.sum(),
        )
        return Backward(
            Parts({j: np.stack(sums)}),
            Parts({j: prior.statistics(r, seen.r_noise, blind)}),
            self._pull(j, seen.damped, seen.weight, s) if self.grid.whole_phi else 0,
            np.array(tally, float),
        )

    def _pull(self, j: int, damped: Array, weight: Array, s: Array) -> Array:
        return ((damped - self.centre[self.grid.atoms[j], None]) * weight).conj() @ s.T

    def _sideways(self, tag: str, terms: Terms, pull: Any, state: State, j: int, i: int) -> Sums:
        for k in () if self.grid.whole_phi else self.grid.samples.blocks:
            s, weight = state.get(f"s.{self.s_tag}", i, k), state.get(f"x_lanes.{tag}", j, k)[1]
            pull += self._pull(j, self._damped_x(state, j, k, s), weight, s)
        return self.matrix.step(state, j, i, pull, terms, self.damping, tag)

    def codes(self, state: State, k: int, j: int) -> Posterior:
        """A block of the codes as users get them: samples in rows, and in their units."""
        seen, scale = self._seen(state, j, k)[0], self.code_scale[self.grid.atoms[j], None]
        x, x_var = self._prior(j).posterior(seen.r, seen.r_noise)
        rotated = 0 if self.basis is None else state.get(f"s_lanes.{self.s_tag}", 0, k)[0]
        x_var *= variance_correction(seen.r_var, seen.r_noise, rotated)
        x, x_var = x / scale, x_var / squared(scale)
        if self.scales is not None:
            known, codes = self._known(state, j, k)
            x, x_var = np.where(known, codes, x), x_var * ~known
        return Posterior(x.T, x_var.T)

    def whole(self, state: State, *_: int) -> Posterior:
        """`components`, with its blocks joined."""
        layout = self.grid.layout(self.grid.atoms, self.grid.features)
        shape = layout.shape
        found = Posterior(np.empty(shape, layout.dtype), np.empty(shape, self.grid.real))
        for j, i in np.ndindex(layout.grid):
            for whole, block in zip(found, self.components(state, j, i), strict=True):
                whole[layout.region(j, i)] = block
        return found

    def components(self, state: State, j: int, i: int) -> Posterior:
        """A block of the atoms as users get them."""
        atoms, (mean, var) = self.grid.atoms[j], self.matrix.posterior(state, j, i)
        if self.basis is not None:
            mean, var = mean @ self.basis.T, var @ squared(self.basis.T)
        scale = self.code_scale[atoms, None]
        var = var * squared(scale)
        if self.scales is not None:
            var += squared(mean) * (self.scales.var * self.matrix.lengths**2)[atoms, None]
        return Posterior(mean * scale, var)


class _Bound:
    """A step with its leading arguments. Overflow is left to show in the sums, as divergence."""

    def __init__(self, step: Any, *arguments: Any) -> None:
        self.step, self.arguments = step, arguments

    def __call__(self, state: State, row: int, column: int) -> Any:
        with np.errstate(all="ignore"):
            return self.step(*self.arguments, state, row, column)
