"""Recovery with and without `phi_var`, as an error in 1% of the matrix's entries grows."""

import warnings

import numpy as np
from figures import chart, error_db, options, save, sparse_signals

import daskamp


def trial(rng, mismatch_db, m=200, n=500):
    """The signal; and its recovery with the variances, and with the error taken for noise."""
    phi, (signal,) = rng.standard_normal((m, n)) / m**0.5, sparse_signals(rng, 1, n, n * 8 // 100)
    phi_var = (rng.random((m, n)) < 0.01) * 100 * 10 ** (mismatch_db / 10) / m
    clean = (phi + phi_var**0.5 * rng.standard_normal((m, n))) @ signal
    y = clean + 0.01 * np.mean(clean**2) ** 0.5 * rng.standard_normal(m)
    with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
        return signal, daskamp.recover(y, phi, phi_var), daskamp.recover(y, phi)


if __name__ == "__main__":
    given, rng = options(__doc__, trials=15)
    levels, medians = np.arange(-45, 0, 10), []
    for level in levels:
        trials = [trial(rng, level) for _ in range(given.trials)]
        medians.append(
            np.median([[error_db(run.mean, x) for run in runs] for x, *runs in trials], 0)
        )
    print("at a matrix error of 3%: {:.1f} dB with phi_var, {:.1f} dB without".format(*medians[3]))
    axes = chart(
        "200 × 500, 8% non-zero, 40 dB", "error of the matrix, dB", "median error of the signal, dB"
    )
    axes.plot(levels, medians, "o-", label=["with phi_var", "taken for noise"])
    save(axes, given.output)
