"""Data and results on a real S3 server, which these tests start on the loopback address."""

import os
import socket
import subprocess
import sys
import time

import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr

import daskamp
from benchmarks import planted
from daskamp import Calibration, InputError
from daskamp.engine import planning
from daskamp.solvers.stateful import grid

PROBLEM = planted.calibration(40, 64, 5, 150_000, 30, -10)
# botocore calls a clock that Python 3.12 deprecates, and s3fs leaves its sessions to the collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def s3():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as server,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            patch.setenv(name, "testing")
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            files = fsspec.filesystem("s3", use_listings_cache=False)
            files.mkdir("lab")
            zarr.create_array("s3://lab/data.zarr", data=PROBLEM.data, chunks=(5000, 40))
            zarr.create_array("s3://lab/nominal.zarr", data=PROBLEM.nominal.T)
            yield files
        finally:
            server.kill()


def test_a_killed_job_on_workers_resumes(s3):
    job = "calibrate s3://lab/data.zarr --nominal s3://lab/nominal.zarr -o s3://lab/m.zarr --codes"
    command = [sys.executable, "-m", "daskamp", *job.split(), "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
        while not s3.exists("lab/m.zarr/codes/c/1/0"):
            assert first.poll() is None
            time.sleep(0.02)
        first.kill()
    with pytest.raises(InputError, match="not a finished"):
        daskamp.load("s3://lab/m.zarr")
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.returncode == 0, again.stderr
    assert "Resuming" in again.stderr
    assert not s3.find("lab/m.zarr/.unfinished")
    expected = Calibration(PROBLEM.nominal.T).fit(PROBLEM.data)
    np.testing.assert_allclose(daskamp.load("s3://lab/m.zarr").phi_, expected.phi_, atol=1e-4)
    codes = xr.open_zarr("s3://lab/m.zarr").codes[-900:]
    np.testing.assert_allclose(codes, expected.transform(PROBLEM.data[-900:]), atol=0.02)


def test_the_state_may_live_there_too(s3, monkeypatch):
    monkeypatch.setattr(grid, "ENTRIES", 64 * 300)
    model = Calibration("s3://lab/nominal.zarr", "gains", method="stateful", max_iter=5)
    with pytest.warns(daskamp.ConvergenceWarning):
        expected = model.fit(PROBLEM.data[:500]).phi_
    monkeypatch.setattr(planning, "_SMALL_STATE", 0)
    with pytest.warns(daskamp.ConvergenceWarning):
        model.fit_to_store(PROBLEM.data[:500], "s3://lab/state.zarr")
    np.testing.assert_array_equal(model.phi_, expected)


def test_only_our_own_result_is_replaced(s3, model, problem):
    s3.pipe_file("lab/papers/draft.txt", b"mine")
    s3.pipe_file("lab/old.zarr.txt", b"mine too")
    model.save("s3://lab/old.zarr", codes_of=problem.data)
    for path, cause in [
        ("lab/papers", "something other"),
        ("lab/papers/draft.txt", "something other"),
        ("lab/p*", "cannot hold"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.save(f"s3://{path}", overwrite=True)
    with pytest.raises(InputError, match="already holds"):
        model.save("s3://lab/old.zarr")
    with pytest.raises(InputError, match="overlaps"):
        model.save("s3://lab/data.zarr/m", codes_of="s3://lab/data.zarr")
    with pytest.raises(InputError, match="does not exist"):
        model.transform("s3://lab/absent.zarr")
    with pytest.raises((InputError, OSError), match="bucket"):
        model.save("s3://absent/m.zarr")
    model.save("s3://lab/old.zarr", overwrite=True)
    assert "codes" not in xr.open_zarr("s3://lab/old.zarr")
    np.testing.assert_array_equal(daskamp.load("s3://lab/old.zarr").components_, model.components_)
    assert s3.cat_file("lab/papers/draft.txt") + s3.cat_file("lab/old.zarr.txt") == b"minemine too"
