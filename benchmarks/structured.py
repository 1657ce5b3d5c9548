"""Planted problems with structure, at the sizes that the targets are stated in.

They follow the conventions of `planted`, and are scored with its `atom_error`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from benchmarks.planted import Planted, _normal, _rng, unit_rows


def _observe(
    rng: np.random.Generator, codes: NDArray, components: NDArray, nominal: NDArray | None = None
) -> Planted:
    clean = codes @ components
    noise_var = 1e-3 * float(np.mean(np.abs(clean) ** 2))  # 30 dB
    data = clean + np.sqrt(noise_var) * _normal(rng, clean.shape, clean.dtype.type)
    return Planted(data, components, codes, noise_var, nominal)


def _sparse(rng: np.random.Generator, shape: tuple[int, int], k: float, dtype: type) -> NDArray:
    return _normal(rng, shape, dtype) * (rng.random(shape) < k / shape[1])


def uneven(m: int = 64, n: int = 128, length: int = 30_000, seed: int = 0) -> Planted:
    """As in real data: some atoms are 20 times rarer than others, and sizes are heavy-tailed."""
    rng = _rng(seed)
    usage = np.geomspace(1, 20, n)
    active = rng.random((length, n)) < 5 * usage / usage.sum()
    sizes = rng.laplace(size=active.shape) * rng.permutation(np.geomspace(1, 3, n))
    return _observe(rng, active * sizes, unit_rows(rng.standard_normal((n, m))))


def coherent(m: int = 64, n: int = 96, length: int = 20_000, seed: int = 0) -> Planted:
    """Smooth atoms, whose spectrum falls as 1/f in power, so that they resemble one another."""
    rng = _rng(seed)
    spectra = rng.standard_normal((n, m)) / np.sqrt(1 + np.arange(m))
    components = unit_rows(spectra @ dct(np.eye(m), norm="ortho", axis=0))
    return _observe(rng, _sparse(rng, (length, n), 4, np.float64), components)


def gains(seed: int = 0, dtype: type = np.float64) -> Planted:
    """Each of 128 sensors is off by 30%. The bound fits one gain a sensor to the true signals."""
    rng = _rng(seed)
    nominal = unit_rows(_normal(rng, (256, 128), dtype))
    truth = nominal * (1 + 0.3 * _normal(rng, (1, 128), dtype))
    return _observe(rng, _sparse(rng, (2000, 256), 20, dtype), truth, nominal)


def groups(seed: int = 0) -> Planted:
    """Atoms 0 to 3, 4 to 7 and so on switch on together; 24 of the 128 on average."""
    rng = _rng(seed)
    active = np.repeat(rng.random((20_000, 32)) < 6 / 32, 4, axis=1)
    sizes = rng.laplace(size=active.shape)  # Gaussian sizes would hide any rotation of a group
    return _observe(rng, active * sizes, unit_rows(rng.standard_normal((128, 64))))


def tree(seed: int = 0) -> Planted:
    """Atom j can be on only if its parent, atom (j - 1) // 2, is; the root always is."""
    rng = _rng(seed)
    active = np.ones((20_000, 127), bool)
    for atom in range(1, 127):
        active[:, atom] = active[:, (atom - 1) // 2] & (rng.random(len(active)) < 0.6)
    sizes = rng.laplace(size=active.shape)
    return _observe(rng, active * sizes, unit_rows(rng.standard_normal((127, 64))))


def chain(seed: int = 0) -> Planted:
    """An eighth of the atoms are on, in runs of five on average."""
    rng = _rng(seed)
    active = rng.random((20_000, 128)) < 1 / 8
    for atom in range(1, 128):
        active[:, atom] = rng.random(len(active)) < np.where(active[:, atom - 1], 0.8, 0.2 / 7)
    sizes = rng.laplace(size=active.shape)
    return _observe(rng, active * sizes, unit_rows(rng.standard_normal((128, 64))))


def with_gaps(data: NDArray, share: float | NDArray, seed: int = 0) -> NDArray:
    """A copy in which each entry is NaN with this probability."""
    return np.where(_rng(seed + 2_000_003).random(data.shape) < share, np.nan, data)


def double_sparse(length: int = 5000, seed: int = 0) -> tuple[Planted, NDArray]:
    """Each atom mixes six cosines. Also returns the base B, of shape (M, M)."""
    rng = _rng(seed)
    base = dct(np.eye(64), norm="ortho", axis=0).T
    chosen = rng.permuted(np.tile(np.arange(64) < 6, (128, 1)), axis=1)
    components = unit_rows((chosen * rng.standard_normal(chosen.shape)) @ base.T)
    return _observe(rng, _sparse(rng, (length, 128), 5, np.float64), components), base


def non_negative(seed: int = 0) -> Planted:
    """Non-negative atoms, half of whose entries are zero, and five non-negative codes a sample."""
    rng = _rng(seed)
    components = unit_rows(np.maximum(rng.standard_normal((48, 64)), 0))
    return _observe(rng, np.abs(_sparse(rng, (10_000, 48), 5, np.float64)), components)


def outliers(seed: int = 0) -> tuple[NDArray, NDArray]:
    """A 200×200 matrix of rank 40 with a quarter of its entries disturbed, and the clean one."""
    rng = _rng(seed)
    clean = rng.standard_normal((200, 40)) @ rng.standard_normal((40, 200))
    return clean + (rng.random(clean.shape) < 0.25) * rng.uniform(-10, 10, clean.shape), clean
