import copy
import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from html.parser import HTMLParser

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import daskamp
from daskamp import Calibration, DictionaryLearning, InputError, MatrixCompletion, reports
from daskamp.channels import Outliers
from daskamp.cli.report import report as command
from daskamp.engine import runners
from daskamp.reports import tiles
from daskamp.reports.study import Study

FEATURES, ATOMS, SAMPLES = 24, 32, 3000
IDS = ["<b>bold</b>", r"$\frac$", "映画", *(f"film {n}" for n in range(7))]


def planted(seed, dtype=float):
    rng = np.random.default_rng(seed)
    atoms = daskamp.arrays.normal(rng, (ATOMS, FEATURES), dtype) / FEATURES**0.5
    codes = rng.standard_normal((SAMPLES, ATOMS)) * (rng.random((SAMPLES, ATOMS)) < 0.08)
    return atoms, codes @ atoms + 0.03 * daskamp.arrays.normal(rng, (SAMPLES, FEATURES), dtype)


TRUTH, DATA = planted(1)


def quietly(work, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", daskamp.ConvergenceWarning)
        return work(*args, **options)


def faults(verdict):
    return {one.check: one for one in verdict.reasons if one.level in ("caution", "distrust")}


def new_axis():
    return Figure().subplots()


def with_atoms(model, atoms):
    """The model as if it had learned these."""
    other = copy.copy(model)
    other.components_, other.components_var_ = atoms, abs(atoms) * 0 + 1e-6
    other.prior_ = daskamp.priors.BernoulliGaussian(rate=0.001, mean=0.0, var=1.0)
    return other


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attrs for tag, attrs in self.tags if tag == name]


@pytest.fixture(scope="module")
def good():
    return DictionaryLearning(ATOMS).fit(DATA)


