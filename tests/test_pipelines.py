"""The examples, run as users run them. DASKAMP_DATA names the folder of any outside data."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PIPELINES = Path(__file__).parents[1] / "pipelines"


def outside_data(name):
    folder = Path(os.environ.get("DASKAMP_DATA", "absent"), name)
    return folder if folder.exists() else pytest.skip(f"DASKAMP_DATA does not hold {name}")


def figures(script, folder, *arguments):
    """The numbers in dB that the script prints, once it has drawn its picture."""
    command = [sys.executable, PIPELINES / script, *arguments, "-o", folder / "figure.png"]
    output = subprocess.check_output(command, text=True)
    assert (folder / "figure.png").stat().st_size > 20_000
    return [float(number) for number in re.findall(r"(-?[\d.]+) dB", output)]


@pytest.mark.parametrize("example", ["synthetic", "fibre"])
def test_calibration(example, tmp_path):
    arguments = [outside_data("fibre")] if example == "fibre" else []
    nominal, calibrated, before, after = figures(f"calibrate_{example}.py", tmp_path, *arguments)
    assert calibrated < nominal - 30
    assert after < before - 20
