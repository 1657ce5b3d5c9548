"""One job through each interface, in wall time, at one size and at ten times that."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import zarr

from benchmarks import planted
from benchmarks.timing import header, row

_FIT = (
    "import daskamp, dask, dask.array as da, numpy as np; "
    "fit = daskamp.DictionaryLearning(120).fit; "
)
_LEARN = ["-m", "daskamp", "learn", "data.zarr", "-n", "120", "-o", "m.zarr", "-q", "--overwrite"]
WAYS = {
    "NumPy, one thread": ["-c", _FIT + "dask.config.set(num_workers=1); fit(np.load('data.npy'))"],
    "NumPy": ["-c", _FIT + "fit(np.load('data.npy'))"],
    "`.npy` path": ["-c", _FIT + "fit('data.npy')"],
    "dask array": ["-c", _FIT + "fit(da.from_zarr('data.zarr'))"],
    "zarr path": ["-c", _FIT + "fit('data.zarr')"],
    "`daskamp learn`": _LEARN,
    "`daskamp learn --workers 2`": [*_LEARN, "--workers", "2"],
    "`daskamp learn --codes`": [*_LEARN, "--codes"],
}


def run(arguments, folder):
    """Seconds from start to exit, and the peak resident bytes of the largest process."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, *(p.memory_info().rss for p in [process, *process.children()]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


def interfaces(seeds):
    lengths, cells = (300_000, 3_000_000), {way: [] for way in WAYS}
    for length in lengths:
        with tempfile.TemporaryDirectory() as folder:
            data = planted.dictionary(80, 120, 6, length, 25, seeds[0]).data
            np.save(Path(folder, "data.npy"), data)
            zarr.create_array(Path(folder, "data.zarr"), data=data, chunks=(10_000, 80))
            del data
            for way, arguments in WAYS.items():
                seconds, peak = run(arguments, folder)
                cells[way].append(f"{seconds:.1f} s, {peak / 1e6:.0f} MB")
    header("Interface", *(f"{length:,} samples" for length in lengths))
    for way, measured in cells.items():
        row(way, *measured)
    return True
