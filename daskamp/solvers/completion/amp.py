"""Bilinear AMP, rows and columns in turn. A node's precision is one number times a shared matrix.

For a node x with partners' regressors f, and one entry's scaled residual s with precision μs:

    p = z - Σ over both sides of (the s that it last used) · blur · the partner's size
    precision = prior + (Σ μs · size) · mean(conj(f) fᵀ)
    pull = prior's + (precision - prior) · x + Σ s conj(f) - the partners' reaction to x
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskamp.arrays import Array, squared
from daskamp.compiled import kernel
from daskamp.solvers.completion import packed
from daskamp.solvers.completion.entries import Entries
from daskamp.solvers.completion.method import (
    Columns,
    Evidence,
    Method,
    Nodes,
    Setting,
    Totals,
    Visit,
)
from daskamp.solvers.completion.population import Census, Population, outer
from daskamp.solvers.completion.products import counted, gathered, predicted, regressors
from daskamp.solvers.contract import Sums


@dataclass(frozen=True)
class _Pulls(Sums):
    linear: Array  # Σ s conj(f)
    scalars: Array  # Σ μs · size; Σ |μs| · size; and Σ s · conj(the partner's last s) · its blur


@dataclass(frozen=True)
class _Side(Sums):
    """Sums over one side's entries, from which its partners get their shared matrices."""

    gram: Array  # of conj(f) fᵀ
    size: float
    cov: Array
    blur: float


@dataclass(frozen=True)
class _FromRows(Sums):
    pulls: _Pulls
    side: _Side


class _Partners(NamedTuple):
    nodes: Nodes
    side: _Side


def _side(nodes: Nodes, counts: Array, busy_cov: Array) -> _Side:
    f = regressors(nodes.mean).conj()
    gram = outer(f * counts[:, None], f)
    return _Side(gram, float(counts @ nodes.size), busy_cov, float(counts @ nodes.blur))


def _pulls(
    entries: Entries, own: Nodes, partners: Nodes, own_s: Array, partners_s: Array, setting: Setting
) -> tuple[_Pulls, Array, Evidence]:
    """On the nodes in `entries.rows`. Also returns their new s."""
    i, j, values = entries
    z = predicted(own.mean, partners.mean, i, j)
    p, p_var = np.empty_like(z), np.full(len(z), setting.cross, own.blur.dtype)
    _cavity(i, j, z, own_s, partners_s, own.blur, own.size, partners.blur, partners.size, p, p_var)
    (s,), (s_var,) = setting.channel.output(p[None], p_var[None], values[None])
    s, scalars = s.astype(z.dtype, copy=False), np.zeros((len(own.mean), 3), z.dtype)
    _scalars(i, j, s, s_var, partners_s, partners.blur, partners.size, scalars)
    linear = gathered(len(own.mean), i, j, s, regressors(partners.mean).conj())
    return _Pulls(linear, scalars), own_s + setting.damping * (s - own_s), Evidence(z, p, p_var)


def _updated(
    old: Nodes, counts: Array, pulls: _Pulls, partners: _Side, prior: Population, damping: float
) -> tuple[Nodes, Array, Array]:
    """The nodes, the sum of their covariances, and that sum weighted by their counts."""
    gram, root = partners.gram / partners.size, np.linalg.cholesky(prior.cov)
    gains, turn = np.linalg.eigh(root.conj().T @ gram @ root)
    basis, gains = root @ turn, np.maximum(gains, 0)  # the prior is white in it, and gram diagonal
    signed, unsigned, reaction = pulls.scalars.T
    # μs is negative where the channel is torn between two explanations.
    weight = np.maximum(signed.real, 0.3 * unsigned.real)
    shrink = 1 / (1 + np.outer(weight, gains))
    linear, f = pulls.linear.astype(basis.dtype), regressors(old.mean)
    reacting = partners.cov.conj() / max(partners.blur, 1e-300)
    linear[:, 1:] -= reaction[:, None] * (f @ reacting[1:].T)
    pull = linear @ basis.conj() + (prior.means(counts) - old.mean) @ np.linalg.inv(basis).T
    mean = old.mean + (damping * shrink * pull) @ basis.T
    f = regressors(mean)
    size = np.maximum(np.vecdot(f, f @ reacting.conj()).real, 1e-6)
    var, blur, size = (
        part.astype(old.blur.dtype) for part in (shrink @ squared(basis).T, shrink @ gains, size)
    )
    nodes = Nodes(mean.astype(old.mean.dtype), var, blur, size, old.noise)
    cov, busy_cov = ((basis * sums) @ basis.conj().T for sums in (shrink.sum(0), counts @ shrink))
    return nodes, cov, busy_cov


class Amp(Method):
    name, memory, least_support, most_rank = "amp", 2, 0.04, 1024
    damped, timid = True, False

    def width(self, rank: int) -> int:
        return 3 * (rank + 3)

    def blank_cov(self, columns: int, dtype: Any) -> Array:
        return np.ones((1, 1), np.result_type(dtype, float))

    def broadcast(self, columns: Columns, counts: Array) -> _Partners:
        side = _side(columns.nodes, counts, packed.unpacked(columns.cov[0]))
        return _Partners(columns.nodes, _Side(side.gram, side.size, side.cov, 1.0))

    def visit(
        self, entries: Entries, rows: Nodes, memory: Array, columns: _Partners, setting: Setting
    ) -> Visit:
        i, j, values = entries
        counts, prior, (row_s, column_s) = counted(i), setting.row_prior, memory
        pulls, row_s, _ = _pulls(entries, rows, columns.nodes, row_s, column_s, setting)
        rows, cov, busy_cov = _updated(rows, counts, pulls, columns.side, prior, setting.damping)
        pulls, column_s, evidence = _pulls(
            Entries(j, i, values), columns.nodes, rows, column_s, row_s, setting
        )
        census = prior.census(counts, rows.mean, cov, busy_cov)
        sums = _FromRows(pulls, _side(rows, counts, busy_cov))
        return Visit(rows, np.stack([row_s, column_s]), census, evidence, sums)

    def settle(
        self, columns: Columns, counts: Array, totals: Totals, prior: Population, setting: Setting
    ) -> tuple[Columns, Census]:
        sums: Any = totals.pulls
        nodes, cov, busy_cov = _updated(
            columns.nodes, counts, sums.pulls, sums.side, prior, setting.damping
        )
        unit_cov = packed.packed(busy_cov / (counts @ nodes.blur))[None]
        return Columns(nodes, unit_cov), prior.census(counts, nodes.mean, cov, busy_cov)


@kernel
def _cavity(
    nodes: Any, partners: Any, z: Any, own_s: Any, partners_s: Any, own_blur: Any, own_size: Any,
    partners_blur: Any, partners_size: Any, p: Any, p_var: Any,
) -> None:  # fmt: skip
    for entry in range(len(z)):
        i, j = np.uint32(nodes[entry]), np.uint32(partners[entry])
        own, theirs = own_blur[i] * partners_size[j], partners_blur[j] * own_size[i]
        p[entry] = z[entry] - own * own_s[entry] - theirs * partners_s[entry]
        p_var[entry] += own + theirs


@kernel
def _scalars(
    nodes: Any, partners: Any, s: Any, s_var: Any, partners_s: Any, blur: Any, size: Any, sums: Any
) -> None:
    for entry in range(len(s)):
        i, j = np.uint32(nodes[entry]), np.uint32(partners[entry])
        sums[i, 0] += s_var[entry] * size[j]
        sums[i, 1] += abs(s_var[entry]) * size[j]
        sums[i, 2] += s[entry] * np.conj(partners_s[entry]) * blur[j]
