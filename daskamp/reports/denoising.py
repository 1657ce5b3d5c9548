"""A figure of patch atoms beside an image that they denoised."""

import math

import numpy as np
from matplotlib.figure import Figure

from daskamp.arrays import Array, Posterior
from daskamp.reports.tiles import mosaic


def psnr(image: Array, truth: Array) -> float:
    """In dB, for grey levels from 0 to 255."""
    return float(10 * np.log10(255**2 / np.mean((image - truth) ** 2)))


def denoising_figure(atoms: Array, noisy: Array, posterior: Posterior, truth: Array) -> Figure:
    figure = Figure(figsize=(14, 3.8), dpi=100, layout="constrained")
    panels = figure.subplots(1, 4)
    panels[0].imshow(mosaic(atoms, (math.isqrt(atoms.shape[1]),) * 2), cmap="gray")
    panels[0].set_title(f"{len(atoms)} learned atoms")
    for panel, name, image in (panels[1], "Noisy", noisy), (panels[2], "Denoised", posterior.mean):
        panel.imshow(image, cmap="gray", vmin=0, vmax=255)
        panel.set_title(f"{name}: {psnr(image, truth):.1f} dB")
    figure.colorbar(panels[3].imshow(np.sqrt(posterior.var), cmap="magma"), label="grey levels")
    panels[3].set_title("Uncertainty (standard deviation)")
    for panel in panels:
        panel.set_axis_off()
    return figure
