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
    """The numbers that the script prints, once it has drawn its picture."""
    command = [sys.executable, PIPELINES / script, *arguments, "-o", folder / "figure.png"]
    output = subprocess.check_output(command, text=True)
    assert (folder / "figure.png").stat().st_size > 20_000
    return [
        float(number)
        for number in re.findall(r"(-?[\d.]+)(?: dB|$)", output, re.M)
        if number != "."
    ]


@pytest.mark.parametrize("example", ["synthetic", "fibre"])
def test_calibration(example, tmp_path):
    arguments = [outside_data("fibre")] if example == "fibre" else []
    nominal, calibrated, before, after = figures(f"calibrate_{example}.py", tmp_path, *arguments)
    assert calibrated < nominal - 30
    assert after < before - 20


@pytest.mark.parametrize(
    ("script", "trials", "holds"),
    [
        ("phase_transition", 3, lambda laplace, bayes: 0.3 < laplace < 0.45 < 0.55 < bayes < 0.7),
        ("state_evolution", 20, lambda difference: difference < 2),
        ("sparse_matrix", 2, lambda plain, damped, bp: bp < -38 < damped < plain),
        ("matrix_error", 3, lambda robust, naive: robust < naive - 15),
        ("designed_measurements", 3, lambda designed, random: designed < random + 2),
    ],
)
def test_recovery(script, trials, holds, tmp_path):
    assert holds(*figures(f"{script}.py", tmp_path, "--trials", str(trials)))


@pytest.mark.parametrize(("script", "gain"), [("structured_dictionary", 1), ("double_sparse", 4)])
def test_structure_gives_better_atoms(script, gain, tmp_path):
    told, plain = figures(f"{script}.py", tmp_path)
    assert told < plain - gain


def test_real_signals(tmp_path):
    pytest.importorskip("wfdb")
    ecg, plain, recovered = figures("real_signals.py", tmp_path, outside_data("ecg").parent)
    assert ecg < -20
    assert recovered < plain - 6