@pytest.fixture(scope="module")
def stores(good, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    good.save(folder / "<b>model&.zarr")
    zarr.create_array(folder / "data.zarr", data=DATA, chunks=(500, FEATURES))
    return str(folder / "<b>model&.zarr"), str(folder / "data.zarr")


@pytest.fixture(scope="module")
def written(stores, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "new" / "page.html"
    arguments = [stores[0], "--data", stores[1], "-o", str(path), "--shape", "4x6"]
    return path, CliRunner().invoke(command, [*arguments, "--json"])


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(2)
    names = np.array([*IDS, *(f"book {n}" for n in range(50))], object)
    columns = rng.normal(size=(2, 60)) + 3 * (np.arange(60) < 3)
    clean = rng.normal(size=(150, 2)) @ columns
    user, item = np.nonzero(rng.random(clean.shape) < 0.5)
    value = clean[user, item] + 0.3 * rng.normal(size=len(user))
    table = pd.DataFrame({"user": user, "item": names[item], "rating": value})
    held_out = table.iloc[::8]
    return MatrixCompletion().fit(table.drop(held_out.index)), held_out


def test_a_good_fit_is_trusted_and_says_what_data_would_add(good, rng):
    assert reports.verdict(good, DATA).headline == "You can trust this fit"
    holed = np.where(rng.random(DATA.shape) < 0.15, np.nan, DATA)
    holed[:40] = np.nan
    assert reports.verdict(good, holed).level == "trust"
    alone = reports.verdict(good)
    assert (alone.level, alone.headline) == ("trust", "No problem found so far")
    assert "--data" in alone.reasons[-1].advice


def glitched(rng):
    return DATA + 3 * rng.standard_normal(DATA.shape) * (rng.random(DATA.shape) < 0.02)


def dense(rng):
    clean = rng.standard_normal((1500, 12)) @ rng.standard_normal((12, FEATURES))
    return clean + 0.1 * rng.standard_normal(clean.shape)


@pytest.mark.parametrize(
    ("settings", "make", "levels", "check", "advice"),
    [
        ({}, lambda rng: rng.standard_normal((1500, FEATURES)), "distrust", "structure", "file"),
        ({}, lambda rng: DATA[:60], "distrust", "samples", "Collect"),
        ({"max_iter": 2}, lambda rng: DATA, "distrust", "stop", "--max-iter"),
        ({"n_components": 29}, lambda rng: DATA, "caution", "residuals", "larger `-n`"),
        ({"n_components": 44}, lambda rng: DATA, "caution", "unused", "try `-n 3"),
        ({"n_components": 12}, dense, "distrust", "sparsity", "PCA"),
        ({}, glitched, "caution distrust", "outliers", "--channel outliers"),
    ],
    ids=["noise", "few samples", "cut short", "few atoms", "many atoms", "dense", "glitches"],
)
def test_a_bad_fit_is_named_with_its_remedy(settings, make, levels, check, advice, rng):
    data = make(rng)
    model = quietly(DictionaryLearning(**{"n_components": ATOMS, **settings}).fit, data)
    found = reports.verdict(model, data)
    assert found.level in levels.split()
    assert found.reasons[0].level == found.level
    assert advice in faults(found)[check].advice


def test_data_that_do_not_suit_a_good_fit(good, rng):
    assert reports.verdict(good, planted(5)[1][:600]).level == "distrust"
    assert "prediction" in faults(
        reports.verdict(good, 0.03 * rng.standard_normal((600, FEATURES)))
    )
    broken = DATA[:1000].copy()
    broken[:, 7] += 0.1 * rng.standard_normal(1000)
    assert "Feature 7" in faults(reports.verdict(good, broken))["uneven"].finding
    with pytest.raises(InputError, match="sample_axis=1"):
        reports.verdict(good, DATA.T)
    with pytest.raises(InputError, match="all zero or missing"):
        reports.verdict(good, DATA[:5] * np.nan)


def test_copies_are_found_among_many_lazy_atoms(good, rng):
    atoms = daskamp.arrays.unit_rows(rng.standard_normal((1500, 40)))
    atoms[1400] = -atoms[3]
    model = with_atoms(good, da.from_array(atoms, (400, 16)))
    assert [set(pair) for pair in Study(model).atoms.twins] == [{3, 1400}]
    assert "-n 1499" in faults(reports.verdict(model))["duplicates"].advice
    assert "600 of 1,500" in reports.plot_atoms(model, new_axis()).get_title("left")


def test_only_a_bounded_spread_of_rows_is_taken(good, monkeypatch):
    asked = []
    monkeypatch.setattr(runners, "take", lambda _, rows: asked.extend(rows) or DATA[:200].copy())
    assert reports.verdict(good, da.zeros((10**8, FEATURES))).level == "trust"
    assert len(asked) <= 4096
    assert {row // 10**6 for row in asked} == set(range(100))


def test_samples_in_columns(good):
    turned = copy.copy(good).set_params(sample_axis=1)
    assert reports.verdict(turned, DATA[:300].T) == reports.verdict(good, DATA[:300])


def test_another_channel_is_not_judged_as_gaussian(good):
    model = copy.copy(good)
    model.channel_ = Outliers(var=good.noise_var_, rate=0.01, outlier_var=9.0)
    found = reports.verdict(model, DATA[:20])
    assert found.headline == "No problem found so far"
    assert "not judged" in str(found)


def test_calibration_shows_what_changed(rng, tmp_path):
    nominal = TRUTH.T + 0.06 * rng.standard_normal(TRUTH.T.shape)
    model = Calibration(nominal).fit(DATA)
    image = reports.plot_calibration(model, new_axis()).images[0].get_array()
    np.testing.assert_allclose(image, model.phi_ - nominal)
    model.save(tmp_path / "model.zarr")
    assert reports.report(tmp_path / "model.zarr", tmp_path / "page.html", DATA).level == "trust"
    assert "What calibration changed" in (tmp_path / "page.html").read_text("utf-8")
    wrong = quietly(Calibration(rng.standard_normal(nominal.shape)).fit, DATA[:1500])
    assert reports.verdict(wrong).level == "distrust"


def test_complex_gains(rng):
    atoms, data = planted(3, complex)
    gains = np.exp(0.3j * rng.standard_normal(FEATURES))
    model = Calibration(atoms.T, "gains").fit(data := data[:600] * gains)
    assert reports.verdict(model, data).level == "trust"
    real, imaginary = (bars[0] for bars in reports.plot_calibration(model, new_axis()).containers)
    drawn = real.get_ydata() + 1j * imaginary.get_ydata()
    np.testing.assert_allclose(drawn, model.gains_[real.get_xdata().astype(int)])
    assert reports.plot_residuals(model, new_axis(), data=data).patches


def test_recovery(tmp_path):
    data = DATA[:200].copy()
    found = daskamp.recover(data, TRUTH.T)
    assert reports.verdict(found).level == "trust"
    beliefs = {"prior": found.prior, "channel": found.channel}
    assert reports.verdict(daskamp.recover(data[1], TRUTH.T, **beliefs)).level == "trust"
    assert reports.verdict(daskamp.recover(data[:, :3], TRUTH.T[:3], **beliefs)).level == "distrust"
    data[[5, 17]] = 1e4 * np.random.default_rng(4).standard_normal((2, FEATURES))
    lazy = daskamp.recover(da.from_array(data, 50), TRUTH.T, **beliefs)
    lazy.save(tmp_path / "found.zarr")
    stored = reports.report(tmp_path / "found.zarr", tmp_path / "page.html")
    assert stored == reports.verdict(lazy)
    assert stored.level == "caution"
    assert "2 of 200 samples (numbered 5, 17)" in faults(stored)["failed"].finding


def test_completion(ratings, rng, tmp_path):
    model, held_out = ratings
    model.save(store := tmp_path / "model.zarr")
    held_out[["rating", "item", "user"]].to_csv(table := tmp_path / "held.csv", index=False)
    options = ["--data", table, "--columns", "user,item,rating", "-o", tmp_path / "page.html"]
    result = CliRunner().invoke(command, [*map(str, [store, *options]), "--json"])
    assert json.loads(result.stdout)["headline"] == "You can trust this fit"
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert all(name in page.all("img")[0]["alt"] for name in IDS[:3])
    assert not page.all("b")
    shuffled = held_out.assign(rating=rng.permutation(held_out.rating))
    assert reports.verdict(model, shuffled).level == "distrust"
    assert "ids" in faults(reports.verdict(model, held_out.assign(user=held_out.user + 1000)))
    noise = quietly(MatrixCompletion().fit, rng.standard_normal((60, 40)))
    assert reports.report(noise, tmp_path / "noise.html").level == "distrust"


def test_ids_stay_text_in_a_plot(ratings):
    labels = reports.plot_factors(ratings[0], new_axis()).get_yticklabels()
    assert IDS[1] in [label.get_text() for label in labels]
    assert not any(label.get_parse_math() for label in labels)


@pytest.mark.parametrize(
    ("shape", "blur", "expected"),
    [
        ((8, 8), (1, 1), ("tiles", (8, 8))),
        ((6, 6, 3), (1, 1, 1), ("tiles", (6, 6, 3))),
        ((256,), (5,), ("curves", (16, 16))),
        ((64,), (0,), ("heatmap", (8, 8))),
    ],
)
def test_the_layout_suits_the_atoms(shape, blur, expected, rng):
    atoms = gaussian_filter(rng.standard_normal((40, *shape)), (0, *blur)).reshape(40, -1)
    assert tiles.layout(atoms, None, None) == expected


def test_a_mosaic_keeps_each_tile_whole():
    atoms = np.arange(1.0, 19).reshape(3, 6)
    image = tiles.mosaic(atoms, (2, 3))
    np.testing.assert_allclose(image[3:, :3], atoms[2].reshape(2, 3) / 18)
    assert np.isnan(image[2]).all()


@pytest.mark.parametrize("style", tiles.STYLES)
@pytest.mark.parametrize(
    ("count", "shape", "dtype"),
    [(5, (4, 6), complex), (700, (4, 4, 3), float), (3, (400, 500), float)],
)
def test_any_atoms_are_drawn_within_bounds(good, count, shape, dtype, style, rng):
    atoms = daskamp.arrays.normal(rng, (count, np.prod(shape)), dtype)
    ax = new_axis()
    assert reports.plot_atoms(with_atoms(good, atoms), ax, shape=shape, style=style) is ax
    drawn = [one.get_array().size for one in ax.images] + [len(one.get_xdata()) for one in ax.lines]
    assert 0 < sum(drawn) < 2**20


def test_plots_draw_the_models_numbers_and_make_an_axis(good):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    ax = reports.plot_uncertainty(good)
    pyplot.close(ax.figure)
    expected = 100 * np.sort(good.components_var_.sum(1) ** 0.5)[::-1]
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], expected)
    use = [bar.get_height() for bar in reports.plot_use(good, new_axis(), data=DATA).patches]
    assert 6 < np.mean(use) < 8
    last = reports.plot_convergence(good, new_axis()).lines[-1].get_ydata()[-1]
    assert last == good.history_[-1]["change"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: reports.plot_atoms(model, shape="5x5"), "25 entries, but an atom has 24"),
        (lambda model: reports.plot_atoms(model, shape="wide"), "like 8x8"),
        (lambda model: reports.plot_atoms(model, style="tiles"), "Give a shape"),
        (lambda model: reports.plot_atoms(model, style="pie"), "style must be"),
        (lambda model: reports.plot_residuals(model), "need `data`"),
        (lambda model: reports.plot_calibration(model), "not of a dictionary"),
        (lambda model: reports.verdict(DictionaryLearning(3)), "not been fitted"),
        (lambda model: reports.verdict(DATA), "not of a ndarray"),
    ],
)
def test_bad_input_is_named(good, call, message):
    with pytest.raises(InputError, match=message):
        call(good)


