"""Where noise-free recovery stops working: measured, over the predicted curves."""

import warnings

import numpy as np
from figures import chart, error_db, options, save, sparse_signals

import daskamp
from daskamp.channels import GaussianNoise
from daskamp.priors import BernoulliGaussian, Laplace


def transition(rng, name, delta, n, trials):
    """The K/M at which half the trials succeed, by bisection."""
    m, (low, high) = round(delta * n), (0.0, 1.0)
    phi = (rng.standard_normal((m, n)) / m**0.5).astype(np.float32)
    while high - low > 0.01:
        nonzeros = max(round((low + high) / 2 * m), 1)
        signals = sparse_signals(rng, trials, n, nonzeros).astype(np.float32)
        prior = (
            Laplace(estimate="map") if name == "laplace" else BernoulliGaussian(nonzeros / n, 0, 1)
        )
        with warnings.catch_warnings(action="ignore", category=daskamp.ConvergenceWarning):
            found = daskamp.recover(signals @ phi.T, phi, 0, prior, GaussianNoise(1e-12), "gamp")
        works = np.median(error_db(found.mean, signals, 1)) < -40
        low, high = ((low + high) / 2, high) if works else (low, (low + high) / 2)
    return (low + high) / 2


if __name__ == "__main__":
    given, rng = options(__doc__, trials=15)
    n, deltas, curve = 500, np.linspace(0.1, 0.9, 5), np.linspace(0.02, 1, 50)
    axes = chart(f"Recovery without noise, N = {n}: it works below a curve", "M/N", "K/M")
    for name, colour in ("laplace", "C0"), ("bernoulli-gaussian", "C1"):
        measured = [transition(rng, name, delta, n, given.trials) for delta in deltas]
        axes.plot(
            curve, daskamp.theory.phase_transition(curve, name), colour, label=f"{name}, predicted"
        )
        axes.plot(deltas, measured, f"{colour}o", label=f"{name}, measured")
        print(f"{name} at M/N = 0.5: {measured[2]:.3f}")
    save(axes, given.output)
