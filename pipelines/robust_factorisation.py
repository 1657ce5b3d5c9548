"""Factorise a matrix of unknown rank, with a third of it missing and ever more outliers."""

import warnings

import numpy as np
from figures import chart, error_db, options, save

import daskamp


def trial(rng, rate, shape=(240, 160), rank=10):
    """The errors with and without the channel, and the share of entries that it labels rightly."""
    clean = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    disturbed = rng.random(shape) < rate
    data = clean + 0.01 * rng.standard_normal(shape) + disturbed * rng.normal(0, 10, shape)
    data[rng.random(shape) < 1 / 3] = np.nan
    robust = daskamp.MatrixCompletion(channel=daskamp.channels.Outliers()).fit(data)
    with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
        plain = daskamp.MatrixCompletion().fit(data)
    rows, columns = np.nonzero(~np.isnan(data))
    flagged = robust.outlier_probability(rows, columns, data[rows, columns]) > 0.5
    errors = (error_db(model.denoise().mean, clean) for model in (robust, plain))
    return *errors, np.mean(flagged == disturbed[rows, columns])


if __name__ == "__main__":
    given, rng = options(__doc__, trials=3)
    rates = [0.01, 0.1, 0.2, 0.3]
    medians = np.array(
        [np.median([trial(rng, rate) for _ in range(given.trials)], 0) for rate in rates]
    )
    print(
        "With 20% outliers: {:.1f} dB with the channel, {:.1f} dB without; "
        "{:.1%} of entries labelled rightly".format(*medians[2])
    )
    axes = chart("240 × 160, rank 10, 50 dB", "share of outliers", "median error, dB")
    axes.plot(rates, medians[:, :2], "o-", label=["channel=Outliers()", "Gaussian noise"])
    save(axes, given.output)
