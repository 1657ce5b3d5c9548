"""Recalibrate a multimode fibre after it was deformed: measured matrices, simulated snapshots.

    python calibrate_fibre.py FOLDER -o fibre.png

FOLDER holds the transmission matrices TM_modes_<deformation>.npz that were published, under the MIT
licence, with Matthès, Bromberg, de Rosny and Popoff, Physical Review X 11, 021060 (2021).
"""

import argparse
from pathlib import Path

import numpy as np
from calibration_study import study

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path)
parser.add_argument("--nominal", default="5.0", help="the deformation that was last measured")
parser.add_argument("--truth", default="5.08", help="the deformation that the fibre has now")
parser.add_argument("-o", "--output", type=Path, default=Path("calibration-fibre.png"))
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

paths = [options.folder / f"TM_modes_{name}.npz" for name in (options.truth, options.nominal)]
for path in paths:
    if not path.exists():
        parser.error(f"{path} does not exist")
truth, nominal = (np.load(path)["TM_corr_modes"] for path in paths)
title = "Measured fibre matrices (Matthès et al., 2021), simulated snapshots"
study(title, truth, nominal, 8, 30, np.random.default_rng([options.seed, 1]), options.output)
