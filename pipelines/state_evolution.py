"""The error after each iteration on a Gaussian matrix, beside what state evolution predicts."""

import numpy as np
from figures import chart, error_db, options, save

import daskamp
from daskamp.channels import GaussianNoise
from daskamp.priors import BernoulliGaussian

PRIOR, CHANNEL = BernoulliGaussian(0.1, 0, 1), GaussianNoise(2.5e-5)  # 40 dB at M/N = 0.4
DELTA, ITERATIONS = 0.4, 16


def errors(rng, phi, trials, method, damping=1, iterations=ITERATIONS):
    """In dB, before the first iteration and after each."""
    signals = PRIOR.sample(rng, trials * phi.shape[1]).reshape(-1, trials)
    data = CHANNEL.sample(rng, phi @ signals).T.astype(phi.dtype)
    runs = (
        daskamp.recover(data, phi, 0, PRIOR, CHANNEL, method, max_iter=count, damping=damping)
        for count in range(1, iterations + 1)
    )
    return np.array([0, *(error_db(run.mean, signals.T) for run in runs)])


def predicted(iterations=ITERATIONS):
    mse = daskamp.theory.state_evolution(PRIOR, CHANNEL, DELTA, iterations)
    return 10 * np.log10(mse / mse[0])


def gaussian(rng, n):
    return (rng.standard_normal((round(DELTA * n), n)) / (DELTA * n) ** 0.5).astype(np.float32)


if __name__ == "__main__":
    given, rng = options(__doc__, trials=100)
    measured, theory = errors(rng, gaussian(rng, 4000), given.trials, "gamp"), predicted()
    print(f"largest difference: {abs(measured - theory).max():.2f} dB")
    axes = chart("A Gaussian matrix, 1,600 × 4,000", "iteration", "error, dB")
    axes.plot(theory, label="state evolution")
    axes.plot(measured, "o", label=f"GAMP, mean of {given.trials} signals")
    save(axes, given.output)
