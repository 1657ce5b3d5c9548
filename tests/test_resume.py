"""Nothing is lost: real processes are killed, interrupted and starved of disk, and run again."""

import pickle
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import zlib
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import xarray as xr
import zarr
from sklearn.base import clone

import daskamp
from benchmarks import planted, structured
from daskamp import Calibration, DictionaryLearning, InputError, operators, priors
from daskamp.engine import planning, runners
from daskamp.solvers.coder import Coder
from daskamp.solvers.stateful import grid, halves
from daskamp.storage import journal, locks, outputs
from daskamp.storage.folders import Folder

CALIBRATE = "calibrate data.zarr --nominal nominal.npy --codes -o"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Data for a run of several seconds, and the result of a run that nothing disturbed."""
    folder, problem = (
        tmp_path_factory.mktemp("inputs"),
        planted.calibration(40, 64, 6, 320_000, 30, -10),
    )
    zarr.create_array(folder / "data.zarr", data=problem.data, chunks=(5000, 40), compressors=None)
    np.save(folder / "nominal.npy", problem.nominal.T)
    Calibration(folder / "nominal.npy").fit_to_store(
        folder / "data.zarr", folder / "whole", with_codes=True
    )
    return folder


@contextmanager
def started(inputs, output, options="", **more):
    command = [sys.executable, "-m", "daskamp", *CALIBRATE.split(), str(output), *options.split()]
    with psutil.Popen(
        command, cwd=inputs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **more
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def finished(inputs, output, options="", code=0, **more):
    with started(inputs, output, options, **more) as process:
        text = process.communicate(timeout=200)[0]
    assert process.returncode == code, text
    assert "Traceback" not in text
    return text


def wait_for(path, process):
    deadline = time.monotonic() + 100
    while not path.exists():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_unfinished(output):
    with pytest.raises(InputError, match=r"not a finished daskamp result.*again"):
        daskamp.load(output)
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(output)


def assert_same(output, whole):
    xr.testing.assert_equal(xr.open_zarr(output), xr.open_zarr(whole))
    assert Folder.at(output).files().keys() == Folder.at(whole).files().keys()
    assert len(daskamp.load(output).history_) == len(daskamp.load(whole).history_)


def interruptible():
    """A shell's background jobs inherit a SIGINT that is ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize(
    ("stop", "options", "at"),
    [
        (signal.SIGKILL, "", ".unfinished/checkpoints/sweep"),
        (signal.SIGKILL, "--workers 2", "codes/c/4"),
        (signal.SIGINT, "", "codes/c/4"),
        (signal.SIGINT, "--workers 2", ".unfinished/checkpoints/sweep"),
    ],
)
def test_a_stopped_client_resumes(stop, options, at, inputs, tmp_path):
    output = tmp_path / "m"
    with started(inputs, output, options, preexec_fn=interruptible) as process:
        wait_for(output / at, process)
        workers = process.children()
        process.send_signal(stop)
        text = process.communicate(timeout=60)[0]
    assert process.returncode
    assert not psutil.wait_procs(workers, 20)[1]
    if stop == signal.SIGINT:
        assert "The same command resumes" in text
        assert "Traceback" not in text
    assert_unfinished(output)
    kept = {path: path.stat().st_mtime_ns for path in output.glob("codes_var/c/[01]/0")}
    assert "Resuming" in finished(inputs, output)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert_same(output, inputs / "whole")


def test_a_killed_worker_costs_nothing(inputs, tmp_path):
    with started(inputs, tmp_path / "m", "--workers 2") as process:
        for moment in ".unfinished/checkpoints/sweep", "codes/c/4":
            wait_for(tmp_path / "m" / moment, process)
            max(process.children(), key=lambda child: child.memory_info().rss).kill()
        text = process.communicate(timeout=200)[0]
    assert process.returncode == 0, text
    assert_same(tmp_path / "m", inputs / "whole")


def test_a_second_run_is_refused_while_the_first_lives(inputs, tmp_path):
    with started(inputs, tmp_path / "m") as first:
        wait_for(tmp_path / "m/.unfinished/job", first)
        first.suspend()
        for options in "", "--overwrite --seed 1":
            assert f"another run (process {first.pid}" in finished(
                inputs, tmp_path / "m", options, 2
            )
        first.resume()
        first.communicate(timeout=200)
    assert first.returncode == 0
    assert_same(tmp_path / "m", inputs / "whole")


