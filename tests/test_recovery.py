"""`recover`: any matrix, prior and channel, and no failure in silence."""

import dask
import dask.array as da
import numpy as np
import pylops
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import xarray as xr
import zarr
from click.testing import CliRunner
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.linear_model import Lasso

import daskamp
from benchmarks import planted, sensing
from benchmarks.sensing import error_db, sensed, support_oracle
from daskamp import Calibration, ConvergenceWarning, DictionaryLearning, InputError, recover
from daskamp.channels import Channel, GaussianNoise, Outliers, Quantised, SensorNoise
from daskamp.cli import main
from daskamp.operators import DCT, Fourier, Hadamard, Wavelet
from daskamp.priors import Alphabet, BernoulliGaussian, Laplace, NonNegative
from daskamp.storage import matrices

SPARSE = BernoulliGaussian(0.08, 0.0, 1.0)
# Each as it is, and as it is given to be learned.
PRIORS = [
    (SPARSE, None),
    (Laplace(0.3), Laplace()),
    (NonNegative(0.08, 1.0), NonNegative()),
    (Alphabet([-1, 0, 1], [0.04, 0.92, 0.04]), Alphabet([-1, 0, 1])),
]
CHANNELS = [
    (SensorNoise(np.geomspace(1e-5, 1e-2, 60)), SensorNoise()),
    (Outliers(1e-4, 0.05, 4.0), Outliers()),
    (Quantised(0.1, var=1e-4), Quantised(0.1)),
]


@pytest.fixture
def batch(rng):
    """Samples, Φ and codes."""
    phi = rng.standard_normal((60, 100)) / 60**0.5
    x = SPARSE.sample(rng, 100 * 700).reshape(700, 100)
    return x @ phi.T + 0.005 * rng.standard_normal((700, 60)), phi, x


@pytest.mark.parametrize("name", sensing.USUAL)
def test_near_the_support_oracle_with_nothing_told(name):
    problems = [sensed(*sensing.USUAL[name], seed) for seed in range(5)]
    gaps = [
        error_db(recover(p.y, p.phi).mean, p.x) - error_db(support_oracle(p), p.x) for p in problems
    ]
    assert np.median(gaps) < 3


@pytest.mark.parametrize("name", sensing.HARD)
def test_hard_matrices(name):
    problems = [sensed(*sensing.HARD[name], seed) for seed in range(3)]
    assert np.median([error_db(recover(p.y, p.phi).mean, p.x) for p in problems]) < -19


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("method", ["gamp", "unitary", "effects", "bp", "ep"])
def test_every_method_is_accurate_and_honest(method, dtype):
    problem = planted.dictionary(60, 100, 5, 30, 35, dtype=dtype)
    mean, var = found = recover(problem.data, problem.components.T, method=method)
    assert (found.method, mean.dtype, var.dtype) == (method, dtype, problem.data.real.dtype)
    assert error_db(mean, problem.codes) < -37
    assert 0.4 < np.sum(abs(mean - problem.codes) ** 2) / var.sum() < 1.6
    assert found.noise_var == pytest.approx(problem.noise_var, rel=0.3)


def test_a_large_sparse_matrix_gets_belief_propagation(rng):
    columns = np.repeat(np.arange(20_000), 5)
    phi = scipy.sparse.coo_array(
        (rng.choice([-1, 1], 10**5), (rng.integers(8000, size=10**5), columns))
    )
    x = SPARSE.sample(rng, 20_000)
    found = recover(phi @ x + 0.01 * rng.standard_normal(8000), phi)
    assert found.method == "bp"
    assert error_db(found.mean, x) < -40


