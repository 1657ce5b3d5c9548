"""Every method in the comparison, with the settings that are searched for it.

Peers are told what they can use of the truth: the noise, or the number of non-zeros.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.linear_model import ARDRegression

import daskamp
from benchmarks import textbook
from benchmarks.planted import unit_rows


class Rival(NamedTuple):
    family: str
    run: Callable  # takes a problem, and one value of each setting
    settings: tuple = ()
    signals: int = 0  # in coding, as many as its speed allows

    @property
    def grid(self):
        return list(product(*self.settings))


def _nonzeros(problem):
    return np.count_nonzero(problem.codes, 1)


def _columns(problem):
    return np.asfortranarray(problem.data.T), np.asfortranarray(problem.components.T, "f4")


def _train_dl(problem, penalty, batches):
    import spams

    atoms, samples = len(problem.components), _columns(problem)[0]
    options = {"batchsize": 512, "numThreads": 1, "verbose": False}
    return spams.trainDL(samples, K=atoms, lambda1=penalty, iter=batches, **options).T


def _mini_batch(problem, penalty, batches):
    epochs = -(-256 * batches // len(problem.data))
    options = {"fit_algorithm": "cd", "tol": 0, "max_no_improvement": None, "random_state": 0}
    model = MiniBatchDictionaryLearning(len(problem.components), alpha=penalty, max_iter=epochs)
    # More steps of coordinate descent cost four times as much, and gain nothing.
    return model.set_params(transform_max_iter=20, **options).fit(problem.data).components_


def _sporco_learning(problem, penalty, iterations):
    from sporco.dictlrn.bpdndl import BPDNDictLearn

    first = unit_rows(np.random.default_rng(0).standard_normal(problem.components.shape, "f4"))
    steps = {"BPDN": {"rho": 10 * penalty + 0.1}, "CMOD": {"rho": len(problem.data) / 1e3}}
    options = BPDNDictLearn.Options({"MaxMainIter": iterations, **steps})
    return BPDNDictLearn(first.T, problem.data.T, penalty, options).solve().T


def _k_svd(problem, excess, iterations):
    nonzeros = round(excess * _nonzeros(problem).mean())
    return textbook.k_svd(problem.data, len(problem.components), nonzeros, iterations)


LEARNERS = {
    "daskamp": Rival(
        "Message passing",
        lambda p: daskamp.DictionaryLearning(len(p.components)).fit(p.data).components_,
    ),
    "SPAMS `trainDL`": Rival("Convex", _train_dl, ((0.025, 0.05, 0.1, 0.2), (50, 200, 800, 2400))),
    "scikit-learn `MiniBatchDictionaryLearning`": Rival(
        "Convex", _mini_batch, ((0.05, 0.1, 0.2, 0.4), (50, 200, 1200))
    ),
    "SPORCO `BPDNDictLearn`": Rival(
        "Convex", _sporco_learning, ((0.025, 0.05, 0.1, 0.2), (50, 200, 600))
    ),
    "K-SVD (ours)": Rival("Greedy", _k_svd, ((0.7, 1, 1.5, 2), (15, 60, 180))),
}


def _lasso(problem, sigmas):
    import spams

    samples, phi = _columns(problem)
    penalty = sigmas * problem.noise_var**0.5
    return spams.lasso(samples, D=phi, lambda1=penalty, numThreads=1).T.toarray()


def _omp(problem, slack):
    import spams

    left = np.float32(slack * problem.data.shape[1] * problem.noise_var)
    return spams.omp(*_columns(problem), problem.data.shape[1], left, 0.0, numThreads=1).T.toarray()


def _sporco_coding(problem, sigmas, iterations):
    from sporco.admm.bpdn import BPDN

    (samples, phi), options = _columns(problem), BPDN.Options({"MaxMainIter": iterations})
    return BPDN(phi, samples, sigmas * problem.noise_var**0.5, options).solve().T


def _spgl1(problem, slack):
    from spgl1 import spg_bpdn

    left = slack * (problem.data.shape[1] * problem.noise_var) ** 0.5
    return np.array(
        [spg_bpdn(problem.components.T, y.astype(float), left)[0] for y in problem.data]
    )


def _ard(problem, threshold):
    told = {"alpha_1": 1e6, "alpha_2": 1e6 * problem.noise_var}
    model = ARDRegression(fit_intercept=False, threshold_lambda=threshold, **told)
    return np.array([model.fit(problem.components.T, y).coef_ for y in problem.data.astype(float)])


def _thresholding(problem, iterations):
    return textbook.hard_thresholding(
        problem.data, _columns(problem)[1], _nonzeros(problem), iterations
    )


def _gibbs(problem, sweeps):
    rate = np.mean(problem.codes != 0)
    return textbook.gibbs(problem.data, problem.components.T, rate, problem.noise_var, sweeps)[0]


_SIGMAS = 0.45, 0.7, 1.1, 1.6, 2.2
CODERS = {
    "daskamp": Rival(
        "Message passing", lambda p: daskamp.recover(p.data, _columns(p)[1]).mean, (), 20_000
    ),
    "SPAMS `lasso`": Rival("Convex", _lasso, (_SIGMAS,), 2000),
    "SPORCO `BPDN`": Rival("Convex", _sporco_coding, (_SIGMAS, (30, 100)), 2000),
    "spgl1": Rival("Convex", _spgl1, ((0.6, 0.8, 1),), 100),
    "SPAMS `omp`": Rival("Greedy", _omp, ((0.7, 0.8, 0.9, 1, 1.15, 1.3, 1.5),), 20_000),
    "Hard thresholding (ours)": Rival("Greedy", _thresholding, ((15, 40, 100),), 2000),
    "scikit-learn `ARDRegression`": Rival("Probabilistic", _ard, ((1e2, 1e3, 1e4, 1e5, 1e6),), 40),
    "Gibbs sampling (ours)": Rival("Probabilistic", _gibbs, ((24, 100, 400),), 200),
}
