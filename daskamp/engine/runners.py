"""Run a step over blocks of samples, and sum, return or store what it gives."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import DTypeLike

from daskamp.arrays import Array
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.schedulers import Tick, compute
from daskamp.solvers.contract import TILE, Sweep
from daskamp.storage.samples import Samples

_TASK_FLOPS = 2e10  # about 200 ms, against the 2 ms that a cluster spends on a task
_TASK_ENTRIES = 2**23
_LEAST_TASKS = 8
_FAN_IN = 8


def rows_per_task(samples: Samples, flops: float, width: int = 0) -> int:
    """Set by the shapes alone, so that the workers do not change the answer."""
    length, features = samples.shape
    most = min(_TASK_FLOPS / flops, _TASK_ENTRIES / max(features, width), length / _LEAST_TASKS)
    return samples.aligned(max(-int(-most // TILE), 1) * TILE)


def _apply(rows: Array, step: Callable[[Array], Any], dtype: DTypeLike) -> Any:
    with one_blas_thread():
        return step(np.ascontiguousarray(rows, dtype))


def _add(*terms: Any) -> Any:
    return reduce(add, terms)


def _tasks(step: Callable[[Array], Any], blocks: Sequence[Any], dtype: DTypeLike) -> list[Delayed]:
    node = delayed(step, traverse=False)  # Φ enters the graph once
    return [delayed(_apply)(block, node, dtype) for block in blocks]


def each(
    step: Callable[[Array], Any], blocks: Sequence[Array], tick: Tick | None = None,
    dtype: DTypeLike | None = None,
) -> list[Any]:  # fmt: skip
    """The result of `step` for every one of some blocks that are in memory."""
    parts = _tasks(step, blocks, dtype or blocks[0].dtype)
    return list(compute(delayed(list)(parts), parts, [len(block) for block in blocks], tick))


def total(sweep: Sweep, data: Samples, tick: Tick | None = None) -> Any:
    """The sum of a sweep's step over its rows, taken in a fixed order."""
    samples = data if sweep.rows is None else Samples(sweep.rows)
    blocks, sizes = samples.blocks(rows_per_task(samples, sweep.flops))
    level = parts = _tasks(sweep.step, blocks, samples.dtype)
    while len(level) > 1:
        level = [delayed(_add)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
    # A small batch would spend longer on its way to a cluster than on this machine's cores.
    local = sweep.rows is not None and len(sweep.rows) * sweep.flops < _LEAST_TASKS * _TASK_FLOPS
    return compute(level[0], parts, sizes, tick, local)


def mapped(
    step: Callable[[Array], tuple[Array, ...]], samples: Samples, flops: float
) -> tuple[Any, ...]:
    """Each output of `step` for all the samples: NumPy for NumPy, and otherwise lazy dask."""
    empty = step(np.zeros((0, samples.shape[1]), samples.dtype))
    rows = rows_per_task(samples, flops, empty[0].shape[1])
    if not samples.chunked:
        blocks = each(step, samples.blocks(rows)[0], dtype=samples.dtype)
        return tuple(np.concatenate(outputs) for outputs in zip(*blocks, strict=True))
    source = samples.lazy(rows)
    results = source.map_blocks(_apply, delayed(step, traverse=False), samples.dtype, meta=empty[0])
    return tuple(
        da.map_blocks(_output, results, index, chunks=(source.chunks[0], like.shape[1:]), meta=like)
        for index, like in enumerate(empty)
    )


def stored(
    step: Callable[[Array], tuple[Array, ...]], samples: Samples, flops: float,
    create: Sequence[Callable[..., Any]], tick: Tick,
) -> None:  # fmt: skip
    """Stream each output of `step` to the zarr array that `create(like, rows=...)` makes for it.

    A block is a chunk, so exactly one task writes each.
    """
    empty = step(np.zeros((0, samples.shape[1]), samples.dtype))
    rows = rows_per_task(samples, flops, empty[0].shape[1])
    shapes = [
        np.broadcast_to(like.dtype.type(0), (samples.shape[0], like.shape[1])) for like in empty
    ]
    targets = delayed(
        [make(like, rows=rows) for make, like in zip(create, shapes, strict=True)], traverse=False
    )
    blocks, sizes = samples.blocks(rows)
    parts = _tasks(step, blocks, samples.dtype)
    writes = [delayed(_write)(part, targets, index * rows) for index, part in enumerate(parts)]
    compute(delayed(list)(writes), writes, sizes, tick)


def _write(outputs: tuple[Array, ...], targets: Sequence[Any], start: int) -> None:
    for output, target in zip(outputs, targets, strict=True):
        target[start : start + len(output)] = output


def _output(outputs: tuple[Array, ...], index: int) -> Array:
    return outputs[index]
