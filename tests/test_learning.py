"""What a fit finds, on planted problems and on awkward data."""

import pickle

import numpy as np
import pytest
import skimage
from sklearn.base import clone

from benchmarks import planted, scores, structured
from daskamp import ConvergenceWarning, DictionaryLearning, Posterior, images
from daskamp.channels import GaussianNoise
from daskamp.priors import BernoulliGaussian, Gaussian, GaussianMixture, Prior


def assert_found(model, problem, within=3.5):
    error, share = planted.atom_error(model.components_, problem.components)
    assert share == 1
    assert error < planted.known_codes_bound(problem) + within
    assert model.stop_reason_ == "converged"


def aligned(model, problem):
    """The true atoms and codes, in the model's order and with its phases."""
    match = model.components_ @ problem.components.conj().T
    order = np.abs(match).argmax(1)
    phase = np.sign(match[np.arange(len(order)), order])
    return problem.components[order] * phase[:, None], problem.codes[:, order] * phase.conj()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_finds_every_atom_with_honest_variances(dtype):
    problem = planted.dictionary(48, 70, 5, 5000, 30, seed=1, dtype=dtype)
    model = DictionaryLearning(70).fit(problem.data)
    assert_found(model, problem)
    assert model.method_ == "streamed"
    assert model.noise_var_ == pytest.approx(problem.noise_var, rel=0.1)
    atoms, codes = aligned(model, problem)
    for (mean, var), truth in [
        ((model.components_, model.components_var_), atoms),
        (model.posterior(problem.data), codes),
        (model.denoise(problem.data), problem.codes @ problem.components),
    ]:
        assert (mean.dtype, var.dtype) == (dtype, mean.real.dtype)
        assert 0.75 < np.sum(np.abs(mean - truth) ** 2) / var.sum() < 1.3


@pytest.mark.parametrize("seed", range(8))
def test_finds_every_atom_on_random_shapes(seed):
    rng = np.random.default_rng(seed)
    m = int(rng.integers(32, 90))
    n = int(m * rng.uniform(0.4, 2))
    k = rng.uniform(2, min(m, n) / 7)
    problem = planted.dictionary(m, n, k, 70 * n, rng.uniform(15, 45), seed)
    assert_found(DictionaryLearning(n, random_state=seed).fit(problem.data), problem)


@pytest.mark.parametrize("make", [structured.uneven, structured.coherent])
@pytest.mark.parametrize("seed", [2, 4])
def test_finds_rare_and_coherent_atoms(make, seed):
    problem = make(seed=seed)
    assert_found(DictionaryLearning(len(problem.components)).fit(problem.data), problem)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_effects_finds_most_atoms_and_codes_with_honest_variances(dtype):
    problem = planted.dictionary(48, 60, 3, 6000, 15, dtype=dtype)
    model = DictionaryLearning(60, method="effects").fit(problem.data)
    assert planted.atom_error(model.components_, problem.components)[1] > 0.9
    assert model.noise_var_ == pytest.approx(problem.noise_var, rel=0.15)
    model.components_ = problem.components
    mean, var = model.posterior(problem.data)
    assert var.min() > 0
    assert 0.75 < np.sum(np.abs(mean - problem.codes) ** 2) / var.sum() < 1.3


def test_auto_gives_photographs_to_effects(rng):
    clean = images.patches(skimage.data.camera(), stride=4)
    noisy = clean + 15 * rng.standard_normal(clean.shape, np.float32)
    model = DictionaryLearning(80).fit(noisy)
    assert (model.method_, model.stop_reason_) == ("effects", "converged")
    assert np.mean((model.denoise(noisy).mean - clean) ** 2) < 0.5 * 15**2


class PlainSpikeAndSlab(Prior):
    def __init__(self, odds):
        self.odds = odds

    def posterior(self, r, r_var):
        gain = 1 / (1 + r_var)
        active = 1 / (1 + self.odds / np.sqrt(1 - gain) * np.exp(-0.5 * gain * r**2 / r_var))
        return Posterior(active * gain * r, active * gain * (r_var + (1 - active) * gain * r**2))


@pytest.mark.parametrize(
    "prior",
    [
        BernoulliGaussian(),
        BernoulliGaussian(np.full(56, 4 / 56), 0, 1),
        GaussianMixture(),
        GaussianMixture(per_atom=True),
        PlainSpikeAndSlab(13),
    ],
)
def test_other_priors(prior, problem):
    assert_found(DictionaryLearning(56, prior=prior).fit(problem.data), problem)


def test_given_parameters_stay_as_given(problem):
    prior, channel = BernoulliGaussian(rate=0.07), GaussianNoise(problem.noise_var)
    model = DictionaryLearning(56, prior=prior, channel=channel).fit(problem.data)
    assert_found(model, problem)
    assert (model.prior_.rate, model.noise_var_) == (0.07, problem.noise_var)
    assert model.prior_.var == pytest.approx(1, rel=0.1)
    assert prior.var is None


@pytest.mark.filterwarnings("ignore::daskamp.ConvergenceWarning")
def test_gaussian_prior_finds_the_subspace():
    problem = planted.dictionary(30, 5, 5, 3000, 30)
    model = DictionaryLearning(5, prior=Gaussian()).fit(problem.data)
    clean = problem.codes @ problem.components
    assert np.mean((model.denoise(problem.data).mean - clean) ** 2) < 0.3 * problem.noise_var


