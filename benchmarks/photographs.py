"""Denoising and inpainting scikit-image's photographs.

The peers are SPAMS, which alone is told the noise level, and scikit-image's biharmonic inpainting.
"""

import numpy as np
import skimage

from benchmarks import peers
from benchmarks.timing import header, row, timed, verdict
from daskamp import images
from daskamp.reports.denoising import psnr

TUNED_ON = ("camera", "coins", "moon", "brick", "grass", "gravel", "astronaut", "coffee")
OTHERS = ("chelsea", "rocket", "clock", "text", "page", "immunohistochemistry")
SIGMAS = (15, 25, 35)


def compare(name, sigma, seed):
    """The PSNR of both, then the seconds of both."""
    clean = getattr(skimage.data, name)()
    clean = 255 * skimage.color.rgb2gray(clean) if clean.ndim == 3 else clean.astype(float)
    noisy = clean + sigma * np.random.default_rng([seed, sigma]).standard_normal(clean.shape)
    ours, seconds = timed(images.denoise, noisy)
    theirs, their_seconds = timed(peers.spams_denoise, noisy, sigma)
    return (
        *(psnr(np.clip(mean, 0, 255), clean) for mean in (ours.mean, theirs)),
        seconds,
        their_seconds,
    )


def photographs(seeds):
    images.denoise(np.random.default_rng(0).standard_normal((64, 64)))
    met = True
    for names in TUNED_ON, OTHERS:
        header(
            "Photograph",
            *(f"Gain at σ = {sigma}, dB" for sigma in SIGMAS),
            "Seconds",
            "SPAMS seconds",
        )
        gains, times = [], []
        for name in names:
            runs = np.mean([[compare(name, sigma, seed) for sigma in SIGMAS] for seed in seeds], 0)
            gains.append(runs[:, 0] - runs[:, 1])
            times.append(runs[:, 2:].mean(0))
            row(name, *(f"{gain:+.2f}" for gain in gains[-1]), *(f"{t:.2f}" for t in times[-1]))
        gain, (seconds, theirs) = np.mean(gains), np.sum(times, 0)
        met &= verdict(f"0.3 dB more on average ({gain:.2f} dB)", gain >= 0.3)
        met &= verdict(f"no slower ({theirs / seconds:.2f}× as fast)", seconds <= theirs)
    return met


def biharmonic(damaged):
    planes = np.atleast_3d(damaged)
    missing = np.isnan(planes).any(2)
    filled = skimage.restoration.inpaint_biharmonic(np.nan_to_num(planes), missing, channel_axis=2)
    return filled.reshape(damaged.shape)


def compare_inpainting(name, seed):
    """The PSNR of both, our squared error over our variance, then the seconds of both."""
    clean = getattr(skimage.data, name)().astype(float)
    damaged = clean.copy()
    damaged[np.random.default_rng([seed, 50]).random(clean.shape[:2]) < 0.5] = np.nan
    ours, seconds = timed(images.inpaint, damaged)
    theirs, their_seconds = timed(biharmonic, damaged)
    return (
        *(psnr(np.clip(mean, 0, 255), clean) for mean in (ours.mean, theirs)),
        np.sum((ours.mean - clean) ** 2) / ours.var.sum(),
        seconds,
        their_seconds,
    )


def inpainting(seeds):
    """Half the pixels are missing at random. Colour photographs stay in colour."""
    for warm_up in images.inpaint, biharmonic:
        warm_up(np.where(np.eye(64), np.nan, np.arange(64.0)))
    met = True
    for names in TUNED_ON, OTHERS:
        header(
            "Photograph",
            "PSNR, dB",
            "Biharmonic PSNR, dB",
            "Error / variance",
            "Seconds",
            "Biharmonic seconds",
        )
        runs = []
        for name in names:
            runs.append(np.mean([compare_inpainting(name, seed) for seed in seeds], 0))
            row(name, *(f"{figure:.2f}" for figure in runs[-1]))
        ours, theirs, _, seconds, their_seconds = np.mean(runs, 0)
        gain, speed = ours - theirs, their_seconds / seconds
        met &= verdict(f"1 dB more on average ({gain:.2f} dB, {speed:.2f}× as fast)", gain >= 1)
    return met
