"""The one loop: it runs a solver's phases, and owns stopping, history, checkpoints and progress."""

from collections.abc import Mapping
from itertools import count
from time import perf_counter
from typing import Any, TypedDict

from daskamp.engine import runners
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.folding import Watch
from daskamp.engine.progress import Progress
from daskamp.solvers.contract import BlockSweep, Intake, Phase, Result, Schedule, Sweep
from daskamp.storage.journal import Journal
from daskamp.storage.samples import Samples
from daskamp.storage.state import MemoryState, StoredState


class Record(TypedDict):
    """One step of a phase."""

    phase: str
    samples: int
    change: float  # mean 1 - |cos|² between the atoms before and after
    noise_var: float
    seconds: float


class Loop:
    """To resume, a schedule runs again from its start, and each phase takes its checkpoint."""

    def __init__(
        self, samples: Samples | int, progress: Progress, max_iter: int | None = None,
        inputs: Mapping[str, Samples] | None = None, journal: Journal | None = None,
        state: MemoryState | StoredState | None = None,
    ) -> None:  # fmt: skip
        """Sweeps are over `samples`, and intakes name `inputs`. A phase gets `max_iter` steps.

        If the samples are already in the state, their number will do.
        """
        self.samples: Any = samples
        self.length = samples if isinstance(samples, int) else samples.shape[0]
        self.inputs = inputs or {}
        self.progress, self.max_iter = progress, max_iter
        self.journal, self.state = journal or Journal(), state or MemoryState()
        self.history: list[Record] = []

    def run(self, schedule: Schedule[Result]) -> Result:
        names = (f"phase-{number}" for number in count())
        with one_blas_thread():
            try:
                phase = next(schedule)
                while True:
                    phase = schedule.send(self._run_phase(phase, next(names)))
            except StopIteration as end:
                return end.value

    def _run_phase(self, phase: Phase, name: str) -> bool:
        steps: list[Record] = []
        sweeps, settled, limit = 0, False, self.max_iter or phase.limit
        if saved := self.journal.load(name, getattr(phase, "pool", None)):
            attributes, steps, sweeps, settled, state = saved
            vars(phase).update(attributes)
            self.state.restore(state)
        shown, started = None, perf_counter()
        while not settled and len(steps) < limit:
            sweep = phase.sweep()
            batch = sweep.rows if isinstance(sweep, Sweep) else None
            passing = isinstance(sweep, Sweep) and batch is None
            title = f"{phase.name}, pass {len(steps) + 1}" if passing else phase.name
            if title != shown:
                self.progress.stage(title, *((self.length,) if passing else (None, "sweeps")))
            watch = Watch(journal=self.journal, record="sweep", label=(name, sweeps))
            status = phase.update(self._sums(sweep, watch))
            shown, sweeps = title, sweeps + 1
            if status:
                size = self.length if batch is None else len(batch)
                steps.append(
                    Record(
                        phase=phase.name,
                        samples=size,
                        change=float(status.change),
                        noise_var=float(status.noise_var),
                        seconds=perf_counter() - started,
                    )
                )
                settled, started = bool(status.settled), perf_counter()
                self.progress.advance(not passing)
            # What is dropped from a stored state must not be needed by the last checkpoint.
            stored = self.state.shared and not isinstance(sweep, Sweep)
            if stored or self.journal.due or settled or len(steps) == limit:
                saved = phase.__getstate__(), steps, sweeps, settled, self.state.snapshot()
                self.journal.save(name, saved)
            self.state.drop(phase.obsolete)
        self.history += steps
        return settled

    def _sums(self, sweep: Sweep | BlockSweep | Intake, watch: Watch) -> Any:
        if isinstance(sweep, Sweep):
            tick = self.progress.advance if sweep.rows is None else None
            return runners.total(sweep, self.samples, tick, watch)
        self.state.prepare(sweep.writes)
        if not self.state.shared:
            watch = Watch()  # the blocks of half a sweep would be lost with the process
        if isinstance(sweep, BlockSweep):
            return runners.over_state(sweep, self.state, watch)
        source = (
            self.inputs[sweep.source] if isinstance(sweep.source, str) else Samples(sweep.source)
        )
        return runners.take_in(sweep, source, self.state, watch)
