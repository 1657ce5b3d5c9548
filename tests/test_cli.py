"""The commands, run as users run them."""

import json
import os
import pty
import re
import subprocess
import sys
import termios

import numpy as np
import pandas as pd
import pytest
import scipy.io
import skimage
import xarray as xr
from click.testing import CliRunner
from PIL import Image

from benchmarks import planted
from daskamp.cli import main
from daskamp.engine import progress
from daskamp.reports.denoising import psnr
from daskamp.storage.formats import base


@pytest.fixture
def daskamp(tmp_path):
    def run(arguments, code=0, python=(), **environment):
        command = [sys.executable, *python, "-m", "daskamp", *arguments.split()]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The same, in this process, which is quicker."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, code=0):
        done = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    return run


@pytest.mark.parametrize("command", ["", *main.commands])
def test_help_imports_no_numerical_library(command, daskamp):
    output = daskamp(f"{command} --help", python=["-X", "importtime"])
    assert re.search(rf"^ +daskamp {command}", output, re.M)  # an example
    assert not re.search(r"\| +(numpy|scipy|numba|dask|zarr|sklearn)\b", output)


def test_learn_on_two_workers(daskamp, store, model, tmp_path):
    output = daskamp("learn data.zarr -n 56 -o m.zarr --codes --workers 2 --memory 1GB")
    assert "converged" in output
    assert re.search(r"^codes: 6,000 samples in ", output, re.M)
    assert "\r" not in output
    assert "Dashboard: http://127.0.0.1:" in output
    result = xr.open_zarr(tmp_path / "m.zarr")
    np.testing.assert_allclose(result.components, model.components_, atol=1e-5)
    assert result.codes_var.shape == (6000, 56)


def test_a_second_run_compiles_nothing(daskamp, store, tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    command = "learn data.zarr -n 56 -o m.zarr --codes --overwrite"
    assert "data saved" in daskamp(command, **settings)
    assert "data saved" not in daskamp(command, **settings)


def test_a_terminal_gets_bars_with_the_time_left(store, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "daskamp", "convert", "data.zarr", "-o", "copy.zarr"]
    subprocess.run(command, cwd=tmp_path, stderr=theirs, check=True)
    assert re.search(r"convert: 100%.*\[00:\d\d<00:00", os.read(ours, 2**16).decode())
    for end in ours, theirs:
        os.close(end)


def test_a_log_gets_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_INTERVAL", 0)
    with progress.Progress(True) as shown:
        shown.stage("pass", 1000)
        shown.advance(250)
    assert re.match(r"pass: 250 samples of 1,000, .* left\n", capsys.readouterr().err)


def test_json_quiet_and_exit_codes(here, store):
    learn = "learn data.zarr -n 56 -o m.zarr --overwrite"
    assert here(f"{learn} -q").output == ""
    summary = json.loads(here(f"{learn} --json").stdout)
    assert (summary["stop_reason"], summary["wrote"], summary["warning"]) == (
        "converged",
        ["m.zarr"],
        None,
    )
    assert "did not converge" in here(f"{learn} --max-iter 2 -q", code=3).stderr
    assert (
        json.loads(here(f"{learn} --max-iter 2 --json", code=3).stdout)["stop_reason"] == "max_iter"
    )
    error = json.loads(here("learn absent.csv -n 5 -o m.zarr --json", code=2).stdout)
    assert error == {"error": "absent.csv does not exist.", "exit_code": 2}
    assert json.loads(here("plan data.zarr -n 56 --json").stdout)["method"] == "streamed"


def test_from_a_folder_of_tables_to_a_verdict_and_matlab(
    here, problem, model, tmp_path, monkeypatch
):
    (tmp_path / "runs").mkdir()
    frame = pd.DataFrame(problem.data).add_prefix("sensor ")
    for number in range(3):
        frame[2000 * number :][:2000].to_csv(f"runs/{number}.csv", sep=";", decimal=",")
    assert "6,000 samples of 40 features" in here("learn runs -n 56 -o m.zarr").stdout
    assert json.loads(here("report m.zarr --data runs --json").stdout)["verdict"] == "trust"
    here("export m.zarr -o m.mat")
    assert planted.atom_error(scipy.io.loadmat("m.mat")["components"], problem.components)[0] < -44
    monkeypatch.setattr(base, "MOST_WHOLE", 10_000)
    assert "daskamp convert" in here("learn runs -n 56 -o other.zarr", code=2).stderr
    here("convert runs -o data.zarr")
    stored = xr.open_zarr("data.zarr")
    np.testing.assert_allclose(stored["data"], problem.data, atol=1e-6)
    assert (stored.feature[3], stored["sample"][-1]) == ("sensor 3", 5999)
    assert sorted(os.listdir()) == ["data.zarr", "m.mat", "m.zarr", "report.html", "runs"]
    (tmp_path / "data.zarr/data/c/0/0").unlink()
    assert "data/c/0/0" in here("learn data.zarr -n 56 -o other.zarr", code=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.zarr -n 5 -o m.zarr", "does not exist"),
        ("data.zarr -n 0 -o m.zarr", "n-components"),
        ("data.zarr -n 5 -o data.zarr --overwrite", "overlaps the input"),
        ("data.zarr -n 5 -o m.mat", "daskamp export"),
        ("data.zarr -n 5 -o m.zarr --patches 8 --window 8", "only one of"),
        ("data.zarr -n 5 -o m.zarr --feature-axis depth", "the axes of"),
        ("data.zarr -n 5 -o m.zarr --method magic", "method must be"),
        ("data.zarr -n 5 -o m.zarr --workers 1 --memory lots", "size such as"),
        ("data.zarr -n 5 -o m.zarr --memory 1GB", "needs --workers"),
    ],
)
def test_bad_input_gets_one_error_before_any_work(options, cause, here, store, tmp_path):
    output = here(f"learn {options}", code=2).output
    assert cause in output
    assert "search" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["data.zarr"]


