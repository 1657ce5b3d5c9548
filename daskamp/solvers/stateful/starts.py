"""Atoms to start from, for samples too long for Streamed: its search, on a random projection."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from daskamp.arrays import Array, energy, normal
from daskamp.channels import GaussianNoise
from daskamp.priors import Prior
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.contract import BlockSweep, Parts, Schedule, State, Sums
from daskamp.solvers.pool import Pool
from daskamp.solvers.problem import Problem
from daskamp.solvers.stateful.grid import Grid
from daskamp.solvers.stateful.intake import once
from daskamp.solvers.streamed import StreamedCoder, streamed

MOST_SKETCHED = 1024  # atoms
_WIDTH = 512


def sketched_rows(atoms: int) -> int:
    return max(12 * atoms, 4096)


class Start(NamedTuple):
    """What goes with the atoms that the state holds as "nominal"."""

    lengths: Array
    offset: Array
    prior: Prior
    noise_var: float
    var: Array  # of an entry of each atom
    settled: bool


@dataclass(frozen=True)
class _Regressed(Sums):
    squares: Parts
    offset: Parts


def projected(rows: Array, i: int, width: int) -> Array:
    """What block i of the features adds to a random projection, which keeps lengths on average."""
    return rows @ normal(np.random.default_rng(i), (rows.shape[1], width), rows.dtype) / width**0.5


def _rows(state: State, i: int, k: int, stride: int, mean: Parts) -> Array:
    """Some samples of a block, with the mean for what is missing."""
    rows = state.get("y", i, k)[:, ::stride].T
    return np.where(np.isnan(rows), mean[i], rows)


def _sketch(stride: int, mean: Parts, state: State, k: int, i: int) -> Parts:
    return Parts({k: projected(_rows(state, i, k * stride, stride, mean), i, _WIDTH).T})


def _regress(
    grid: Grid, stride: int, mean: Parts, readout: Array, state: State, j: int, i: int
) -> _Regressed:
    total, start = np.zeros((1, 1), grid.dtype), 0
    readout = np.vstack([readout[grid.atoms[j]], readout[-1] / len(grid.atoms)])
    for k in grid.samples.blocks[::stride]:
        rows = _rows(state, i, k, stride, mean)
        total, start = total + readout[:, start : start + len(rows)] @ rows, start + len(rows)
    state.put("nominal", j, i, total[:-1])
    return _Regressed(Parts({j: energy(total[:-1], 1)}), Parts({i: total[-1]}))


def sketched(problem: Problem, grid: Grid, offset: Array) -> Schedule[Start]:
    """The codes that the projection gives are those of the whole samples, and so give the atoms."""
    wanted, features = sketched_rows(problem.atoms), grid.features.length
    stride = max(round((grid.samples.length / wanted) ** 0.5), 1)  # in blocks, and within each
    cells = len(grid.samples.blocks[::stride]), len(grid.features)
    mean = Parts({i: offset[grid.features[i]] for i in grid.features.blocks})
    sums = yield from once(
        BlockSweep(partial(_sketch, stride, mean), cells, grid.block_flops / stride, {})
    )
    rows = np.ascontiguousarray(sums.joined().T)
    pool = Pool(rows, len(rows), problem.atoms, np.random.default_rng(problem.seed))
    channel = GaussianNoise()
    draft = yield from streamed(pool, Dictionary(rows[:0], pool.mean, problem.prior, channel))
    codes = np.column_stack([StreamedCoder(draft.dictionary).codes(rows), rows.any(1)])
    gram: Array = codes.conj().T @ codes
    gram[np.diag_indices_from(gram)] *= 1 + 1e-4
    gram[:-1, :-1] += draft.dictionary.channel.noise_var * _WIDTH * np.eye(problem.atoms)
    readout = np.linalg.inv(gram) @ codes.conj().T
    writes = {"nominal": grid.layout(grid.atoms, grid.features)}
    step = partial(_regress, grid, stride, mean, readout)
    flops = 2.0 * readout.size * grid.features.step
    sums = yield from once(BlockSweep(step, (len(grid.atoms), len(grid.features)), flops, writes))
    noise_var = draft.dictionary.channel.noise_var * _WIDTH / features
    var = draft.var[:-1].mean(1) * _WIDTH / features
    lengths = np.sqrt(np.maximum(sums.squares.joined(), 1e-12))
    return Start(
        lengths, sums.offset.joined(), draft.dictionary.prior, noise_var, var, draft.settled
    )
