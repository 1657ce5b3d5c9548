"""Run a step over blocks of an input or of the state, and sum, return or store what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from dask.delayed import delayed

from daskamp.arrays import Array
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.folding import LEAST_TASKS, TASK_FLOPS, Watch, fold
from daskamp.engine.reading import Reading
from daskamp.engine.schedulers import active_client
from daskamp.solvers.contract import ALL, BlockSweep, Intake, State, Sweep
from daskamp.storage.blocks import Blocks
from daskamp.storage.samples import Samples

Tick = Callable[[int], None]
_MOVING_FLOPS = 500  # what reading or writing an entry costs, in the same time


@dataclass(frozen=True)
class _OnRegion:
    step: Callable[[int, int, Array], Any]  # takes a block's row and column, and its values
    reading: Reading
    samples: Samples | None  # None if the regions come through the graph
    done: Callable[[int, int], bool] | None

    def __call__(self, cell: int, values: Any = None) -> Any:
        regions, (height, width) = self.reading
        rows, columns = regions.region(*divmod(cell, regions.grid[1]))
        corners = [
            (top, left)
            for top in range(rows.start, rows.stop, height)
            for left in range(columns.start, columns.stop, width)
            if not (self.done and self.done(top // height, left // width))
        ]
        if self.samples and corners:
            values = self.samples.read(rows, columns)
        results = (
            self.step(
                top // height,
                left // width,
                values[top - rows.start :, left - columns.start :][:height, :width],
            )
            for top, left in corners
        )
        return reduce(add, results) if corners else 0


def over_blocks(
    step: Callable[[int, int, Array], Any], samples: Samples, reading: Reading, flops: float = 0,
    watch: Watch | None = None, part: slice = ALL, local: bool = False,
    done: Callable[[int, int], bool] | None = None,
) -> Any:  # fmt: skip
    """The sum of a step that costs `flops` a row. Blocks that are `done` are skipped."""
    regions = reading.regions
    direct = samples.portable or (not samples.is_dask and (local or not active_client()))
    work = _OnRegion(step, reading, samples if direct else None, done)
    cost = regions.block[0] * (flops + _MOVING_FLOPS * regions.block[1])
    blocks = None if direct else samples.lazy(regions.block)
    cells = range(regions.grid[0] * regions.grid[1])[part]
    if not cells:
        return step(0, 0, np.empty((0, samples.shape[1]), samples.dtype))
    return fold(work, cells, cost, watch, blocks, local and not samples.is_dask)


def rows_ticker(reading: Reading, tick: Tick) -> Callable[[Sequence[int]], None]:
    """Reports the rows in finished regions, of an input that is cut along its rows only."""
    (length, _), (height, _), _ = reading.regions
    return lambda cells: tick(len(cells) * height - max((cells[-1] + 1) * height - length, 0))


def _on_rows(step: Callable[[Array], Any], _: int, __: int, rows: Array) -> Any:
    return step(rows)


def total(sweep: Sweep, data: Samples, tick: Tick | None = None, watch: Watch | None = None) -> Any:
    """The sum of a sweep's step over its rows."""
    samples = data if sweep.rows is None else Samples.trusted(sweep.rows)
    reading = Reading.in_rows(samples, sweep.flops)
    # A small batch would spend longer on its way to a cluster than on this machine's cores.
    local = sweep.rows is not None and len(sweep.rows) * sweep.flops < LEAST_TASKS * TASK_FLOPS
    if tick:
        watch = replace(watch or Watch(), done=rows_ticker(reading, tick))
    step = partial(_on_rows, sweep.step)
    return over_blocks(step, samples, reading, sweep.flops, watch, sweep.part, local)


def take_in(sweep: Intake, samples: Samples, state: Any, watch: Watch) -> Any:
    reading = Reading.in_blocks(samples, sweep.block)
    return over_blocks(
        partial(sweep.step, state), samples, reading, 0, watch, local=not state.shared
    )


def _on_cell(step: Callable[[State, int, int], Any], state: State, width: int, cell: int) -> Any:
    return step(state, *divmod(cell, width))