def test_every_form_of_phi_and_of_the_data(batch, tmp_path, monkeypatch):
    y, phi, x = batch
    np.save(tmp_path / "phi.npy", phi)
    scipy.io.mmwrite(tmp_path / "phi.mtx", scipy.sparse.coo_array(phi))
    stored = zarr.create_array(tmp_path / "phi.zarr", data=phi, chunks=(25, 30))
    expected = recover(y, phi)
    assert error_db(expected.mean, x) < -38
    forms = [
        scipy.sparse.csc_matrix(phi),
        da.from_array(phi, 17),
        stored,
        aslinearoperator(phi),
        pylops.MatrixMult(phi),
    ]
    for form in *forms, tmp_path / "phi.npy", tmp_path / "phi.mtx":
        np.testing.assert_allclose(recover(y, form).mean, expected.mean, atol=1e-6)
    lazy = recover(da.from_array(y.T, (13, 200)), phi, sample_axis=1)
    assert isinstance(lazy.mean, da.Array)
    np.testing.assert_allclose(lazy.var, expected.var, atol=1e-8)
    assert not lazy.failed.any()
    one = recover(list(y[3]), phi, 0, expected.prior, expected.channel)
    np.testing.assert_allclose(one.mean, expected.mean[3], atol=1e-6)
    monkeypatch.setattr(matrices, "_MOST_LOADED", 0)
    assert error_db(recover(y[:40], stored, method="gamp").mean, x[:40]) < -36


@pytest.mark.parametrize(
    "operator",
    [
        Fourier((8, 16), 50, scramble=True),
        DCT(128, np.arange(128) % 3 > 0),
        Hadamard(4096, [5, 9, 4000]),
        Wavelet((32, 16), "db2"),
    ],
)
def test_transforms_have_orthonormal_rows_and_true_adjoints(operator, rng):
    matrix = (operator.H @ np.eye(operator.shape[0])).conj().T
    np.testing.assert_allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-12)
    x = rng.standard_normal((operator.shape[1], 3))
    np.testing.assert_allclose(operator @ x, matrix @ x, atol=1e-12)
    np.testing.assert_allclose(
        operator.rmatvec(operator @ x[:, 0]), matrix.conj().T @ matrix @ x[:, 0], atol=1e-12
    )


def test_transforms_are_the_named_ones():
    np.testing.assert_allclose(Hadamard(256) @ np.eye(256), scipy.linalg.hadamard(256) / 16)
    np.testing.assert_allclose(
        Fourier(9, [2, 7]) @ np.eye(9), scipy.linalg.dft(9)[[2, 7]] / 3, atol=1e-14
    )


def test_a_large_operator_of_zeros_and_ones(rng):
    ones = aslinearoperator(np.ones((1600, 1))) @ aslinearoperator(np.ones((1, 4096)))
    phi, x = 32 * Hadamard(4096, 1600, scramble=True) + 0.5 * ones, SPARSE.sample(rng, 4096)
    assert error_db(recover(phi @ x + 0.1 * rng.standard_normal(1600), phi).mean, x) < -38


def test_a_large_operator_is_never_written_out(rng):
    phi = DCT((256, 256), 20_000, scramble=True) @ Wavelet((256, 256))
    x = SPARSE.sample(rng, 256**2)
    found = recover(phi @ x + 0.003 * rng.standard_normal(20_000), phi)
    assert found.method == "vamp"
    assert error_db(found.mean, x) < -33


@pytest.mark.parametrize(("prior", "unknown_prior"), PRIORS)
@pytest.mark.parametrize(("channel", "unknown_channel"), CHANNELS)
def test_any_prior_is_learned_with_any_channel(prior, unknown_prior, channel, unknown_channel, rng):
    phi, x = rng.standard_normal((60, 40)) / 60**0.5, prior.sample(rng, 40 * 100).reshape(40, 100)
    y = channel.sample(rng, phi @ x).T
    told, learned = (
        recover(y, phi, 0, prior, channel),
        recover(y, phi, 0, unknown_prior, unknown_channel),
    )
    assert error_db(learned.mean, x.T) < max(error_db(told.mean, x.T) + 2, -50) < -15


@pytest.mark.parametrize("shape", [(64, 128), (64, 64), (90, 40)])
def test_far_noisier_samples_are_not_fitted_with_confidence(shape, rng):
    phi = rng.standard_normal(shape) / shape[0] ** 0.5
    x = SPARSE.sample(rng, 600 * shape[1]).reshape(600, -1)
    y = x @ phi.T + 0.005 * rng.standard_normal((600, shape[0]))
    y[:20] += 0.15 * rng.standard_normal((20, shape[0]))
    with pytest.warns(ConvergenceWarning):
        found = recover(y, phi, 0, SPARSE, GaussianNoise(0.005**2))
    assert np.sum((found.mean - x)[:20] ** 2) < found.var[:20].sum()
    assert not found.failed[20:].any()


