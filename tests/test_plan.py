"""Plans: what is chosen, what is refused, and that a job then keeps to its memory."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from dask.utils import parse_bytes

import daskamp
from benchmarks import planted, processes
from daskamp import Calibration, DictionaryLearning, InputError
from daskamp.cli import main
from daskamp.engine import folding, schedulers
from daskamp.engine.planning import make_plan
from daskamp.engine.reading import Reading
from daskamp.engine.resources import Resources
from daskamp.storage.samples import Samples

SMALL = Resources(workers=2, threads=1, memory=500e6)


def hollow(folder, shape, chunks):
    """A store with no chunks, since a plan must not read any."""
    zarr.create_array(folder, shape=shape, chunks=chunks, dtype="f4", fill_value=np.nan)
    return str(folder)


def planned(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output if code else dict(line.split(":") for line in result.output.splitlines())


def test_memory_does_not_grow_with_the_samples(tmp_path):
    small, large = (
        make_plan(
            DictionaryLearning(256)._job(hollow(tmp_path / str(n), (n, 128), (10_000, 128))),
            SMALL,
            True,
        )
        for n in (10**7, 10**9)
    )
    assert (large.method, large.worker_memory) == ("streamed", small.worker_memory)
    assert large.client_memory == small.client_memory
    assert 90 < large.seconds / small.seconds < 101
    assert large.result_disk == pytest.approx(10**9 * 256 * 8, rel=1e-3)
    assert large.reads < 2.01


def test_a_matrix_too_large_for_a_worker_chooses_stateful(tmp_path):
    data = hollow(tmp_path / "data", (400_000, 8192), (1000, 1024))
    nominal = hollow(tmp_path / "nominal", (8192, 8192), (1024, 1024))
    options = [data, "--nominal", nominal, "--workers", 2, "--memory", "500MB"]
    assert planned("plan", *options)["Method"].strip() == "stateful"
    assert "method 'stateful'" in planned("plan", *options, "--method", "streamed", code=2)


@pytest.mark.parametrize("command", ["plan", "learn"])
def test_a_job_that_cannot_fit_is_refused_with_what_would(command, tmp_path):
    job = [
        hollow(tmp_path / "data", (10**6, 100), (10**6, 100)),
        "-n",
        64,
        "-o",
        tmp_path / "m",
        "--workers",
        2,
    ]
    message = planned(command, *job, "--memory", "500MB", code=2)
    assert "smaller chunks than its 400MB" in message
    assert not (tmp_path / "m").exists()
    enough = message.partition("--memory ")[2].partition(")")[0]
    assert parse_bytes(
        planned("plan", *job, "--memory", enough)["Memory per worker"]
    ) <= parse_bytes(enough)


def test_a_job_too_large_for_the_disk_is_refused(tmp_path):
    data = hollow(tmp_path / "data", (10**12, 100), (10**4, 100))
    with pytest.raises(InputError, match="TB of disk"):
        DictionaryLearning(256).fit_to_store(data, tmp_path / "m", with_codes=True)
    assert not (tmp_path / "m").exists()


def test_chunks_that_lie_across_the_samples_stay_within_memory(tmp_path):
    """Each chunk spans all the samples, so reading any of them whole would take the whole store."""
    problem = planted.calibration(256, 16, 2, 30_000, 30, -10)
    store = zarr.create_array(
        tmp_path / "data.zarr",
        shape=(300_000, 256),
        chunks=(300_000, 8),
        dtype="f4",
        compressors=None,
    )
    for left in range(0, 256, 8):
        store[:, left : left + 8] = np.tile(problem.data[:, left : left + 8], (10, 1))
    np.save(tmp_path / "nominal.npy", problem.nominal.T)
    job = "data.zarr --nominal nominal.npy -o m --codes --workers 2 --memory 400MB"
    prediction = dict(
        line.split(":") for line in processes.daskamp(f"plan {job}", tmp_path).output.splitlines()
    )
    assert "first copied" in prediction["Reads of the data"]
    usage = processes.daskamp(f"calibrate {job}", tmp_path)
    assert usage.worker < parse_bytes(prediction["Memory per worker"]) <= 400e6
    assert usage.client < parse_bytes(prediction["Memory of the client"])
    model = daskamp.load(tmp_path / "m")
    assert (
        planted.atom_error(model.components_, problem.components)[0]
        < planted.known_codes_bound(problem) + 1
    )
    np.testing.assert_allclose(
        xr.open_zarr(tmp_path / "m").codes[-99:], model.transform(problem.data[-99:]), atol=5e-3
    )


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_one_pass_over_many_samples_is_enough(order):
    problem = planted.calibration(24, 32, 2, 1_200_000, 30, -10)
    data = (
        problem.data[np.argsort(abs(problem.codes).argmax(1))]
        if order == "sorted"
        else problem.data
    )
    fit = Calibration(problem.nominal.T).fit(data)
    assert [step["phase"] for step in fit.history_].count("finish") == 1
    assert (
        planted.atom_error(fit.components_, problem.components)[0]
        < planted.known_codes_bound(problem) + 3
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_chunking_is_cut_into_whole_blocks(seed):
    rng = np.random.default_rng(seed)
    length, features = rng.integers([1, 2], [10**7, 3000]).tolist()
    chunks = [int(size ** rng.random()) for size in (length, features)]
    samples = Samples(zarr.create_array({}, shape=(length, features), chunks=chunks, dtype="f4"))
    reading = Reading.in_rows(samples, 10 ** rng.uniform(3, 8), regular=True)
    assert reading.regions.block[0] % reading.block[0] == 0
    assert reading.block[0] * features * 4 <= 2**24
    assert reading.reads(samples) <= 2


def test_the_graph_does_not_grow_with_the_cells(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        schedulers,
        "compute",
        lambda _, groups, *rest: sizes.append(sum(len(g.tasks) for g in groups)),
    )
    for cells in 10**5, 10**9:
        folding.fold(abs, range(cells), 1e12)
    assert max(sizes) < 1.4 * folding.MOST_TASKS


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_sums_are_taken_in_order(where, client):
    assert folding.fold(chr, range(3000), 1e9, local=where == "threads") == "".join(
        map(chr, range(3000))
    )
    model = DictionaryLearning(3)
    assert model.plan(da.zeros((10**6, 10), chunks=(10**4, 10))).workers == 2
