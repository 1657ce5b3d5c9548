"""The phase that sweeps, learns the priors and the noise, and drops dead factors."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.channels import Channel
from daskamp.solvers.completion import gauge
from daskamp.solvers.completion.entries import Partition, layouts
from daskamp.solvers.completion.iterate import Context, Iterate, Store
from daskamp.solvers.completion.method import Method, Nodes, Setting, Totals
from daskamp.solvers.completion.survey import Units
from daskamp.solvers.contract import BlockSweep, Parts, Phase, State, Status

_FASTEST_FALL = 0.2  # of the noise, in a sweep
_LEAST_DAMPING = 0.4
_BOLDNESS = 3.0
_LEAST_GAIN = 30  # entries' worth of error that a factor must explain; chance explains fewer
_FADING = 0.9  # a factor that keeps less of its energy in a sweep is dying
_CLEAR_SUPPORT = 0.4  # a new factor that reaches this needs no further trial
_DIVERGED = 10  # the factor by which the error has risen above its least
_PATIENCE = 20  # sweeps without a new least error, after which it only wanders


class Aim(NamedTuple):
    name: str
    damping: float
    grace: int = 0  # sweeps in which new factors find their directions, and are not judged
    bold: int = 0  # the first of those, in which the noise is held below its level
    sweeps: int | None = None  # after which it is done
    tolerance: float = 0.0  # or once predictions move by less than this share of their error
    most_rank: int | None = None
    given_noise: bool = False  # hold the noise at its given level, not merely above it


def _visit(
    method: Method, partition: Partition, units: Units, old: Store | None, new: Store,
    pending: gauge.Change | None, columns: Any, setting: Setting, state: State, block: int, _: int,
) -> Totals:  # fmt: skip
    entries = partition.read(state, block)
    entries = entries._replace(values=units.standard(entries.values))
    if old is None:
        rows = Nodes.blank(entries.rows.max() + 1, len(setting.row_prior.cov), partition.dtype)
    else:
        rows = Nodes.of_table(old.rows.get(state, block))
        rows = rows._replace(mean=pending.of_means(rows.mean)) if pending else rows
    if old is None or old.memory is None:
        memory = np.zeros((method.memory, len(entries.rows)), partition.dtype)
    else:
        memory = old.memory.get(state, block)
    visit = method.visit(entries, rows, memory, columns, setting)
    new.rows.put(state, block, visit.rows.table())
    assert new.memory
    new.memory.put(state, block, visit.memory)
    fitted, p, p_var = visit.evidence
    statistics = setting.channel.statistics(p[None], p_var[None], entries.values[None])
    probe = Parts({block: partition.probed(fitted)})
    return Totals(visit.census, visit.pulls, statistics, float(p_var.sum(dtype=float)), probe)


class Descent(Phase):
    limit = 1000

    def __init__(self, aim: Aim, context: Context, iterate: Iterate) -> None:
        self.name, self.aim, self.context, self.iterate = aim.name, aim, context, iterate
        self.damping, self.done, self.diverged = aim.damping, 0, False
        self.least_error, self.stalled, self.weakest = np.inf, 0, 0.0
        self.probe: Array | None = None

    @property
    def exact(self) -> bool:
        """Whether nothing but rounding is left to explain."""
        return self.iterate.error < 50 * self.context.units.least_noise

    def _next_store(self) -> Store:
        partition, now = self.context.partition, self.iterate
        return Store(
            partition.per_row(f"rows-{now.generation}", Nodes.width(now.rank)),
            partition.per_entry(f"memory-{now.generation}", self.context.method.memory),
        )

    def _setting(self) -> Setting:
        now, levels = self.iterate, self.context.noise_var is None
        boldness = _BOLDNESS if self.done < self.aim.bold else 1.0
        return Setting(now.row_prior, now.channel, now.cross, self.damping, levels, boldness)

    def sweep(self) -> BlockSweep:
        context, now, new = self.context, self.iterate, self._next_store()
        method, partition = context.method, context.partition
        shared = now.pending, method.broadcast(now.columns, context.column_counts), self._setting()
        step = partial(_visit, method, partition, context.units, now.store, new, *shared)
        flops = 20.0 * method.width(now.rank) * partition.entries / partition.blocks
        assert new.memory
        return BlockSweep(step, (partition.blocks, 1), flops, layouts(new.rows, new.memory))

    def obsolete(self, name: str) -> bool:
        generation = name.partition("-")[2]
        return bool(generation) and int(generation) != self.iterate.generation - 1

    def update(self, sums: Totals) -> Status:
        self.done += 1
        old, aim, judged = self.iterate, self.aim, self.done > self.aim.grace
        biased = aim.bold and self.done <= aim.bold + 1  # by the last sweep's boldness
        channel, error = (old.channel, old.error) if biased else self._learned(sums)
        now = self._advanced(sums, channel, error, judged)
        probe, last = sums.probe.joined(), self.probe
        change = 1.0 if last is None else float(squared(probe - last).mean()) / error
        self._watch(error, old.error)
        assert now.censuses
        rows, columns, support, energy = gauge.canonical(*now.censuses)
        entries = self.context.partition.entries
        significant = energy * entries > min(_LEAST_GAIN, entries / 10) * error
        alive = (support >= self.context.method.least_support) & significant
        alive[aim.most_rank or len(alive) :] = False
        if judged and not alive.all() and not self.diverged:
            now = now.changed(rows.keeping(alive), columns.keeping(alive))
        self.iterate, self.probe = now, probe
        # A dying factor hardly moves the predictions, but the rank is not known until it has gone.
        weakest = float(energy.min(initial=np.inf))
        fading, self.weakest = weakest < _FADING * self.weakest, weakest
        steady = max(change, abs(error / old.error - 1) / 10) < aim.tolerance and not fading
        clear = 0 < aim.grace <= self.done and not aim.bold and all(support > _CLEAR_SUPPORT)
        ended = steady or self.stalled >= _PATIENCE or self.exact
        settled = (judged and ended) or clear or self.done == aim.sweeps
        noise_var = channel.noise_var * self.context.units.scale**2
        return Status(settled or self.diverged, change, noise_var)

    def _advanced(self, sums: Totals, channel: Channel, error: float, hasty: bool) -> Iterate:
        context, old = self.context, self.iterate
        columns, census = context.method.settle(
            old.columns, context.column_counts, sums, old.column_prior, self._setting()
        )
        least_var = max(1e-4 * channel.noise_var, 1e-12, context.floor)
        cross = np.sum(sums.census.busy_cov[1:, 1:] * census.busy_cov[1:, 1:]).real
        return replace(
            old,
            columns=columns,
            row_prior=old.row_prior.updated(sums.census, least_var, hasty),
            column_prior=old.column_prior.updated(census, least_var, hasty),
            channel=channel,
            error=error,
            cross=float(cross) / context.partition.entries**2,
            generation=old.generation + 1,
            store=self._next_store(),
            pending=None,
            censuses=(sums.census, census),
        )

    def _learned(self, sums: Totals) -> tuple[Channel, float]:
        """The noise takes up, in one step, what the residuals show beyond their own variance."""
        channel, least = self.iterate.channel, self.context.least_noise
        (energy, precision), entries = sums.statistics[:2].sum(1), self.context.partition.entries
        precision = max(precision, 0.1 * entries / (channel.noise_var + sums.p_var / entries))
        # The harmonic mean is not swayed by a few rows of which little is known.
        expected = min(entries / precision, channel.noise_var + sums.p_var / entries)
        error = max(float(expected * energy / precision), 1e-300)
        noise = max(channel.noise_var + error - expected, _FASTEST_FALL * channel.noise_var, least)
        learned = channel.updated(sums.statistics, least)
        return learned.with_estimates(var=least if self.aim.given_noise else float(noise)), error

    def _watch(self, error: float, last: float) -> None:
        """Damp a run whose error rises, and give up one that runs away or that damping fails."""
        self.stalled = 0 if error < 0.999 * self.least_error else self.stalled + 1
        damped = self.context.method.damped
        least = max(self.least_error, 50 * self.context.floor if damped else 1.0)
        self.diverged = not error <= _DIVERGED * least
        self.least_error = min(self.least_error, error)
        if damped and error > 1.02 * last and self.done > self.aim.grace + 1:
            self.damping *= 0.85
            self.diverged |= self.damping < _LEAST_DAMPING
