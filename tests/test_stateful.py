"""Stateful: against the recursion in plain NumPy, in any blocks, in memory and on a cluster."""

import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import get_task_stream

import daskamp
from benchmarks import planted, scores
from daskamp import Calibration, ConvergenceWarning, DictionaryLearning
from daskamp.channels import GaussianNoise
from daskamp.engine import planning
from daskamp.priors import BernoulliGaussian
from daskamp.solvers.stateful import grid, starts


@pytest.fixture
def small_blocks(monkeypatch):
    """Φ in 2 × 3 blocks, of which the last are ragged, and no task that holds it whole."""
    monkeypatch.setattr(grid, "SIDE", 30)
    monkeypatch.setattr(grid, "ENTRIES", 30 * 170)
    monkeypatch.setattr(planning, "MOST_ENTRIES", 0)


def recursion(y, nominal, nominal_var, prior, noise, steps, damping=0.8):
    """Bilinear AMP with a nominal of unit columns. Samples are columns."""
    (m, n), square = nominal.shape, lambda values: abs(values) ** 2
    a = a_slow = nominal
    a_var, stretch, centre = np.full((m, n), nominal_var), 1, np.zeros((n, 1))
    x = x_slow = np.zeros((n, y.shape[1]))
    power, row_var, column_var = square(a).sum(1), a_var.mean(1), a_var.mean(0)
    # At first, each block of features judges the size of the codes by itself.
    blocks = np.arange(m) // 24 == np.arange(m)[:, None] // 24
    x_var = slow_var = blocks @ square(y) / (blocks @ power)[:, None]
    s, blur, weight = 0, 0, np.ones(y.shape[1])
    for step in range(steps):
        new = damping if step else 1
        slow_var = new * x_var + (1 - new) * slow_var
        blur = new * column_var @ square(x) + (1 - new) * blur
        onsager = power[:, None] * slow_var + np.outer(row_var / row_var.mean(), blur)
        s_var = 1 / (onsager + n * row_var[:, None] * slow_var + noise)
        s = new * s_var * (y - a @ x + onsager * s) + (1 - new) * s
        share = s_var @ weight / np.sum(s_var @ weight)

        r_var = n / (power @ s_var)
        r_noise = r_var * np.maximum(power @ square(s) / (power @ s_var), 0.8)
        kept = 1 - np.outer(column_var, r_var * (row_var / row_var.mean() @ s_var))
        r = np.maximum(kept, 0) * x_slow + r_var * (a_slow.conj().T @ s)
        x, var = prior.posterior(r, r_noise)
        var *= r_var / r_noise
        weight = 2.5 / np.maximum(square(s).sum(0) / s_var.sum(0), 2.5)
        trust = weight * s_var.sum(0)
        curvature, doubt = square(x_slow) @ trust, var @ trust

        if step >= 3:
            q = np.outer(share, np.maximum(curvature - doubt, 0)) * a_slow
            q = q + (s * weight) @ (x_slow - centre).conj().T
            a_var = 1 / (np.outer(share, curvature) + 1 / nominal_var)
            a = a_var * (q + stretch * nominal / nominal_var)
            along, length = np.vecdot(nominal.T, a.T), np.linalg.norm(a, axis=0)
            pin, stretch = np.sign(along).conj() / length, length / abs(along)
            power = square(a).sum(1) * n / square(a).sum()
            column_var = a_var.mean(0) / length**2
            row_var = a_var.mean(1) * column_var.mean() / a_var.mean()
            a, a_slow = a * pin, (damping * a + (1 - damping) * a_slow) * pin
        common = np.sum(square(x @ trust) / (curvature + doubt)) / trust.sum()
        centre = (x @ trust)[:, None] / trust.sum() * common / (1 + common)
        x_slow, x_var = new * x + (1 - new) * x_slow, var.mean(0)
    return a, a_var


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("stored", [False, True])
def test_the_blocks_run_the_recursion(dtype, stored, small_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr(planning, "_SMALL_STATE", 0 if stored else 2**40)
    problem = planted.calibration(47, 80, 6, 250, 35, -10, dtype=dtype)
    nominal, prior = planted.unit_rows(problem.nominal).T, BernoulliGaussian(6 / 80, 0.0, 1.0)
    model = Calibration(nominal, nominal_var=0.002, method="stateful", max_iter=9)
    model.set_params(prior=prior, channel=GaussianNoise(problem.noise_var))
    with pytest.warns(ConvergenceWarning):
        model.fit_to_store(problem.data, tmp_path / "m")
    mean, var = recursion(problem.data.T, nominal, 0.002, prior, problem.noise_var, 9)
    np.testing.assert_allclose(model.phi_, mean, atol=1e-10)
    np.testing.assert_allclose(model.phi_var_, var, rtol=1e-8)


@pytest.mark.parametrize("structure", ["entries", "gains"])
def test_a_cluster_on_zarr_agrees_with_memory(
    structure, small_blocks, monkeypatch, client, tmp_path
):
    problem = planted.calibration(47, 80, 5, 400, 35, -10 if structure == "entries" else -200)
    codes = np.full_like(problem.codes, np.nan)
    codes[:150] = problem.codes[:150]
    for name, values in ("data", problem.data), ("nominal", problem.nominal.T), ("codes", codes):
        zarr.create_array(tmp_path / name, data=values, chunks=(37, 11))
    expected = Calibration(problem.nominal.T, structure).fit(problem.data, codes=codes)
    monkeypatch.setattr(planning, "_SMALL_STATE", 0)
    model = Calibration(tmp_path / "nominal", structure)
    with get_task_stream(client) as stream:
        model.fit_to_store(
            tmp_path / "data", tmp_path / "m", with_codes=True, codes=tmp_path / "codes"
        )
    assert len({task["worker"] for task in stream.data}) == 2
    assert (model.method_, model.stop_reason_) == ("stateful", "converged")
    np.testing.assert_allclose(model.phi_, expected.phi_, atol=1e-5)
    np.testing.assert_allclose(model.phi_var_, expected.phi_var_, rtol=1e-3)
    assert scores.gap(model, problem) < 2
    result = xr.open_zarr(tmp_path / "m")
    assert (result.components.data.numblocks, result.codes_var.data.numblocks) == ((3, 2), (3, 3))
    np.testing.assert_allclose(result.codes[:150], codes[:150], rtol=1e-6)
    assert 0.7 < scores.code_honesty(model, problem, (result.codes, result.codes_var)) < 1.4
    assert not (tmp_path / "m" / ".unfinished").exists()


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_few_samples_choose_stateful(dtype):
    problem = planted.dictionary(48, 64, 4, 380, 30, dtype=dtype)
    model = DictionaryLearning(64).fit(problem.data + 3)
    assert (model.method_, model.stop_reason_) == ("stateful", "converged")
    assert scores.gap(model, problem) < 1.5
    assert 0.85 < scores.coverage(model, problem) < 0.95
    np.testing.assert_allclose(model.mean_, 3, atol=0.01)


@pytest.mark.parametrize("start", ["projection", "random atoms"])
def test_a_dictionary_that_no_task_holds_whole(start, small_blocks, monkeypatch, tmp_path):
    if start == "random atoms":
        monkeypatch.setattr(starts, "MOST_SKETCHED", 0)
    problem = planted.dictionary(59, 80, 4, 1500, 30)
    model = DictionaryLearning(80).fit_to_store(problem.data, tmp_path / "m")
    assert model.method_ == "stateful"
    found = planted.atom_error(daskamp.load(tmp_path / "m").components_, problem.components)[1]
    assert found >= (1 if start == "projection" else 0.9)
