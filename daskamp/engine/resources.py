"""What a job has to run on: workers, memory, and a folder for scratch."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import NamedTuple

import dask.config
import psutil

from daskamp.engine.schedulers import active_client, threads
from daskamp.storage.folders import Folder


class Resources(NamedTuple):
    workers: int  # processes; 0 for threads of this one
    threads: int  # in each process
    memory: float  # bytes for each process

    @classmethod
    def here(cls, workers: int | None = None, memory: int | None = None) -> "Resources":
        """A cluster that is yet to be started on this machine, or this process's threads."""
        machine = psutil.virtual_memory()
        if workers:
            return cls(workers, 1, memory or machine.total / max(workers, threads()))
        return cls(0, threads(), machine.available + psutil.Process().memory_info().rss)

    @classmethod
    def current(cls) -> "Resources":
        if (client := active_client()) is None:
            return cls.here()
        while not (workers := list(client.scheduler_info(n_workers=-1)["workers"].values())):
            client.submit(int, pure=False).result()  # a task, since that wakes an adaptive cluster
        limits = [
            (worker["nthreads"], worker["memory_limit"] or float("inf")) for worker in workers
        ]
        return cls(len(workers), *min(limits, key=lambda limit: limit[1] / limit[0]))


def size(count: float) -> str:
    """Rounded up, in a form that --memory takes."""
    unit, name = next(
        pair
        for pair in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"))
        if count >= 2 * pair[0] or pair[0] == 1e6
    )
    return (
        f"{-(-count * 10 // unit) / 10:g}{name}" if unit > 1e6 else f"{-(-count // unit):.0f}{name}"
    )


@contextmanager
def scratch_folder() -> Iterator[Folder]:
    """Where dask keeps its own temporary files."""
    parent = dask.config.get("temporary-directory", None)
    with TemporaryDirectory(prefix="daskamp-", dir=parent, ignore_cleanup_errors=True) as name:
        yield Folder.at(name)
