"""Every format gives the array that its own program shows, or an error that names the cause."""

import gzip
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from PIL import Image

import daskamp
from daskamp import DictionaryLearning, InputError, images, read, recover
from daskamp.storage import sources
from daskamp.storage.formats import base
from daskamp.storage.samples import Samples
from tests.test_pipelines import outside_data

MATRIX = np.round(np.random.default_rng(0).normal(0, 30, (23, 5)), 2)
NAMES = list("abcde")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def matlab_v73(path, **arrays):
    """As MATLAB writes it: a header of 512 bytes, axes reversed, and complex numbers as pairs."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            values = np.ascontiguousarray(np.atleast_2d(values).T)
            if np.iscomplexobj(values):
                values = values.view([("real", "f8"), ("imag", "f8")])
            stored = file.create_dataset(name, data=values, chunks=True, compression="gzip")
            stored.attrs["MATLAB_class"] = np.bytes_("char" if name == "title" else "double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def dataset(values):
    return xr.Dataset({"y": (("time", "band"), values), "gain": 2.0}, {"band": np.arange(5) + 400})


WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, y: np.savez_compressed(path, y=y, rate=3, times=y[:, 0], note="text"),
    "a.MAT": lambda path, y: scipy.io.savemat(path, {"y": y, "n": 3, "s": "ab"}, appendmat=False),
    "v4.mat": lambda path, y: scipy.io.savemat(path, {"y": y, "n": 3}, format="4"),
    "struct.mat": lambda path, y: scipy.io.savemat(path, {"run": {"y": y, "rate": 3}}),
    "v73.mat": lambda path, y: matlab_v73(path, y=y, rate=3.0, title=np.ones((2, 9), "u2")),
    "a.h5": lambda path, y: hdf5(path, **{"run/y": y, "rate": 3, "note": "text"}),
    "a.mtx": lambda path, y: scipy.io.mmwrite(path, y),
    "sparse.mtx": lambda path, y: scipy.io.mmwrite(path, scipy.sparse.coo_array(y)),
    "2.zarr": lambda path, y: zarr.create_array(path, data=y, chunks=(4, 2), zarr_format=2),
    "3.zarr": lambda path, y: zarr.create_array(path, data=y, chunks=(4, 5), shards=(8, 5)),
}
REAL_WRITERS = {
    "3.nc": lambda path, y: dataset(y).to_netcdf(path, engine="scipy"),
    "4.nc": lambda path, y: dataset(y).to_netcdf(path, engine="h5netcdf"),
    "a.csv": lambda path, y: np.savetxt(path, y, delimiter=","),
    "a.txt.gz": np.savetxt,
    "a.parquet": lambda path, y: pd.DataFrame(y, columns=NAMES).to_parquet(path, row_group_size=7),
    "a.tif": lambda path, y: Image.fromarray(y.astype("f4")).save(path),
}


@pytest.mark.parametrize(
    ("name", "factor"),
    [*((name, 1) for name in WRITERS | REAL_WRITERS), *((name, 1 + 2j) for name in WRITERS)],
)
def test_every_format_gives_the_matrix_in_any_piece(name, factor):
    (WRITERS | REAL_WRITERS)[name](name, expected := MATRIX * factor)
    samples = pickle.loads(pickle.dumps(Samples.open(name)))  # as a worker gets it
    np.testing.assert_allclose(samples.read(), expected, 1e-6)
    np.testing.assert_allclose(samples.read(slice(6, 15), slice(1, 4)), expected[6:15, 1:4], 1e-6)
    np.testing.assert_allclose(read(name, sample_axis=1), expected.T, 1e-6)


@pytest.mark.parametrize(
    "name", [name for name in WRITERS | REAL_WRITERS if name[-4:] not in ("zarr", ".csv")]
)
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_named(name, kept, tmp_path):
    (WRITERS | REAL_WRITERS)[name](name, MATRIX)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=name):
        Samples.open(name).read()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", np.savez),
        ("a.mat", lambda path, **arrays: scipy.io.savemat(path, arrays)),
        ("b.mat", matlab_v73),
        ("a.h5", hdf5),
        ("a.zarr", zarr.save_group),
    ],
)
def test_among_several_arrays_one_is_asked_for(name, write):
    write(name, y=MATRIX, phi=MATRIX[:5, :3])
    with pytest.raises(InputError, match=r"phi \(5, 3\), y \(23, 5\)"):
        read(name)
    np.testing.assert_array_equal(read(f"{name}/y"), MATRIX)
    with pytest.raises(InputError, match="x"):
        read(f"{name}/x")


@pytest.mark.parametrize("form", [2, 3, "h5netcdf", "scipy"])
def test_packed_values_are_read_as_xarray_reads_them(form):
    values = np.where(MATRIX > 40, np.nan, MATRIX)
    packing = {"y": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -9999}}
    if isinstance(form, int):
        dataset(values).to_zarr(
            path := "p.zarr", zarr_format=form, encoding=packing, consolidated=False
        )
    else:
        dataset(values).to_netcdf(path := "p.nc", engine=form, encoding=packing)
    for found in read(path), read(f"{path}/y"):
        np.testing.assert_allclose(found, values, atol=1e-4)
        assert (found.dims, list(found.band)) == (("time", "band"), [400, 401, 402, 403, 404])


def test_pickled_objects_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    for name, save in ("a.npy", np.save), ("a.npz", np.savez):
        save(name, np.array([[Trap()] * 2] * 2))
        with pytest.raises(InputError, match=name):
            read(name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "way_out"),
    [("a.npz", ".npy"), ("a.MAT", "v7.3"), ("a.mtx", "zarr"), ("a.csv", "convert")],
)
def test_what_is_read_whole_has_a_limit(name, way_out, monkeypatch):
    (WRITERS | REAL_WRITERS)[name](name, MATRIX)
    monkeypatch.setattr(base, "MOST_WHOLE", 500)
    with pytest.raises(InputError, match=way_out):
        read(name)


FRAME = pd.DataFrame(MATRIX, columns=NAMES)
PLAIN = FRAME.to_csv(index=False)
TABLES = {
    "semicolons and commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs, a mark and CRLF": "\ufeff" + FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "aligned by spaces": FRAME.to_string(index=False),
    "a title and blank lines": "Run 7 of 2026\n\n" + PLAIN.replace("\n", "\n\n"),
    "comments": "# made by hand, 2 runs\n" + FRAME.to_csv(index=False, header=False),
    "an index": FRAME.to_csv(),
    "numbered columns": pd.DataFrame(MATRIX).to_csv(index=False),
    "both": pd.DataFrame(MATRIX).to_csv(),
    "wavelengths": pd.DataFrame(MATRIX, columns=[400.5, 402.5, 404.6, 406.6, 408.7]).to_csv(
        index=False
    ),
    "named rows": FRAME.rename(index="run {}".format).to_csv(index_label="Name"),
    "named rows, no header": FRAME.rename(index="run {}".format).to_csv(header=False),
    "times": FRAME.set_axis(np.arange(23) / 4).to_csv(index_label="Time (s)"),
    "times and wavelengths": pd.DataFrame(MATRIX, columns=[3, 1, 4, 15, 9]).to_csv(index_label="t"),
    "remarks": FRAME.assign(note=["", "checked", *[""] * 21]).to_csv(index=False),
    "dates": FRAME.set_axis(pd.date_range("2026", periods=23)).to_csv(index_label="when"),
    "quotes and a last comma": FRAME.to_csv(index=False, quoting=1).replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(TABLES[form].encode())
    np.testing.assert_array_equal(read("a.csv"), MATRIX)


def test_empty_cells_are_missing_and_keep_their_place(tmp_path):
    values = np.tile(MATRIX, (20, 1))
    values[:400, 2] = values[3, 0] = values[:, 3] = np.nan
    pd.DataFrame(values).to_csv("a.csv", index=False, header=False)
    np.testing.assert_array_equal(read("a.csv"), values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "1,2,3\n", "line 25"),
        (FRAME.to_csv() + "Total,1,2,3,4,5\n", "line 25.*sum up"),
        (PLAIN + "1,2,oops,4,5\n", "line 25, column c: 'oops'"),
        (PLAIN + "1,2,inf,4,5\n", "line 25, column c"),
        ("a;b\n1,234;2,345\n3,456;4,567\n", "--decimal"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (gzip.compress(PLAIN.encode()), "UTF-8"),
        ("a,b,c\n", "line 1"),
        ("1.5,2.5,\n" * 400 + "1.5,2.5,3.5\n", "column 3 is empty in the first"),
    ],
)
def test_a_doubtful_table_is_refused(text, cause, tmp_path):
    (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=cause):
        read("a.csv")


@pytest.mark.parametrize("name", ["a.npy", "a.csv", "a.npz", "3.zarr", "a.parquet"])
@pytest.mark.parametrize("held", [2**28, 0])
def test_a_folder_or_pattern_is_one_data_set(name, held, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MOST_HELD", held)
    (folder := tmp_path / "runs [1]").mkdir()
    for number, part in zip((1, 2, 10), np.split(MATRIX, [9, 12]), strict=True):
        (WRITERS | REAL_WRITERS)[name](str(folder / f"run{number}{name}"), part)
    for stray in "README.txt", ".DS_Store", "settings.json":
        (folder / stray).write_text("notes")
    zarr.create_group(folder / "model.zarr", attributes={"daskamp_format": 1})
    np.testing.assert_allclose(read(folder), MATRIX)
    np.testing.assert_allclose(
        Samples.open("runs*/run*").read(slice(8, 14), slice(2, 4)), MATRIX[8:14, 2:4]
    )


def test_files_of_one_vector_or_picture_are_a_sample_each(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 255, (3, 4, 5, 3), "u1")
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"{number}.png")
        np.savetxt(f"{number}.txt", MATRIX[:, number])
    np.testing.assert_array_equal(found := read("*.png"), pictures.reshape(3, -1))
    assert list(found.file) == ["0.png", "1.png", "2.png"]
    np.testing.assert_array_equal(read("*.txt"), MATRIX.T[:3])
    with pytest.raises(InputError, match=r"several kinds \(.png, .txt\)"):
        read(tmp_path)
    np.savetxt("3.txt", MATRIX[0])
    with pytest.raises(InputError, match=r"3.txt gives samples of shape \(5,\)"):
        read("*.txt")
    FRAME.to_csv("a.csv")
    FRAME[NAMES[::-1]].to_csv("b.csv")
    with pytest.raises(InputError, match="number 0 is 'e' in the first, and 'a'"):
        read("*.csv")


def test_files_of_a_curve_against_a_scale_are_a_sample_each():
    scale = np.geomspace(700, 400, 23)
    for number in range(3):
        pd.DataFrame({"nm": scale, "counts": MATRIX[:, number]}).to_csv(
            f"{number}.csv", index=False
        )
    np.testing.assert_array_equal(found := read("."), MATRIX.T[:3])
    np.testing.assert_allclose(found.feature, scale)
    np.savetxt("3.csv", np.column_stack([scale + 1, MATRIX[:, 3]]))
    with pytest.raises(InputError, match=r"3\.csv.*number 0 is 701"):
        read(".")


def test_a_matlab_file_that_also_holds_an_object():
    path = outside_data("single-pixel") / "Jaszczak_Haar_4_128x128.mat"
    np.testing.assert_array_equal(read(path / "W"), scipy.io.loadmat(path)["W"])
    with pytest.raises(InputError, match=r"F \(128, 128\).*W \(128, 128\)"):
        read(path)


@pytest.mark.parametrize("name", ["a.npy", "v73.mat", "2.zarr", "a.MAT"])
def test_a_cubes_pixels_are_samples_once_its_features_are_named(name):
    cube = np.random.default_rng(0).normal(size=(6, 7, 4))
    write = {**WRITERS, "2.zarr": lambda path, y: zarr.create_array(path, data=y, chunks=(2, 3, 4))}
    write[name](name, cube)
    with pytest.raises(InputError, match=r"\(6, 7, 4\).*--feature-axis"):
        read(name)
    np.testing.assert_array_equal(read(name, feature_axis=-1), cube.reshape(42, 4))
    np.testing.assert_array_equal(read(name, feature_axis=0)[5:20], cube.reshape(6, 28).T[5:20])
    np.testing.assert_array_equal(read(name, feature_axis=(1, 2)), cube.reshape(6, 28))
    with pytest.raises(InputError, match="the axes of"):
        read(name, feature_axis=3)


def test_patches_and_windows_are_cut_as_they_are_read():
    picture = np.random.default_rng(0).integers(0, 255, (19, 14, 3), "u1")
    Image.fromarray(picture).save("a.png")
    expected = images.patches(picture, 4, 3)
    np.testing.assert_allclose(read("a.png", patches=4, stride=3), expected, atol=1e-4)
    np.testing.assert_allclose(images.patches("a.png", 4, 3), expected, atol=1e-4)
    np.save("two.npy", MATRIX[:, :2])
    expected = [MATRIX[start : start + 6, :2].ravel() for start in range(0, 18, 2)]
    np.testing.assert_array_equal(read("two.npy", window=6, stride=2), expected)
    np.testing.assert_array_equal(read(MATRIX.T[:2], window=6, stride=2, sample_axis=1), expected)
    zarr.create_array("long.zarr", shape=(10**9,), chunks=(10**6,), dtype="f4", fill_value=1)
    assert read("long.zarr", window=64, stride=16)[-5:].sum() == 5 * 64


def test_workers_read_files_for_themselves(problem, model, client, tmp_path):
    for number, part in enumerate(np.split(problem.data, 3)):
        hdf5(f"{number}.h5", y=part, other=part)
    pd.DataFrame(problem.data).add_prefix("f").to_parquet("a.parquet", row_group_size=1000)
    xr.DataArray(problem.data, name="y").to_netcdf("a.nc")
    for path in "*.h5/y", "a.parquet", "a.nc":
        found = DictionaryLearning(56).fit(path).components_
        np.testing.assert_allclose(found, model.components_, atol=1e-5)


def test_recovery_takes_a_problem_as_matlab_saves_it(problem):
    phi = scipy.sparse.csc_array(problem.components.T)
    scipy.io.savemat("p.mat", {"A": phi, "y": problem.data[0]}, oned_as="column")
    np.testing.assert_allclose(recover("p.mat/y", "p.mat/A").mean, problem.codes[0], atol=0.05)


@pytest.fixture(scope="module")
def labelled(problem):
    coords = {
        "time": pd.date_range("2026", periods=6000, freq="s"),
        "nm": 400 + 2.5 * np.arange(40),
    }
    data = xr.DataArray(problem.data, coords, ("time", "nm"))
    data = data.assign_coords(run=("time", np.arange(6000) // 100))
    return data, DictionaryLearning(56).fit(data)


def test_xarrays_names_and_coordinates_carry_through(labelled, problem):
    data, model = labelled
    mean, var = model.posterior(data.chunk(time=2000))
    assert (mean.dims, var.chunks is not None) == (("time", "atom"), True)
    xr.testing.assert_equal(mean.run, data.run)
    for whole in model.denoise(data).var, model.inverse_transform(mean):
        assert whole.coords.equals(data.coords)
    xr.testing.assert_equal(model.to_xarray().components.nm, data.nm)
    xr.testing.assert_equal(recover(data[:50], problem.components.T).var.time, data.time[:50])
    with pytest.raises(InputError, match=r"number 0 is 497\.5"):
        model.transform(data[:, ::-1])


def test_a_completion_takes_its_ids_from_coordinates_and_its_ratings_from_a_folder(rng, tmp_path):
    clean = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 40))
    coords = {"user": [f"u{n}" for n in range(60)], "film": 100 - np.arange(40)}
    matrix = xr.DataArray(
        np.where(rng.random(clean.shape) < 0.6, clean, np.nan), coords, name="rating"
    )
    table = matrix.to_dataframe().dropna()
    (tmp_path / "parts").mkdir()
    for number, part in enumerate((table[:500], table[500:])):
        part.to_csv(f"parts/{number}.csv")
    for data in matrix, "parts":
        assert daskamp.MatrixCompletion().fit(data).predict("u7", 97) == pytest.approx(
            clean[7, 3], abs=1e-3
        )


def test_a_store_keeps_the_coordinates(labelled):
    data, model = labelled
    model.save("m.zarr", codes_of=data)
    stored = xr.open_zarr("m.zarr")
    np.testing.assert_array_equal(stored["sample"], data.time)
    assert (stored.feature.long_name, stored.feature[1]) == ("nm", 402.5)
    xr.testing.assert_equal(daskamp.load("m.zarr").to_xarray(), model.to_xarray())


def test_a_tables_names_carry_through_to_its_exports(problem):
    names = ["=1+1", "<b>", *(f"s{n}" for n in range(38))]
    frame = pd.DataFrame(problem.data, [f"@{n}" for n in range(6000)], names)
    model = DictionaryLearning(56).fit_to_store(frame, "m.zarr", with_codes=True)
    assert list(model.feature_names_in_) == names
    assert model.transform(frame[:9]).index.equals(frame.index[:9])
    assert list(model.denoise(frame[:9]).mean) == names
    daskamp.export(model, "atoms.csv")
    atoms = pd.read_csv("atoms.csv", index_col=0)
    assert list(atoms) == ["'=1+1", *names[1:]]
    np.testing.assert_allclose(atoms, model.components_, atol=1e-7)
    daskamp.export("m.zarr", "codes.csv", ["codes"])
    assert pd.read_csv("codes.csv")["sample"][5] == "'@5"
    for path, load in ("m.npz", np.load), ("m.mat", scipy.io.loadmat):
        daskamp.export("m.zarr", path)
        arrays = dict(load(path))
        np.testing.assert_array_equal(arrays["components_var"], model.components_var_)
        assert (arrays["codes"].shape, arrays["feature"][1]) == ((6000, 56), "<b>")
        with pytest.raises(InputError, match="exists"):
            daskamp.export("m.zarr", path)
    with pytest.raises(InputError, match="'kind' does not hold numbers"):
        model.fit(frame.assign(kind="a"))
