"""Tables of ratings: ids, files as people save them, new users, and the command."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import daskamp
from benchmarks.completion import planted_ratings
from daskamp import InputError, MatrixCompletion
from daskamp.cli import main
from daskamp.storage import delimited
from daskamp.storage.observations import Observations

_ALL = planted_ratings(9000, 130, 90, rank=2).drop_duplicates(["user", "item"])
_ALL["rating"] = (2 * _ALL.rating).round() / 2 - 3  # so that many are exactly 0
TRAIN, TEST = _ALL.iloc[500:, :3].reset_index(drop=True), _ALL.iloc[:500, :3]
TEXT = TRAIN.assign(user="u" + TRAIN.user.astype(str), item="=" + TRAIN.item.astype(str) + "+1")


@pytest.fixture(scope="module")
def fitted():
    return MatrixCompletion().fit(TRAIN)


def predictions(data, **options):
    return MatrixCompletion().fit(data, **options).predict(TEST.user, TEST.item)


def command(*arguments):
    return CliRunner().invoke(main, ["complete", *map(str, arguments)], catch_exceptions=False)


def test_held_out_ratings_are_predicted_with_honest_intervals(fitted):
    mean, var = fitted.posterior(TEST.user, TEST.item)
    assert (fitted.rank_, fitted.method_) == (pytest.approx(2, abs=1), "variational")
    assert -fitted.score(TEST) == pytest.approx(np.mean((mean - TEST.rating) ** 2))
    assert -fitted.score(TEST) < 0.63**2  # the noise is 0.52
    assert 0.86 < np.mean(abs(mean - TEST.rating) < 1.645 * var**0.5) < 0.94


def test_every_form_gives_the_same_predictions_and_zeros_are_observed(fitted, tmp_path):
    matrix = np.full((130, 90), np.nan)
    matrix[TRAIN.user, TRAIN.item] = TRAIN.rating
    sparse = scipy.sparse.coo_array((TRAIN.rating, (TRAIN.user, TRAIN.item)))
    scipy.sparse.save_npz(tmp_path / "r.npz", sparse)
    TRAIN.to_csv(tmp_path / "r.csv.gz")
    TRAIN.to_parquet(tmp_path / "r.parquet")
    (lazy := dd.from_pandas(TRAIN, npartitions=3)).to_parquet(tmp_path / "parts")
    gaps = pd.concat([TRAIN, TEST.assign(rating=np.nan)]).convert_dtypes()
    forms = matrix, sparse.tocsc(), TRAIN[::-1], lazy, gaps, TRAIN.astype({"user": "category"})
    assert fitted.n_samples_ == len(TRAIN) > np.count_nonzero(TRAIN.rating)
    for data in *forms, *tmp_path.iterdir():
        np.testing.assert_array_equal(predictions(data), fitted.predict(TEST.user, TEST.item))


def test_columns_in_another_order_have_to_be_named(fitted):
    table = TRAIN.assign(time=1)[["user", "item", "time", "rating"]]
    with pytest.raises(InputError, match="columns="):
        predictions(table)
    named = predictions(table, columns=["user", "item", "rating"])
    np.testing.assert_array_equal(named, fitted.predict(TEST.user, TEST.item))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TRAIN.pivot(index="user", columns="item", values="rating"), "to_numpy"),
        (TRAIN.assign(user=TRAIN.user / 2), r"row ids .* not \d+\.5"),
        (TRAIN.assign(item=TRAIN.item.where(TRAIN.index != 9)), "column ids .* not nan"),
        (TEXT.assign(item=TEXT.item.where(TEXT.index != 9)), "column ids .* nan"),
        (TRAIN.assign(user=[196, "196", *TRAIN.user[2:]]), "'196'"),
        (TRAIN.assign(rating=TRAIN.rating.astype(str)), "must be numbers"),
        (TRAIN[["user", "item"]], "only"),
    ],
)
def test_tables_that_are_not_ratings_are_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        predictions(table)


def test_huge_ids_are_kept(fitted):
    table = TRAIN.assign(user=TRAIN.user + 10**12)
    sparse = scipy.sparse.coo_array((table.rating, (table.user, table.item)))
    for data in table, sparse:
        model = MatrixCompletion().fit(data)
        np.testing.assert_array_equal(model.row_ids_, fitted.row_ids_ + 10**12)
        assert model.predict(10**12 + 5, 7) == fitted.predict(5, 7)


def test_text_ids_are_kept_and_never_confused_with_numbers(fitted, tmp_path):
    model = MatrixCompletion().fit_to_store(TEXT, tmp_path / "model.zarr")
    assert set(model.column_ids_) == set(TEXT.item)
    assert model.predict("u5", "=7+1") == pytest.approx(fitted.predict(5, 7), abs=0.05)
    with pytest.raises(InputError, match=r"ids are whole numbers.* text, such as '196'"):
        fitted.predict("196", 7)
    with pytest.raises(InputError, match=r"ids are text.* whole numbers, such as 196"):
        model.recommend(196)
    with pytest.raises(InputError, match="all whole numbers or all text"):
        model.predict(["u5", 196], "=7+1")


def test_a_pair_rated_twice_counts_twice(fitted):
    twice = pd.concat([TRAIN, TRAIN[TRAIN.user == 5]])
    sparse = scipy.sparse.coo_array((twice.rating, (twice.user, twice.item)))
    for data in twice, sparse:
        model = MatrixCompletion().fit(data)
        assert model.n_samples_ == len(twice)
        assert model.row_offsets_[5] == pytest.approx(fitted.row_offsets_[5], abs=0.1)
        assert model.row_offsets_var_[5] < 0.65 * fitted.row_offsets_var_[5]


def test_an_unknown_item_gets_the_prior(fitted):
    known, unknown = (
        fitted.posterior(5, item, noise=False) for item in (TRAIN.item.mode()[0], 999)
    )
    assert unknown.var > 4 * known.var
    assert unknown.mean == pytest.approx(fitted.predict(5, range(90)).mean(), abs=0.3)


def test_new_users_are_folded_in_without_a_refit(tmp_path):
    busy = _ALL.user.isin(_ALL.user.value_counts().index[5:35])
    model, new = MatrixCompletion().fit(_ALL[~busy].iloc[:, :3]), _ALL[busy].iloc[:, :3]
    five, columns = new.groupby("user").head(5), model.column_factors_.copy()
    rest = new.drop(five.index)
    before = model.score(rest)
    model.fold_in(five).save(tmp_path / "model.zarr")
    model = daskamp.load(tmp_path / "model.zarr")
    mean, var = model.posterior(rest.user, rest.item)
    assert model.score(rest) > 0.7 * before
    assert np.mean((mean - rest.rating) ** 2) == pytest.approx(var.mean(), rel=0.3)
    np.testing.assert_array_equal(model.column_factors_, columns)
    user = five.user.iloc[0]
    assert not set(model.recommend(user, 90).column) & set(five.item[five.user == user])
    with pytest.raises(InputError, match="already in the model"):
        model.fold_in(five)


@pytest.mark.parametrize("sides", [["user", "item"], ["item", "user"]])
def test_recommendations_are_the_best_unseen_columns(sides):
    table = TRAIN[[*sides, "rating"]]
    model = MatrixCompletion().fit(table)
    unseen = np.setdiff1d(model.column_ids_, table[sides[1]][table[sides[0]] == 5])
    best, scores = model.recommend(5, n=4), model.predict(5, unseen)
    np.testing.assert_array_equal(best.column, unseen[np.argsort(-scores)[:4]])
    np.testing.assert_allclose(best.prediction, np.sort(scores)[:-5:-1])
    assert len(model.recommend(999, n=1000)) == len(model.column_ids_)


PLAIN = "user,item,rating\n1,10,4.5\n2,20,0\n1,30,-3.25\n3,10,1250.5\n"
SEMICOLONS = PLAIN.replace(",", ";")


def read(folder, text, **options):
    (path := folder / "ratings.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [
        (piece.row_ids[i], piece.column_ids[j], value)
        for piece in Observations(path, **options)
        for i, j, value in zip(piece.rows, piece.columns, piece.values, strict=True)
    ]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.partition("\n")[2],
        "\ufeff" + PLAIN.partition("\n")[2],
        *(PLAIN.replace(",", mark) for mark in (";", "\t", "|", "::", " ", "   ", ", ")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,\n", "\n \n")),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
        PLAIN.replace("1250.5", '"1,250.5"').replace("-", "−"),
        PLAIN.replace("2,20", '2, "20"'),
        "Ratings, 2024 edition\n\n" + PLAIN,
        "Ratings,,\nExported on,2024-01-02,\n,,\n" + PLAIN,
        "Ratings for 2024\n" + PLAIN.replace(",", " "),
        "sep=;\n" + SEMICOLONS,
        PLAIN + "4,10,\n5,10,NA\n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    expected = [("1", "10", 4.5), ("2", "20", 0), ("1", "30", -3.25), ("3", "10", 1250.5)]
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN + "\n4,10,good\n", "line 7, column rating: 'good' is not a finite number"),
        (PLAIN + "4,10,inf\n", "line 6, column rating: 'inf'"),
        ("1,10,four\n" + PLAIN.partition("\n")[2], "line 1, column 3: 'four'"),
        (PLAIN + "4,10\n", "line 6: '4,10' has 2 cells"),
        (PLAIN + "4,10,3,5\n", "line 6: '4,10,3,5' has 4 cells"),
        (PLAIN + "Total,,1251.75\n", "line 6, column item: '' is not an id"),
        (PLAIN + PLAIN, "line 6, column rating: 'rating'"),
        (PLAIN + "1.23457E+11,10,3\n", "line 6, column user: .* rounded id"),
        (SEMICOLONS + "4;10;3,5\n", "line 6, column rating: '3,5'"),
        ("a;b;1,250\nc;d;2\n", "line 1, column 3: '1,250' .* --decimal"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        ("0.53,1.2,7\n-0.4,3.1,2\n", "line 1, column 1: '0.53' does not look like an id"),
        (PLAIN.replace("user,item,rating", "0,1,2"), "line 1: 0, 1, 2 may be data"),
        ("user,item,rating\n", "no data"),
        ("\n\n", "is empty"),
        ("1,2\n3,4\n", "at least 3 columns"),
    ],
)
def test_doubtful_files_are_refused_with_their_line(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_named_decimal_mark_settles_a_doubt(tmp_path):
    assert read(tmp_path, "a;b;1,250\n", decimal=",") == [("a", "b", 1.25)]
    assert read(tmp_path, "a;b;1,250\n", decimal=".") == [("a", "b", 1250)]


def test_an_odd_line_late_in_a_file_loses_and_repeats_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 1000)
    lines = TRAIN.to_csv(index=False).splitlines()
    lines[3000:3000], lines[500:500] = ["  "], [",,", ""]
    assert [value for *_, value in read(tmp_path, "\n".join(lines))] == TRAIN.rating.tolist()


def test_ids_with_leading_zeros_stay_text_and_those_with_a_point_do_not(tmp_path):
    table = TRAIN.assign(user=1.0 * TRAIN.user, item=TRAIN.item.map("{:03}".format))
    table.to_csv(tmp_path / "r.csv", index=False)
    model = MatrixCompletion().fit(tmp_path / "r.csv")
    assert (model.row_ids_[7], model.column_ids_[7]) == (7, "007")
    (tmp_path / "r.csv").write_text(PLAIN + "3.0,20,1\n")
    with pytest.raises(InputError, match=r"\['3', '3.0'\]"):
        MatrixCompletion().fit(tmp_path / "r.csv")


def test_the_command_writes_sheets_whose_ids_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEXT.assign(rating=TEXT.rating.mask(TEXT.index == 3, 90)).to_csv("r.csv", index=False)
    (tmp_path / "pairs.csv").write_text("user,item\nu5,=7+1\n<b>,=7+1\n")
    sheets = "--pairs pairs.csv --predictions p.csv --recommendations top.csv --top 3"
    done = command(*f"r.csv -o m.zarr --channel outliers --outliers o.csv {sheets}".split())
    assert (done.exit_code, done.stdout[:12]) == (0, "Rank 2 from ")
    model, asked, top = daskamp.load("m.zarr"), pd.read_csv("p.csv"), pd.read_csv("top.csv")
    assert asked[["row", "column"]].values.tolist() == [["u5", "'=7+1"], ["<b>", "'=7+1"]]
    mean, var = model.posterior(["u5", "<b>"], "=7+1")
    np.testing.assert_allclose(asked[["prediction", "sd_with_noise"]].T, [mean, var**0.5])
    assert top.column[top.row == "u5"].tolist() == [
        "'" + x for x in model.recommend("u5", 3).column
    ]
    assert pd.read_csv("o.csv").query("probability > 0.5").index.tolist() == [3]
    command("m.zarr", "-o", "m.zarr", "--recommendations", "again.csv", "--top", 3)
    assert pd.read_csv("again.csv").equals(top)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o r.csv", "is a zarr store"),
        ("-o m.zarr --recommendations r.csv --overwrite", "is the input"),
        ("-o m.zarr --recommendations kept.csv", "exists"),
        ("-o m.zarr --predictions p.csv", "go together"),
        ("-o m.zarr --outliers o.csv", "--channel outliers"),
        ("-o m.zarr --columns user,film,rating", "film"),
    ],
)
def test_the_command_refuses_before_any_work(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "r.csv", "kept.csv":
        (tmp_path / name).write_text(PLAIN)
    done = command("r.csv", *arguments.split())
    assert (done.exit_code, cause in done.output) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == [PLAIN] * 2


def test_the_command_warns_of_pure_noise(tmp_path, rng):
    np.save(tmp_path / "noise.npy", rng.standard_normal((90, 70)))
    done = command(tmp_path / "noise.npy", "-o", tmp_path / "m.zarr")
    assert (done.exit_code, "unidentified" in done.stdout) == (3, True)
    assert "look like noise" in done.stderr