def test_a_large_sample_does_not_pass_for_outliers(rng):
    phi, x = rng.standard_normal((14, 5)) / 6, 2 * np.eye(5)
    y = x @ phi.T + 0.006 * rng.standard_normal((5, 14))
    found = recover(y, phi, 0, BernoulliGaussian(0.06, 0, 1), Outliers(4e-5, 0.02, 0.07), "gamp")
    assert error_db(found.mean, x) < -25


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_arrays_in_memory_are_filled_on_any_scheduler(scheduler, batch):
    y, phi, x = batch
    with dask.config.set(scheduler=scheduler, num_workers=2):
        assert error_db(recover(y, phi).mean, x) < -30


@pytest.mark.parametrize("method", ["gamp", "ep"])
@pytest.mark.parametrize("low", [-1, 0])
def test_one_bit(method, low, rng):
    phi, x = rng.standard_normal((400, 100)) / 20, SPARSE.sample(rng, 100)
    found = recover(np.where(phi @ x > 0, 1, low), phi, 0, SPARSE, Quantised(var=1e-5), method)
    assert error_db(found.mean / np.linalg.norm(found.mean), x / np.linalg.norm(x)) < -20


def test_a_channel_of_ones_own(batch):
    class Doubled(Channel):
        def posterior(self, p, p_var, y):
            gain = p_var / (p_var + 0.005**2)
            return daskamp.Posterior(p + gain * (y / 2 - p), gain * 0.005**2)

    y, phi, x = batch
    assert error_db(recover(2 * y[:50], phi, channel=Doubled()).mean, x[:50]) < -35


def test_the_laplace_mode_is_the_lasso(batch):
    y, phi, _ = batch
    found = recover(y[0], phi, 0, Laplace(0.05, "map"), GaussianNoise(1e-3))
    lasso = Lasso(1e-3 / 0.05 / 60, fit_intercept=False, tol=1e-12, max_iter=10**5).fit(phi, y[0])
    np.testing.assert_allclose(found.mean, lasso.coef_, atol=1e-3)


@pytest.mark.parametrize(("channel", "unknown"), CHANNELS)
@pytest.mark.parametrize("estimator", ["learn", "calibrate"])
def test_the_estimators_take_any_channel(estimator, channel, unknown, rng, tmp_path):
    problem = planted.calibration(60, 72, 4, 2000, 30, -10)
    data = channel.sample(rng, (problem.codes @ problem.components).T).T.astype(np.float32)
    model = Calibration(problem.nominal.T) if estimator == "calibrate" else DictionaryLearning(72)
    model.set_params(channel=unknown).fit_to_store(data, tmp_path / "m")
    assert planted.atom_error(model.components_, problem.components)[0] < -30
    assert model.noise_var_ == pytest.approx(channel.noise_var, rel=0.5)
    loaded = daskamp.load(tmp_path / "m")
    assert type(loaded.channel_) is type(channel)
    assert error_db(loaded.denoise(data[:50]).mean, problem.codes[:50] @ problem.components) < -26
    assert np.isfinite(loaded.score(data[:50]))


@pytest.mark.parametrize(("prior", "unknown"), PRIORS[2:])
def test_dictionaries_are_learned_under_the_other_priors(prior, unknown, problem, rng, tmp_path):
    data = prior.sample(rng, 56 * 4000).reshape(
        4000, 56
    ) @ problem.components + 0.01 * rng.standard_normal((4000, 40))
    DictionaryLearning(56, prior=unknown).fit_to_store(data, tmp_path / "m")
    assert (
        planted.atom_error(daskamp.load(tmp_path / "m").components_, problem.components)[1] > 0.95
    )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_variance_of_phi_is_used(form, batch, rng):
    _, phi, x = batch
    var = 0.05 * (rng.random(phi.shape) < 0.01)
    y = x[:100] @ (phi + var**0.5 * rng.standard_normal(phi.shape)).T + 0.005 * rng.standard_normal(
        (100, 60)
    )
    mean, spread = recover(y, phi, form(var))
    assert error_db(mean, x[:100]) < -35
    assert 0.7 < np.sum((mean - x[:100]) ** 2) / spread.sum() < 1.4


