"""Completion and factorisation of planted matrices: accuracy, honesty, runners and stores."""

import pickle
import re
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import daskamp
from benchmarks import structured
from benchmarks.completion import as_table, error_db, planted, planted_ratings
from daskamp import ConvergenceWarning, InputError, MatrixCompletion
from daskamp.arrays import normal
from daskamp.channels import GaussianNoise, Outliers, Quantised
from daskamp.engine import completing
from daskamp.engine.cluster import local_cluster
from daskamp.engine.resources import Resources
from daskamp.solvers.completion import descent, entries, packed
from daskamp.storage import observations, spill
from tests.test_pipelines import PIPELINES, outside_data

METHODS = pytest.mark.parametrize("method", ["amp", "variational"])
NOISY, CLEAN = planted((150, 90), 4, 0.5, noise=0.1)


@pytest.fixture(scope="module")
def fitted():
    return MatrixCompletion().fit(NOISY)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(entries, "BLOCK_ENTRIES", 3000)


def whole(data, **settings):
    return MatrixCompletion(**settings).fit(data).denoise()


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_packed_matrices_are_solved_as_numpy_solves_them(dtype, rng):
    roots, pulls = normal(rng, (37, 5, 7), dtype), normal(rng, (37, 5), dtype)
    matrices = roots @ roots.conj().mT
    mean, cov = np.empty_like(pulls), np.empty((37, 15), dtype)
    packed.solve(packed.packed(matrices), packed.packed(np.eye(5, dtype=dtype)), pulls, mean, cov)
    inverses = np.linalg.inv(matrices + np.eye(5))
    np.testing.assert_allclose(packed.unpacked(cov), inverses, atol=1e-12)
    np.testing.assert_allclose(mean, (inverses @ pulls[..., None])[..., 0], atol=1e-12)


@METHODS
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_the_rank_is_learned_and_the_precision_kept(method, dtype):
    data, clean = planted((130, 170), 11, 0.5, dtype=dtype)
    model = MatrixCompletion(method=method).fit(data)
    mean, var = model.denoise()
    assert (model.rank_, model.method_, model.stop_reason_) == (11, method, "converged")
    assert error_db(mean, clean) < -80
    assert mean.dtype == model.row_factors_.dtype == model.predict(0, 1).dtype == dtype
    assert var.dtype == model.column_factors_var_.dtype == data.real.dtype


def test_a_rank_near_the_counting_limit():
    data, clean = planted((400, 300), 28, 0.2)  # the limit is 36
    model = MatrixCompletion().fit(data)
    assert (model.rank_, model.method_) == (28, "amp")
    assert error_db(model.denoise().mean, clean) < -80


@METHODS
def test_weak_factors_are_found_behind_strong_ones(method, rng):
    clean = (rng.standard_normal((160, 6)) * np.geomspace(1, 1e-3, 6)) @ rng.normal(size=(6, 110))
    data = np.where(rng.random(clean.shape) < 0.5, clean, np.nan)
    assert error_db(whole(data, method=method).mean, clean) < -80


@METHODS
def test_variances_are_honest(method):
    data, clean = planted((300, 200), 5, 0.25, noise=0.5)
    model = MatrixCompletion(method=method).fit(data)
    mean, var = model.denoise()
    assert np.sum((mean - clean) ** 2) / var.sum() == pytest.approx(1, abs=0.15)
    assert model.noise_var_ == pytest.approx(0.25, rel=0.05)
    assert model.posterior(3, 4).var == pytest.approx(var[3, 4] + 0.25, rel=0.1)


def test_the_attributes_rebuild_the_predictions(fitted):
    product = fitted.row_factors_ @ fitted.column_factors_.T
    offsets = fitted.mean_ + fitted.row_offsets_[:, None] + fitted.column_offsets_
    np.testing.assert_allclose(product + offsets, fitted.predict(*np.indices(NOISY.shape)))
    np.testing.assert_allclose(
        fitted.denoise().var[7], fitted.posterior(7, range(90), noise=False).var
    )
    assert (np.diff(np.linalg.norm(fitted.row_factors_, axis=0)) < 0).all()


def test_a_given_rank_and_noise_are_kept():
    low, high = (MatrixCompletion(rank, channel=GaussianNoise(0.01)).fit(NOISY) for rank in (2, 9))
    assert (low.row_factors_.shape, high.column_factors_.shape) == ((150, 2), (90, 9))
    assert low.noise_var_ == high.noise_var_ == 0.01
    assert not high.row_factors_[:, 4:].any()
    assert error_db(high.denoise().mean, CLEAN) < -33
    high.fold_in(as_table(NOISY[:1]).assign(user=150))
    assert error_db(high.predict(150, range(90)), CLEAN[0]) < -25


def test_amp_hands_over_when_it_diverges():
    data, clean = planted((600, 50), 10, 0.5)
    model = MatrixCompletion(method="amp").fit(data)
    assert (model.method_, model.stop_reason_) == ("variational", "converged")
    assert np.median(abs(model.denoise().mean - clean)) < 1e-4


