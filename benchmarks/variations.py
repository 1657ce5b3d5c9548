"""What other number types, priors, channels and gaps cost, beside the plain model."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import planted, structured
from benchmarks.timing import fastest, header, row, verdict
from daskamp import Calibration, DictionaryLearning, MatrixCompletion, channels, priors, recover
from daskamp.operators import rotated
from daskamp.solvers.gaps import rotate
from daskamp.solvers.recursion import Recursion
from daskamp.solvers.tile import TILE

_SHAPE = 96, 176, 9  # features, atoms and non-zeros
_STEPS = 8


def iterations(seeds):
    """Steps of the recursion on one tile, none of which stops early."""
    (_, atoms, used), problem = _SHAPE, planted.dictionary(*_SHAPE, TILE, 30, seeds[0])
    (basis, operator), rate = rotated(problem.components.T.astype(np.float32)), used / atoms
    noise, y = problem.noise_var, np.ascontiguousarray(problem.data.T)
    beliefs = priors.BernoulliGaussian(rate, 0, 1), channels.GaussianNoise(noise)
    plain, holed = Recursion(operator, *beliefs, _STEPS, -1.0), structured.with_gaps(y, 0.2)
    others = {
        "prior": [
            priors.GaussianMixture([0.9, 0.07, 0.03], [0, 0, 0], [0, 0.3, 2]),
            priors.Laplace(0.1),
            priors.Laplace(0.1, "map"),
            priors.NonNegative(rate, 1),
            priors.Alphabet([-1, 0, 1], [0.03, 0.94, 0.03]),
            priors.Groups(4, rate, 1),
            priors.Tree(2, 0.5, 0.01, 0.9, 1),
        ],
        "channel": [
            channels.SensorNoise(np.full(len(y), noise)),
            channels.Outliers(noise, 0.05, 1),
            channels.Quantised(0.05, var=noise),
            channels.Quantised(var=noise),
        ],
    }

    def with_gaps():
        whole, gaps = rotate(basis, holed)
        plain.run(whole, gaps=gaps)

    jobs = {"Missing entries, rotated": with_gaps, "Missing entries": lambda: plain.run(holed)}
    for role, parts in others.items():
        for part in parts:
            name = type(part).__name__ + ", the mode" * getattr(part, "is_mode", False)
            name += ", one bit" * (getattr(part, "step", 0) is None)
            jobs[f"`{name}`"] = partial(replace(plain, **{role: part}).run, y)
    header("With", "Time of a step, over the plain model's")
    first, *rest = fastest([partial(plain.run, y), *jobs.values()], 30)
    for name, seconds in zip(jobs, rest, strict=True):
        row(name, f"{seconds / first:.1f}×")
    return verdict("under 3× the plain model", max(rest) < 3 * first)


def number_types(seeds):
    """Whole jobs. Complex problems need fewer steps, which counts in their favour."""
    header("Job", "float32, seconds", "float64", "complex64", "complex128")
    jobs = {
        "`DictionaryLearning`": lambda p: DictionaryLearning(_SHAPE[1]).fit(p.data),
        "`Calibration`": lambda p: Calibration(p.nominal.T).fit(p.data),
        "`recover`": lambda p: recover(p.data, p.components.T),
        "`MatrixCompletion`": lambda p: MatrixCompletion().fit(
            structured.with_gaps(p.data[:, :12] @ p.data[:12], 0.4)[:6000]
        ),
    }
    problems = [
        planted.calibration(*_SHAPE, 24_000, 30, -10, seeds[0], dtype)
        for dtype in (np.float32, np.float64, np.complex64, np.complex128)
    ]
    met = []
    for name, job in jobs.items():
        first, *rest = fastest([partial(job, problem) for problem in problems], 4)
        row(name, f"{first:.2f}", *(f"{seconds / first:.1f}×" for seconds in rest))
        met.append(rest[0] < 2.2 * first and rest[1] < 4.5 * first)
    return verdict("double under 2.2×, and complex under 4.5×", all(met))
