"""The theory against runs and known values, the designs, and scalar posteriors with edges."""

import numpy as np
import pytest
from scipy.special import log_ndtr
from scipy.stats import norm

from benchmarks import planted
from benchmarks.sensing import error_db
from daskamp import Calibration, InputError, design, recover, theory
from daskamp.channels import GaussianNoise, Outliers, Quantised, SensorNoise
from daskamp.priors import Alphabet, BernoulliGaussian, Gaussian, Laplace, NonNegative, Prior

SPARSE, NOISE = BernoulliGaussian(0.1, 0.0, 1.0), GaussianNoise(1e-4)


def moments(points, log_mass):
    mass = np.exp(log_mass - log_mass.max())
    mean = np.average(points, weights=mass)
    return mean, np.average((points - mean) ** 2, weights=mass)


@pytest.mark.parametrize("r", [0, 0.03, -0.4, 3, -40])
@pytest.mark.parametrize("r_var", [1e-4, 0.3, 1e4])
def test_priors_match_quadrature_into_the_tails(r, r_var):
    cell = min(r_var**0.5, 1) / 2e4
    near = np.arange(-6e5, 6e5) * cell + cell / 2
    x = np.unique(np.r_[near, near + cell * round(r / cell)].round(12))
    log_slab = np.log(0.2 * 2 * cell / np.sqrt(2 * np.pi)) - x[x > 0] ** 2 / 2
    for prior, points, log_mass in [
        (Laplace(0.5), x, -abs(x) / 0.5),
        (NonNegative(0.2, 1.0), np.r_[0, x[x > 0]], np.r_[np.log(0.8), log_slab]),
        (Alphabet([-1, 2], [0.3, 0.7]), np.array([-1, 2]), np.log([0.3, 0.7])),
    ]:
        expected = moments(points, log_mass - (r - points) ** 2 / (2 * r_var))
        np.testing.assert_allclose(
            np.ravel(prior.posterior(np.array([float(r)]), r_var)), expected, 2e-3, 1e-9
        )


@pytest.mark.parametrize("p", [0.1, -1, 6])
def test_channels_match_quadrature(p):
    z = np.linspace(-8, 8, 400_001)
    for channel, y, log_likelihood in [
        (Quantised(var=0.01), -1.0, log_ndtr(-z / 0.1)),
        (
            Quantised(thresholds=[0, 0.5], var=0.01),
            0.5,
            np.log(
                norm.sf(abs(z - 0.25) - 0.25, 0, 0.1)
                - norm.sf(abs(z - 0.25) + 0.25, 0, 0.1)
                + 1e-300
            ),
        ),
        (
            Outliers(0.01, 0.1, 4.0),
            0.5,
            np.logaddexp(
                np.log(0.9) + norm.logpdf(0.5, z, 0.1), np.log(0.1) + norm.logpdf(0.5, z, 4.01**0.5)
            ),
        ),
    ]:
        expected = moments(z, log_likelihood - (z - p) ** 2 / 0.1)
        found = channel.posterior(
            np.full((1, 1), float(p)), np.full((1, 1), 0.05), np.full((1, 1), y)
        )
        np.testing.assert_allclose(np.ravel(found), expected, 1e-4)


def test_phase_transitions():
    assert theory.phase_transition(0.5) == pytest.approx(0.3857, abs=2e-4)
    assert theory.phase_transition(0.5, "bernoulli-gaussian") == pytest.approx(0.6345, abs=2e-4)
    deltas = np.linspace(0.01, 1, 12)
    laplace, bayes = (
        theory.phase_transition(deltas, name) for name in ("laplace", "bernoulli-gaussian")
    )
    assert (np.diff([laplace, bayes]) > 0).all()
    assert (bayes >= laplace).all()


