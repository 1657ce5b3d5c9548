"""What message passing will achieve on a large Gaussian matrix, before any data are taken."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize_scalar

from daskamp.arrays import Array, normal, squared
from daskamp.channels import Channel, GaussianNoise
from daskamp.errors import InputError
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.priors.laplace import best_threshold

__all__ = ["measurements_needed", "phase_transition", "state_evolution"]

_DRAWS = 2**19  # for each average, which is then good to about 0.1 dB
_MOST_DELTA = 1000


class _Evolution:
    """The recursion on one entry, averaged over fixed draws, by the solvers' own scalar code."""

    def __init__(
        self, prior: Prior, channel: Channel, signal: Prior | None, dtype: Any, draws: int
    ) -> None:
        if not isinstance(prior, Prior) or not isinstance(channel, Channel):
            raise InputError("State evolution takes a prior and a channel, in that order.")
        self.prior, self.channel, rng = prior, channel, np.random.default_rng(0)
        self.dtype = np.result_type(dtype, float)
        for each in filter(None, (prior, signal)):
            each.check(0, self.dtype)  # no parameter may differ from atom to atom
        self.x = (signal or prior).sample(rng, draws, self.dtype).astype(self.dtype)[None]
        self.noises = normal(rng, (3, 1, draws), self.dtype)
        self.first = np.zeros(1) if prior.is_mode else prior.moments(1, self.dtype).mean
        self.power = float(squared(self.x).mean())

    def errors(self, delta: float, gain: float, steps: int, good_enough: float = -1) -> Array:
        """Columns of Φ have squared length `gain`. It may stop once `good_enough`."""
        prior = self.prior.suited(delta, self.dtype)
        errors = [float(squared(self.x - self.first).mean())]
        r_var = slope = errors[0]
        for _ in range(steps):
            r_noise = self._r_noise(errors[-1] * gain / delta, self.power * gain / delta) / gain
            r_var = r_noise
            if prior.is_mode and not prior.learns(
                "scale"
            ):  # its threshold follows its own variances
                r_var = self.channel.noise_var / gain + slope / delta
            mean, var = prior.posterior(self.x + r_noise**0.5 * self.noises[0], r_var)
            errors.append(max(float(squared(mean - self.x).mean()), 1e-300))
            slope = float(var.mean())
            if good_enough >= 0 and (
                errors[-1] <= good_enough or abs(errors[-1] / errors[-2] - 1) < 2e-3
            ):
                break
        return np.array(errors)

    def _r_noise(self, p_var: float, z_var: float) -> float:
        if isinstance(self.channel, GaussianNoise):
            return p_var + self.channel.noise_var
        features = max(np.size(getattr(self.channel, "var", 1)), 1)
        known, unknown = (
            noise[0, : noise.size // features * features].reshape(features, -1)
            for noise in self.noises[1:]
        )
        p = max(z_var - p_var, 0) ** 0.5 * known
        y = self.channel.sample(np.random.default_rng(1), p + p_var**0.5 * unknown)
        return float(1 / self.channel.output(p, np.full((1, 1), p_var), y)[1].mean())


def _positive(name: str, value: Any, most: float) -> None:
    if np.asarray(value).dtype.kind not in "iuf" or not np.all(
        np.greater(value, 0) & np.less_equal(value, most)
    ):
        raise InputError(f"{name} must be above 0 and at most {most:g}, not {value!r}.")


def state_evolution(
    prior: Prior, channel: Channel, delta: float, iterations: int = 50, *,
    signal: Prior | None = None, dtype: Any = float,
) -> Array:  # fmt: skip
    """The mean squared error of an entry of x: at first, and after each iteration of GAMP.

    Φ is Gaussian with columns of length one, and M/N is `delta`. Every parameter must be given.
    x is drawn from `prior`, or from `signal` if the solver's prior is not the true one.
    """
    _positive("delta", delta, _MOST_DELTA)
    _positive("iterations", iterations, 10**5)
    return _Evolution(prior, channel, signal, dtype, _DRAWS).errors(delta, 1, int(iterations))


def measurements_needed(
    prior: Prior,
    channel: Channel,
    n: int,
    error: float,
    *,
    signal: Prior | None = None,
    dtype: Any = float,
) -> int:
    """The fewest Gaussian measurements of n unknowns that give `error`, as a share of x's energy.

    Each row of Φ has length one, so each measurement is as noisy however many there are.
    """
    _positive("n", n, np.inf)
    _positive("error", error, 1)
    evolution = _Evolution(prior, channel, signal, dtype, _DRAWS // 4)
    wanted = error * evolution.power

    def enough(count: float) -> bool:
        return bool(evolution.errors(count / n, count / n, 500, wanted)[-1] <= wanted)

    low, high = 0, int(n)
    while not enough(high):
        if high >= _MOST_DELTA * n:
            raise InputError(
                f"Even {_MOST_DELTA} measurements an unknown would not give an error of {error:g}."
            )
        low, high = high, min(4 * high, _MOST_DELTA * int(n))
    while high - low > max(1, high / 500):
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _bayes_delta(rate: float) -> float:
    """The least M/N at which the error shrinks from any r_var: the most of mmse / r_var."""
    prior, steps = BernoulliGaussian(rate, 0.0, 1.0), np.linspace(-1, 1, 4001)

    def ratio(log_r_var: float) -> float:
        r_var = np.exp(log_r_var)
        r = r_var**0.5 * np.sinh(
            steps * np.arcsinh(12 * (1 + 1 / r_var) ** 0.5)
        )  # fine near the spike
        density = sum(
            weight * np.exp(-(r**2) / (2 * var)) / np.sqrt(2 * np.pi * var)
            for weight, var in ((1 - rate, r_var), (rate, 1 + r_var))
        )
        return float(np.trapezoid(density * prior.posterior(r[None], r_var).var[0], r) / r_var)

    return float(-minimize_scalar(lambda at: -ratio(at), bounds=(-20, 3), method="bounded").fun)


def _bayes_sparsity(delta: float) -> float:
    return float(
        brentq(lambda rate: _bayes_delta(rate) - delta, 1e-3 * delta, delta, xtol=1e-9) / delta
    )


def phase_transition(delta: ArrayLike, prior: str = "laplace") -> Any:
    """The largest K/M that is recovered exactly without noise, at M/N = `delta`, for real signals.

    "laplace" is soft thresholding at the best threshold, and so the lasso, whatever the non-zeros
    are. "bernoulli-gaussian" is the posterior mean, for Gaussian non-zeros.
    """
    _positive("delta", delta, 1)
    curves = {
        "laplace": lambda delta: best_threshold(delta)[1],
        "bernoulli-gaussian": _bayes_sparsity,
    }
    if not isinstance(prior, str) or prior not in curves:
        raise InputError(f"prior must be one of {list(curves)}, not {prior!r}.")
    return np.vectorize(lambda one: 1.0 if one == 1 else curves[prior](one))(delta)[()]
