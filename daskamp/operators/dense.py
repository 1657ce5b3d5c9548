"""The operator contract, and Φ held as a matrix."""

from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.linalg

from daskamp.arrays import Array, energy


class Operator(Protocol):
    """Products with Φ and its adjoint, on tiles with one sample a column, into given buffers."""

    shape: tuple[int, ...]

    @property
    def power(self) -> Array:
        """The squared length of each row."""

    def forward(self, x: Array, out: Array) -> None: ...

    def adjoint(self, s: Array, out: Array) -> None: ...


class Dense:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix if matrix.flags.forc else matrix.copy()
        self.shape: tuple[int, ...] = matrix.shape
        self._adjoint = self.matrix.conj().T

    @cached_property
    def power(self) -> Array:
        return np.ascontiguousarray(energy(self.matrix, 1))

    def forward(self, x: Array, out: Array) -> None:
        np.matmul(self.matrix, x, out=out)

    def adjoint(self, s: Array, out: Array) -> None:
        np.matmul(self._adjoint, s, out=out)


def orthogonalising(phi: Array) -> Array:
    """The basis in which the rows of Φ are orthogonal, which makes its conditioning harmless."""
    return scipy.linalg.eigh(phi @ phi.conj().T, driver="evd", check_finite=False)[1]


def rotated(phi: Array) -> tuple[Array, Dense]:
    """Φ = basis @ A, with min(M, N) orthonormal columns in the basis and orthogonal rows in A."""
    if phi.shape[0] > phi.shape[1]:
        span, square = scipy.linalg.qr(phi, mode="economic", check_finite=False)
        basis, operator = rotated(square)
        return span @ basis, operator
    return (basis := orthogonalising(phi)), Dense(basis.conj().T @ phi)
