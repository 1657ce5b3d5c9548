"""NaN means missing, in every estimator and method."""

import numpy as np
import pytest
import zarr
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso

from benchmarks import planted, scores, structured
from benchmarks.structured import with_gaps
from daskamp import Calibration, DictionaryLearning, InputError, channels, priors, recover


@pytest.mark.parametrize(
    ("shape", "settings", "dtype"),
    [
        ((40, 56, 4, 6000), {}, np.float32),
        ((40, 56, 4, 6000), {}, np.complex64),
        ((90, 30, 4, 4000), {}, np.float32),
        ((40, 56, 4, 2000), {"method": "stateful"}, np.float32),
        ((40, 56, 4, 2000), {"channel": channels.Outliers()}, np.float32),
    ],
)
def test_atoms_are_learned_and_gaps_filled_honestly(shape, settings, dtype):
    problem = planted.dictionary(*shape, 30, dtype=dtype)
    data = with_gaps(problem.data, 0.15) + 50
    model = DictionaryLearning(shape[1], **settings).fit(data)
    assert scores.gap(model, problem) < 3.5
    assert 0.85 < scores.coverage(model, problem) < 0.95
    assert model.noise_var_ == pytest.approx(problem.noise_var, rel=0.15)
    mean, var = (part[np.isnan(data[:1000])] for part in model.denoise(data[:1000]))
    error = abs(mean - 50 - (problem.codes @ problem.components)[:1000][np.isnan(data[:1000])]) ** 2
    assert mean.dtype == dtype
    assert np.median(error) < 0.2 * problem.noise_var
    assert 0.3 < np.median(error / var) < 1.2


def test_effects_takes_gaps(problem):
    model = DictionaryLearning(56, method="effects").fit(with_gaps(problem.data, 0.15))
    assert planted.atom_error(model.components_, problem.components)[1] > 0.9
    assert model.noise_var_ < 2 * problem.noise_var


def test_features_that_are_seldom_or_never_seen(problem):
    share = np.linspace(0, 0.9, 40) ** 3
    model = DictionaryLearning(56).fit(with_gaps(problem.data, share))
    assert scores.gap(model, problem) < 3.5
    spread = model.components_var_.mean(0)
    assert spread[-1] / spread[0] == pytest.approx(1 / (1 - share[-1]), rel=0.3)
    model.fit(data := with_gaps(problem.data, np.arange(40) == 3))
    seen = [np.delete(atoms, 3, 1) for atoms in (model.components_, problem.components)]
    assert planted.atom_error(*seen)[0] < -48
    assert model.denoise(data[:99]).var[:, 3].mean() > 0.5 * problem.data[:, 3].var()


@pytest.mark.parametrize("gains", [np.geomspace(0.03, 1, 60), np.repeat([0.02, 1], [8, 52])])
@pytest.mark.parametrize("share", [0.03, 0.15])
def test_gaps_in_features_of_uneven_strength(gains, share):
    problem = planted.dictionary(60, 100, 5, 600, 30)
    phi = problem.components.T * gains[:, None]
    phi /= np.linalg.norm(phi, axis=0)
    noise = np.random.default_rng(1).normal(0, problem.noise_var**0.5, problem.data.shape)
    found = recover(with_gaps(problem.codes @ phi.T + noise, share), phi, method="unitary")
    error = np.sum((found.mean - problem.codes) ** 2)
    assert error < 1e-3 * np.sum(problem.codes**2)
    assert error < 2 * found.var.sum()


def test_a_row_that_is_all_missing_gets_the_prior(problem, either_model):
    data = problem.data[:5].copy()
    data[2] = np.nan
    mean, var = either_model.posterior(data)
    assert not mean[2].any()
    np.testing.assert_allclose(var[2], either_model.prior_.rate * either_model.prior_.var, 1e-3)
    np.testing.assert_allclose(either_model.denoise(data).mean[2], either_model.mean_)
    found = recover(np.vstack([problem.data[:200], data[2]]), problem.components.T)
    assert not found.failed.any()
    assert found.var[-1].sum() == pytest.approx(4, rel=0.2)
    with pytest.raises(InputError, match="missing"):
        recover(data[2], problem.components.T)


