"""Predict what a job costs, when it is run in a given way."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

from dask.utils import format_time

from daskamp.engine import costs
from daskamp.engine.job import Job
from daskamp.engine.reading import Reading, restaging
from daskamp.engine.resources import Resources, size
from daskamp.engine.schedulers import threads
from daskamp.solvers.pool import pool_capacity, pool_row_numbers
from daskamp.solvers.stateful.grid import Grid
from daskamp.solvers.streamed import StreamedCoder
from daskamp.storage.samples import Samples


class Choice(NamedTuple):
    """The decisions that a resumed job must keep, whatever its workers."""

    method: str
    whole: bool  # Φ is held whole, on the client and in tasks
    stored: bool  # any state is in zarr arrays, not in memory
    restaged: tuple[str, ...]  # the inputs that are first copied into other chunks


@dataclass(frozen=True)
class Plan:
    """A prediction. Sizes are in bytes; on threads, the client is the one worker."""

    method: str
    workers: int
    worker_memory: float
    client_memory: float
    reads: float  # of the data's bytes
    scratch_disk: float
    result_disk: float
    seconds: float
    rival: bool  # Effects is tried too
    choice: Choice

    def __str__(self) -> str:
        method = self.method + ", or effects if it predicts better" * self.rival
        lines = {
            "Method": method,
            "Workers": self.workers or f"{threads()} threads of this process",
            "Memory per worker": size(self.worker_memory),
            "Memory of the client": size(self.client_memory),
            "Reads of the data": f"{self.reads:.1f}"
            + "".join(
                f"; {name} is first copied into other chunks" for name in self.choice.restaged
            ),
            "Disk while running": size(self.scratch_disk + self.result_disk),
            "Disk for the result": size(self.result_disk),
            "Time": format_time(self.seconds),
        }
        return "\n".join(f"{name + ':':22}{value}" for name, value in lines.items())


def _coding_flops(job: Job) -> float:
    return 2.0 * StreamedCoder.products * job.problem.atoms * job.problem.shape[1]


def _iterates(job: Job, choice: Choice) -> bool:
    return choice.method == "stateful" or (choice.method == "auto" and job.problem.few_samples)


def _readings(job: Job, choice: Choice, name: str, samples: Samples) -> list[Reading]:
    """Each way in which the job reads this input."""
    grid, found = Grid.of(job.problem.shape, job.problem.atoms, job.problem.dtype), []
    rows = grid.samples if name in ("data", "codes") else grid.atoms
    columns = grid.atoms if name == "codes" else grid.features
    if _iterates(job, choice) or rows is grid.atoms:
        found.append(Reading.in_blocks(samples, (rows.step, columns.step)))
    if choice.whole and rows is grid.samples:
        found.append(Reading.in_rows(samples, _coding_flops(job), job.problem.atoms, regular=True))
    return found


def _chunked_as(samples: Samples, chunks: tuple[int, ...]) -> Samples:
    """A stand-in with no values."""
    return Samples(SimpleNamespace(shape=samples.shape, dtype=samples.dtype, chunks=chunks))


def copying(job: Job, choice: Choice, name: str) -> Reading:
    """How an input is restaged. Its blocks are the chunks of the copy."""
    samples = job.inputs[name]
    blocks = [
        reading.block for reading in _readings(job, choice, name, _chunked_as(samples, (1, 1)))
    ]
    return restaging(
        samples, (min(block[0] for block in blocks), min(block[1] for block in blocks))
    )


def _as_read(job: Job, choice: Choice, name: str) -> Samples:
    samples = job.inputs[name]
    return (
        _chunked_as(samples, copying(job, choice, name).block)
        if name in choice.restaged
        else samples
    )


def reading_bytes(job: Job, choice: Choice, name: str) -> int:
    samples = _as_read(job, choice, name)
    return max(reading.memory(samples) for reading in _readings(job, choice, name, samples))


def _work(job: Job, choice: Choice, codes: bool) -> tuple[costs.Cost, float]:
    """What the solver's phases cost, and how often they read the data."""
    problem, data, iterates = job.problem, _as_read(job, choice, "data"), _iterates(job, choice)
    (length, features), readings = problem.shape, _readings(job, choice, "data", data)
    cost, reads = costs.Cost(0, 0, 0, 0), float("data" in choice.restaged)
    if iterates:
        cost += costs.iterating(problem, job.max_iter, choice.stored, choice.whole)
        reads += readings[0].reads(data)
    if choice.whole:
        capacity = pool_capacity(features, problem.atoms)
        pooled = pool_row_numbers(problem.shape, capacity) // data.chunks[0]
        reads += min(len(set(pooled.tolist())) * data.chunks[0] / length, 1)
        drafting = costs.drafting(problem)
        cost += (
            drafting._replace(serial=0, parallel=0) if iterates and problem.structure else drafting
        )
        passes = 0 if iterates else 1 + problem.pilots + 0.3 * (length < 4 * capacity)
        cost += costs.finishing(problem, passes)
        reads += passes + codes * readings[-1].reads(data)
        if codes:
            cost += costs.coding(problem, readings[-1].block[0])
    return cost, reads


def _task_bytes(job: Job, choice: Choice, working: float) -> float:
    """The most that a task holds: its work with what it reads, or a copy's."""
    reading = {name: reading_bytes(job, choice, name) for name in job.inputs}
    paired = 2 * (reading["data"] + reading.get("codes", 0)) * (choice.whole and job.problem.pilots)
    copies = [copying(job, choice, name).memory(job.inputs[name]) for name in choice.restaged]
    return max([working + max(*reading.values(), paired), *copies])


def predicted(job: Job, choice: Choice, resources: Resources, codes: bool) -> Plan:
    problem = job.problem
    iterates = _iterates(job, choice)
    cost, reads = _work(job, choice, codes)
    (length, features), atoms, itemsize = problem.shape, problem.atoms, problem.dtype.itemsize
    task, starting = _task_bytes(job, choice, cost.task), 1.5 + 2.5 * bool(resources.workers)
    copies = sum(
        itemsize * job.inputs[name].shape[0] * job.inputs[name].shape[1] for name in choice.restaged
    )
    both = itemsize * (1.5 if problem.dtype.kind == "c" else 2)
    result = atoms * (
        features * (both + itemsize * bool(problem.structure)) + codes * length * both
    )
    parallel = cost.parallel + costs.moving(reads * length * features * itemsize + copies)
    client = (
        costs.CLIENT_LIBRARIES + cost.client + (not resources.workers) * resources.threads * task
    )
    local = iterates and not choice.stored
    return Plan(
        method="stateful" if iterates else "streamed" if choice.method == "auto" else choice.method,
        rival=choice.method == "auto" and problem.structure is None,
        workers=resources.workers,
        worker_memory=costs.WORKER_LIBRARIES + resources.threads * task
        if resources.workers
        else client,
        client_memory=client,
        reads=reads,
        scratch_disk=copies
        + iterates * choice.stored * costs.state_bytes(problem)
        + choice.whole * 2**27,
        result_disk=result,
        seconds=starting
        + cost.serial
        + parallel / (threads() if local else max(resources.workers, 1) * resources.threads),
        choice=choice,
    )