@pytest.mark.parametrize("scale", [1e-6, 1e7])
def test_scaling_the_data_scales_the_answer(scale, problem, model):
    scaled = DictionaryLearning(56).fit(problem.data * np.float32(scale))
    assert planted.atom_error(scaled.components_, model.components_)[0] < -55
    assert scaled.noise_var_ == pytest.approx(model.noise_var_ * scale**2, rel=0.02)


def test_turning_the_phase_turns_the_codes():
    data = planted.dictionary(24, 30, 2, 2000, 30, dtype=np.complex128).data
    model = DictionaryLearning(30).fit(data)
    turned = (data[:50] - model.mean_) * 1j + model.mean_
    np.testing.assert_allclose(model.transform(turned), 1j * model.transform(data[:50]), atol=1e-8)


def test_offset_is_kept_out_of_the_atoms(problem):
    offset = np.linspace(50, 90, 40, dtype=np.float32)
    model = DictionaryLearning(56).fit(problem.data + offset)
    assert_found(model, problem)
    np.testing.assert_allclose(model.mean_, offset, atol=2e-3)
    rows = problem.data[:99] + offset
    np.testing.assert_allclose(model.inverse_transform(model.transform(rows)), rows, atol=0.1)
    np.testing.assert_allclose(model.denoise(rows).mean, rows, atol=0.1)


def test_zero_rows_and_a_dead_feature_do_not_bias_the_noise(problem):
    data = np.pad(problem.data, ((0, 900), (0, 5)))
    model = DictionaryLearning(56).fit(data)
    assert planted.atom_error(model.components_[:, :40], problem.components)[1] == 1
    assert model.noise_var_ == pytest.approx(problem.noise_var, rel=0.1)
    assert model.n_samples_ == 6000
    assert np.isfinite(model.posterior(data[-3:])).all()


def test_sorted_rows_beyond_the_pool():
    problem = planted.dictionary(24, 30, 2, 200_000, 30)
    order = np.argsort(np.abs(problem.codes).argmax(1), kind="stable")
    assert_found(DictionaryLearning(30).fit(problem.data[order]), problem)


def test_rows_are_coded_independently(either_model, problem):
    rows = problem.data[:600]
    alone = np.vstack([either_model.transform(row[None]) for row in rows[:20]])
    np.testing.assert_allclose(either_model.transform(rows)[:20], alone, atol=2e-3)
    np.testing.assert_array_equal(either_model.transform(rows), either_model.posterior(rows).mean)


def test_fit_is_repeatable_and_survives_clone_and_pickle(model, problem):
    np.testing.assert_array_equal(
        clone(model).fit_transform(problem.data),
        pickle.loads(pickle.dumps(model)).transform(problem.data),
    )


def test_score_prefers_the_true_atoms(either_model, problem, rng):
    spoiled = pickle.loads(pickle.dumps(either_model))
    spoiled.components_ = planted.unit_rows(rng.standard_normal((56, 40)))
    assert spoiled.score(problem.data[:500]) < 5 * either_model.score(problem.data[:500]) < 0


@pytest.mark.parametrize("sizes", [[10, 90, 900] * 6, [500] * 12])
def test_partial_fit_on_any_batches(sizes, problem):
    model = DictionaryLearning(56)
    for batch in np.split(problem.data, np.cumsum(sizes)[:-1]):
        model.partial_fit(batch)
    assert_found(model, problem)
    assert model.n_samples_ == 6000


def test_partial_fit_sharpens_a_fit(problem):
    model = DictionaryLearning(56).fit(problem.data[:1500])
    before = model.components_var_.mean()
    for batch in np.split(problem.data[1500:], 45):
        model.partial_fit(batch)
    assert_found(model, problem)
    assert model.components_var_.mean() == pytest.approx(before / 4, rel=0.25)


@pytest.mark.parametrize("method", ["auto", "streamed", "effects"])
def test_running_out_of_sweeps_is_said(method, problem):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = DictionaryLearning(56, method=method, max_iter=2).fit(problem.data)
    assert model.stop_reason_ == "max_iter"
    assert model.components_.shape == model.components_var_.shape == (56, 40)


@pytest.mark.parametrize("method", ["auto", "streamed", "effects"])
@pytest.mark.parametrize("length", [1, 2, 30, 3000])
def test_noise_and_too_few_samples_are_said(length, method, rng):
    data = rng.standard_normal((length, 20), np.float32)
    with pytest.warns(ConvergenceWarning, match="do not identify"):
        model = DictionaryLearning(24, method=method).fit(data)
    assert model.stop_reason_ == "unidentified"
    np.testing.assert_allclose(model.components_var_, 1 / 20)
    assert np.isfinite(model.posterior(data)).all()


def test_non_negative_atoms_and_codes_are_found():
    problem = structured.non_negative()
    model = DictionaryLearning(48).fit(problem.data)
    assert scores.gap(model, problem) < 2


@pytest.mark.parametrize(("features", "atoms", "rate"), [(32, 32, 0.5), (64, 30, 1)])
def test_dense_codes_are_not_taken_for_noise(features, atoms, rate, rng):
    codes = rng.standard_normal((2000, atoms)) * (rng.random((2000, atoms)) < rate)
    data = codes @ rng.standard_normal((atoms, features)) + rng.normal(0, 0.1, (2000, features))
    model = DictionaryLearning(atoms, method="streamed").fit(data)
    assert model.noise_var_ == pytest.approx(0.01, rel=0.15)
