"""A real local cluster of two worker processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr
import zarr
from distributed import get_task_stream

import daskamp
from daskamp import DictionaryLearning, InputError
from daskamp.engine.cluster import local_cluster


def test_the_environment_is_restored():
    before = dict(os.environ)
    with local_cluster(workers=1, memory="1GB") as client:
        assert [w["memory_limit"] for w in client.scheduler_info()["workers"].values()] == [10**9]
    assert dict(os.environ) == before


def test_the_workers_give_the_answer_of_threads(model, problem, store, tmp_path, client):
    with get_task_stream(client) as stream:
        fitted = DictionaryLearning(56).fit(store)
    assert len({task["worker"] for task in stream.data}) == 2
    np.testing.assert_allclose(fitted.components_, model.components_, atol=1e-5)
    np.testing.assert_array_equal(
        DictionaryLearning(56).fit(problem.data).components_, model.components_
    )
    fitted.save(tmp_path / "m.zarr", codes_of=store)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "m.zarr").codes, fitted.transform(store))


def test_a_bad_value_is_reported_from_a_worker(model, store, client):
    zarr.open_array(store)[5000, 3] = np.inf
    with pytest.raises(InputError, match="row 5000, column 3"):
        model.score(store)


def test_everything_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_the_command_and_the_pipeline_join_a_scheduler(model, store, tmp_path, client):
    pipeline = Path(__file__).parents[1] / "pipelines" / "learn_dictionary.py"
    for name, command in ("a", ["-m", "daskamp", "learn"]), ("b", [pipeline]):
        options = ["data.zarr", "-n", "56", "-o", name, "--scheduler", client.scheduler.address]
        with get_task_stream(client) as stream:
            subprocess.run([sys.executable, *command, *options], cwd=tmp_path, check=True)
        assert stream.data
        np.testing.assert_allclose(
            daskamp.load(tmp_path / name).components_, model.components_, atol=1e-5
        )
