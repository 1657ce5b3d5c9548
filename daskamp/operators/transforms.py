"""Fast orthonormal transforms as SciPy `LinearOperator`s, which compose with `@`.

A signal of any shape is flattened in C order.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from daskamp.arrays import Array
from daskamp.errors import InputError
from daskamp.extras import require

Shape = int | Sequence[int]


def _signal_shape(shape: Shape) -> tuple[int, ...]:
    sides = np.atleast_1d(shape)
    if sides.dtype.kind not in "iu" or sides.ndim > 1 or (sides < 1).any():
        raise InputError(f"A signal's shape must be positive whole numbers, not {shape!r}.")
    return tuple(sides.tolist())


class _Subsampled(LinearOperator):
    """Some outputs of a transform of signals of this `shape`.

    `rows` holds their flat indices, or is a boolean mask, or is how many to draw at random. With
    `scramble`, the signal's entries first get random signs, which spreads any signal over all the
    outputs. `seed` sets both draws.
    """

    kind: Any = np.float32  # the narrowest type that it maps to

    def __init__(
        self, shape: Shape, rows: ArrayLike | None = None, *, scramble: bool = False, seed: int = 0
    ) -> None:
        self.signal_shape, rng = _signal_shape(shape), np.random.default_rng([seed, 0x0BE2A702])
        size, self._axes = math.prod(self.signal_shape), tuple(range(len(self.signal_shape)))
        chosen = np.asarray(size if rows is None else rows)
        if chosen.dtype == bool and chosen.size == size:
            chosen = np.flatnonzero(chosen)
        elif chosen.ndim == 0 and chosen.dtype.kind in "iu" and 0 < chosen <= size:
            chosen = np.sort(rng.choice(size, int(chosen), replace=False))
        inside = (
            chosen.ndim == 1
            and chosen.dtype.kind in "iu"
            and chosen.size
            and 0 <= chosen.min() <= chosen.max() < size
        )
        if not inside or len(np.unique(chosen)) < len(chosen):
            raise InputError(
                f"rows must be a count up to {size}, a mask of that size, or distinct indices."
            )
        self.rows = chosen
        self.signs = rng.choice(np.array([-1, 1], np.int8), (size, 1)) if scramble else None
        super().__init__(self.kind, (len(chosen), size))

    def _transform(self, signals: Array, inverse: bool) -> Array:
        raise NotImplementedError

    def _whole(self, columns: Array, inverse: bool) -> Array:
        return self._transform(columns.reshape(*self.signal_shape, -1), inverse).reshape(
            columns.shape
        )

    def _matmat(self, x: Array) -> Array:
        return self._whole(x if self.signs is None else x * self.signs, False)[self.rows]

    def _rmatmat(self, y: Array) -> Array:
        filled = np.zeros((self.shape[1], y.shape[1]), np.result_type(y, self.kind))
        filled[self.rows] = y
        x = self._whole(filled, True)
        return x if self.signs is None else x * self.signs

    def _rmatvec(self, y: Array) -> Array:
        return self._rmatmat(y.reshape(-1, 1))


class Fourier(_Subsampled):
    __doc__ = _Subsampled.__doc__
    kind = np.complex64

    def _transform(self, signals: Array, inverse: bool) -> Array:
        return (scipy.fft.ifftn if inverse else scipy.fft.fftn)(
            signals, axes=self._axes, norm="ortho"
        )


class DCT(_Subsampled):
    __doc__ = _Subsampled.__doc__

    def _transform(self, signals: Array, inverse: bool) -> Array:
        return (scipy.fft.idctn if inverse else scipy.fft.dctn)(
            signals, axes=self._axes, norm="ortho"
        )


class Hadamard(_Subsampled):
    """As `DCT`, with the rows of `scipy.linalg.hadamard`. The signal's size is a power of two."""

    def __init__(self, shape: Shape, rows: ArrayLike | None = None, **options: Any) -> None:
        super().__init__(shape, rows, **options)
        if self.shape[1].bit_count() != 1:
            raise InputError(
                f"A Hadamard transform needs a power of two, not {self.shape[1]} entries."
            )

    def _transform(self, signals: Array, inverse: bool) -> Array:
        """A Kronecker product of small matrices, each of which is one BLAS product."""
        values, done = signals.astype(np.result_type(signals, self.kind), copy=False), 1
        while done < self.shape[1]:
            side = min(64, self.shape[1] // done)
            factor = (scipy.linalg.hadamard(side) / side**0.5).astype(values.dtype)
            values, done = factor @ values.reshape(done, side, -1), done * side
        return values


class Wavelet(LinearOperator):
    """From orthogonal wavelet coefficients to a signal of this shape; its adjoint `.H` goes back.

    The coefficients are laid out as by `pywt.coeffs_to_array`, with the signal taken as periodic.
    By default there are as many levels as halve every side evenly.
    """

    def __init__(self, shape: Shape, wavelet: str = "db4", level: int | None = None) -> None:
        pywt, self.signal_shape = require("pywt", "wavelets"), _signal_shape(shape)
        if wavelet not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(wavelet).orthogonal:
            raise InputError(
                f"{wavelet!r} is not an orthogonal wavelet, such as 'haar', 'db4' or 'sym8'."
            )
        halvings = min((side & -side).bit_length() - 1 for side in self.signal_shape)
        most = min(halvings, pywt.dwtn_max_level(self.signal_shape, wavelet))
        self.level = most if level is None else level
        if not 0 < self.level <= most:
            raise InputError(
                f"{wavelet} has at most {most} levels on shape {self.signal_shape}, "
                "whose sides each level must halve."
            )
        self._options = {
            "wavelet": wavelet,
            "mode": "periodization",
            "axes": tuple(range(len(self.signal_shape))),
        }
        super().__init__(np.float32, (math.prod(self.signal_shape),) * 2)
        self._bands = self._analysed(np.zeros((self.shape[0], 1), np.float32))[1]

    def _analysed(self, signals: Array) -> tuple[Array, Any]:
        pywt = require("pywt", "wavelets")
        bands = pywt.wavedecn(
            signals.reshape(*self.signal_shape, -1), level=self.level, **self._options
        )
        return tuple(pywt.coeffs_to_array(bands, axes=self._options["axes"]))

    def _rmatmat(self, signals: Array) -> Array:
        return self._analysed(signals)[0].reshape(signals.shape)

    def _rmatvec(self, signal: Array) -> Array:
        return self._rmatmat(signal.reshape(-1, 1))

    def _matmat(self, x: Array) -> Array:
        pywt = require("pywt", "wavelets")
        laid_out = x.reshape(*self.signal_shape, -1)
        axes = len(self.signal_shape)
        coarse, *details = self._bands
        bands = [{key: laid_out[at[:axes]] for key, at in level.items()} for level in details]
        return pywt.waverecn([laid_out[coarse[:axes]], *bands], **self._options).reshape(x.shape)