def test_rows_of_few_entries_in_several_tiles():
    table = planted_ratings(30_000, 2500, 300, rank=3)
    model = MatrixCompletion().fit(table)
    mean = model.predict(table.user, table.item)
    assert (model.rank_, model.method_) == (3, "variational")
    assert np.mean((mean - table.clean) ** 2) < 0.25 / 3  # a third of the noise


def test_outliers_are_removed_and_named():
    data, clean = structured.outliers()
    model = MatrixCompletion(channel=Outliers()).fit(data)
    assert error_db(model.denoise().mean, clean) < -80
    assert (model.rank_, model.channel_.rate) == (40, pytest.approx(0.25, abs=0.01))
    probability = model.outlier_probability(*np.indices(data.shape), data)
    assert np.mean((probability > 0.5) == (data != clean)) > 0.999


@METHODS
@pytest.mark.parametrize("size", [10, 1e6])
def test_gross_outliers_among_missing_entries(method, size, rng):
    data = NOISY + size * rng.standard_normal(NOISY.shape) * (rng.random(NOISY.shape) < 0.1)
    model = MatrixCompletion(method=method, channel=Outliers()).fit(data)
    assert error_db(model.denoise().mean, CLEAN) < -31
    model.fold_in(as_table(data[:1]).assign(user=150))
    assert error_db(model.predict(150, range(90)), CLEAN[0]) < -25


