"""Methods that no kept library has. These are ours, written from their descriptions."""

import numba
import numpy as np

from benchmarks.planted import unit_rows

_STAGES = 12


def k_svd(data, atoms, nonzeros, iterations):
    """Approximate K-SVD (Rubinstein, Zibulevsky and Elad, 2008), on SPAMS's OMP. Atoms in rows."""
    import spams

    samples = np.asfortranarray(data.T)
    found = unit_rows(data[np.argsort(~data.any(1), kind="stable")[:atoms]])
    for _ in range(iterations):
        # A limit that is left out is read from memory that was never set.
        codes = spams.omp(
            samples, np.asfortranarray(found.T), nonzeros, 0.0, 0.0, numThreads=1
        ).tocsr()
        residual = data - codes.T @ found
        worst = iter(np.argsort(-np.sum(residual**2, 1)))
        for j, row in enumerate(codes):
            users, sizes = row.indices, row.data
            if len(users) < 4 or np.sort(abs(found @ found[j]))[-2] > 0.97:
                found[j] = unit_rows(residual[next(worst)][None])
                continue
            part = residual[users] + np.outer(sizes, found[j])
            found[j] = unit_rows(sizes[None] @ part)
            residual[users] = part - np.outer(part @ found[j], found[j])
    return found


def hard_thresholding(data, phi, nonzeros, iterations):
    """Normalised IHT (Blumensath and Davies, 2010), told each signal's number of non-zeros."""
    x, rows = np.zeros((len(data), phi.shape[1]), data.dtype), np.arange(len(data))
    for step in range(iterations):
        gradient = (data - x @ phi.T) @ phi
        on = gradient * (x != 0) if step else gradient
        x += gradient * (np.sum(on**2, 1) / (np.sum((on @ phi.T) ** 2, 1) + 1e-30))[:, None]
        x *= abs(x) > np.sort(abs(x), 1)[rows, -nonzeros - 1][:, None]
    return x


def gibbs(data, phi, rate, noise_var, sweeps, seed=0):
    """The posterior mean and variance under a Bernoulli-Gaussian prior of variance 1.

    Only the support is sampled. The sizes are integrated out, which lets it mix at low noise.
    """
    phi, rng, found = phi.astype(float), np.random.default_rng([seed, 0x61BB5]), []
    for y in data:
        on = np.zeros(phi.shape[1], bool)
        # From cold, a chain explains y with many wrong atoms, and stays there.
        cooling = np.geomspace(max(np.mean(y**2), noise_var), noise_var, _STAGES)
        for noise, count in zip(
            cooling, [sweeps // _STAGES] * (_STAGES - 1) + [sweeps], strict=True
        ):
            whitened = np.linalg.solve(noise * np.eye(len(y)) + phi[:, on] @ phi[:, on].T, phi)
            moments = _chain(phi.T @ whitened, y @ whitened, on, rate / (1 - rate), count, rng)
        found.append(moments)
    return np.swapaxes(found, 0, 1)


@numba.njit(fastmath=True)
def _chain(gram, match, on, odds, sweeps, rng):
    """`gram` and `match` are Φ'C⁻¹Φ and Φ'C⁻¹y, with C the covariance of y given the support."""
    size = len(match)
    moments, kept = np.zeros((2, size)), sweeps - sweeps // 4
    for sweep in range(sweeps):
        for j in rng.permutation(size):
            without = 1 - gram[j, j] * on[j]
            var = 1 / (1 + gram[j, j] / without)
            mean = var * match[j] / without
            likely = 1 / (1 + np.exp(-mean * mean / var / 2) / (odds * var**0.5))
            if sweep >= sweeps - kept:
                moments[0, j] += likely * mean / kept
                moments[1, j] += likely * (mean * mean + var) / kept
            if (rng.random() < likely) != on[j]:
                column = gram[j].copy()
                scaled = column / (column[j] + (-1 if on[j] else 1))
                match -= scaled * match[j]
                for k in range(size):
                    gram[k] -= scaled[k] * column
                on[j] = not on[j]
    moments[1] -= moments[0] ** 2
    return moments