def test_a_run_on_another_machine_is_known_by_its_heartbeat(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "HEARTBEAT", 0.1)
    monkeypatch.setattr(locks, "LEASE", 1.0)
    folder, dead = Folder.at(tmp_path), threading.Event()
    theirs = folder / "elsewhere@1,42,7,abc"
    theirs.touch()

    def beat():
        while not dead.wait(0.1):
            theirs.touch()

    (heart := threading.Thread(target=beat)).start()
    try:
        with (
            pytest.raises(InputError, match="process 42 on elsewhere"),
            locks.locked(folder, folder),
        ):
            pass
    finally:
        dead.set()
        heart.join()
    with locks.locked(folder, folder) as check:
        (ours,) = folder.names()
        (folder / ours).remove()
        with pytest.raises(InputError, match="taken over"):
            check()


@pytest.mark.parametrize("options", ["", "--workers 2"])
def test_a_run_that_cannot_write_resumes_once_it_can(options, inputs, tmp_path):
    """The limit on a file's size fails writes as a full disk does, and needs no privileges."""
    with started(inputs, tmp_path / "m", options) as process:
        wait_for(tmp_path / "m/codes/c/4", process)
        for member in process, *process.children():
            member.rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        text = process.communicate(timeout=100)[0]
    assert process.returncode == 1
    assert "File too large" in text
    assert "The same command resumes" in text
    assert "Traceback" not in text
    assert_unfinished(tmp_path / "m")
    finished(inputs, tmp_path / "m")
    assert_same(tmp_path / "m", inputs / "whole")


