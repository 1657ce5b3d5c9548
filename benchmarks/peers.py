"""The strongest settings found for each peer, so that no comparison is against a weak one.

Needs ``spams-bin``, ``cmfrec`` and ``scikit-image``. SPAMS is given advantages that daskamp is not:
its penalty was chosen by looking at the true answer, and it is told the noise level of an image.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# case: (penalty, iterations of 512 samples), from a search over both; slower settings that
# gained about 1 dB or less were passed over, which keeps the time comparison hard.
SPAMS_SETTINGS = {
    "easy": (0.2, 800),
    "dense": (0.2, 800),
    "square": (0.2, 800),
    "noisy": (0.2, 800),
    "scarce": (0.1, 200),
    "wide": (0.2, 800),
    "uneven": (0.2, 1500),
    "coherent": (0.2, 1500),
    "mild": (0.03, 100),
    "severe": (0.1, 100),
    "crowded": (0.1, 100),
    "few": (0.03, 100),
}


def spams_dictionary(data: NDArray, n: int, case: str, start: NDArray | None = None) -> NDArray:
    """Online dictionary learning on one thread; `start` and the result are (N, M)."""
    import spams

    penalty, iterations = SPAMS_SETTINGS[case]
    first = {} if start is None else {"D": np.asfortranarray(start.T, dtype=data.dtype)}
    return spams.trainDL(
        np.asfortranarray(data.T), K=n, lambda1=penalty, iter=iterations,
        batchsize=512, numThreads=1, verbose=False, **first,
    ).T  # fmt: skip


def spams_denoise(noisy: NDArray, sigma: float) -> NDArray:
    """The K-SVD recipe: 256 atoms on all 8×8 patches, OMP down to 1.15 sigma, averaged back."""
    import spams

    patches = sliding_window_view(noisy.astype(np.float32), (8, 8)).reshape(-1, 64)
    means = patches.mean(1, keepdims=True)
    centred, budget = np.asfortranarray((patches - means).T), 64 * (1.15 * sigma) ** 2
    atoms = spams.trainDL(
        centred, K=256, mode=4, lambda1=budget, iter=1000,
        batchsize=512, numThreads=1, verbose=False,
    )  # fmt: skip
    codes = spams.omp(centred, atoms, eps=np.float32(budget), numThreads=1)
    height, width = noisy.shape[0] - 7, noisy.shape[1] - 7
    clean = (codes.T @ atoms.T + means).reshape(height, width, 8, 8)
    total, count = np.zeros(noisy.shape), np.zeros(noisy.shape)
    for i, j in np.ndindex(8, 8):
        total[i : i + height, j : j + width] += clean[:, :, i, j]
        count[i : i + height, j : j + width] += 1
    return total / count


def cmfrec_ratings(train, test) -> NDArray:
    """Predictions for `test`; both are data frames whose columns are user, item, rating."""
    import cmfrec

    named = train.iloc[:, :3].set_axis(["UserId", "ItemId", "Rating"], axis=1)
    model = cmfrec.CMF(k=40, lambda_=15.0, nthreads=1, verbose=False).fit(named)
    guess = model.predict(test.iloc[:, 0].to_numpy(), test.iloc[:, 1].to_numpy())
    return np.clip(guess, named.Rating.min(), named.Rating.max())


def sparse_paths(phi: NDArray, y: NDArray, nonzeros: int) -> tuple[NDArray, NDArray]:
    """The lasso's answers at 40 penalties, and OMP's at each count up to twice the true one.

    Both get unit columns. A complex problem is solved as a real one of twice the size.
    """
    from sklearn.linear_model import lars_path, orthogonal_mp

    if np.iscomplexobj(phi):
        stacked = np.block([[phi.real, -phi.imag], [phi.imag, phi.real]])
        paths = sparse_paths(stacked, np.r_[y.real, y.imag], 2 * nonzeros)
        return tuple(path[:, : phi.shape[1]] + 1j * path[:, phi.shape[1] :] for path in paths)
    lengths, scale = (
        np.linalg.norm(phi, axis=0),
        1e4 / np.linalg.norm(y),
    )  # LARS has fixed tolerances
    unit, most = phi / lengths, 2 * nonzeros
    penalties, _, lasso = lars_path(unit, scale * y, method="lasso", max_iter=12 * most)
    wanted = -penalties[0] * np.geomspace(1, 1e-6, 40)
    lasso = np.array([np.interp(wanted, -penalties, entry) for entry in lasso]) / scale
    omp = orthogonal_mp(unit, y, n_nonzero_coefs=most, return_path=True)
    return lasso.T / lengths, np.pad(omp, ((0, 0), (0, most - omp.shape[1])), "edge").T / lengths


# case: (penalty, iterations of 512 samples), from a search over both, as above.
STRUCTURED_SETTINGS = {"groups": (1.0, 200), "tree": (0.3, 200)}


def spams_structured(data: NDArray, n: int, case: str) -> NDArray:
    """`structTrainDL` on one thread, told the groups of four or the binary tree; atoms in rows."""
    import scipy.sparse
    import spams

    penalty, iterations = STRUCTURED_SETTINGS[case]
    # SPAMS takes either as a tree whose nodes own runs of atoms, listed depth first.
    if case == "groups":
        parents, owned = [-1] + [0] * (n // 4), [0] + [4] * (n // 4)
    else:
        parents, owned, waiting = [], [1] * n, [(0, -1)]
        while waiting:
            atom, parent = waiting.pop()
            waiting += [
                (child, len(parents)) for child in (2 * atom + 2, 2 * atom + 1) if child < n
            ]
            parents.append(parent)
    links = np.equal.outer(parents, np.arange(len(parents)))
    tree = {
        "eta_g": np.clip(owned, 1e-3, 1).astype(data.dtype),  # a weight of zero gives NaN
        "groups": scipy.sparse.csc_matrix(links),
        "own_variables": (np.cumsum(owned) - owned).astype(np.int32),
        "N_own_variables": np.array(owned, np.int32),
    }
    return spams.structTrainDL(
        np.asfortranarray(data.T), K=n, lambda1=penalty, iter=iterations, regul="tree-l2",
        tree=tree, tol=1e-3, batchsize=512, numThreads=1, verbose=False,
    ).T  # fmt: skip
