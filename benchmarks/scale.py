"""Jobs larger than their workers' memory, in wall time: cost, resuming, and the plan's accuracy."""

import re
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from dask.utils import parse_bytes
from distributed import get_task_stream

import daskamp
from benchmarks import planted, processes
from benchmarks.stores import write_planted
from benchmarks.timing import header, row, verdict
from daskamp.engine import folding
from daskamp.engine.cluster import local_cluster

MEMORY = 400e6
CALIBRATE = "calibrate data.zarr --nominal nominal.npy"
_UNITS = {"s": 1, "m": 60, "hr": 3600}


def _run(job, folder, workers=2, kill_after=None):
    command = f"{job} -o m.zarr --overwrite --workers {workers} --memory {MEMORY:.0f}"
    return processes.daskamp(command, folder, kill_after)


def _plan(job, folder, workers=2):
    """The predicted seconds, and bytes for a worker and for the client."""
    command = f"plan {job.partition(' ')[2]} --workers {workers} --memory {MEMORY:.0f}"
    lines = dict(line.split(":") for line in processes.daskamp(command, folder).output.splitlines())
    parts = re.findall(r"([\d.]+) ?(\w+)", lines["Time"])
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    return (
        seconds,
        parse_bytes(lines["Memory per worker"]),
        parse_bytes(lines["Memory of the client"]),
    )


def _beside_plan(usage, plan):
    cells = (
        f"{usage.seconds:.0f} ({plan[0]:.0f})",
        f"{usage.worker / 1e6:.0f} ({plan[1] / 1e6:.0f})",
        f"{usage.client / 1e6:.0f} ({plan[2] / 1e6:.0f})",
    )
    return cells, usage.worker < plan[1] <= MEMORY and usage.client < plan[
        2
    ] and 0.5 < usage.seconds / plan[0] < 2


def _digest(folder):
    result = xr.open_zarr(folder / "m.zarr")
    return result.components.values.tobytes(), result.codes[::997].values.tobytes()


def beyond_memory(seeds):
    header(
        "Samples",
        "Workers",
        "Seconds (plan)",
        "Worker MB (plan)",
        "Client MB (plan)",
        "Reads",
        "Error, dB",
    )
    job, runs, planned = f"{CALIBRATE} --codes", [], []
    with tempfile.TemporaryDirectory() as root:
        for length, workers in (640_000, 2), (6_400_000, 1), (6_400_000, 2):
            if not (folder := Path(root, str(length))).exists():
                truth, _ = write_planted(folder, (96, 128, 8, length), seeds[0], (20_000, 96))
            shutil.rmtree(folder / "m.zarr", ignore_errors=True)
            usage = _run(job, folder, workers)
            error = planted.atom_error(daskamp.load(folder / "m.zarr").components_, truth)[0]
            cells, holds = _beside_plan(usage, _plan(job, folder, workers))
            runs.append((usage, reads := usage.read / (length * 96 * 4), error))
            planned.append(holds)
            row(f"{length:,}", workers, *cells, f"{reads:.2f}", f"{error:.1f}")
        whole = _digest(folder)
        shutil.rmtree(folder / "m.zarr")
        _run(job, folder, kill_after=0.75 * usage.seconds)
        rest, same = _run(job, folder).seconds / usage.seconds, _digest(folder) == whole
    (small, _, before), (alone, _, _), (large, reads, after) = runs
    growth = max(large.worker / small.worker, large.client / small.client)
    return all(
        [
            verdict(f"under 1.2× the memory ({growth:.2f}×)", growth < 1.2),
            verdict(
                f"under 11× the time ({large.seconds / small.seconds:.1f}×)",
                large.seconds < 11 * small.seconds,
            ),
            verdict(f"at most three reads ({reads:.2f})", reads <= 3),
            verdict(f"the error falls as 1/L ({before - after:.1f} dB)", before - after > 9.5),
            verdict(
                f"two workers 1.8× faster ({alone.seconds / large.seconds:.2f}×)",
                alone.seconds >= 1.8 * large.seconds,
            ),
            verdict(
                f"killed at 75%: under 60% ({rest:.0%}), and the same result", rest < 0.6 and same
            ),
            verdict("within the plan's memory, and 2× its time", all(planned)),
        ]
    )


def stateful(seeds, sweeps=8):
    """Each job is killed, resumed, and compared with the same sweeps in memory."""
    header(
        "Too large", "Job", "Seconds (plan)", "Worker MB (plan)", "Client MB (plan)", "Difference"
    )
    shapes = {
        "X": ((64, 256, 5, 800_000), (20_000, 64)),
        "Φ": ((65_536, 800, 6, 1000), (1000, 1024)),
    }
    holds = []
    for name, (shape, chunks) in shapes.items():
        with tempfile.TemporaryDirectory() as root, warnings.catch_warnings():
            warnings.simplefilter("ignore", daskamp.ConvergenceWarning)
            write_planted(folder := Path(root, "job"), shape, seeds[0], chunks)
            models = {
                CALIBRATE: daskamp.Calibration(folder / "nominal.npy"),
                f"learn data.zarr -n {shape[1]}": daskamp.DictionaryLearning(shape[1]),
            }
            for job, model in models.items():
                job += f" --method stateful --codes --max-iter {sweeps}"
                plan = _plan(job, folder)
                first, second = _run(job, folder, kill_after=0.4 * plan[0]), _run(job, folder)
                both = processes.Usage(
                    first.seconds + second.seconds, *map(max, first[1:], second[1:])
                )
                model.set_params(method="stateful", max_iter=sweeps).fit(folder / "data.zarr")
                stored = da.from_zarr(folder / "m.zarr/components")
                difference = float(abs(stored - model.components_).max())
                cells, within = _beside_plan(both, plan)
                row(name, job.split()[0], *cells, f"{difference:.0e}")
                holds.append(within and difference < 1e-4)
                shutil.rmtree(folder / "m.zarr")
    return verdict("within memory and plan, and as in memory", all(holds))


def _sums(_):
    return np.ones((2, 256, 256), np.float32)


def scheduling(seeds):
    """The workers' idle share of a pass, and what a task and a reduction cost the cluster."""
    with tempfile.TemporaryDirectory() as root, local_cluster(2) as client:
        write_planted(
            folder := Path(root, "job"), (128, 256, 20, 3_000_000), seeds[0], (16_384, 128)
        )
        model = daskamp.Calibration(folder / "nominal.npy").fit(
            da.from_zarr(folder / "data.zarr")[:200_000]
        )
        with get_task_stream(client) as stream:
            model.fit(folder / "data.zarr")
        seconds = model.history_[-1]["seconds"]
        spans = [
            span
            for task in stream.data
            for span in task["startstops"]
            if span["action"] == "compute"
        ]
        start = max(span["stop"] for span in spans) - seconds
        busy = sum(span["stop"] - span["start"] for span in spans if span["start"] > start)
        costs = []
        for step in abs, _sums:
            started = time.perf_counter()
            folding.fold(step, range(4096), folding.TASK_FLOPS)
            costs.append(1e3 * (time.perf_counter() - started) / 4096)
    idle = 1 - busy / (2 * seconds)
    header(
        "A sample, µs of one worker", "Idle share", "An empty task, ms", "With its reduction, ms"
    )
    row(f"{busy / 3:.1f}", f"{idle:.1%}", *(f"{cost:.1f}" for cost in costs))
    return verdict("scheduling under 5% of the time", idle < 0.05)