@contextmanager
def counted(monkeypatch, owner, name, fail_at=None):
    """Counts a function's calls, with a checkpoint at every chance; and may interrupt one call."""
    calls, function = [], getattr(owner, name)

    def wrapper(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        return function(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, wrapper)
        patch.setattr(journal.Journal, "due", property(lambda self: self.folder is not None))
        if fail_at:
            with pytest.raises(KeyboardInterrupt):
                yield calls
        else:
            yield calls


@pytest.fixture
def stored_blocks(monkeypatch):
    monkeypatch.setattr(grid, "ENTRIES", 56 * 200)
    monkeypatch.setattr(planning, "_SMALL_STATE", 0)


@pytest.mark.parametrize("share", [0.1, 0.55, 0.9])
@pytest.mark.parametrize("method", ["auto", "effects", "stateful", "stateful on zarr"])
def test_any_phase_resumes_where_it_stopped(method, share, problem, monkeypatch, tmp_path, request):
    if "zarr" in method:
        request.getfixturevalue("stored_blocks")
    model, data = DictionaryLearning(56, method=method.split()[0]), problem.data
    step = Coder, "evidence"
    if "stateful" in method:
        step, data = (halves.Iterate, "_backward"), data[:800]
    with counted(monkeypatch, *step) as calls:
        model.fit_to_store(data, tmp_path / "whole")
    with counted(monkeypatch, *step, int(share * len(calls)) + 1):
        model.fit_to_store(data, tmp_path / "m")
    with counted(monkeypatch, *step) as again:
        model.fit_to_store(data, tmp_path / "m")
    assert len(again) <= (1 - share) * len(calls) + 10
    assert_same(tmp_path / "m", tmp_path / "whole")


def test_a_job_with_gaps_structure_and_a_base_resumes(problem, monkeypatch, tmp_path):
    data = structured.with_gaps(problem.data[:2500], 0.1)
    model = DictionaryLearning(56, prior=priors.Groups(1), base=operators.DCT(40).H)
    with counted(monkeypatch, Coder, "evidence") as calls:
        model.fit_to_store(data, tmp_path / "whole")
    with counted(monkeypatch, Coder, "evidence", len(calls) - 12):
        model.fit_to_store(data, tmp_path / "m")
    with pytest.raises(InputError, match="base has changed"):
        clone(model).set_params(base=np.eye(40)).fit_to_store(data, tmp_path / "m")
    with counted(monkeypatch, Coder, "evidence") as again:
        model.fit_to_store(data, tmp_path / "m")
    assert len(again) < 25
    assert_same(tmp_path / "m", tmp_path / "whole")


def test_a_pass_resumes_in_its_middle(inputs, monkeypatch, tmp_path):
    model = Calibration(inputs / "nominal.npy")
    with counted(monkeypatch, Coder, "evidence") as calls:
        model.fit(inputs / "data.zarr")
    with counted(monkeypatch, Coder, "evidence", len(calls)):
        model.fit_to_store(inputs / "data.zarr", tmp_path / "m")
    with counted(monkeypatch, Coder, "evidence") as again:
        model.fit_to_store(inputs / "data.zarr", tmp_path / "m")
    assert sum(len(rows) for _, rows in again) <= 320_000 / 4
    np.testing.assert_array_equal(model.phi_, daskamp.load(inputs / "whole").phi_)


@pytest.fixture
def stopped(store, monkeypatch, tmp_path):
    """A job that was interrupted while it wrote its codes."""
    with counted(monkeypatch, Coder, "posterior", 6):
        DictionaryLearning(56).fit_to_store(store, tmp_path / "m", with_codes=True)
    return tmp_path / "m"


def test_changes_are_noticed(stopped, store, model, problem):
    def run(data=store, with_codes=True, overwrite=False, **settings):
        fresh = DictionaryLearning(**{"n_components": 56, **settings})
        return fresh.fit_to_store(data, stopped, with_codes=with_codes, overwrite=overwrite)

    for changes, cause in [
        ({"random_state": 1}, "random_state has changed from 0 to 1"),
        ({"channel": daskamp.channels.GaussianNoise(0.1)}, "channel has changed"),
        ({"prior": daskamp.priors.BernoulliGaussian(0.1)}, "prior has changed"),
        ({"with_codes": False}, "the request for codes has changed"),
        ({"data": problem.data[::-1]}, "data has changed"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(**changes)
    with pytest.raises(InputError, match="unfinished run"):
        model.save(stopped)
    zarr.open_array(store)[17] = 0
    with pytest.raises(InputError, match="data has changed"):
        run()
    assert run(overwrite=True, with_codes=False).n_samples_ == 5999
    assert "codes" not in xr.open_zarr(stopped)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_chunk_of_codes_is_written_again(stopped, store):
    flip_a_bit(stopped / "codes/c/1/0")
    model = DictionaryLearning(56).fit_to_store(store, stopped, with_codes=True)
    np.testing.assert_array_equal(xr.open_zarr(stopped).codes, model.transform(store))
    (stopped / "codes/c/2/0").unlink()
    with pytest.raises(InputError, match="codes/c/2/0"):
        daskamp.load(stopped)


def test_a_damaged_checkpoint_is_named_and_runs_no_code(stopped, store, model, tmp_path):
    class Hostile:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "copied"))

    record, content = stopped / ".unfinished/checkpoints/phase-1", pickle.dumps(Hostile())
    flip_a_bit(record)
    for cause in "checksum", "names shutil.copy":
        with pytest.raises(InputError, match=f"phase-1 is damaged.*{cause}"):
            DictionaryLearning(56).fit_to_store(store, stopped, with_codes=True)
        record.write_bytes(content + zlib.crc32(content).to_bytes(4))
    assert not (tmp_path / "copied").exists()
    record.unlink()
    again = DictionaryLearning(56).fit_to_store(store, stopped, with_codes=True)
    np.testing.assert_allclose(again.components_, model.components_, atol=1e-5)


@pytest.mark.parametrize(
    ("damage", "cause"), [(flip_a_bit, "damaged"), (lambda path: path.unlink(), "missing")]
)
def test_a_bad_chunk_of_the_state_is_named(
    damage, cause, stored_blocks, problem, monkeypatch, tmp_path
):
    model, data = DictionaryLearning(56, method="stateful"), problem.data[:800]
    with counted(monkeypatch, halves.Iterate, "_backward", 20):
        model.fit_to_store(data, tmp_path / "m")
    damage(tmp_path / "m/.unfinished/state/y/c/0/2")
    with pytest.raises(InputError, match=f"state/y/c/0/2 is {cause}"):
        model.fit_to_store(data, tmp_path / "m")


@pytest.mark.parametrize(
    "step", [(runners, "write", 3), (Folder, "move", 0), (outputs.Output, "_clear", 2)]
)
def test_a_result_is_replaced_only_by_a_whole_one(step, model, problem, monkeypatch, tmp_path):
    model.save(tmp_path / "m", codes_of=problem.data)
    other, (owner, name, call) = DictionaryLearning(56, random_state=1), step
    other.fit_to_store(problem.data, tmp_path / "whole")
    if not call:  # among the last moves, which put the new members in place
        shutil.copytree(tmp_path / "m", tmp_path / "trial")
        with counted(monkeypatch, owner, name) as calls:
            other.fit_to_store(problem.data, tmp_path / "trial", overwrite=True)
        call = len(calls) - 5
    with counted(monkeypatch, owner, name, call - (name == "write")):
        other.fit_to_store(problem.data, tmp_path / "m", overwrite=True)
    if name == "write":
        np.testing.assert_array_equal(daskamp.load(tmp_path / "m").components_, model.components_)
    other.fit_to_store(problem.data, tmp_path / "m", overwrite=True)
    assert_same(tmp_path / "m", tmp_path / "whole")