def test_denoise_keeps_transparency_and_never_overwrites(daskamp, tmp_path, rng):
    clean = skimage.data.astronaut()[40:160, 160:300]
    noisy = np.clip(clean + 20 * rng.standard_normal(clean.shape), 0, 255).astype(np.uint8)
    alpha = rng.integers(256, size=clean.shape[:2], dtype=np.uint8)
    Image.fromarray(np.dstack([noisy, alpha])).save(tmp_path / "noisy.png")
    daskamp("denoise noisy.png -o clean.png --variance var.npy")
    with Image.open(tmp_path / "clean.png") as file:
        result = np.asarray(file)
    assert psnr(result[..., :3].astype(float), clean) > psnr(noisy.astype(float), clean) + 7
    np.testing.assert_array_equal(result[..., 3], alpha)
    assert np.load(tmp_path / "var.npy").shape == clean.shape
    assert "exists" in daskamp("denoise noisy.png -o clean.png", code=2)
    assert "is the input" in daskamp("denoise noisy.png -o noisy.png --overwrite", code=2)
    assert "cannot hold" in daskamp("denoise noisy.png -o clean.jpg", code=2)


def test_demo(daskamp, tmp_path):
    before, after = map(float, re.findall(r"([\d.]+) dB", daskamp("demo")))
    assert after > before + 9
    assert (tmp_path / "daskamp-demo" / "demo.png").stat().st_size > 100_000
    assert "<html" in (tmp_path / "daskamp-demo" / "report.html").read_text("utf-8")
    assert "not empty" in daskamp("demo -o daskamp-demo", code=2)


def test_a_job_starts_without_scikit_learn_or_distributed(tmp_path):
    np.save(tmp_path / "data.npy", planted.dictionary(12, 14, 2, 1500, 30).data)
    command = ["-X", "importtime", "-m", "daskamp", "learn", "data.npy", "-n", "14", "-o", "m.zarr"]
    run = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "Wrote m.zarr" in run.stdout
    assert loaded & {"numba", "sklearn", "distributed"} == {"numba"}
