"""Choose how a job runs within its memory, predict what it costs, or refuse it."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import psutil
from dask.utils import format_time

from daskamp.engine import costs
from daskamp.engine.job import Job
from daskamp.engine.reading import Reading, restaging
from daskamp.engine.schedulers import active_client, threads
from daskamp.errors import InputError
from daskamp.solvers.pool import pool_capacity, pool_row_numbers
from daskamp.solvers.stateful.grid import SIDE, Grid
from daskamp.solvers.stateful.starts import MOST_SKETCHED
from daskamp.solvers.streamed import StreamedCoder
from daskamp.storage.samples import Samples

# Streamed and Effects hold Φ in each task, and matrices of atoms by atoms.
MOST_ATOMS, MOST_ENTRIES = 2**14, 2**26
_SMALL_STATE = 2**27  # bytes
_USABLE = 0.95  # of its limit, at which dask ends a worker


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


def coding_flops(job: Job) -> float:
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
        found.append(Reading.in_rows(samples, coding_flops(job), job.problem.atoms, regular=True))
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


def _reading_bytes(job: Job, choice: Choice, name: str) -> int:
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
    reading = {name: _reading_bytes(job, choice, name) for name in job.inputs}
    paired = 2 * (reading["data"] + reading.get("codes", 0)) * (choice.whole and job.problem.pilots)
    copies = [copying(job, choice, name).memory(job.inputs[name]) for name in choice.restaged]
    return max([working + max(*reading.values(), paired), *copies])


def _predicted(job: Job, choice: Choice, resources: Resources, codes: bool) -> Plan:
    problem, iterates, (cost, reads) = (
        job.problem,
        _iterates(job, choice),
        _work(job, choice, codes),
    )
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


def _choices(job: Job, resources: Resources, to_store: bool) -> list[Choice]:
    """In order of preference."""
    problem, method = job.problem, job.method if job.problem.white else "stateful"
    entries, state = problem.atoms * problem.shape[1], costs.state_bytes(problem)
    whole = problem.atoms <= MOST_ATOMS and entries <= MOST_ENTRIES
    if method == "stateful":  # set by the shapes, so that more memory gives the same start
        whole = entries <= (2**21 if problem.atoms <= MOST_SKETCHED else 2**23) and whole
    elif method != "auto" and not whole:
        raise InputError(
            f"{problem.atoms} atoms of {problem.shape[1]} features are past the limit of method "
            f"{method!r}: {MOST_ATOMS} atoms and {MOST_ENTRIES} entries. Use method 'stateful'."
        )
    if method == "stateful" and not problem.cuttable:
        raise InputError(
            f"The stateful method takes {type(problem.prior).__name__} for at most {SIDE} atoms. "
            "Use method 'streamed' and the channel GaussianNoise."
        )
    # Only a Φ that is held whole can be arranged in a structure, or given a prior or a start.
    plain = not (problem.shaping or "dict_init" in job.inputs) and (
        problem.prior.separable or (problem.structure is not None and problem.cuttable)
    )
    ways = [(method, True)] * whole + [("stateful", False)] * (
        method in ("auto", "stateful") and plain
    )
    if not ways:
        raise InputError(
            f"{problem.atoms} atoms of {problem.shape[1]} features are too many for a structured "
            "prior, atom_prior, base or dict_init, which need the dictionary to fit in a worker."
        )
    found = []
    for name, held in ways:
        # Without a store, the workers may have no disk in common.
        optional = not to_store and (not resources.workers or name == "auto")
        stored = state > (Resources.here().memory / 3 if optional else _SMALL_STATE)
        direct = Choice(name, held, stored, ())
        names = [name for name, samples in job.inputs.items() if samples.chunked]
        names.sort(key=lambda name: -_reading_bytes(job, direct, name))
        found += [direct._replace(restaged=tuple(names[:count])) for count in range(len(names) + 1)]
    return found


def make_plan(
    job: Job,
    resources: Resources,
    codes: bool = False,
    to_store: bool = True,
    choice: Choice | None = None,
) -> Plan:
    """`codes` says whether they are stored. A `choice` is that of the run that is being resumed."""
    choices = [choice] if choice else _choices(job, resources, to_store)
    plans = [_predicted(job, way, resources, codes) for way in choices]
    here = Resources.here().memory
    for plan in plans:
        if plan.worker_memory <= _USABLE * resources.memory and plan.client_memory <= here:
            return plan
    least = min(plans, key=lambda plan: (plan.client_memory > here, plan.worker_memory))
    if least.client_memory > here:
        cause = f"{size(least.client_memory)} on this machine, which has {size(here)} free"
        remedies = ["Free some memory"]
    else:
        needed = size(least.worker_memory / _USABLE)
        cause = f"{needed} for each worker, and they have {size(resources.memory)}"
        remedies = [
            f"Give each more (--memory {needed})" + " or fewer threads" * (resources.threads > 1)
        ]
    for name, samples in job.inputs.items():
        chunk = samples.chunks[0] * samples.chunks[1] * samples.stored_dtype.itemsize
        if chunk > 2**24:
            remedies.append(f"store the {name} in smaller chunks than its {size(chunk)}")
    if least.choice.whole and costs.drafting(job.problem).task > 2**27:
        remedies.append("use method 'stateful'")
    raise InputError(f"This job cannot fit: it needs {cause}. {', or '.join(remedies)}.")
