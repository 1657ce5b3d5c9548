"""Calibrate a simulated instrument whose matrix is 30% off, and draw the result.

python calibrate_synthetic.py -o synthetic.png
"""

import argparse
from pathlib import Path

import numpy as np
from calibration_study import study

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("-o", "--output", type=Path, default=Path("calibration-synthetic.png"))
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

rng = np.random.default_rng([options.seed, 1])
truth, error = rng.standard_normal((2, 48, 96)) / 48**0.5
study("Simulated matrix and snapshots", truth, truth + 0.3 * error, 6, 40, rng, options.output)