def test_masks_stores_streams_and_scores(problem, client, tmp_path):
    data = with_gaps(problem.data, 0.1)
    data[7] = np.nan
    store = zarr.create_array(tmp_path / "data.zarr", data=data, chunks=(700, 16))
    model = DictionaryLearning(56).fit(np.ma.array(np.nan_to_num(data), mask=np.isnan(data)))
    stored = DictionaryLearning(56).fit_to_store(store, tmp_path / "model.zarr", with_codes=True)
    np.testing.assert_allclose(stored.components_, model.components_, atol=1e-5)
    assert stored.n_samples_ == 5999
    assert model.score(data) == pytest.approx(model.score(problem.data), abs=20 * problem.noise_var)
    early = DictionaryLearning(56).fit(data[:2000])
    before = scores.gap(early, problem)
    assert scores.gap(early.partial_fit(data[2000:]), problem) < before - 3


@pytest.mark.parametrize("method", ["streamed", "stateful"])
def test_calibration(method):
    problem = planted.calibration(48, 80, 6, 2500, 35, -12)
    fit = Calibration(problem.nominal.T, method=method).fit(with_gaps(problem.data, 0.2))
    assert scores.gap(fit, problem) < 3.5
    assert 0.85 < scores.coverage(fit, problem) < 0.95
    gains = structured.gains()
    fit = Calibration(gains.nominal.T, "gains", method=method).fit(with_gaps(gains.data, 0.1))
    assert scores.gains_gap(fit, gains) < 3.5


@pytest.mark.parametrize(
    ("method", "form"),
    [
        *((method, "gaussian") for method in ("gamp", "unitary", "effects", "bp", "ep")),
        ("auto", "binary"),
        ("auto", "tall"),
        ("vamp", "orthogonal"),
    ],
)
def test_recovery_is_near_an_oracle_that_misses_the_same(method, form, rng):
    phi = rng.standard_normal((70, 120))
    forms = {"binary": (phi > 0) * 1.0, "tall": phi.T, "orthogonal": np.linalg.qr(phi.T)[0].T}
    phi = forms.get(form, phi)
    shape = 16 if method in ("bp", "ep") else 100, phi.shape[1]
    codes = rng.standard_normal(shape) * (rng.random(shape) < 0.04)
    noise_var = 4e-3 * phi.var()
    data = with_gaps(codes @ phi.T + rng.normal(0, noise_var**0.5, (shape[0], len(phi))), 0.25)
    oracle = scores.oracle_codes(planted.Planted(data, phi.T, codes, noise_var), data)
    found = recover(data, aslinearoperator(phi) if method == "vamp" else phi, method=method)
    average = np.median if method == "effects" else np.mean  # it leaves a rare sample stuck
    error, least, var = (
        average(part.sum(1))
        for part in ((found.mean - codes) ** 2, (oracle - codes) ** 2, found.var)
    )
    assert error < 2 * least
    assert 0.4 < error / var < 1.7


@pytest.mark.parametrize("shape", [(30, 50), (50, 30)])
def test_the_rotation_gives_the_lasso_on_the_entries_that_were_seen(shape, rng):
    phi, codes = rng.standard_normal(shape), rng.standard_normal(shape[1]) ** 3
    y = with_gaps(phi @ codes + rng.normal(0, 1, shape[0]), 0.3)
    seen = ~np.isnan(y)
    exact = Lasso(40 / seen.sum(), fit_intercept=False, tol=1e-10).fit(phi[seen], y[seen]).coef_
    beliefs = priors.Laplace(1 / 40, "map"), channels.GaussianNoise(1)
    found = recover(y, phi, 0, *beliefs, "unitary", max_iter=2000, damping=0.3)
    np.testing.assert_allclose(found.mean, exact, atol=1e-3)
