"""The commands, run as users run them."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import skimage
import xarray as xr
from PIL import Image

from daskamp.reports.denoising import psnr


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


@pytest.mark.parametrize(
    "command", ["", "learn", "calibrate", "recover", "plan", "denoise", "demo"]
)
def test_help_imports_no_numerical_library(command, daskamp):
    output = daskamp(f"{command} --help", python=["-X", "importtime"])
    assert "Usage" in output
    assert not re.search(r"\| +(numpy|scipy|numba|dask|zarr|sklearn)\b", output)


def test_learn_on_two_workers(daskamp, store, model, tmp_path):
    output = daskamp("learn data.zarr -n 56 -o m.zarr --codes --workers 2 --memory 1GB")
    assert "converged" in output
    assert "codes: 100%" in output
    result = xr.open_zarr(tmp_path / "m.zarr")
    np.testing.assert_allclose(result.components, model.components_, atol=1e-5)
    assert result.codes_var.shape == (6000, 56)


def test_a_second_run_compiles_nothing(daskamp, store, tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    command = "learn data.zarr -n 56 -o m.zarr --codes --overwrite"
    assert "data saved" in daskamp(command, **settings)
    assert "data saved" not in daskamp(command, **settings)


def test_a_run_that_did_not_converge_says_so(daskamp, store):
    assert "did not converge" in daskamp("learn data.zarr -n 56 -o m.zarr --max-iter 2 -q")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("missing.zarr -n 5 -o m.zarr", "does not exist"),
        ("data.zarr -n 0 -o m.zarr", "n-components"),
        ("data.zarr -n 5 -o data.zarr --overwrite", "overlaps the input"),
        ("data.zarr -n 5 -o m.zarr --method magic", "method must be"),
        ("data.zarr -n 5 -o m.zarr --workers 1 --memory lots", "size such as"),
        ("data.zarr -n 5 -o m.zarr --memory 1GB", "needs --workers"),
    ],
)
def test_bad_input_gets_one_error_before_any_work(options, cause, daskamp, store, tmp_path):
    output = daskamp(f"learn {options}", code=2)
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
    assert "not empty" in daskamp("demo -o daskamp-demo", code=2)
