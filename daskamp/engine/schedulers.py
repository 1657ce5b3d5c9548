"""Compute a dask graph on the active cluster, or on threads, and report its progress."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from dask.callbacks import Callback
from dask.delayed import delayed

Tick = Callable[[int], None]


def _active_client() -> Any:
    """The `distributed.Client` in use, or None. It never imports `distributed`."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _done(size: int, _: Any) -> int:
    return size


def compute(
    final: Any, parts: Sequence[Any], sizes: Sequence[int], tick: Tick | None, local: bool = False
) -> Any:
    """Compute `final`, and report the size of each of the `parts` that it needs as they finish."""
    client = _active_client()
    if client is None or local:
        size_of = {part.key: size for part, size in zip(parts, sizes, strict=True)} if tick else {}

        def after(key: Any, *_: Any) -> None:
            if tick and key in size_of:
                tick(size_of[key])

        return final.compute(
            scheduler="threads" if client else None,
            callbacks=[Callback(posttask=after)._callback, *Callback.active],
            optimize_graph=False,
        )
    from distributed import as_completed

    # Futures for the parts themselves would keep all their results in the workers' memory.
    marks = [delayed(_done)(size, part) for part, size in zip(parts, sizes, strict=True) if tick]
    with warnings.catch_warnings():
        # Data in the graph outlives a worker; scattered data would not.
        warnings.filterwarnings("ignore", "Sending large graph")
        result, *futures = client.compute([final, *marks], optimize_graph=False)
    for _, size in as_completed(futures, with_results=True):
        if tick:
            tick(size)
    return result.result()
