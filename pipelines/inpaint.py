"""A photograph with scattered, scratched and cut-out pixels, filled in with error bars."""

import argparse
from pathlib import Path

import numpy as np
import skimage
from figures import error_db
from matplotlib.figure import Figure

import daskamp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", type=Path, default=Path("inpaint.png"))
parser.add_argument("--seed", type=int, default=1)
given = parser.parse_args()

rng = np.random.default_rng([given.seed, 1])
clean = skimage.data.astronaut()[30:190, 140:310] / 255
height, width, _ = clean.shape

cuts = np.zeros((height, width), bool)
for _ in range(12):
    cuts[skimage.draw.line(*rng.integers([height, width, height, width]))] = True
cuts |= np.roll(cuts, 1, 0) | np.roll(cuts, 1, 1)
cuts[15:45, 25:55] = True
damages = {"70% missing": rng.random((height, width)) < 0.7, "scratches and a hole": cuts}

figure = Figure(figsize=(13, 6.2), layout="constrained")
for panels, (name, missing) in zip(figure.subplots(2, 4), damages.items(), strict=True):
    damaged = np.where(missing[..., None], np.nan, clean)
    mean, var = daskamp.images.inpaint(damaged, random_state=given.seed)
    print(f"{name}, error: {error_db(mean[missing], clean[missing]):.1f} dB")
    print(f"{name}, squared error over variance: {np.sum((mean - clean) ** 2) / var.sum():.2f}")
    panels[0].imshow(np.nan_to_num(damaged))
    panels[1].imshow(mean.clip(0, 1))
    for panel, squares in (panels[2], var), (panels[3], (mean - clean) ** 2):
        shown = panel.imshow(np.sqrt(squares.mean(2)), cmap="magma", vmin=0, vmax=0.2)
    figure.colorbar(shown, label="share of full brightness")
    titles = name, "filled", "standard deviation", "actual error"
    for panel, title in zip(panels, titles, strict=True):
        panel.set(title=title, xticks=[], yticks=[])
figure.savefig(given.output, dpi=110)
print(f"Wrote {given.output}")
