"""A sample far larger than the rest is coded as well as they are."""

import numpy as np
import pytest

from benchmarks.sensing import error_db
from daskamp import Calibration, DictionaryLearning, recover
from daskamp.arrays import normal
from daskamp.channels import GaussianNoise, Outliers, Quantised, SensorNoise
from daskamp.priors import BernoulliGaussian, GaussianMixture

M, N, RATE, NOISE = 44, 72, 0.06, 1e-4
SPARSE = BernoulliGaussian(RATE, 0, 1)


def planted(rng, sizes, channel, dtype=float):
    phi = normal(rng, (M, N), dtype) / M**0.5
    x = normal(rng, (len(sizes), N), dtype) * (rng.random((len(sizes), N)) < RATE) * sizes[:, None]
    return phi, x, channel.sample(rng, phi @ x.T).T.astype(dtype)


@pytest.mark.parametrize(
    ("channel", "prior", "method", "dtype"),
    [
        (GaussianNoise(NOISE), SPARSE, "auto", np.float32),
        (GaussianNoise(NOISE), SPARSE, "ep", complex),
        (
            GaussianNoise(NOISE),
            GaussianMixture([0.94, 0.03, 0.03], 0, [0, 0.4, 1.6]),
            "gamp",
            float,
        ),
        (SensorNoise(np.full(M, NOISE)), SPARSE, "auto", float),
        (Quantised(0.03, var=NOISE), SPARSE, "auto", float),
        (Outliers(NOISE, 0.04, 1.0), SPARSE, "auto", float),
    ],
)
def test_recovery_beyond_the_reach_of_the_prior(channel, prior, method, dtype, rng):
    phi, x, y = planted(rng, np.geomspace(1, 60, 40), channel, dtype)
    found = recover(y, phi, 0, prior, channel, method)
    assert error_db(found.mean, x) < -45
    assert np.sum(abs(found.mean - x) ** 2) < 3 * found.var.sum()


@pytest.mark.parametrize("channel", [None, Outliers()])
def test_a_fitted_model_denoises_its_loudest_samples(channel, rng):
    phi, x, y = planted(rng, rng.lognormal(0, 0.8, 5000), GaussianNoise(NOISE), np.float32)
    model = DictionaryLearning(N, channel=channel, random_state=0).fit(y)
    assert error_db(model.denoise(y).mean, x @ phi.T) < -38


def test_a_calibration_codes_its_loudest_samples(rng):
    phi, x, y = planted(rng, rng.lognormal(0, 0.8, 5000), GaussianNoise(NOISE))
    model = Calibration(phi + 0.1 * rng.standard_normal(phi.shape) / M**0.5).fit(y)
    assert error_db(model.transform(y), x) < -30
