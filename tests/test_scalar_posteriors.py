"""Priors and channels against quadrature, and their compiled passes against plain NumPy."""

import numpy as np
import pytest

from daskamp import InputError
from daskamp.arrays import normal, real_dtype
from daskamp.channels import Channel, GaussianNoise
from daskamp.compiled import exp, inlined
from daskamp.lanes import Lanes
from daskamp.priors import BernoulliGaussian, Gaussian, GaussianMixture, Prior

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
# Each prior, with its components as (weight, mean, variance).
PRIORS = [
    (BernoulliGaussian(0.1, 0.5, 2.0), [(0.9, 0, 0), (0.1, 0.5, 2.0)]),
    (Gaussian(-0.3, 0.7), [(1, -0.3, 0.7)]),
    (
        GaussianMixture([0.7, 0.2, 0.1], [0, 1, -2], [0, 0.5, 3]),
        [(0.7, 0, 0), (0.2, 1, 0.5), (0.1, -2, 3)],
    ),
]


def quadrature(components, r, r_var, is_complex):
    half = 1 if is_complex else 0.5
    axis = np.linspace(-12, 12, 481) * r_var**0.5
    grid = r + ((axis[:, None] + 1j * axis).ravel() if is_complex else axis)
    cell = (axis[1] - axis[0]) ** (2 * half)
    points, log_mass = [], []
    for weight, mean, var in components:
        x = grid if var else np.array([mean])
        density = -half * abs(x - mean) ** 2 / var - half * np.log(np.pi * var / half) if var else 0
        points.append(x)
        log_mass.append(
            np.log(weight * (cell if var else 1)) + density - half * abs(r - x) ** 2 / r_var
        )
    x, log_mass = np.concatenate(points), np.concatenate(log_mass)
    mass = np.exp(log_mass - log_mass.max())
    mean = np.average(x, weights=mass)
    return mean, np.average(abs(x - mean) ** 2, weights=mass)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("prior", "components"), PRIORS)
@pytest.mark.parametrize("r_var", [1e-4, 0.05])
def test_posterior_matches_quadrature_into_the_tails(prior, components, r_var, dtype):
    is_complex = np.dtype(dtype).kind == "c"
    r = (np.array([0, 0.02, 0.045, -0.4, 0.8, 3, -12]) * (0.8 + 0.6j if is_complex else 1)).astype(
        dtype
    )
    mean, var = prior.posterior(r, r_var)
    expected = np.array([quadrature(components, value.item(), r_var, is_complex) for value in r])
    tolerance = 3e-4 if real_dtype(dtype) == np.float32 else 1e-9
    assert (mean.dtype, var.dtype) == (dtype, real_dtype(dtype))
    np.testing.assert_allclose(mean, expected[:, 0], rtol=tolerance, atol=1e-13)
    np.testing.assert_allclose(var, expected[:, 1].real, rtol=tolerance, atol=1e-13)


@pytest.mark.parametrize(
    ("dtype", "reach", "error"), [(np.float32, 50, 6e-6), (np.float64, 300, 1e-13)]
)
def test_exponential_is_accurate(dtype, reach, error):
    compiled = inlined(lambda value: exp(value))
    values = np.linspace(-reach, reach, 5001).astype(dtype)
    np.testing.assert_allclose(
        [compiled(v) for v in values], np.exp(values.astype(float)), rtol=error
    )


def test_parameters_and_noise_may_differ_by_atom(rng):
    rate, mean, var = rng.uniform(0.1, 0.9, (3, 5))
    r, r_var = rng.standard_normal((5, 7)), rng.uniform(0.1, 1, (5, 7))
    together = BernoulliGaussian(rate, mean, var).posterior(r, r_var)
    for j in range(5):
        alone = BernoulliGaussian(rate[j], mean[j], var[j]).posterior(r[j], r_var[j])
        np.testing.assert_allclose(np.array(together)[:, j], alone, rtol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
def test_fused_passes_equal_the_plain_ones(dtype, rng):
    table = rng.uniform(0.1, 1, Lanes.zeros(70, float).table.shape).astype(real_dtype(dtype))
    first, second, state = (normal(rng, (9, 70), dtype) for _ in range(3))
    prior, channel, power = PRIORS[0][0], GaussianNoise(0.2), table[0, :9].copy()
    results = []
    for prior_type, channel_type in (BernoulliGaussian, GaussianNoise), (Prior, Channel):
        lanes, x, s = Lanes(table.copy()), state.copy(), state.copy()
        prior_type.advance(prior, x, first, lanes)
        channel_type.advance(channel, first, second, s, power, lanes)
        results.append(np.vstack([x, s, lanes.table]))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)


def learned_from(prior, x, rng):
    r, weight = x + 0.05 * normal(rng, x.shape, x.dtype), np.ones(x.shape[1])
    prior = prior.started(np.full(len(x), 0.3), np.full(len(x), 1.0))
    for _ in range(80):
        prior = prior.updated(prior.statistics(r, np.full(x.shape[1], 0.0025), weight))
    return prior


@pytest.mark.parametrize("mean", [1.5, 1 - 1j])
def test_bernoulli_gaussian_learns_each_atom(mean, rng):
    rate = np.array([0.05, 0.2, 0.6])
    x = (mean + 0.7 * normal(rng, (3, 20000), type(mean))) * (
        rng.random((3, 20000)) < rate[:, None]
    )
    prior = learned_from(BernoulliGaussian(per_atom=True), x, rng)
    np.testing.assert_allclose(
        [prior.rate, prior.mean, prior.var], [rate, [mean] * 3, [0.49] * 3], rtol=0.15
    )
    shared = learned_from(BernoulliGaussian(var=0.49), x, rng)
    assert shared.var == 0.49
    assert shared.rate == pytest.approx(rate.mean(), rel=0.03)
    assert shared.as_given().rate is None


def test_gaussian_and_mixture_learn(rng):
    gaussian = learned_from(Gaussian(), 2 + 3 * rng.standard_normal((2, 9000)), rng)
    assert (gaussian.mean, gaussian.var) == pytest.approx((2, 9), rel=0.05)
    x = rng.choice([0, 0.5, 3], (4, 9000), p=[0.7, 0.2, 0.1]) * rng.standard_normal((4, 9000))
    mixture = learned_from(GaussianMixture(), x, rng)
    np.testing.assert_allclose(mixture.weights, [0.7, 0.2, 0.1], rtol=0.1)
    np.testing.assert_allclose(mixture.variances, [0, 0.25, 9], rtol=0.15, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BernoulliGaussian(rate=1.5), "rate"),
        (lambda: BernoulliGaussian(mean=np.nan), "mean"),
        (lambda: Gaussian(var=-1), "var"),
        (lambda: GaussianMixture(weights=[0.5, 0.2]), "weights"),
        (lambda: GaussianMixture(n_components=1), "components"),
        (lambda: GaussianNoise(0), "var"),
        (lambda: GaussianNoise("loud"), "var"),
        (lambda: BernoulliGaussian().posterior(np.ones(3), 1), "neither given nor learned"),
    ],
)
def test_impossible_parameters_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
