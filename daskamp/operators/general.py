"""Φ in any form, with what the solvers need to know of it."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from daskamp.arrays import Array, energy, normal, real_dtype, squared
from daskamp.errors import InputError
from daskamp.operators.dense import Dense, Operator

MOST_DENSE = 2**22  # entries, up to which any Φ may be written out
_PROBES = 24


class Phi:
    """A NumPy matrix, a sparse one or a `LinearOperator`, in the working type."""

    def __init__(self, given: Any, dtype: np.dtype[Any]) -> None:
        self.given, self.dtype, self.shape = given, dtype, given.shape
        self.explicit = isinstance(given, np.ndarray) or scipy.sparse.issparse(given)

    @property
    def writable(self) -> bool:
        """Whether it may be held as a dense matrix."""
        return isinstance(self.given, np.ndarray) or self.shape[0] * self.shape[1] <= MOST_DENSE

    @cached_property
    def dense(self) -> Array:
        if scipy.sparse.issparse(self.given):
            return self.given.toarray()
        if self.explicit:
            return self.given
        rows, step = self.shape[0], max(MOST_DENSE // max(self.shape), 1)
        units = (np.eye(rows, min(step, rows - at), -at, self.dtype) for at in range(0, rows, step))
        return np.vstack([self.given.rmatmat(unit).conj().T for unit in units]).astype(self.dtype)

    @cached_property
    def nonzeros(self) -> int:
        if isinstance(self.given, np.ndarray):
            return int(np.count_nonzero(self.given != 0))  # twice as fast on booleans
        return int(self.given.nnz if self.explicit else self.shape[0] * self.shape[1])

    @cached_property
    def adjoint(self) -> Any:
        return self.given.conj().T if self.explicit else self.given.H

    @cached_property
    def row_power(self) -> float:
        """The squared length of a row, if all have the same and are orthogonal; and otherwise 0."""
        probe = normal(np.random.default_rng(0x9B0BE), (self.shape[0], 1), self.dtype)
        back = self.given @ (self.adjoint @ probe)
        power = float((np.vdot(probe, back) / np.vdot(probe, probe)).real)
        return power * bool(np.linalg.norm(back - power * probe) < 1e-3 * np.linalg.norm(back))

    def _probed(self, product: Any, size: int, weight: Any = 1) -> Array:
        """The squared lengths along one side, from products with noise; equal if they may be."""
        rng = np.random.default_rng(0x9B0BE)
        draws = (normal(rng, (size, 1), self.dtype) * weight for _ in range(_PROBES))
        found: Any = sum(squared(product(draw)[:, 0]) for draw in draws) / _PROBES
        if not np.isfinite(found).all():
            raise InputError("phi gives values that are not finite.")
        return (
            np.full_like(found, found.mean())
            if found.var() < 3 / _PROBES * found.mean() ** 2
            else found
        )

    @cached_property
    def lengths(self) -> Array:
        """Of the columns. One of zeros gets a length so small that its code keeps its prior."""
        if self.explicit or self.writable:
            matrix = self.given if self.explicit else self.dense
            squares = (
                energy(matrix, 0) if isinstance(matrix, np.ndarray) else abs(matrix).power(2).sum(0)
            )
        else:
            squares = self._probed(self.given.rmatmat, self.shape[0])
        if not squares.any():
            raise InputError("phi is all zero.")
        return np.sqrt(np.where(squares > 0, squares, 1e-14 * squares.max())).astype(
            real_dtype(self.dtype)
        )

    @cached_property
    def unit_dense(self) -> Array:
        """Written out, with columns of length one."""
        return self.dense * (1 / self.lengths)

    @property
    def coarse(self) -> Array:
        """`unit_dense` in single precision, which is enough to judge it by."""
        return self.unit_dense.astype("c8" if self.dtype.kind == "c" else "f4", copy=False)

    @cached_property
    def unit(self) -> Operator:
        """With columns of length one."""
        if isinstance(self.given, np.ndarray):
            return Dense(self.unit_dense)
        scale = 1 / self.lengths[:, None]
        if self.explicit:
            return Products(self, scale, abs(self.given).power(2) @ scale[:, 0] ** 2)
        if self.writable:
            return Products(self, scale, squared(self.dense) @ scale[:, 0] ** 2)
        power = self._probed(self.given.matmat, self.shape[1], scale)
        return Products(self, scale, power * (self.shape[1] / power.sum()))

    def times(self, x: Array) -> Array:
        z = np.empty((self.shape[0], x.shape[1]), x.dtype)
        self.unit.forward(np.ascontiguousarray(x * self.lengths[:, None]), z)
        return z

    @cached_property
    def dominant(self) -> tuple[Array, float]:
        """At unit columns: the strongest direction of Φx, as a column, and its eigenvalue."""
        unit, dtype = self.unit, self.dtype
        if isinstance(self.given, np.ndarray):
            unit, dtype = Dense(coarse := self.coarse), coarse.dtype
        x = normal(np.random.default_rng(0x5EC7), (self.shape[1], 1), dtype)
        z = np.empty((self.shape[0], 1), dtype)
        for _ in range(8):
            unit.forward(x / np.linalg.norm(x), z)
            unit.adjoint(z, x)
        return (z / np.linalg.norm(z)).astype(self.dtype), float(np.linalg.norm(x))


class Products:
    """Φ with a factor on each column, through whatever products it has."""

    def __init__(self, phi: Phi, scale: Array, power: Array) -> None:
        self.shape, self.power, self._scale = phi.shape, power.astype(scale.dtype), scale
        self._matrix, self._adjoint = phi.given, phi.adjoint

    def forward(self, x: Array, out: Array) -> None:
        out[:] = self._matrix @ (x * self._scale)

    def adjoint(self, s: Array, out: Array) -> None:
        np.multiply(self._adjoint @ s, self._scale, out=out)