def test_the_command_gives_its_verdict_as_json(written):
    path, result = written
    summary = json.loads(result.stdout)
    assert (summary["wrote"], summary["verdict"]) == ([str(path)], "trust")
    assert all(reason["finding"] for reason in summary["reasons"])


def test_the_command_cuts_data_as_learn_does(stores, tmp_path):
    np.save(tmp_path / "turned.npy", DATA[:200].T)
    options = ["--data", f"{tmp_path}/turned.npy", "--sample-axis", "1", "-o", f"{tmp_path}/a.html"]
    result = CliRunner().invoke(command, [stores[0], *options, "--json"])
    assert json.loads(result.stdout)["headline"] == "You can trust this fit"


def test_the_page_stands_alone_and_names_stay_text(written):
    page = Page(written[0].read_text("utf-8"))
    assert written[0].stat().st_size < 2**20
    assert not any(map(page.all, ["script", "link", "a", "b"]))
    assert "<b>model&.zarr" in page.text
    assert len(page.all("img")) == 7
    assert all(one["alt"] and one["src"].startswith("data:") for one in page.all("img"))


def test_nothing_is_overwritten(stores, tmp_path):
    page, data = tmp_path / "page.html", tmp_path / "data.npy"
    page.write_text("mine")
    np.save(data, DATA[:10])
    for path, overwrite, message in [
        (page, False, "exists"),
        (data, True, "must end in .html"),
        (f"{stores[0]}/page.html", True, "lies within it"),
        (tmp_path / "notes.txt", True, "must end in .html"),
    ]:
        with pytest.raises(InputError, match=message):
            reports.report(stores[0], path, data, overwrite=overwrite)
    assert page.read_text() == "mine"
    np.testing.assert_array_equal(np.load(data), DATA[:10])
    reports.report(stores[0], page, overwrite=True)
    assert "--data" in page.read_text("utf-8")


