"""What each method needs, from the shapes alone. `benchmarks/scale.py` checks the constants."""

import math
from functools import cache
from time import perf_counter
from typing import NamedTuple

import numpy as np

from daskamp.engine.blas import one_blas_thread
from daskamp.engine.folding import FAN_IN
from daskamp.solvers.pool import pool_capacity
from daskamp.solvers.problem import Problem
from daskamp.solvers.stateful.grid import Grid
from daskamp.solvers.stateful.starts import MOST_SKETCHED, sketched_rows
from daskamp.solvers.tile import tile_size
from daskamp.storage.results import MOST_LOADED

WORKER_LIBRARIES, CLIENT_LIBRARIES = 255e6, 420e6  # bytes, with the compiler at work
_STEPS = 32  # of Stateful, typically


class Cost(NamedTuple):
    task: float  # bytes that a task works in, beside what it reads
    client: float  # bytes
    serial: float  # seconds on the client
    parallel: float  # seconds, were there one worker

    def __add__(self, other: "Cost") -> "Cost":  # type: ignore[override]
        """Of one after the other."""
        return Cost(
            max(self.task, other.task),
            max(self.client, other.client),
            self.serial + other.serial,
            self.parallel + other.parallel,
        )


@cache
def _flop_seconds() -> float:
    """On this machine, in single precision, which is taken to be like the workers."""
    matrix, times = np.ones((384, 384), np.float32), []
    with one_blas_thread():
        for _ in range(8):
            started = perf_counter()
            matrix @ matrix
            times.append(perf_counter() - started)
    return min(times) / (2 * len(matrix) ** 3)


def _seconds(problem: Problem, products: float, passes: float) -> float:
    """For one sample: products with Φ, and plain passes over a code and a sample."""
    atoms, features, words = problem.atoms, problem.shape[1], problem.dtype.itemsize / 4
    multiplying = 2 * products * atoms * features * (2 if problem.dtype.kind == "c" else 1)
    return _flop_seconds() * words * (multiplying + 25 * passes * (atoms + features))


def moving(size: float) -> float:
    """The seconds to read or write this many bytes."""
    return size / 5e8


def _coder_bytes(problem: Problem) -> float:
    atoms, features = problem.atoms, problem.shape[1]
    tile = tile_size((atoms, features), problem.dtype)
    return problem.dtype.itemsize * (8 * atoms * features + 12 * tile * (atoms + features))


def drafting(problem: Problem) -> Cost:
    """The phases on the pool."""
    (length, features), atoms, size = problem.shape, problem.atoms, problem.dtype.itemsize
    searching = problem.structure is None
    width = features + atoms * problem.pilots
    pool = min(length, pool_capacity(features, atoms)) * width * size
    sums = size * atoms * (2 * features + atoms * (1 + problem.pilots))
    task = _coder_bytes(problem) + (FAN_IN + 4) * sums
    batches = min(length, 8 * atoms) * (20 if searching else 9) + min(
        length / 8, pool / width / size
    )
    seconds = (
        batches * _seconds(problem, 22, 40) + 30 * _flop_seconds() * 30 * min(features, atoms) ** 3
    )
    remote = 8 * atoms * _seconds(problem, 22, 0) > 2
    client = 4 * pool + 16 * size * atoms**2 + 2 * task
    return Cost(task, client, seconds * (not remote), seconds * remote)


def finishing(problem: Problem, passes: float) -> Cost:
    return drafting(problem)._replace(
        serial=0, parallel=passes * problem.shape[0] * _seconds(problem, 22, 40)
    )


def coding(problem: Problem, rows: int) -> Cost:
    """Inferring and writing the codes, in blocks of this many rows."""
    written = problem.atoms * problem.dtype.itemsize * 2
    seconds = _seconds(problem, 26, 60) + moving(written)
    return Cost(_coder_bytes(problem) + 2.5 * rows * written, 0, 0, problem.shape[0] * seconds)


def state_bytes(problem: Problem) -> float:
    """Two generations of s, of x and Φ with their damped copies; and the inputs."""
    (length, features), atoms = problem.shape, problem.atoms
    entries = length * (3 * features + (4 + problem.pilots) * atoms + 20) + 6 * atoms * features
    return problem.dtype.itemsize * entries


def iterating(problem: Problem, max_iter: int | None, stored: bool, whole: bool) -> Cost:
    grid = Grid.of(problem.shape, problem.atoms, problem.dtype)
    (length, features), atoms, size = problem.shape, problem.atoms, problem.dtype.itemsize
    sides = sorted(axis.step for axis in (grid.features, grid.atoms, grid.samples))
    task = 16 * size * sides[1] * sides[2] + 60 * size * (features + atoms)
    steps, start = min(max_iter or math.inf, _STEPS), 0.0
    if problem.structure is None and not whole and atoms <= MOST_SKETCHED:
        start = size * min(length, sketched_rows(atoms)) * max(atoms, 512)
        task = max(task, 3 * start)
    elif problem.structure is None and not whole:
        steps += min(max_iter or math.inf, 4 * _STEPS)
    blocks = len(grid.features), len(grid.atoms), len(grid.samples)
    traffic = length * (atoms * (3 + 2 * blocks[0]) + features * (3 + 2 * blocks[1]))
    traffic += atoms * features * (4 + 2 * blocks[2])
    step = length * _seconds(problem, 3, 35) + stored * moving(size * traffic) / 2
    step += _flop_seconds() * 1500 * atoms * features
    loaded = 2 * min(size * atoms * features, MOST_LOADED)
    client = 8 * start + task + loaded + (0 if stored else state_bytes(problem))
    return Cost(task, client, steps * 0.1 * stored, steps * step)
