"""Missing entries of a few like samples, under the Gaussian that those samples describe.

A group is (samples, features), with a guess in each missing entry. With X the centred group and n
its length, the covariance is XᵀX / n + λI, where λ is a share of the group's variance. Samples are
fewer than features, so only matrices of n × n are inverted: λ times the precision is
Q = I − XᵀW, with the whitened samples W = (XXᵀ + nλI)⁻¹ X.
"""

from typing import Any

import numpy as np

from daskamp.arrays import Array
from daskamp.compiled import inlined, kernel

_STEPS = 4  # of conjugate gradients, which start from the guess
_LEAST_RIDGE = 1e-10  # for data of variance 1
_TINY = np.float32(1e-30)


def corrections(values: Array, missing: Array, shrinkage: float) -> tuple[Array, Array]:
    """The move from each guess to its conditional mean, and each group's precision by feature.

    `values`, in single precision, and `missing` are (groups, samples, features).
    """
    _, count, features = values.shape
    centred = values - np.full((1, count), 1 / count, values.dtype) @ values
    transposed = np.ascontiguousarray(centred.swapaxes(1, 2))
    gram = centred @ transposed
    ridge = shrinkage * np.einsum("gii->g", gram) / (count * features) + _LEAST_RIDGE
    whitened = _ridge_inverse(gram, count * ridge) @ centred
    diagonal = 1 - np.einsum("gij,gij->gj", centred, whitened)
    moves = np.zeros_like(centred)
    _condition(centred, transposed, whitened, count * ridge, diagonal, missing, moves)
    return moves, diagonal / ridge[:, None]


@kernel
def _ridge_inverse(grams: Any, ridges: Any) -> Any:
    """In place, by Gauss–Jordan: at this size LAPACK's overhead is most of its time."""
    size = grams.shape[1]
    pivot_row, pivot_column = np.empty(size, grams.dtype), np.empty(size, grams.dtype)
    for g in range(len(grams)):
        matrix = grams[g]
        for k in range(size):
            matrix[k, k] += ridges[g]
        for k in range(size):
            scale = np.float32(1) / matrix[k, k]
            for i in range(size):
                pivot_column[i], matrix[i, k] = matrix[i, k], 0
            for j in range(size):
                pivot_row[j] = matrix[k, j] * scale
            pivot_row[k] = scale
            for i in range(size):
                factor = pivot_column[i]
                for j in range(size):
                    matrix[i, j] -= factor * pivot_row[j]
            for j in range(size):
                matrix[k, j] = pivot_row[j]
    return grams


@inlined
def _dot(left: Any, right: Any, row: int) -> Any:
    total = np.float32(0)
    for j in range(left.shape[1]):
        total += left[row, j] * right[row, j]
    return total


@kernel
def _condition(
    centred: Any, transposed: Any, whitened: Any, ridges: Any, diagonals: Any, missing: Any,
    moves: Any,
) -> None:  # fmt: skip
    """Minimise xᵀQx over each sample's missing entries. A group's samples share each product."""
    groups, count, features = centred.shape
    residual, scaled = np.empty_like(centred[0]), np.empty_like(centred[0])
    direction, curved = np.empty_like(centred[0]), np.empty_like(centred[0])
    overlaps = np.empty((count, count), centred.dtype)
    progress, gained = np.empty(count, centred.dtype), np.empty(count, centred.dtype)
    for g in range(groups):
        move, ridge = moves[g], ridges[g]
        for i in range(count):
            for j in range(features):
                scaled[i, j] = np.float32(missing[g, i, j]) / diagonals[g, j]
                residual[i, j] = -ridge * whitened[g, i, j]
                direction[i, j] = scaled[i, j] * residual[i, j]
            progress[i], gained[i] = _dot(direction, residual, i), 0
        for _ in range(_STEPS):
            np.dot(direction, transposed[g], overlaps)
            np.dot(overlaps, whitened[g], curved)
            for i in range(count):
                curvature = np.float32(0)
                for j in range(features):
                    curved[i, j] = direction[i, j] - curved[i, j]
                    curvature += direction[i, j] * curved[i, j]
                length, left = progress[i] / max(curvature, _TINY), np.float32(0)
                for j in range(features):
                    move[i, j] += length * direction[i, j]
                    residual[i, j] -= length * curved[i, j]
                    left += scaled[i, j] * residual[i, j] * residual[i, j]
                turn = left / max(progress[i], _TINY)
                for j in range(features):
                    direction[i, j] = scaled[i, j] * residual[i, j] + turn * direction[i, j]
                gained[i] += length * progress[i]
                progress[i] = left
        # A sample's guess is part of the covariance, and holds it back. Taking the sample out is a
        # change of rank one, which only lengthens its move.
        for i in range(count):
            leverage = _dot(centred[g], whitened[g], i) - gained[i] / ridge
            stretch = np.float32(1 / max(1 - leverage, 1 / count))
            for j in range(features):
                move[i, j] *= stretch