def over_state(sweep: BlockSweep, state: Any, watch: Watch | None = None) -> Any:
    step, cells = partial(_on_cell, sweep.step, state, sweep.grid[1]), sweep.grid[0] * sweep.grid[1]
    return fold(
        step, range(cells), sweep.flops + _MOVING_FLOPS * 2**21, watch, local=not state.shared
    )


def _picked(samples: Samples, groups: list[Array], cell: int) -> list[Array]:
    numbers = groups[cell]
    return [samples.read(slice(numbers[0], numbers[-1] + 1))[numbers - numbers[0]]]


def take(samples: Samples, numbers: Array) -> Array:
    """These rows, in memory. Only the chunks that hold them are read, and each once."""
    height = Reading.in_rows(samples, 1).regions.block[0]
    if samples.is_dask:
        return samples.lazy((samples.chunks[0], samples.shape[1]))[numbers].compute()
    groups = np.split(numbers, np.flatnonzero(np.diff(numbers // height)) + 1)
    step = partial(_picked, samples, groups)
    return np.vstack(fold(step, range(len(groups)), TASK_FLOPS / 8, local=not samples.portable))


def each(step: Callable[[Array], Any], blocks: Sequence[Array], tick: Tick) -> list[Any]:
    """The result of `step` for every one of some blocks that are in memory."""
    watch = Watch(lambda cells: tick(sum(len(blocks[cell]) for cell in cells)))
    return list(fold(partial(_listed, step, blocks), range(len(blocks)), TASK_FLOPS, watch))


def _listed(step: Callable[[Array], Any], blocks: Sequence[Array], cell: int) -> list[Any]:
    return [step(blocks[cell])]


class _Filling:
    """Writes a step's outputs into whole arrays. A copy in another process sends them back."""

    def __init__(self, step: Callable[[Array], Any], arrays: list[Array], height: int) -> None:
        self.step, self.arrays, self.height = step, arrays, height

    def __reduce__(self) -> tuple[Any, ...]:
        return _Filling, (self.step, [], self.height)

    def __call__(self, row: int, _: int, rows: Array) -> list[Any]:
        found = [(row, self.step(rows))]
        return self.put(found) if self.arrays else found

    def put(self, blocks: list[Any]) -> list[Any]:
        for row, outputs in blocks:
            for whole, part in zip(self.arrays, outputs, strict=True):
                whole[row * self.height :][: len(part)] = part
        return []


def _apply(rows: Array, step: Callable[[Array], Any]) -> Any:
    with one_blas_thread():
        return step(rows)


def _output(outputs: tuple[Array, ...], index: int) -> Array:
    return outputs[index]


def mapped(
    step: Callable[[Array], tuple[Array, ...]], samples: Samples, flops: float,
    tick: Tick | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    """Each output of `step` for all the samples: NumPy for NumPy, and otherwise lazy dask."""
    empty = step(np.zeros((0, samples.shape[1]), samples.dtype))
    reading = Reading.in_rows(samples, flops, empty[0].shape[1], regular=True)
    if not samples.chunked:
        arrays = [np.empty((samples.shape[0], like.shape[1]), like.dtype) for like in empty]
        filling = _Filling(step, arrays, reading.block[0])
        watch = Watch(rows_ticker(reading, tick)) if tick else None
        filling.put(over_blocks(filling, samples, reading, flops, watch))
        return tuple(arrays)
    source = samples.lazy(reading.block)
    results = source.map_blocks(_apply, delayed(step, traverse=False), meta=empty[0])
    return tuple(
        results.map_blocks(_output, index, chunks=(source.chunks[0], like.shape[1:]), meta=like)
        for index, like in enumerate(empty)
    )


def write(
    targets: Sequence[Blocks], step: Callable[[Any], Any], row: int, column: int, values: Any
) -> int:
    for target, block in zip(targets, step(values), strict=True):
        target.put(row, column, block)
    return 0


def written(targets: Sequence[Blocks], row: int, column: int) -> bool:
    return all(target.holds(row, column) for target in targets)


def _alone(values: Array) -> tuple[Array]:
    return (values,)


def copy(samples: Samples, reading: Reading, target: Blocks, watch: Watch | None = None) -> None:
    over_blocks(
        partial(write, [target], _alone), samples, reading, 0, watch, local=not samples.chunked
    )
