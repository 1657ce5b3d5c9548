import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

import daskamp
from daskamp import DictionaryLearning, InputError
from daskamp.channels import GaussianNoise
from daskamp.priors import GaussianMixture


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_loaded_model_is_the_saved_one(either_model, problem, tmp_path):
    either_model.save(tmp_path / "m.zarr")
    loaded = daskamp.load(tmp_path / "m.zarr")
    for name in (
        "components_",
        "components_var_",
        "mean_",
        "noise_var_",
        "history_",
        "stop_reason_",
        "method_",
    ):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(either_model, name))
    np.testing.assert_array_equal(
        loaded.posterior(problem.data), either_model.posterior(problem.data)
    )
    assert loaded.partial_fit(problem.data[:100]).n_samples_ == 6100


def test_complex_atoms_and_given_parameters_are_kept(problem, tmp_path):
    data = problem.data[:3000] + 1j * problem.data[3000:]
    prior = GaussianMixture(means=[0, 0, 0], per_atom=True)
    model = DictionaryLearning(56, prior=prior, channel=GaussianNoise(2e-4)).fit(data)
    model.save(tmp_path / "m.zarr", codes_of=data)
    loaded = daskamp.load(tmp_path / "m.zarr")
    np.testing.assert_array_equal(loaded.transform(data), xr.open_zarr(tmp_path / "m.zarr").codes)
    assert (loaded.channel.var, loaded.prior.weights, list(loaded.prior.means)) == (
        2e-4,
        None,
        [0, 0, 0],
    )


def test_xarray_opens_the_store(model, problem, store, tmp_path):
    model.save(tmp_path / "m.zarr", codes_of=store)
    result = xr.open_zarr(tmp_path / "m.zarr")
    assert result.attrs["daskamp_format"] == 1
    assert dict(result.sizes) == {"sample": 6000, "atom": 56, "feature": 40}
    np.testing.assert_array_equal(result.components_var, model.components_var_)
    np.testing.assert_allclose(
        [result.codes, result.codes_var], model.posterior(problem.data), atol=5e-3
    )


def test_only_our_own_store_is_replaced_and_only_when_asked(model, store, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model.save(tmp_path / "m.zarr")
    model.save(tmp_path / "used.zarr")
    (tmp_path / "used.zarr" / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for path in store, tmp_path, tmp_path / "notes.txt", tmp_path / "used.zarr":
        with pytest.raises(InputError, match="something other"):
            model.save(path, overwrite=True)
    with pytest.raises(InputError, match="already holds a result"):
        model.save(tmp_path / "m.zarr")
    with pytest.raises(InputError, match="overlaps the input"):
        model.save(store / "inside", codes_of=store)
    with pytest.raises(InputError, match="not a folder"):
        model.save(tmp_path / "notes.txt" / "m.zarr")
    assert contents(tmp_path) == before
    model.save(tmp_path / "m.zarr", codes_of=store, overwrite=True)
    assert "codes" in xr.open_zarr(tmp_path / "m.zarr")


def test_a_failed_save_leaves_the_earlier_result(model, store, tmp_path):
    model.save(tmp_path / "m.zarr")
    zarr.open_array(store)[5000, 3] = np.inf
    before = contents(tmp_path)
    with pytest.raises(InputError, match="row 5000"):
        model.save(tmp_path / "m.zarr", codes_of=store, overwrite=True)
    assert contents(tmp_path) == before


def flip_a_bit(path):
    chunk = path / "components" / "c" / "0" / "0"
    chunk.write_bytes(bytes([chunk.read_bytes()[0] ^ 1]) + chunk.read_bytes()[1:])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip_a_bit, "components is missing or damaged"),
        (lambda path: shutil.rmtree(path / "mean" / "c"), "chunk of mean is missing"),
        (lambda path: shutil.rmtree(path / "prior"), "prior/rate is missing"),
        (lambda path: shutil.rmtree(path / "history"), "history is missing"),
        (lambda path: (path / "zarr.json").unlink(), "not a finished daskamp result"),
        (lambda path: zarr.open_group(path).attrs.update(daskamp_format=99), "format version 99"),
    ],
)
def test_damage_is_named(damage, cause, model, tmp_path):
    model.save(tmp_path / "m.zarr")
    damage(tmp_path / "m.zarr")
    with pytest.raises(InputError, match=cause):
        daskamp.load(tmp_path / "m.zarr")
