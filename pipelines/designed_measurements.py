"""Measurements that are designed one at a time from the posterior, against random ones."""

import warnings

import numpy as np
from figures import chart, error_db, options, save, sparse_signals

import daskamp
from daskamp.channels import GaussianNoise
from daskamp.priors import BernoulliGaussian

N, NONZEROS, COUNTS = 128, 10, (20, 25, 30, 35, 40, 50, 60, 80)


def trial(rng, counts=COUNTS, told=True):
    """The errors at each count of rows: with all rows random, and with designed ones after 20."""
    (signal,) = sparse_signals(rng, 1, N, NONZEROS)
    noise_var = np.mean(signal**2) / 100
    beliefs = (BernoulliGaussian(NONZEROS / N, 0, 1), GaussianNoise(noise_var)) * told
    random = rng.standard_normal((80, N))
    random /= np.linalg.norm(random, axis=1, keepdims=True)
    noise, rows, designed = noise_var**0.5 * rng.standard_normal(80), random[:20], {}

    def recovered(phi):
        with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
            return daskamp.recover(phi @ signal + noise[: len(phi)], phi, 0, *beliefs)

    while len(rows) <= max(counts):
        posterior = recovered(rows)
        designed[len(rows)] = error_db(posterior.mean, signal)
        rows = np.vstack([rows, daskamp.design.build_measurements(posterior)])
    return [error_db(recovered(random[:count]).mean, signal) for count in COUNTS], [
        designed[count] for count in counts
    ]


if __name__ == "__main__":
    given, rng = options(__doc__, trials=21)
    random, designed = np.median([trial(rng) for _ in range(given.trials)], 0)
    print(f"40 designed rows: {designed[COUNTS.index(40)]:.1f} dB; 80 random: {random[-1]:.1f} dB")
    axes = chart(
        f"N = {N}, K = {NONZEROS}, 20 dB, rows of length one", "measurements", "median error, dB"
    )
    axes.plot(COUNTS, random, "o-", label="random")
    axes.plot(COUNTS, designed, "o-", label="20 random, then designed")
    save(axes, given.output)