def test_only_drawing_needs_matplotlib(good, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert reports.verdict(good).level == "trust"
    with pytest.raises(InputError, match=r"pip install .*\[report\]"):
        reports.report(good, tmp_path / "page.html")


# A window has a least width, so a frame stands in for the screen.
MEASURE = """<iframe src="{page}" width="{width}" height="800" onload="
const page = contentDocument, images = [...page.images];
document.body.textContent = 'measured ' + JSON.stringify({{
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  decoded: images.every(image => image.naturalWidth > 0),
  narrowest: Math.min(...images.map(image => image.width)),
  verdict: page.querySelector('#verdict h2').getBoundingClientRect().bottom,
}})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize("width", [375, 1280])
def test_the_page_fits_a_screen(written, width, tmp_path):
    frame = tmp_path / "frame.html"
    frame.write_text(MEASURE.format(page=written[0].as_uri(), width=width))
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update",
        "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}",
    ] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # fmt: skip
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", frame.as_uri()],
        capture_output=True, text=True, check=True, timeout=120,
    ).stdout  # fmt: skip
    measured = json.loads(re.search(r"measured (\{.*\})", dom)[1])
    assert measured["overflow"] == 0
    assert measured["decoded"]
    assert measured["narrowest"] >= 300
    assert measured["verdict"] < 300
