"""Time and memory at ten times the samples, atoms, features or pixels."""

import tracemalloc

import numpy as np
import skimage

import daskamp
from benchmarks import planted, structured
from benchmarks.timing import header, row, timed, verdict

_JOBS = {
    "learn": lambda p: daskamp.DictionaryLearning(len(p.components)).fit(p.data),
    "calibrate": lambda p: daskamp.Calibration(p.nominal.T).fit(p.data),
    "recover": lambda p: daskamp.recover(p.data, p.components.T.astype(np.float32)),
}
# (features, atoms, non-zeros, samples): the usual, and with ten times as many of each in turn.
_SHAPES = {
    "samples": ((100, 60, 5, 30_000), (100, 60, 5, 300_000)),
    "atoms": ((200, 60, 5, 30_000), (200, 600, 5, 30_000)),
    "features": ((100, 60, 5, 30_000), (1000, 60, 5, 30_000)),
}


def _cost(job, argument):
    """CPU seconds, and the peak of what NumPy allocated."""
    tracemalloc.start()
    seconds = timed(job, argument)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def _step_size(features, atoms, *_):
    """The entries of Φ after its rotation, by which every step multiplies."""
    return min(features, atoms) * atoms


def growth(seeds):
    header("Job", "Ten times the", "Seconds", "Then: time", "Memory")
    ratios = []

    def measure(name, axis, job, usual, large, arithmetic=10):
        job(usual)  # compiles
        before = _cost(job, usual)
        grown = _cost(job, large) / before
        ratios.append(grown / [arithmetic, 10])
        row(f"`{name}`", axis, f"{before[0]:.2f}", *(f"{ratio:.1f}×" for ratio in grown))

    for axis, shapes in _SHAPES.items():
        problems = [planted.calibration(*shape, 30, -10, seeds[0]) for shape in shapes]
        arithmetic = max(_step_size(*shapes[1]) / _step_size(*shapes[0]), 10)
        for name, job in _JOBS.items():
            measure(name, axis, job, *problems, arithmetic)
    photograph = np.tile(skimage.data.camera(), (3, 3)).astype(np.float32)
    noisy = photograph + np.random.default_rng(seeds[0]).normal(0, 15, photograph.shape)
    for job, image in (
        (daskamp.images.denoise, noisy),
        (daskamp.images.inpaint, structured.with_gaps(photograph, 0.5)),
    ):
        measure(job.__name__, "pixels", job, image[:400, :400], image[:1265, :1265])
    return verdict("within 1.2× of the arithmetic, and 12× the memory", np.max(ratios) < 1.2)
