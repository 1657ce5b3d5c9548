"""Φ and its variance in the forms that users have: arrays, sparse matrices, operators and files."""

import os
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.solvers.contract import Layout
from daskamp.storage.files import located
from daskamp.storage.samples import Samples, working_dtype
from daskamp.storage.sources import opened

_MOST_LOADED = 2**26  # entries; a larger chunked matrix is read block by block for each product


class _Chunked(LinearOperator):
    def __init__(self, samples: Samples) -> None:
        super().__init__(samples.dtype, samples.shape)
        rows, columns = (stored * max(2048 // stored, 1) for stored in samples.chunks)
        self._samples, self._layout = samples, Layout(samples.shape, (rows, columns), samples.dtype)

    def _product(self, values: Array, adjoint: bool) -> Array:
        total = np.zeros((self.shape[adjoint], values.shape[1]), np.result_type(values, self.dtype))
        for cell in np.ndindex(self._layout.grid):
            block = self._samples.read(*(region := self._layout.region(*cell)))
            total[region[adjoint]] += (block.conj().T if adjoint else block) @ values[
                region[not adjoint]
            ]
        return total

    def _matmat(self, x: Array) -> Array:
        return self._product(x, False)

    def _rmatmat(self, y: Array) -> Array:
        return self._product(y, True)


def _on_vector(product: Any, vector: Array) -> Array:
    return product(vector.ravel())


def open_matrix(source: Any, name: str) -> Any:
    """A sparse matrix, a `LinearOperator` or `Samples`, with no value converted yet."""
    if isinstance(source, str | os.PathLike) and len(located(source)[0]) == 1:
        held = opened(source).array
        source = held if scipy.sparse.issparse(held) or isinstance(held, np.ndarray) else source
    if scipy.sparse.issparse(source) or isinstance(source, LinearOperator):
        if len(source.shape) != 2 or 0 in source.shape:
            raise InputError(f"The {name} must be a matrix, but the shape is {source.shape}.")
        return source
    if hasattr(source, "matvec") and hasattr(source, "rmatvec"):  # as PyLops's are
        forward, adjoint = (
            partial(_on_vector, product) for product in (source.matvec, source.rmatvec)
        )
        return LinearOperator(source.shape, forward, adjoint, dtype=source.dtype)
    return Samples.open(source, name=name)


def in_type(matrix: Any, dtype: np.dtype[Any], name: str) -> Any:
    """What `open_matrix` gave, as a NumPy or CSR matrix of this type, or as a `LinearOperator`."""
    if isinstance(matrix, LinearOperator):
        try:
            matrix.rmatvec(np.zeros(matrix.shape[0], dtype))
        except NotImplementedError:
            raise InputError(
                f"The {name} needs an adjoint: give the LinearOperator an rmatvec."
            ) from None
        return matrix
    if isinstance(matrix, Samples):
        matrix = matrix.in_type(dtype)
        large = matrix.chunked and matrix.shape[0] * matrix.shape[1] > _MOST_LOADED
        return _Chunked(matrix) if large else matrix.read()
    working_dtype(matrix.dtype, name)
    matrix = scipy.sparse.csr_array(matrix, dtype=dtype, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    bad = ~np.isfinite(matrix.data) | (name.endswith("var") & (matrix.data.real < 0))
    if bad.any():
        row, column = (index[bad.argmax()] for index in matrix.tocoo().coords)
        raise InputError(
            f"In the {name}, the value at row {row}, column {column} is {matrix[row, column]}."
        )
    return matrix
