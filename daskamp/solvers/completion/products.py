"""Products over the observed entries only."""

from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import kernel

_LANES = 8  # short loops vectorise well only at a multiple of this


def widened(table: Array) -> Array:
    """A copy with columns of zeros added, to a width that suits the kernels."""
    wide = np.zeros((len(table), -(-table.shape[1] // _LANES) * _LANES), table.dtype)
    wide[:, : table.shape[1]] = table
    return wide


def regressors(latent: Array) -> Array:
    found = latent.copy()
    found[:, 0] = 1
    return found


def predicted(row_latent: Array, column_latent: Array, rows: Array, columns: Array) -> Array:
    """The sum of both offsets and the product of the factors, at these positions."""
    ones = np.ones((max(len(row_latent), len(column_latent)), 1), row_latent.dtype)
    left = np.hstack([row_latent, ones[: len(row_latent)]])
    right = np.hstack([ones[: len(column_latent)], column_latent[:, 1:], column_latent[:, :1]])
    found = np.empty(len(rows), row_latent.dtype)
    _dots(widened(left), widened(right), rows, columns, found)
    return found


def gathered(length: int, targets: Array, sources: Array, weights: Array, table: Array) -> Array:
    """For each of `length` nodes, the weighted sum of its partners' rows of the table."""
    wide = widened(table)
    totals = np.zeros((length, wide.shape[1]), table.dtype)
    accumulate(totals, targets, sources, weights, wide)
    return totals[:, : table.shape[1]]


@kernel
def counted(nodes: Any) -> Any:
    """The entries of each node. NumPy's `bincount` would hold the GIL."""
    counts = np.zeros(nodes.max() + 1, np.int64)
    for node in nodes:
        counts[np.uint32(node)] += 1
    return counts


@kernel
def _dots(left: Any, right: Any, rows: Any, columns: Any, found: Any) -> None:
    for entry in range(len(found)):
        i, j, total = np.uint32(rows[entry]), np.uint32(columns[entry]), found.dtype.type(0)
        for k in range(left.shape[1]):
            total += left[i, k] * right[j, k]
        found[entry] = total


@kernel
def accumulate(totals: Any, targets: Any, sources: Any, weights: Any, table: Any) -> None:
    for entry in range(len(weights)):
        i, j, weight = np.uint32(targets[entry]), np.uint32(sources[entry]), weights[entry]
        for k in range(table.shape[1]):
            totals[i, k] += weight * table[j, k]
