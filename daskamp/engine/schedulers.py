"""Compute groups of dask tasks on the active cluster or on threads, and hand over the results."""

import sys
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import dask.base
import dask.config
import dask.threaded
from dask.callbacks import Callback
from dask.optimization import cull
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

_MOST_AHEAD = 4


class Group(NamedTuple):
    tasks: dict[Any, Any]
    result: Any  # the key of one of them
    inputs: list[Any]  # the keys that they need from the graph of a user's dask array


def active_client() -> Any:
    """The `distributed.Client` in use, or None. It never imports `distributed`."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def threads() -> int:
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def threaded_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """For the client's own work. The results are in order, and few are made ahead of their use."""
    with ThreadPoolExecutor(ahead := min(threads(), _MOST_AHEAD)) as pool:
        running: deque[Future[Any]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) == ahead:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def compute(
    shared: DataNode, groups: Sequence[Group], upstream: Mapping[Any, Any],
    receive: Callable[[Any], None], local: bool,
) -> None:  # fmt: skip
    """Give each group's result to `receive`, in order. Any task may use the `shared` node."""
    client = active_client()
    if client is None or local:
        _on_threads(shared, groups, upstream, receive, ours=client is not None)
        return
    from distributed import KilledWorker

    try:
        for result in _on_cluster(client, shared, groups, upstream):
            receive(result)
    except KilledWorker as error:
        raise OSError(f"Workers keep dying, perhaps for want of memory. {error}") from None
    except CancelledError as error:
        raise OSError(f"The cluster dropped the work: {error}") from None


def _after(_: Any, __: Any) -> None:
    """Does nothing, but a chain of these makes dask take the groups in order."""


def _on_threads(
    shared: DataNode, groups: Sequence[Group], upstream: Mapping[Any, Any],
    receive: Callable[[Any], None], ours: bool,
) -> None:  # fmt: skip
    graph, name = {**upstream, shared.key: shared}, f"after-{uuid.uuid4().hex}"
    graph[name, -1] = DataNode((name, -1), None)
    for index, group in enumerate(groups):
        link = Task((name, index), _after, TaskRef((name, index - 1)), TaskRef(group.result))
        graph.update({**group.tasks, link.key: link})
    wanted, waiting = [group.result for group in reversed(groups)], dict[Any, Any]()
    results = set(wanted)

    def finished(key: Any, value: Any, *_: Any) -> None:
        if key in results:
            waiting[key] = value
        while wanted and wanted[-1] in waiting:
            receive(waiting.pop(wanted.pop()))

    # Asked when nothing is configured, dask would import `distributed` to look for a client.
    configured = not ours and dask.config.get("scheduler", None)
    get = (configured and dask.base.get_scheduler()) or dask.threaded.get
    options: Any = {"callbacks": [Callback(posttask=finished)._callback, *Callback.active]}
    with ExitStack() as stack:
        if get is dask.threaded.get:  # a pool of our own, so that no task outlives an error
            options["pool"] = stack.enter_context(ThreadPoolExecutor(threads()))
        get(graph, (name, len(groups) - 1), **options)


def _on_cluster(
    client: Any, shared: DataNode, groups: Sequence[Group], upstream: Mapping[Any, Any]
) -> Iterator[Any]:
    """Each group is a graph of its own, so a dead worker costs only what was not yet collected."""
    with warnings.catch_warnings():
        # Data in a graph outlives a worker; scattered data would not.
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.get({shared.key: shared}, shared.key, sync=False)
        futures = [
            client.get(
                {**(cull(upstream, group.inputs)[0] if group.inputs else {}), **group.tasks},
                group.result,
                sync=False,
                priority=-index,
            )
            for index, group in enumerate(groups)
        ][::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        for future in *futures, held:
            future.release()