def test_a_calibration_goes_straight_in(tmp_path):
    problem = planted.calibration(48, 80, 5, 500, 35, -10)
    fit = Calibration(problem.nominal.T).fit_to_store(problem.data[:300], tmp_path / "m")
    fresh = problem.data[300:]
    expected = recover(fresh, fit.phi_, fit.phi_var_)
    assert expected.noise_var == pytest.approx(problem.noise_var, rel=0.35)
    for phi in fit, tmp_path / "m":
        np.testing.assert_array_equal(recover(fresh, phi).mean, expected.mean)


def test_samples_that_fail_are_named(batch, rng):
    y, phi, x = batch
    tall = np.vstack([phi[:, :30], phi[:, 30:60]])
    y = x[:20, :30] @ tall.T
    y[[4, 11]] = rng.standard_normal((2, 120))
    with pytest.warns(ConvergenceWarning, match=r"2 of 20 samples \(4, 11\)"):
        found = recover(y, tall, 0, SPARSE, SensorNoise(1e-6))
    assert np.flatnonzero(found.failed).tolist() == [4, 11]
    assert np.isfinite(found).all()
    assert found.var[found.failed].min() >= 0.079


def test_undamped_amp_that_diverges_says_so():
    problem = sensed(*sensing.USUAL["0/1"], 0)
    with pytest.warns(ConvergenceWarning):
        found = recover(
            problem.y, problem.phi, 0, SPARSE, GaussianNoise(problem.noise_var), "gamp", damping=1
        )
    assert found.failed
    assert np.isfinite(found).all()


def test_zero_samples_and_columns_and_other_units(batch):
    y, phi, x = batch
    y, phi = 1e7 * np.vstack([y[:99], 0 * y[0]]), 1e-3 * np.column_stack([phi, 0 * phi[:, 0]])
    mean, var = recover(y, phi)
    assert error_db(mean[:99, :100], 1e10 * x[:99]) < -38
    assert abs(mean[99, :100]).max() < 1e7
    assert var[:, 100] == pytest.approx(0.08e20, rel=0.3)
    assert not recover(np.zeros(60), phi).mean.any()


def test_the_command_streams_to_a_store(batch, tmp_path, monkeypatch):
    y, phi, x = batch
    monkeypatch.chdir(tmp_path)
    zarr.create_array("y.zarr", data=y, chunks=(100, 60))
    np.save("one.npy", y[0])
    scipy.sparse.save_npz("phi.npz", scipy.sparse.csr_array(phi))

    def run(options):
        return CliRunner().invoke(
            main, f"recover {options} --phi phi.npz".split(), catch_exceptions=False
        )

    assert "700 signals" in run("y.zarr -o x --workers 2").output
    expected, store = recover(y, phi), xr.open_zarr("x")
    np.testing.assert_allclose([store.codes, store.codes_var], expected, atol=1e-8)
    assert not store.failed.any()
    assert "already holds" in run("y.zarr -o x").output
    assert run("one.npy -o x --overwrite --prior mixture --channel outliers").exit_code == 0
    assert error_db(daskamp.load("x").mean, x[:1]) < -30
    expected.save("saved")
    np.testing.assert_array_equal(daskamp.load("saved"), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"phi": np.ones((100, 60))}, r"60 entries.*\(100, 60\).*transpose"),
        ({"phi": np.zeros((60, 9))}, "all zero"),
        ({"phi": np.full((60, 9), np.inf)}, "In the phi, the value at row 0"),
        ({"phi": scipy.sparse.eye_array(60) * np.nan}, "row 0, column 0 is nan"),
        ({"phi": LinearOperator((60, 60), np.array, dtype=float)}, "adjoint"),
        ({"phi_var": -1}, "not negative"),
        ({"phi_var": np.ones((3, 3))}, r"shape \(60, 100\)"),
        ({"method": "lasso"}, "method must be one of"),
        ({"method": "unitary", "channel": Outliers()}, "needs the channel GaussianNoise"),
        ({"method": "vamp"}, "orthogonal"),
        ({"channel": SensorNoise([1, 2])}, "2 values, not 60"),
        ({"prior": Alphabet([1, 1j])}, "complex"),
        ({"damping": 0}, "damping"),
    ],
)
def test_bad_input_is_named(arguments, cause, batch):
    with pytest.raises(InputError, match=cause):
        recover(**{"data": batch[0], "phi": batch[1], **arguments})
