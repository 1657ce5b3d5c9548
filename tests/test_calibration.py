"""Calibration on planted problems, by both methods."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone

import daskamp
from benchmarks import planted, scores, structured
from daskamp import Calibration, ConvergenceWarning, InputError
from daskamp.channels import GaussianNoise
from daskamp.priors import GaussianMixture

METHODS = pytest.mark.parametrize("method", ["streamed", "stateful"])
TYPES = pytest.mark.parametrize("dtype", [np.float32, np.complex64])


def instrument(dtype=np.float32, length=3000, mismatch=-10):
    return planted.calibration(48, 80, 6, length, 35, mismatch, dtype=dtype)


def observed(problem, rng, **changes):
    """The same problem with other atoms, codes or nominal, and fresh noise."""
    problem = replace(problem, **changes)
    noise = problem.noise_var**0.5 * rng.standard_normal(problem.data.shape)
    return replace(problem, data=(problem.codes @ problem.components + noise).astype(np.float32))


def error(found, truth):
    """In dB, with no freedom of order, scale or phase."""
    return 10 * np.log10(np.sum(abs(found - truth) ** 2) / np.sum(abs(truth) ** 2))


@METHODS
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_near_the_bound_with_honest_variances(method, dtype):
    problem = instrument(dtype)
    fit = Calibration(problem.nominal.T, method=method).fit(problem.data)
    assert (fit.method_, fit.stop_reason_) == (method, "converged")
    assert (fit.phi_.shape, fit.phi_.dtype) == ((48, 80), dtype)
    assert fit.phi_var_.dtype == problem.data.real.dtype
    assert scores.gap(fit, problem) < 2
    assert 0.85 < scores.coverage(fit, problem) < 0.95
    assert 0.8 < scores.code_honesty(fit, problem) < 1.25
    assert fit.mismatch_ == pytest.approx(0.1, rel=0.15)
    assert fit.noise_var_ == pytest.approx(problem.noise_var, rel=0.12)


@METHODS
def test_the_nominals_order_scale_and_phase_are_kept(method, rng):
    problem = instrument(np.complex64)
    factors = np.geomspace(0.1, 10, 80) * np.exp(2j * np.pi * rng.random(80))
    nominal = problem.nominal.T * factors
    fit = Calibration(nominal, method=method).fit(problem.data)
    np.testing.assert_allclose(*np.linalg.norm([fit.phi_, nominal], axis=1), rtol=1e-4)
    np.testing.assert_allclose(np.angle(np.vecdot(nominal.T, fit.phi_.T)), 0, atol=1e-4)
    assert scores.gap(fit, problem) < 2
    assert error(fit.inverse_transform(fit.transform(problem.data)), problem.data) < -33


def test_few_snapshots_choose_stateful():
    problem = instrument(length=240)
    fit = Calibration(problem.nominal.T).fit(problem.data)
    assert fit.method_ == "stateful"
    assert scores.gap(fit, problem) < 2.5
    assert 0.85 < scores.coverage(fit, problem) < 0.95


@METHODS
@TYPES
def test_gains(method, dtype):
    problem = structured.gains(dtype=dtype)
    fit = Calibration(problem.nominal.T, "gains", method=method).fit(problem.data.astype(dtype))
    assert fit.stop_reason_ == "converged"
    assert scores.gains_gap(fit, problem) < 3
    np.testing.assert_allclose(fit.phi_, fit.gains_[:, None] * problem.nominal.T, atol=1e-5)
    assert np.mean(abs(fit.gains_) ** 2) == pytest.approx(1, rel=1e-4)
    truth = problem.components[0] / problem.nominal[0]
    matched = truth * np.vdot(truth, fit.gains_) / np.vdot(truth, truth)
    assert 0.6 < np.sum(abs(fit.gains_ - matched) ** 2) / fit.gains_var_.sum() < 1.6


@METHODS
@TYPES
@pytest.mark.parametrize("structure", ["entries", "gains"])
def test_pilots_give_the_true_scale_and_phase(method, dtype, structure):
    problem = instrument(dtype)
    factor = 1.3j if dtype is np.complex64 else 1.3
    nominal = (problem.nominal if structure == "entries" else problem.components).T * factor
    codes = np.full_like(problem.codes, np.nan)
    codes[1000:1400] = problem.codes[1000:1400]
    fit = Calibration(nominal, structure, method=method).fit(problem.data, codes=codes)
    assert fit.stop_reason_ == "converged"
    assert error(fit.phi_, problem.components.T) < planted.known_codes_bound(problem) + 3
    if structure == "entries":
        assert 0.7 < np.sum(abs(fit.phi_ - problem.components.T) ** 2) / fit.phi_var_.sum() < 1.4
    mean, var = fit.posterior(problem.data, codes=codes)
    np.testing.assert_allclose(mean[1000:1400], problem.codes[1000:1400], rtol=1e-6)
    assert not var[1000:1400].any()
    assert error(mean, problem.codes) < -30


@METHODS
def test_some_codes_of_every_snapshot_may_be_known(method, rng):
    """Too many non-zeros to find unaided."""
    problem = planted.calibration(32, 80, 26, 3000, 40, -15)
    codes = np.where(rng.random(problem.codes.shape) < 0.7, problem.codes, np.nan)
    fit = Calibration(problem.nominal.T, method=method).fit(problem.data, codes=codes)
    assert error(fit.phi_, problem.components.T) < planted.known_codes_bound(problem) + 3


@METHODS
def test_dense_pilots_alone_give_least_squares(method, rng):
    problem = observed(instrument(length=400), rng, codes=rng.standard_normal((400, 80)))
    fit = Calibration(problem.nominal.T, method=method).fit(problem.data, codes=problem.codes)
    assert error(fit.phi_, problem.components.T) < planted.known_codes_bound(problem) + 0.5


@METHODS
def test_entries_that_are_known_exactly_stay(method, rng):
    problem = instrument(length=300)
    var = 0.02 * (rng.random((48, 80)) < 0.05)
    nominal = problem.components.T + var**0.5 * rng.standard_normal(var.shape)
    fit = Calibration(nominal, nominal_var=var, method=method).fit(problem.data)
    np.testing.assert_allclose(fit.phi_[var == 0], nominal[var == 0], atol=1e-4)
    assert error(fit.phi_, problem.components.T) < planted.known_codes_bound(problem) - 9
    assert fit.mismatch_ is None


@METHODS
@pytest.mark.parametrize("kind", ["zeros and ones", "non-negative signals", "gaps", "mixture"])
def test_awkward_instruments(method, kind, rng):
    problem, settings = instrument(), {}
    if kind == "zeros and ones":
        truth = (rng.random((80, 48)) < 0.5) * 0.2
        nominal = truth + 0.03 * rng.standard_normal(truth.shape)
        problem = observed(problem, rng, components=truth, nominal=nominal)
    elif kind == "non-negative signals":
        problem = observed(problem, rng, codes=abs(problem.codes))
    elif kind == "gaps":
        problem.data[::9] = problem.codes[::9] = 0
    else:
        settings = {"prior": GaussianMixture(), "channel": GaussianNoise(problem.noise_var)}
    fit = Calibration(problem.nominal.T, method=method, **settings).fit(problem.data)
    assert scores.gap(fit, problem) < 2.5
    assert fit.noise_var_ == pytest.approx(problem.noise_var, rel=0.15)
    assert fit.n_samples_ == problem.data.any(1).sum()


@pytest.mark.parametrize("length", [600, 4000])
def test_cross_talk_between_columns_is_undone(length, rng):
    problem = planted.dictionary(48, 48, 4, length, 35)
    truth = np.linalg.qr(problem.components)[0]
    nominal = truth + 0.55 * (np.roll(truth, 1, 0) - np.roll(truth, -1, 0))
    problem = observed(problem, rng, components=truth)
    fit = Calibration(nominal.T).fit(problem.data)
    assert np.vecdot(planted.unit_rows(fit.phi_.T), truth).min() > 0.999


@METHODS
@pytest.mark.parametrize("data", ["noise", "too few"])
def test_snapshots_that_tell_nothing_are_said_to(method, data, rng):
    problem = instrument()
    rows = rng.standard_normal((1000, 48)) if data == "noise" else problem.data[:20]
    with pytest.warns(ConvergenceWarning, match="do not identify"):
        fit = Calibration(problem.nominal.T, method=method).fit(rows)
    assert fit.phi_var_.sum() > np.sum((fit.phi_ - problem.nominal.T) ** 2)


@pytest.mark.parametrize("scale", [1e-6, 1e7])
@METHODS
def test_the_units_do_not_matter(method, scale):
    problem = instrument()
    fit = Calibration(problem.nominal.T / scale**0.5, method=method).fit(problem.data * scale)
    assert scores.gap(fit, problem) < 2


@pytest.mark.parametrize(
    ("structure", "var"),
    [
        ("entries", None),
        ("entries", 0.002),
        ("entries", np.full((48, 80), 0.002)),
        ("gains", np.ones(48)),
    ],
)
def test_a_calibration_is_stored_whole(structure, var, tmp_path):
    problem = instrument(mismatch=-10 if structure == "entries" else -200)
    model = Calibration(problem.nominal.T, structure, nominal_var=var)
    clone(model).fit(problem.data).save(tmp_path / "saved", codes_of=problem.data)
    model.fit_to_store(problem.data, tmp_path / "streamed", with_codes=True)
    for name in "saved", "streamed":
        loaded, store = daskamp.load(tmp_path / name), xr.open_zarr(tmp_path / name)
        for attribute in "phi_", "phi_var_", "gains_", "gains_var_", "mismatch_":
            np.testing.assert_array_equal(getattr(loaded, attribute), getattr(model, attribute))
        np.testing.assert_array_equal(store.components.T, model.phi_)
        np.testing.assert_allclose(
            [store.codes, store.codes_var], model.posterior(problem.data), atol=5e-3
        )
        np.testing.assert_array_equal(clone(loaded).fit(problem.data).phi_, model.phi_)
    assert model.score(problem.data) > -0.1 * problem.data.var()


@pytest.mark.parametrize(
    ("settings", "codes", "cause"),
    [
        ({"nominal": np.ones((80, 48))}, None, r"\(3000, 48\).*\(80, 48\).*transpose"),
        ({"nominal": np.ones(48)}, None, "nominal must be a matrix"),
        ({"nominal": np.eye(48, 80)}, None, "Column 48 of the nominal is zero"),
        ({"nominal": np.eye(48, 80), "method": "stateful"}, None, "Column 48 of the nominal"),
        ({"nominal": np.full((48, 80), np.nan)}, None, "In the nominal, the value at row 0"),
        ({"nominal": np.full((48, 80), 1j)}, None, "nominal cannot be complex"),
        ({"structure": "rows"}, None, "structure must be one of"),
        ({"method": "effects"}, None, "method must be one of"),
        ({"nominal_var": -1}, None, "not negative"),
        ({"nominal_var": -np.ones((48, 80))}, None, "not negative"),
        ({"nominal_var": np.ones((80, 48))}, None, r"shape \(48, 80\), not \(80, 48\)"),
        ({"nominal_var": np.ones(80), "structure": "gains"}, None, r"shape \(48,\)"),
        ({}, np.ones((10, 80)), r"shape \(3000, 80\)"),
        ({}, np.full((3000, 80), np.inf), "In the codes, the value at row 0"),
    ],
)
def test_bad_input_is_named(settings, codes, cause):
    problem = instrument()
    with pytest.raises(InputError, match=cause):
        Calibration(**{"nominal": problem.nominal.T, **settings}).fit(problem.data, codes=codes)
