"""Sum a step over many cells: in a fixed order, on a bounded graph, and resumably."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from dask.task_spec import DataNode, Task, TaskRef

from daskamp.engine import schedulers
from daskamp.engine.blas import one_blas_thread
from daskamp.storage.journal import Journal

TASK_FLOPS = 2e10  # about 300 ms, against the 3 ms that a cluster spends on a task
LEAST_TASKS, MOST_TASKS = 8, 8192
FAN_IN = 4
_MOST_GROUPS = 64  # whose sums the client adds up, and may checkpoint


@dataclass(frozen=True)
class Watch:
    """Where a sum reports the cells that it has finished, and keeps its running total."""

    done: Callable[[Sequence[int]], Any] = len
    journal: Journal | None = None
    record: str = ""
    label: Any = None  # tells this sum from earlier ones in the same record


def task_flops(whole: float) -> float:
    """Of a task in a job of this many. A short job has shorter ones, as cores idle at its ends."""
    return min(max(whole / 256, TASK_FLOPS / 4), TASK_FLOPS)


def _work(step: Callable[..., Any], cells: Sequence[int], *block: Any) -> Any:
    with one_blas_thread():
        return reduce(add, (step(cell, *block) for cell in cells))


def _add(*terms: Any) -> Any:
    return reduce(add, terms)


def _cut(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def fold(
    step: Callable[..., Any], cells: Sequence[int], flops: float, watch: Watch | None = None,
    blocks: Any = None, local: bool = False,
) -> Any:  # fmt: skip
    """The sum of `step(cell)`, which costs about `flops`. The order is set by the shapes alone.

    With a dask array of `blocks`, a step also gets the chunk with the cell's number.
    """
    watch = watch or Watch()
    per_task = max(
        min(int(task_flops(flops * len(cells)) / max(flops, 1)), len(cells) // LEAST_TASKS), 1
    )
    per_task = 1 if blocks is not None else max(per_task, -(-len(cells) // MOST_TASKS))
    spans = _cut(cells, per_task * -(-len(cells) // (per_task * _MOST_GROUPS)))
    label = (watch.label, len(cells), per_task)
    saved = watch.journal and watch.journal.load(watch.record)
    count, total = saved[1:] if saved and saved[0] == label else (0, None)
    for span in spans[:count]:
        watch.done(span)

    def receive(sums: Any) -> None:
        nonlocal count, total
        watch.done(spans[count])
        count, total = count + 1, sums if total is None else total + sums
        if watch.journal and watch.journal.due and count < len(spans):
            watch.journal.save(watch.record, (label, count, total))

    if len(cells) == 1 and blocks is None and (local or not schedulers.active_client()):
        receive(_work(step, cells))
        return total
    token, upstream, keys = uuid.uuid4().hex, {}, None
    if blocks is not None:
        keys = [key for row in blocks.__dask_keys__() for key in row]
        upstream = dict(
            blocks.__dask_optimize__(blocks.__dask_graph__(), [keys[cell] for cell in cells])
        )
    shared = DataNode(f"step-{token}", step)  # Φ enters the graph once
    groups = [_group(token, _cut(span, per_task), shared.key, keys) for span in spans[count:]]
    schedulers.compute(shared, groups, upstream, receive, local)
    return total


def _group(
    token: str, runs: list[Sequence[int]], step: Any, keys: list[Any] | None
) -> schedulers.Group:
    tasks: dict[Any, Task] = {}
    inputs, first = [], runs[0][0]
    for run in runs:
        block = [keys[run[0]]] if keys else []
        key = (f"work-{token}", run[0])
        tasks[key] = Task(key, _work, TaskRef(step), run, *map(TaskRef, block))
        inputs += block
    level = list(tasks)
    while len(level) > 1:
        terms, level = _cut(level, FAN_IN), []
        for some in terms:
            level.append((f"add-{token}", first, len(tasks)))
            tasks[level[-1]] = Task(level[-1], _add, *map(TaskRef, some))
    return schedulers.Group(tasks, level[0], inputs)
