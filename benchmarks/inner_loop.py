"""The recursion's arithmetic rate, as a share of this machine's matrix-product rate."""

from functools import partial
from timeit import timeit

import numpy as np

from benchmarks import planted
from benchmarks.timing import fastest, header, row, verdict
from daskamp.channels import GaussianNoise
from daskamp.operators import rotated
from daskamp.priors import BernoulliGaussian
from daskamp.solvers.recursion import Recursion
from daskamp.solvers.tile import tile_size

STEPS = 16


def best_rates(*jobs):
    """The flop rate of each (function, flops). Each is repeated to fill a turn."""
    functions, flops = zip(*jobs, strict=True)
    calls = [max(int(1e10 / one), 1) for one in flops]
    turns = [partial(timeit, f, number=n) for f, n in zip(functions, calls, strict=True)]
    return np.multiply(calls, flops) / fastest(turns, 15)


def inner_loop(seeds):
    square = np.ones((2048, 2048), np.float32)
    header("Φ", "GFLOP/s", "A 2048×2048 product", "Share")
    shares = []
    for m, n, k in (64, 128, 16), (128, 256, 30), (256, 512, 60):
        width = tile_size((m, n), np.dtype(np.float32))
        problem = planted.dictionary(m, n, k, width, 30, seeds[0])
        basis, operator = rotated(problem.components.T.astype(np.float32))
        prior, channel = BernoulliGaussian(k / n, 0, 1), GaussianNoise(problem.noise_var)
        # A negative tolerance stops no sample early, so every product counted is really done.
        recursion = Recursion(operator, prior, channel, STEPS, -1.0, True)
        y = basis.T @ problem.data.T
        assert (recursion.run(y).lanes.steps == STEPS).all()
        rate, peak = best_rates(
            (lambda r=recursion, y=y: r.run(y), STEPS * 4 * m * n * width),
            (lambda: square @ square, 2 * 2048**3),
        )
        shares.append(rate / peak)
        row(f"{m}×{n}", f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}", f"{rate / peak:.0%}")
    return verdict("70% of the matrix-product rate", min(shares) >= 0.7)
