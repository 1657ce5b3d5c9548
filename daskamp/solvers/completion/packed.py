"""Many small Hermitian matrices, each kept as its lower triangle, row after row."""

from functools import cache
from math import isqrt
from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import kernel

_LANES = 32  # matrices that are inverted side by side, so that the innermost loop vectorises


def size(order: int) -> int:
    return order * (order + 1) // 2


def packed(matrices: Array) -> Array:
    rows, columns = np.tril_indices(matrices.shape[-1])
    return np.ascontiguousarray(matrices[..., rows, columns])


def unpacked(triangles: Array) -> Array:
    order = isqrt(2 * triangles.shape[-1])
    rows, columns = np.tril_indices(order)
    matrices = np.empty((*triangles.shape[:-1], order, order), triangles.dtype)
    matrices[..., columns, rows] = triangles.conj()
    matrices[..., rows, columns] = triangles
    return matrices


def diagonal(triangles: Array) -> Array:
    return triangles[..., _on_diagonal(isqrt(2 * triangles.shape[-1]))].real


@cache
def _on_diagonal(order: int) -> Array:
    return np.cumsum(np.arange(1, order + 1)) - 1


@kernel
def solve(precisions: Any, prior: Any, pulls: Any, mean: Any, cov: Any) -> None:
    """cov = (precision + prior)⁻¹ and mean = cov · pull, by Gauss-Jordan sweeps of each pivot."""
    count, order = pulls.shape
    a = np.zeros((len(prior), _LANES), cov.dtype)
    b, column = np.zeros((order, _LANES), cov.dtype), np.zeros((order, _LANES), cov.dtype)
    inverse, scaled = np.zeros(_LANES, cov.dtype), np.zeros(_LANES, cov.dtype)
    one, lanes = cov.dtype.type(1), a.shape[1]
    for first in range(0, count, lanes):
        for t in range(lanes):
            node = min(first + t, count - 1)
            for at in range(len(prior)):
                a[at, t] = precisions[node, at] + prior[at]
            for i in range(order):
                b[i, t] = pulls[node, i]
        for k in range(order):
            top = k * (k + 1) // 2
            for i in range(order):
                for t in range(lanes):
                    column[i, t] = np.conj(a[top + i, t]) if i < k else a[i * (i + 1) // 2 + k, t]
            for t in range(lanes):
                inverse[t] = one / column[k, t].real
            for i in range(order):
                if i == k:
                    continue
                start = i * (i + 1) // 2
                for t in range(lanes):
                    scaled[t] = column[i, t] * inverse[t]
                    b[i, t] -= scaled[t] * b[k, t]
                for j in range(i + 1):
                    cell = np.uint64(start + j)
                    for t in range(lanes):
                        a[cell, t] -= scaled[t] * np.conj(column[j, t])
                for t in range(lanes):
                    if i < k:
                        a[top + i, t] = np.conj(scaled[t])
                    else:
                        a[start + k, t] = scaled[t]
            for t in range(lanes):
                a[top + k, t] = -inverse[t]
                b[k, t] *= inverse[t]
        for t in range(min(lanes, count - first)):
            for at in range(len(prior)):
                cov[first + t, at] = -a[at, t]
            for i in range(order):
                mean[first + t, i] = b[i, t]


@kernel
def moments(mean: Any, cov: Any, found: Any) -> None:
    """With f a node's regressors and b its offset: E[conj(f) fᵀ], packed, and cov(conj(f), b)."""
    order, triangle = mean.shape[1], cov.shape[1]
    for node in range(len(mean)):
        found[node, 0], found[node, triangle] = 1, 0
        for i in range(1, order):
            start, own = np.uint64(i * (i + 1) // 2), np.conj(mean[node, i])
            for j in range(np.uint64(i + 1)):
                found[node, start + j] = own * mean[node, j] + np.conj(cov[node, start + j])
            found[node, start], found[node, triangle + i] = own, np.conj(cov[node, start])
