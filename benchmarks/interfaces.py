"""One job through each interface, in wall time, at one size and at ten times that."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import zarr

from benchmarks import planted
from benchmarks.processes import run
from benchmarks.timing import header, row

_IMPORTS = "import daskamp, dask, dask.array as da, numpy as np; "
JOBS = {
    "learn": ("daskamp.DictionaryLearning(120).fit", "learn data.zarr -n 120"),
    "calibrate": ("daskamp.Calibration('phi.npy').fit", "calibrate data.zarr --nominal phi.npy"),
    "recover": (
        "(lambda data: float(daskamp.recover(data, 'true.npy').var.sum()))",
        "recover data.zarr --phi true.npy",
    ),
}


def ways(fit, command):
    command = ["-m", "daskamp", *command.split(), "-o", "m.zarr", "-q", "--overwrite"]
    scripts = {
        "NumPy, one thread": f"dask.config.set(num_workers=1); {fit}(np.load('data.npy'))",
        "NumPy": f"{fit}(np.load('data.npy'))",
        "`.npy` path": f"{fit}('data.npy')",
        "dask array": f"{fit}(da.from_zarr('data.zarr'))",
        "zarr path": f"{fit}('data.zarr')",
    }
    return {
        **{name: ["-c", _IMPORTS + script] for name, script in scripts.items()},
        "The command": command,
        "`--workers 2`": [*command, "--workers", "2"],
        "`--codes`": [*command, *["--codes"] * ("recover" not in command)],
    }


def interfaces(seeds):
    lengths, cells = (300_000, 3_000_000), defaultdict(list)
    for length in lengths:
        with tempfile.TemporaryDirectory() as folder:
            problem = planted.calibration(80, 120, 6, length, 25, -10, seeds[0])
            np.save(Path(folder, "data.npy"), problem.data)
            np.save(Path(folder, "phi.npy"), problem.nominal.T)
            np.save(Path(folder, "true.npy"), problem.components.T)
            zarr.create_array(Path(folder, "data.zarr"), data=problem.data, chunks=(10_000, 80))
            del problem
            for job in JOBS.values():
                for way, arguments in ways(*job).items():
                    usage = run(arguments, folder)
                    peak = max(usage.client, usage.worker)
                    cells[way].append(f"{usage.seconds:.1f} s, {peak / 1e6:.0f} MB")
    header("Interface", *(f"`{job}`, {length:,}" for length in lengths for job in JOBS))
    for way, measured in cells.items():
        row(way, *measured)
    return True
