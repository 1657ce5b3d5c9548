"""Planted recovery problems, and the support oracle that scores them."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from benchmarks.planted import _normal, _rng
from daskamp.operators import Fourier


class Sensed(NamedTuple):
    y: np.ndarray
    phi: object  # as it is given to the solver
    dense: np.ndarray
    x: np.ndarray
    noise_var: float


def conditioned(rng, m, n, condition):
    left, right = (np.linalg.qr(rng.standard_normal((side, m)))[0] for side in (m, n))
    return left * np.geomspace(1, 1 / condition, m) @ right.T


def sparse(rng, m, n, per_column, gaussian=False):
    rows = np.argsort(rng.random((n, m)), 1)[:, :per_column].ravel()
    values, columns = rng.choice([-1.0, 1.0], len(rows)), np.repeat(np.arange(n), per_column)
    values *= abs(rng.standard_normal(len(rows))) if gaussian else 1
    return scipy.sparse.csr_array((values, (rows, columns)), (m, n))


def peaks(rng, m, n):
    """Gaussian lines, of which neighbours overlap almost wholly."""
    return np.exp(-((np.linspace(0, 1, m)[:, None] - np.linspace(0, 1, n)) ** 2) * m**2 / 8)


# name: (from a generator, M and N to Φ; K/M)
USUAL = {
    "Gaussian": (lambda rng, m, n: rng.standard_normal((m, n)), 0.2),
    "0/1": (lambda rng, m, n: 1.0 * (rng.random((m, n)) < 0.5), 0.2),
    "condition 100": (lambda rng, m, n: conditioned(rng, m, n, 100), 0.2),
    "Fourier": (lambda rng, m, n: Fourier(n, m, seed=int(rng.integers(2**30))), 0.2),
    "3 a column": (lambda rng, m, n: sparse(rng, m, n, 3), 0.2),
    "3 a column, Gaussian": (lambda rng, m, n: sparse(rng, m, n, 3, True), 0.2),
    "8 a column": (lambda rng, m, n: sparse(rng, m, n, 8), 0.2),
}
HARD = {
    "condition 10⁴": (lambda rng, m, n: conditioned(rng, m, n, 1e4), 0.2),
    "condition 10⁶": (lambda rng, m, n: conditioned(rng, m, n, 1e6), 0.1),
    "lengths 0.1 to 10": (
        lambda rng, m, n: rng.standard_normal((m, n)) * np.geomspace(0.1, 10, n),
        0.2,
    ),
    "peaks": (peaks, 0.05),
}


def sensed(make, sparsity, seed, m=200, n=500, snr_db=40):
    rng = _rng(seed)
    phi = make(rng, m, n)
    (m, n), dense = phi.shape, phi if isinstance(phi, np.ndarray) else phi @ np.eye(phi.shape[1])
    x, support = np.zeros(n, dense.dtype), rng.choice(n, round(sparsity * m), replace=False)
    x[support] = _normal(rng, len(support), dense.dtype.type)
    noise_var = np.mean(abs(dense @ x) ** 2) * 10 ** (-snr_db / 10)
    return Sensed(
        dense @ x + noise_var**0.5 * _normal(rng, m, dense.dtype.type), phi, dense, x, noise_var
    )


def error_db(found, truth):
    return 10 * np.log10(max(np.sum(abs(found - truth) ** 2) / np.sum(abs(truth) ** 2), 1e-30))


def support_oracle(problem):
    """The Gaussian posterior mean, told which entries are non-zero and the noise level."""
    found, used = np.zeros_like(problem.x), problem.dense[:, problem.x != 0]
    gram = used.conj().T @ used + problem.noise_var * np.eye(used.shape[1])
    found[problem.x != 0] = np.linalg.solve(gram, used.conj().T @ problem.y)
    return found
