"""Every job through every interface, in wall time on both cores."""

import tempfile
import time
from contextlib import chdir, contextmanager

import dask
import dask.array as da
import numpy as np
import skimage
import zarr

import daskamp
from benchmarks import completion, planted, processes, structured
from benchmarks.timing import header, row, verdict

_SHAPE = 88, 136, 7  # features, atoms and non-zeros
_GIGABYTE = 10**9 // (4 * _SHAPE[0])  # samples
_TURNS = 4  # on a shared machine, one job's wall time varies by a third
TYPES = np.float32, np.float64, np.complex64, np.complex128


def _recovered(data):
    dask.compute(*(part.sum() for part in daskamp.recover(data, "phi.npy")))


JOBS = {
    "learn": (daskamp.DictionaryLearning(_SHAPE[1]).fit, f"-n {_SHAPE[1]} -o m.zarr"),
    "calibrate": (daskamp.Calibration("nominal.npy").fit, "--nominal nominal.npy -o m.zarr"),
    "recover": (_recovered, "--phi phi.npy -o m.zarr"),
    "complete": (daskamp.MatrixCompletion().fit, "-o m.zarr"),
    "denoise": (daskamp.images.denoise, "-o out.npy"),
    "inpaint": (daskamp.images.inpaint, "-o out.npy"),
}


def _data(job, size, dtype, seed):
    """`size` counts samples; for a completion, tens of entries; for an image, eight pixels."""
    if job == "complete":
        side = int((100 * size) ** 0.5)
        return completion.planted((side * 3 // 2, side * 2 // 3), 5, 0.1, 0.3, seed, dtype)[0]
    if job in ("denoise", "inpaint"):
        side = int((8 * size) ** 0.5)
        image = np.tile(skimage.data.camera(), (4, 4))[:side, :side].astype(dtype)
        noise = np.random.default_rng(seed).normal(0, 15, image.shape).astype(dtype)
        return image + noise if job == "denoise" else structured.with_gaps(image, 0.5, seed)
    problem = planted.calibration(*_SHAPE, min(size, 400_000), 25, -10, seed, dtype)
    np.save("nominal.npy", problem.nominal.T)
    np.save("phi.npy", problem.components.T.astype(dtype))
    return np.resize(problem.data, (size, _SHAPE[0]))


@contextmanager
def _stored(*arguments):
    """The data, which `data.zarr` in a new working folder holds too."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        data = _data(*arguments)
        zarr.create_array("data.zarr", data=data, chunks=(2**20 // data.shape[1], data.shape[1]))
        yield data


def _wall(function, argument):
    start = time.perf_counter()
    function(argument)
    return time.perf_counter() - start


def _command(job):
    return processes.daskamp(f"{job} data.zarr {JOBS[job][1]} -q --overwrite", ".").seconds


def interfaces(seeds):
    header("Job", "Size", "Type", "NumPy, seconds", "dask", "zarr path", "The command")
    for job, (run, _) in JOBS.items():
        for dtype in TYPES[: 2 if job in ("denoise", "inpaint") else None]:
            for size in [1] * (job == "recover") + [4000, 40_000]:
                with _stored(job, size, dtype, seeds[0]) as data:
                    if size <= 4000:
                        run(data)  # compiles
                    times = [
                        _wall(run, form) for form in (data, da.from_zarr("data.zarr"), "data.zarr")
                    ]
                    cells = (f"{seconds:.2f}" for seconds in (*times, _command(job)))
                    row(f"`{job}`", " × ".join(map(str, data.shape)), data.dtype, *cells)
    return True


def gigabyte(seeds):
    """The command also starts Python, and for `recover` writes 3 GB of codes."""
    header("Job", "NumPy, seconds", "zarr path", "The command")
    ratios = []
    with _stored("learn", _GIGABYTE, np.float32, seeds[0]) as data:
        for job in "learn", "calibrate", "recover":
            (run := JOBS[job][0])(data[:4000])
            turns = [
                (_wall(run, data), _wall(run, "data.zarr"), _command(job)) for _ in range(_TURNS)
            ]
            memory, *stored = np.min(turns, 0)
            ratios.append(np.array(stored) / memory)
            row(f"`{job}`", f"{memory:.1f}", *(f"{ratio:.2f}×" for ratio in ratios[-1]))
    return verdict("under 1.3× from a store", np.max(ratios) < 1.3)


def two_cores(seeds):
    """Long jobs on arrays in memory, on one thread and on two."""
    header("Job", "One core, seconds", "Two", "Speed-up")
    sizes = dict.fromkeys(("learn", "calibrate", "recover"), _GIGABYTE)
    sizes |= {"complete": 1_500_000, "denoise": 500_000, "inpaint": 400_000}
    ratios = []
    for job, size in sizes.items():
        run, times = JOBS[job][0], np.zeros((_TURNS, 2))
        with _stored(job, size, np.float32, seeds[0]) as data:
            run(data[:400])
            for turn, cores in np.ndindex(times.shape):
                with dask.config.set(num_workers=1 + cores):
                    times[turn, cores] = _wall(run, data)
        one, two = times.min(0)
        ratios.append(one / two)
        row(f"`{job}`", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×")
    return verdict("1.8× on two cores", min(ratios) >= 1.8)
