"""The one loop: it runs a solver's phases, and owns stopping, history and progress."""

from time import perf_counter
from typing import TypedDict

from daskamp.engine.blas import one_blas_thread
from daskamp.engine.progress import Progress
from daskamp.engine.runners import total
from daskamp.solvers.contract import Phase, Result, Schedule
from daskamp.storage.samples import Samples


class Record(TypedDict):
    """One sweep."""

    phase: str
    samples: int
    change: float  # mean 1 - |cos|² between the atoms before and after
    noise_var: float
    seconds: float


def run(
    schedule: Schedule[Result], samples: Samples, max_iter: int | None, progress: Progress
) -> tuple[Result, list[Record]]:
    """The schedule's result and its history. No phase gets more than `max_iter` sweeps."""
    history: list[Record] = []
    with one_blas_thread():
        try:
            phase = next(schedule)
            while True:
                limit = max_iter or phase.limit
                phase = schedule.send(_run_phase(phase, samples, limit, history, progress))
        except StopIteration as end:
            return end.value, history


def _run_phase(
    phase: Phase, samples: Samples, limit: int, history: list[Record], progress: Progress
) -> bool:
    for count in range(limit):
        started, sweep = perf_counter(), phase.sweep()
        if sweep.rows is None:
            size = samples.shape[0]
            progress.stage(f"{phase.name}, pass {count + 1}", size)
            sums = total(sweep, samples, progress.advance)
        else:
            size = len(sweep.rows)
            if not count:
                progress.stage(phase.name, unit="sweeps")
            sums = total(sweep, samples)
            progress.advance(1)
        settled, change, noise_var = phase.update(sums)
        seconds = perf_counter() - started
        history.append(
            Record(
                phase=phase.name, samples=size, change=change, noise_var=noise_var, seconds=seconds
            )
        )
        if settled:
            return True
    return False
