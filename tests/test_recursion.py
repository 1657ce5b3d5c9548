import numpy as np
import pytest

from daskamp.arrays import normal
from daskamp.channels import GaussianNoise
from daskamp.operators import Dense, rotated
from daskamp.priors import BernoulliGaussian, Gaussian
from daskamp.solvers.recursion import Recursion


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(20, 31), (31, 20)])
def test_rotation_keeps_phi_and_passes_the_dot_test(shape, dtype, rng):
    phi = normal(rng, shape, dtype)
    basis, operator = rotated(phi)
    np.testing.assert_allclose(basis @ operator.matrix, phi, atol=1e-10)
    np.testing.assert_allclose(
        operator.matrix @ operator.matrix.conj().T, np.diag(operator.power), atol=1e-10
    )
    x, s = normal(rng, (shape[1], 3), dtype), normal(rng, (20, 3), dtype)
    z, back = np.empty_like(s), np.empty_like(x)
    operator.forward(x, z)
    operator.adjoint(s, back)
    assert np.vdot(s, z) == pytest.approx(np.vdot(back, x))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_gaussian_prior_gives_the_closed_form(dtype, rng):
    phi = (normal(rng, (40, 60), dtype) + 0.5) / 40**0.5  # a mean that textbook AMP diverges on
    y = 0.5 * phi @ normal(rng, (60, 5), dtype)
    basis, operator = rotated(phi)
    tile = Recursion(operator, Gaussian(0, 1), GaussianNoise(0.1), 2000, 1e-20).run(
        basis.conj().T @ y
    )
    # The recursion trusts the noise that it measures in r over the one that it predicts.
    scale = tile.lanes.r_var / tile.lanes.r_noise
    for column, prior_var in enumerate(scale):
        gram = prior_var * phi @ phi.conj().T + 0.1 * np.eye(40)
        expected = prior_var * phi.conj().T @ np.linalg.solve(gram, y[:, column])
        np.testing.assert_allclose(tile.x[:, column], expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 120), (60, 60), (90, 60)])
def test_vector_amp_beats_gamp_step_for_step(shape, rng):
    prior, noise = BernoulliGaussian(0.1, 0, 1), GaussianNoise(1e-4)
    x = prior.sample(rng, shape[1] * 400).reshape(shape[1], 400)
    phi = rng.standard_normal(shape) / shape[0] ** 0.5
    basis, operator = rotated(phi)
    y = basis.T @ noise.sample(rng, phi @ x)
    gamp, vector = (
        np.median(np.sum((Recursion(operator, prior, noise, 4, 0, way).run(y).x - x) ** 2, 0))
        for way in (False, True)
    )
    assert vector < 0.8 * gamp


def test_a_sample_of_vector_amp_does_not_depend_on_its_neighbours(rng):
    prior, noise = BernoulliGaussian(0.12, 0, 1), GaussianNoise(1e-4)
    basis, operator = rotated(phi := rng.standard_normal((40, 90)) / 40**0.5)
    y = basis.T @ noise.sample(rng, phi @ prior.sample(rng, 90 * 300).reshape(90, 300))
    recursion = Recursion(operator, prior, noise, 15, 0.1, vector=True)
    together, apart = (recursion.observed(recursion.run(part)) for part in (y, y[:, :7].copy()))
    np.testing.assert_allclose(together[:, :7], apart, atol=1e-8)


def test_error_follows_state_evolution(rng):
    m, n, rate, noise = 800, 1600, 0.1, 1e-3
    prior = BernoulliGaussian(rate, 0, 1)
    x = rng.standard_normal((n, 64)) * (rng.random((n, 64)) < rate)
    phi = rng.standard_normal((m, n)) / m**0.5
    y = phi @ x + noise**0.5 * rng.standard_normal((m, 64))
    predicted = rate
    for steps in range(1, 8):
        r_var = noise + predicted * n / m
        r = x + r_var**0.5 * rng.standard_normal(x.shape)
        predicted = np.mean((prior.posterior(r, r_var).mean - x) ** 2)
        tile = Recursion(Dense(phi), prior, GaussianNoise(noise), steps, 0).run(y)
        assert abs(10 * np.log10(np.mean((tile.x - x) ** 2) / predicted)) < 1
