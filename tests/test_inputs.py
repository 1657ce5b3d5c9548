"""Every way to pass samples gives one answer, and bad input gets one clear error."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.callbacks import Callback
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info

from daskamp import DictionaryLearning, InputError
from daskamp.priors import BernoulliGaussian, GaussianMixture


def as_npy(data, folder):
    np.save(folder / "data.npy", data)
    return folder / "data.npy"


def as_group(data, folder):
    xr.Dataset({"y": (("t", "f"), data)}).to_zarr(folder / "g.zarr", zarr_format=2)
    return str(folder / "g.zarr")


def read_only_fortran(data, _):
    array = np.asfortranarray(data)
    array.flags.writeable = False
    return array


IN_MEMORY = [
    read_only_fortran,
    lambda data, _: np.repeat(data, 2, 1)[:, ::2],
    lambda data, _: data.astype(">f4"),
    lambda data, _: xr.DataArray(data),
    lambda data, folder: np.load(as_npy(data, folder), mmap_mode="r"),
]
CHUNKED = [
    as_npy,
    as_group,
    lambda data, _: da.from_array(data, (333, -1)),
    lambda data, _: da.from_array(data, (-1, 7)),
    lambda data, _: da.from_array(data, ((1, 4000, 1999), (39, 1))),
    lambda data, _: xr.DataArray(data).chunk(1000),
    lambda data, folder: xr.open_dataset(as_group(data, folder), engine="zarr")["y"],
    lambda data, folder: zarr.create_array(
        folder / "s", data=data, chunks=(250, 40), shards=(1000, 40)
    ),
]


@pytest.mark.parametrize("form", IN_MEMORY + CHUNKED)
def test_every_form_gives_the_same_answer(form, problem, model, tmp_path):
    data = form(problem.data, tmp_path)
    np.testing.assert_allclose(
        DictionaryLearning(56).fit(data).components_, model.components_, atol=1e-5
    )
    codes = model.transform(data)
    values = codes.data if isinstance(data, xr.DataArray) else codes
    assert isinstance(values, da.Array if form in CHUNKED else np.ndarray)
    np.testing.assert_allclose(codes, model.transform(problem.data), atol=5e-3)


def test_samples_in_columns(problem, model, tmp_path):
    path = as_npy(problem.data.T, tmp_path)
    turned = DictionaryLearning(56, sample_axis=1).fit(path)
    np.testing.assert_allclose(turned.components_, model.components_, atol=1e-5)
    assert turned.transform(path).shape == (6000, 56)
    assert turned.denoise(path).var.shape == (40, 6000)


def test_integers_give_the_answer_of_their_float_copy(problem):
    counts = np.rint(5000 * problem.data + 30000).astype(np.uint16)
    first, second = (
        DictionaryLearning(56).fit(data) for data in (counts, counts.astype(np.float32))
    )
    np.testing.assert_array_equal(first.components_, second.components_)


def test_chunked_results_are_lazy(model, problem, store):
    runs = []
    with Callback(start=runs.append):
        posterior, clean = model.posterior(store), model.denoise(store)
        rebuilt = model.inverse_transform(posterior.mean)
    assert not runs
    # Only where the codes leave far more than noise does denoising keep some of the rest.
    assert np.isclose(rebuilt, clean.mean, atol=1e-5).all(1).mean().compute() > 0.995
    np.testing.assert_allclose(
        posterior.var[5:9, 3:], model.posterior(problem.data).var[5:9, 3:], atol=1e-6
    )


def test_a_large_store_is_read_in_pieces_and_few_times(problem):
    class Counted:
        shape, dtype, ndim = (600_000, 40), problem.data.dtype, 2

        def __getitem__(self, index):
            rows = np.arange(*index[0].indices(self.shape[0]))
            reads.append(len(rows))
            return problem.data[rows % 6000][:, index[1]]

    reads = []
    DictionaryLearning(56).fit(da.from_array(Counted(), (2000, 40), name=False))
    assert max(reads) <= 2000
    assert sum(reads) <= 2 * 600_000


def test_blas_threads_are_restored(model, problem):
    before = threadpool_info()
    model.transform(problem.data)
    assert threadpool_info() == before


@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("form", [np.asarray, lambda data: da.from_array(data, (500, 9))])
def test_a_bad_value_is_located(value, form, problem, model):
    data = problem.data.copy()
    data[4321, 17] = value
    with pytest.raises(InputError, match=f"row 4321, column 17 is {value}"):
        DictionaryLearning(56).fit(form(data))
    with pytest.raises(InputError, match="row 4321, column 17"):
        np.asarray(model.transform(form(data)))
    with pytest.raises(InputError, match="row 17, column 4321"):
        DictionaryLearning(56, sample_axis=1).fit(form(data.T))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": 2.5}, "n_components"),
        ({"n_components": 10**9}, "limit"),
        ({"method": "magic"}, "method must be one of"),
        ({"max_iter": 0}, "max_iter"),
        ({"sample_axis": 2}, "sample_axis"),
        ({"random_state": -1}, "random_state"),
        ({"prior": "laplace"}, "prior"),
        ({"channel": 0.1}, "channel"),
        ({"prior": BernoulliGaussian(rate=[0.1, 0.2])}, r"rate has shape \(2,\)"),
        ({"prior": BernoulliGaussian(mean=1j)}, "complex"),
        ({"prior": GaussianMixture(), "method": "effects"}, "does not support"),
    ],
)
def test_impossible_settings_are_named(settings, cause, problem):
    with pytest.raises(InputError, match=cause):
        DictionaryLearning(**{"n_components": 56, **settings}).fit(problem.data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.ones(9), "must be a matrix"),
        (np.ones((4, 5, 6)), r"\(4, 5, 6\)"),
        (np.ones((0, 5)), "empty"),
        (np.ones((50, 1)), "at least 2 features"),
        (np.zeros((50, 5)), "all zero"),
        ([["a", "b"]], "must be numbers"),
        ([[1, 2], [3]], "not a matrix"),
        (np.eye(5, dtype=np.float32) * 1e-25, "units"),
        (np.full((50, 5), np.nan), "all zero or missing"),
        ("nowhere.zarr", "does not exist"),
        (__file__, "not a kind of file"),
    ],
)
def test_unusable_data_are_named(data, cause):
    with pytest.raises(InputError, match=cause):
        DictionaryLearning(3).fit(data)


def test_unusable_files_are_named(tmp_path, problem):
    np.save(tmp_path / "pickle.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="npy file of numbers"):
        DictionaryLearning(3).fit(tmp_path / "pickle.npy")
    group = zarr.open_group(tmp_path / "two.zarr")
    group["a"], group["b"] = problem.data, problem.data[:5]
    with pytest.raises(InputError, match=r"a \(6000, 40\), b \(5, 40\)"):
        DictionaryLearning(3).fit(tmp_path / "two.zarr")
    group["a"].attrs["scale_factor"] = 0.1
    with pytest.raises(InputError, match="packed"):
        DictionaryLearning(3).fit(tmp_path / "two.zarr" / "a")


def test_a_damaged_input_chunk_is_an_error(store):
    (store / "c" / "3" / "1").write_bytes(b"broken")
    with pytest.raises(InputError, match=r"data\.zarr.*cannot be read"):
        DictionaryLearning(56).fit(store)


def test_data_that_do_not_suit_the_model(model, problem):
    with pytest.raises(InputError, match=r"\(40, 6000\).*\(56, 40\).*sample_axis=1"):
        model.transform(problem.data.T)
    with pytest.raises(InputError, match="complex"):
        model.transform(problem.data * 1j)
    with pytest.raises(InputError, match="56 atoms"):
        model.inverse_transform(problem.data)
    with pytest.raises(NotFittedError):
        DictionaryLearning(3).transform(problem.data)