@pytest.mark.parametrize("scale", [1e-6, 1e7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_answer_scales_with_the_data(scale, dtype, fitted):
    mean, var = whole((scale * NOISY).astype(dtype))
    np.testing.assert_allclose(mean / scale, fitted.denoise().mean, atol=1e-3)
    np.testing.assert_allclose(var / scale**2, fitted.denoise().var, rtol=1e-2)


def test_a_large_mean_is_put_back(fitted):
    np.testing.assert_allclose(whole(NOISY + 1e6).mean - 1e6, fitted.denoise().mean, atol=1e-6)


def test_turning_the_phase_turns_the_answer():
    data, _ = planted((90, 70), 3, 0.6, noise=0.1, dtype=np.complex64)
    assert error_db(whole(data * np.complex64(1j)).mean, 1j * whole(data).mean) < -50


def test_small_integers_give_the_answer_of_their_float_copy():
    pixels = np.clip(128 + 20 * CLEAN, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(whole(pixels).mean, whole(pixels.astype(np.float32)).mean)


def test_layouts_and_chunks_do_not_change_the_answer(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(observations, "_AT_ONCE", 2000)
    monkeypatch.setattr(spill, "MOST_HELD", 20_000)
    frozen = np.repeat(np.asfortranarray(NOISY), 2, 1)[:, ::2]
    frozen.flags.writeable = False
    np.save(tmp_path / "data.npy", NOISY)
    zarr.create_array(tmp_path / "data.zarr", data=NOISY, chunks=(40, 25))
    ragged = da.from_array(NOISY, ((3, 100, 47), (80, 10)))
    mapped, masked = np.load(tmp_path / "data.npy", "r"), np.ma.masked_invalid(NOISY)
    for data in frozen, mapped, masked, ragged, tmp_path / "data.zarr", tmp_path / "data.npy":
        np.testing.assert_array_equal(whole(data).mean, fitted.denoise().mean)


def test_an_infinite_value_is_located():
    data = NOISY.copy()
    data[101, 7] = np.inf
    for form in data, da.from_array(data, 50), as_table(data):
        with pytest.raises(InputError, match="row 101, column 7 is inf"):
            whole(form)


def test_empty_rows_and_columns_get_the_prior():
    data = NOISY.copy()
    data[5], data[:, 8] = np.nan, np.nan
    model = MatrixCompletion().fit(data)
    mean, var = model.denoise()
    assert mean.shape == data.shape
    assert var[5].mean() == pytest.approx(np.mean(CLEAN**2), rel=0.25)
    assert var[:, 8].mean() == pytest.approx(np.mean(CLEAN**2), rel=0.25)
    assert model.noise_var_ == pytest.approx(0.01, rel=0.1)
    assert set(model.recommend(6, 90).column) == set(np.flatnonzero(np.isnan(data[6])))


@METHODS
def test_rows_and_columns_of_zeros_do_not_bias_the_noise(method):
    data = NOISY.copy()
    data[:2], data[:, 8] = 0, 0
    model = MatrixCompletion(method=method).fit(data)
    assert abs(model.denoise().mean[:2]).max() < 0.05
    assert model.noise_var_ == pytest.approx(0.01, rel=0.12)


@METHODS
def test_pure_noise_is_said_to_be_so(method, rng, tmp_path):
    with pytest.warns(ConvergenceWarning, match="look like noise"):
        model = MatrixCompletion(method=method).fit(rng.standard_normal((120, 80)))
    assert model.stop_reason_ == "unidentified"
    assert model.denoise().mean.var() < 0.02
    model.save(tmp_path / "model.zarr")
    assert daskamp.load(tmp_path / "model.zarr").posterior(1, 2).var == pytest.approx(1, rel=0.1)


@pytest.mark.filterwarnings("ignore::daskamp.ConvergenceWarning")
@METHODS
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (40, 30)])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_data_are_predicted(method, shape, value):
    mean, var = whole(np.full(shape, value), method=method)
    np.testing.assert_allclose(mean, value, atol=1e-9)
    assert np.isfinite(var).all()


def test_running_out_of_sweeps_is_said():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert MatrixCompletion(max_iter=2).fit(NOISY).stop_reason_ == "max_iter"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": 2.5}, "rank"),
        ({"rank": 91}, r"rank=91 is too large .* \(150, 90\)"),
        ({"rank": 10**6}, "limit"),
        ({"method": "als"}, "method"),
        ({"max_iter": 0}, "max_iter"),
        ({"random_state": -1}, "random_state"),
        ({"channel": Quantised()}, "channel"),
        ({"channel": "outliers"}, "channel"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        MatrixCompletion(**settings).fit(NOISY)


def test_bad_questions_are_refused(fitted):
    with pytest.raises(InputError, match=r"\(2,\) and \(3,\)"):
        fitted.predict([1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="Outliers"):
        fitted.outlier_probability(1, 2, 3.0)
    with pytest.raises(InputError, match="no observed entries"):
        whole(np.full((3, 4), np.nan))
    with pytest.raises(NotFittedError):
        MatrixCompletion().predict(1, 2)


def test_too_little_memory_is_refused(monkeypatch):
    monkeypatch.setattr(Resources, "here", lambda: Resources(0, 1, 1e6))
    with pytest.raises(InputError, match="a worker needs"):
        whole(NOISY)


def test_pickles_clones_and_stores_agree(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.zarr")
    for other in pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(NOISY), daskamp.load(path):
        np.testing.assert_array_equal(other.posterior([1, 999], 2), fitted.posterior([1, 999], 2))
        assert other.recommend(3).equals(fitted.recommend(3))
    stored = xr.open_zarr(path)
    np.testing.assert_array_equal(stored.row_factors.sel(row=3), fitted.row_factors_[3])
    assert stored.attrs["daskamp_format"] == 1
    with pytest.raises(InputError, match="already holds a result"):
        fitted.save(path)
    (path / "seen/c/0").unlink()
    with pytest.raises(InputError, match="chunk of seen is missing"):
        daskamp.load(path)


@METHODS
@pytest.mark.parametrize("stored", [False, True])
def test_a_resumed_run_equals_an_unbroken_one(method, stored, small_blocks, tmp_path, monkeypatch):
    monkeypatch.setattr(completing, "_CHECKPOINTED", 0 if stored else 10**9)
    model, path, calls = MatrixCompletion(4, method=method), tmp_path / "model.zarr", []
    unbroken, update = clone(model).fit(NOISY), descent.Descent.update

    def failing(phase, sums):
        calls.append(phase.name)
        if phase.name == "refine" and calls.count("refine") == 2:
            raise KeyboardInterrupt
        return update(phase, sums)

    monkeypatch.setattr(descent.Descent, "update", failing)
    with pytest.raises(KeyboardInterrupt):
        model.fit_to_store(NOISY, path)
    with pytest.raises(InputError, match="data has changed"):
        model.fit_to_store(NOISY + 1, path)
    searched = calls.count("search")
    model.fit_to_store(NOISY, path)
    assert calls.count("search") == searched
    np.testing.assert_array_equal(model.denoise(), unbroken.denoise())


def test_a_cluster_gives_the_answer_of_threads(small_blocks):
    models = [MatrixCompletion(4, method=method) for method in ("amp", "variational")]
    expected = [clone(model).fit(NOISY).denoise() for model in models]
    with local_cluster(workers=2) as client:
        for model, posterior in zip(models, expected, strict=True):
            found = model.fit(da.from_array(NOISY, (64, 50))).denoise()
            np.testing.assert_allclose(found, posterior, atol=1e-10)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > 3 * len(models[0].history_)


def run_pipeline(script, folder, *arguments):
    command = [sys.executable, PIPELINES / script, *arguments, "-o", folder / "figure.png"]
    output = subprocess.check_output(command, text=True)
    assert (folder / "figure.png").stat().st_size > 20_000
    return output


def test_the_film_pipeline(tmp_path):
    output = run_pipeline("recommend_films.py", tmp_path, outside_data("movielens"))
    error, held = map(float, re.search(r"RMSE ([\d.]+).* hold ([\d.]+)%", output).groups())
    assert error <= 0.825
    assert 87 <= held <= 93


def test_the_robust_pipeline(tmp_path):
    output = run_pipeline("robust_factorisation.py", tmp_path, "--trials", "1")
    robust, plain, labelled = map(float, re.findall(r"(-?\d+\.\d)", output)[:3])
    assert robust < -50 < -15 < plain
    assert labelled > 99