@pytest.mark.parametrize(
    ("prior", "channel", "delta", "dtype"),
    [
        (SPARSE, NOISE, 0.5, np.float32),
        (SPARSE, NOISE, 0.5, np.complex64),
        (NonNegative(0.2, 1.0), Outliers(1e-3, 0.1, 4.0), 0.8, np.float32),
        (Laplace(0.3), Quantised(0.3, var=1e-3), 1.5, np.float32),
        (SPARSE, SensorNoise(np.geomspace(1e-4, 0.1, 1000)), 0.5, np.float32),
        (Laplace(estimate="map"), NOISE, 0.5, np.float32),
    ],
)
def test_state_evolution_follows_the_runs(prior, channel, delta, dtype, rng):
    signal, m = SPARSE if prior.is_mode else prior, int(2000 * delta)
    phi = (planted._normal(rng, (m, 2000), dtype) / m**0.5).astype(dtype)
    x = signal.sample(rng, 2000 * 24, dtype).reshape(2000, 24)
    y = channel.sample(rng, phi @ x).T.astype(dtype)
    predicted = theory.state_evolution(prior, channel, delta, 12, signal=signal, dtype=dtype)
    for count in 1, 3, 12:
        mean = recover(y, phi, 0, prior, channel, "gamp", max_iter=count, damping=1).mean
        assert abs(10 * np.log10(np.mean(abs(mean - x.T) ** 2) / predicted[count])) < 1


@pytest.mark.parametrize(
    ("prior", "mean", "var"),
    [(Laplace(0.3), 0, 0.18), (NonNegative(1, 1), (2 / np.pi) ** 0.5, 1 - 2 / np.pi)],
)
def test_a_prior_gives_its_own_moments_when_nothing_is_seen(prior, mean, var):
    np.testing.assert_allclose(np.ravel(prior.moments(1, np.float32)), [mean, var], atol=1e-9)


def test_a_prior_of_ones_own_needs_only_its_posterior(rng):
    class Own(Prior):
        def posterior(self, r, r_var):
            return SPARSE.posterior(r, r_var)

    draws = Own().sample(rng, 40_000)
    assert np.mean(abs(draws) > 1e-3) == pytest.approx(0.1, abs=0.01)
    assert draws.var() == pytest.approx(0.1, rel=0.1)


def test_the_measurements_needed_are_enough_and_not_far_more(rng):
    needed = theory.measurements_needed(SPARSE, GaussianNoise(1e-3), 1500, 0.01)
    x, errors = SPARSE.sample(rng, 1500 * 16).reshape(1500, 16), []
    for m in int(0.85 * needed), int(1.15 * needed):
        phi = rng.standard_normal((m, 1500)) / 1500**0.5
        y = GaussianNoise(1e-3).sample(rng, phi @ x).T
        errors.append(error_db(recover(y, phi, 0, SPARSE, GaussianNoise(1e-3), "gamp").mean, x.T))
    assert errors[0] > -20 > errors[1]
    with pytest.raises(InputError, match="would not give"):
        theory.measurements_needed(SPARSE, GaussianNoise(1.0), 10, 1e-9)
    with pytest.raises(InputError, match="neither given nor learned"):
        theory.state_evolution(BernoulliGaussian(), NOISE, 0.5)


@pytest.mark.parametrize("dtype", [float, complex])
def test_designs_under_a_gaussian_prior_are_the_exact_ones(dtype, rng):
    phi, candidates = (planted._normal(rng, shape, dtype) for shape in ((8, 12), (30, 12)))
    found = recover(
        phi @ rng.standard_normal(12), phi, 0, Gaussian(0.0, 1.0), GaussianNoise(0.1), "ep"
    )

    def precision(*chosen):
        rows = np.vstack([phi, candidates[list(chosen)]])
        return np.eye(12) + rows.conj().T @ rows / 0.1

    def gains(*chosen):
        after = [np.linalg.slogdet(precision(*chosen, index))[1] for index in range(30)]
        return (np.array(after) - np.linalg.slogdet(precision(*chosen))[1]) / (1 + (dtype is float))

    np.testing.assert_allclose(design.information_gain(found, candidates), gains(), rtol=0.03)
    first, second = design.choose_measurements(found, candidates, 2)
    assert (first, second) == (gains().argmax(), gains(first).argmax())
    np.testing.assert_allclose(design.build_measurements(found, 4) @ phi.conj().T, 0, atol=0.1)


def test_pilots_go_to_the_columns_that_are_least_known():
    problem = planted.calibration(32, 40, 3, 1500, 30, -10)
    codes = problem.codes * (np.arange(40) > 2)
    data = problem.data + ((codes - problem.codes) @ problem.components).astype(np.float32)
    fit = Calibration(problem.nominal.T).fit(data)
    assert set(design.choose_pilots(fit, np.eye(40), 3)) == {0, 1, 2}
    gains = Calibration(problem.components.T, "gains").fit(data)
    assert design.choose_pilots(gains, np.diag(np.arange(40.0) == 7) + 0.1 * np.eye(40), 2)[0] == 7
