"""Arrays that trip up libraries like this one, given to `Calibration` and to `recover`.

`test_inputs` and `test_learning` give the same kinds to `DictionaryLearning`.
"""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

from benchmarks import planted, scores
from daskamp import Calibration, DictionaryLearning, InputError, channels, recover

PROBLEM = planted.calibration(36, 50, 4, 1500, 35, -12)
PHI = PROBLEM.components.T


def calibrated(data):
    return Calibration(PROBLEM.nominal.T).fit(data).phi_


def recovered(data):
    return np.asarray(recover(data, PHI).mean)


def frozen(data):
    data = np.asfortranarray(data)
    data.flags.writeable = False
    return data


@pytest.mark.parametrize("job", [calibrated, recovered])
def test_layouts_chunks_and_integers_change_nothing(job):
    expected = job(PROBLEM.data)
    assert expected.dtype == np.float32
    chunkings = (333, -1), (-1, 7), ((1, 1000, 499), (35, 1))
    for data in (
        frozen(PROBLEM.data),
        np.repeat(PROBLEM.data, 2, 1)[:, ::2],
        *(da.from_array(PROBLEM.data, chunks) for chunks in chunkings),
    ):
        np.testing.assert_allclose(job(data), expected, atol=2e-3)
    counts = np.rint(np.clip(40 * PROBLEM.data, -128, 127)).astype(np.int8)
    np.testing.assert_array_equal(job(counts), job(counts.astype(np.float32)))


@pytest.mark.parametrize("job", [calibrated, recovered])
def test_an_infinite_value_is_located(job):
    data = PROBLEM.data.copy()
    data[1234, 5] = np.inf
    with pytest.raises(InputError, match="row 1234, column 5"):
        job(data)


@pytest.mark.parametrize("method", ["streamed", "stateful"])
@pytest.mark.parametrize("size", [0, 0.1, 300])
def test_a_calibration_finds_an_offset_only_if_there_is_one(size, method):
    offset = size * np.cos(np.arange(36, dtype=np.float32))
    fit = Calibration(PROBLEM.nominal.T, method=method).fit(data := PROBLEM.data + offset)
    assert scores.gap(fit, PROBLEM) < 2
    np.testing.assert_allclose(fit.mean_, offset, atol=2e-3 * bool(size))
    assert np.mean((fit.denoise(data).mean - data) ** 2) < 1.2 * PROBLEM.noise_var
    assert np.mean((recover(data, fit).mean - fit.transform(data)) ** 2) < 1e-4
    if size:
        with pytest.raises(InputError, match="offset"):
            recover(data, fit, channel=channels.Quantised())


def test_zero_rows_and_a_dead_sensor_are_counted_and_do_no_harm():
    data = PROBLEM.data.copy()
    data[::50], data[:, 5] = 0, 0
    found = recover(data, PHI)
    assert np.sum((found.mean - PROBLEM.codes)[data.any(1)] ** 2) < 1e-3 * np.sum(PROBLEM.codes**2)
    assert found.noise_var == pytest.approx(PROBLEM.noise_var, rel=0.15)
    assert list(found.dead_features) == [5]
    for model in (
        Calibration(PROBLEM.nominal.T),
        Calibration(PROBLEM.nominal.T, method="stateful"),
        DictionaryLearning(50),
    ):
        model.fit(data)
        assert model.noise_var_ == pytest.approx(PROBLEM.noise_var, rel=0.15)
        assert (model.n_samples_, list(model.dead_features_)) == (1470, [5])


def test_sorted_rows_are_as_good_as_shuffled_ones():
    problem = planted.calibration(36, 50, 2, 5000, 35, -12)
    order = np.argsort(abs(problem.codes).argmax(1))
    data, codes = problem.data[order], problem.codes[order]
    assert scores.gap(Calibration(problem.nominal.T).fit(da.from_array(data, 200)), problem) < 1.5
    errors = [
        np.sum((recover(rows, problem.components.T).mean - truth) ** 2)
        for rows, truth in ((data, codes), (problem.data, problem.codes))
    ]
    assert errors[0] < 1.1 * errors[1]


def test_a_turned_phase_turns_the_codes():
    problem, turn = planted.calibration(36, 50, 4, 1500, 35, -12, dtype=np.complex64), 0.6 + 0.8j
    for infer in (
        lambda data: recover(data, problem.components.T).mean,
        Calibration(problem.nominal.T).fit_transform,
    ):
        np.testing.assert_allclose(
            infer(problem.data * turn), infer(problem.data) * turn, atol=3e-3
        )


def test_a_calibration_codes_rows_alone_and_scores_above_its_nominal():
    fit = Calibration(PROBLEM.nominal.T)
    codes = fit.fit_transform(PROBLEM.data)
    np.testing.assert_allclose(fit.transform(PROBLEM.data[7:8]), codes[7:8], atol=2e-3)
    score, fit.components_ = fit.score(PROBLEM.data), PROBLEM.nominal
    assert score > fit.score(PROBLEM.data)


def test_known_codes_help_under_any_channel():
    fit = Calibration(PROBLEM.nominal.T, channel=channels.Outliers()).fit(PROBLEM.data)
    data = np.where(np.arange(36) < 14, PROBLEM.data[:30], np.nan)
    truth = fit.transform(PROBLEM.data[:30])
    known = np.where(np.arange(50) < 45, truth, np.nan)
    mean, var = fit.posterior(data, codes=known)
    assert not var[:, :45].any()
    assert np.sum((mean - truth) ** 2) < 0.05 * np.sum(truth[:, 45:] ** 2)


def test_one_direction_with_most_of_the_energy(problem, rng):
    atoms = planted.unit_rows(
        problem.components + 5.7 * planted.unit_rows(rng.normal(size=(1, 40)))
    )
    data = problem.codes @ atoms + rng.normal(0, 0.002, problem.data.shape)
    shared = replace(problem, data=data, components=atoms)
    assert scores.gap(DictionaryLearning(56).fit(data), shared) < 3


@pytest.mark.parametrize("method", ["streamed", "effects"])
def test_zero_and_duplicate_atoms_in_a_start_are_revived(method, problem):
    start = problem.components.copy()
    start[:4], start[4:8] = 0, start[8]
    model = DictionaryLearning(56, dict_init=start, method=method).fit(problem.data)
    assert planted.atom_error(model.components_, problem.components)[1] == 1
    with pytest.raises(InputError, match=r"dict_init has shape \(40, 56\)"):
        model.set_params(dict_init=start.T).fit(problem.data)
