"""Denoising scikit-image's photographs, beside SPAMS, which alone is told the noise level."""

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
