"""A whole completion: into memory, or resumably into a result store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from daskamp.arrays import Array
from daskamp.channels import Channel
from daskamp.engine.arranging import Arranged, Listing
from daskamp.engine.loop import Loop
from daskamp.engine.progress import Progress
from daskamp.engine.resources import Resources, scratch_folder, size
from daskamp.engine.schedulers import active_client, threaded_map
from daskamp.errors import InputError
from daskamp.solvers.completion.entries import TILE_ROWS, Entries, layouts
from daskamp.solvers.completion.factors import Factors, Side
from daskamp.solvers.completion.method import Method, Nodes
from daskamp.solvers.completion.schedule import Outcome, Problem, complete
from daskamp.storage import completions
from daskamp.storage.completions import Completion
from daskamp.storage.folders import Folder
from daskamp.storage.ids import Ids
from daskamp.storage.journal import Journal
from daskamp.storage.observations import Observations
from daskamp.storage.outputs import Output
from daskamp.storage.spill import Spill
from daskamp.storage.state import MemoryState, StoredState

_LIBRARIES = 270e6  # bytes in a worker before it holds any data
_CHECKPOINTED = 2**21  # entries, past which a checkpoint should not have to copy the state
_MOST_EMPTY = 2**20  # rows or columns of a matrix that are listed though they have no entry


@dataclass(frozen=True)
class CompletionJob:
    data: Observations
    rank: int | None
    method: str
    channel: Channel
    max_iter: int | None
    seed: int
    settings: dict[str, Any]  # the estimator's plain ones, which a result store records


def complete_in_memory(job: CompletionJob, progress: Progress) -> Completion:
    with _arranged(job, progress) as (data, scratch):
        stored = _needs_store(data, Resources.current().memory / 200)
        return _solve(job, data, scratch if stored else None, Journal(), progress)


def complete_to_store(job: CompletionJob, output: Output, progress: Progress) -> None:
    with _arranged(job, progress) as (data, _):
        identity = {
            **job.settings,
            "data": f"{data.digest:032x} {data.shape} {data.partition.dtype}",
            "channel": repr(job.channel),
            "daskamp's version": version("daskamp"),
        }

        def write(journal: Journal) -> dict[str, Any]:
            stored = journal.remembered("plan", partial(_needs_store, data, _CHECKPOINTED))
            found = _solve(job, data, output.work if stored else None, journal, progress)
            return completions.write(output.members, found, job.settings)

        output.produce(identity, write, progress.note)


@contextmanager
def _arranged(job: CompletionJob, progress: Progress) -> Iterator[tuple[Arranged, Folder]]:
    with scratch_folder() as scratch:
        data = Arranged(job.data, Spill(Path(scratch.location)), progress)
        shape = tuple(len(axis.ids) for axis in data.axes)
        if job.rank and job.rank > min(data.shape or shape):
            raise InputError(f"rank={job.rank} is too large for a matrix of shape {shape}.")
        yield data, scratch


def _needs_store(data: Arranged, most_entries: float) -> bool:
    """One block is one task at a time, which this process runs sooner than a cluster would."""
    partition = data.partition
    return partition.blocks > 1 and bool(active_client() or partition.entries > most_entries)


def _afford(data: Arranged, resources: Resources, method: Method, rank: int) -> None:
    partition, item = data.partition, data.partition.dtype.itemsize
    columns = len(data.columns.ids) * method.width(rank) * item
    block = 24 * item * np.diff(partition.entry_starts).max()
    rows = np.diff(partition.row_starts).max()
    block += 12 * max(item, 8) * (rank + 1) * rows
    block += 4 * item * method.width(rank) * min(rows, TILE_ROWS)
    # The columns are held as sent and as decoded; each task has its own sums and a running total.
    needed = (
        _LIBRARIES + 2 * columns + min(resources.threads, partition.blocks) * (4 * columns + block)
    )
    if needed > resources.memory:
        raise InputError(
            f"This job cannot fit: at rank {rank}, a worker needs {size(needed)} of memory and has "
            f"{size(resources.memory)}. Give it more (--memory), or give a lower rank."
        )


def _solve(
    job: CompletionJob, data: Arranged, scratch: Folder | None, journal: Journal, progress: Progress
) -> Completion:
    partition, state = data.partition, StoredState(scratch / "state") if scratch else MemoryState()
    afford = partial(_afford, data, Resources.current() if scratch else Resources.here())
    counts = data.rows.counts, data.columns.counts
    problem = Problem(partition, *counts, job.rank, job.method, job.channel, job.seed, afford)
    state.prepare(layouts(*partition.stored))
    seen = np.empty(partition.entries, np.int32)
    progress.stage("sorting", partition.blocks, "blocks")
    for block, (entries, by_row) in enumerate(threaded_map(_sorted, data.blocks())):
        partition.write(state, block, entries)
        seen[slice(*partition.entry_starts[block : block + 2])] = by_row
        progress.advance(1)
    loop = Loop(partition.entries, progress, job.max_iter, journal=journal, state=state)
    outcome = loop.run(complete(problem))
    factors = _factors(outcome, data, state, job)
    if data.transposed:
        factors, seen = factors.transposed(), _by_column(seen, data.rows.counts)
    (row_ids, rows), (column_ids, columns) = (
        _listed(axis, length) for axis, length in zip(data.axes, data.shape or (0, 0), strict=True)
    )
    return Completion(
        replace(factors, rows=factors.rows.at(rows), columns=factors.columns.at(columns)),
        Ids(row_ids, "row"),
        Ids(column_ids, "column"),
        np.flatnonzero(columns >= 0).astype(np.int32)[seen] if (columns < 0).any() else seen,
        outcome.context.method.name,
        outcome.stop_reason,
        loop.history,
    )


def _sorted(entries: Entries) -> tuple[Entries, Array]:
    return entries.in_order(), entries.columns_by_row()


def _factors(outcome: Outcome, data: Arranged, state: Any, job: CompletionJob) -> Factors:
    context, last, _ = outcome
    assert last.store
    state.prepare({})
    tables = [last.store.rows.get(state, block) for block in range(data.partition.blocks)]
    rows, columns = Nodes.of_table(np.hstack(tables)), last.columns.nodes
    factors = Factors(
        Side(rows.mean, rows.var, rows.noise, data.rows.counts, last.row_prior),
        Side(columns.mean, columns.var, columns.noise, data.columns.counts, last.column_prior),
        context.units.centre,
        last.channel,
    ).scaled(context.units.scale, job.rank or last.rank)
    learned = {name: getattr(factors.channel, name) for name in factors.channel.parameters}
    return replace(factors, channel=job.channel.with_estimates(**learned))


def _by_column(columns: Array, row_counts: Array) -> Array:
    """The row of every entry, column after column."""
    starts = np.append(0, np.cumsum(row_counts))
    pattern = scipy.sparse.csr_matrix((np.ones(len(columns), bool), columns, starts))
    return pattern.tocsc().indices.astype(np.int32, copy=False)


def _listed(axis: Listing, length: int) -> tuple[Array, Array]:
    """The ids in the result, with a matrix's empty rows or columns, and their positions."""
    if not 0 < length - len(axis.ids) <= _MOST_EMPTY:
        return axis.ids, np.arange(len(axis.ids))
    positions = np.full(length, -1)
    positions[axis.ids] = np.arange(len(axis.ids))
    return np.arange(length), positions
