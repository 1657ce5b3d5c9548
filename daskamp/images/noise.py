"""The level of white noise in an image."""

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from daskamp.images.patching import as_planes, loaded, some_patches

SIZE, _PATCHES = 8, 2**14
_SMOOTHEST = 0.25  # the share of the patches that is used


def noise_var(image: ArrayLike) -> float:
    """The variance of the noise in a pixel, from the finest detail of the smoothest patches.

    Smoothness is judged on other frequencies than those measured, so the choice adds no bias.
    """
    planes = as_planes(loaded(image), SIZE)
    cut = some_patches(planes, SIZE, _PATCHES, np.random.default_rng(0)).astype(float)
    cut = cut.transpose(0, 3, 1, 2).reshape(-1, SIZE**2)
    # Saturated and constant regions have lost their noise, or never had any.
    clipped = ((cut == planes.min()) | (cut == planes.max())).any(1)
    usable = np.ptp(cut, axis=1) > 0
    usable &= ~clipped if (usable & ~clipped).sum() > len(cut) // 20 else True
    if not usable.any():
        return 0.0
    cosines = scipy.fft.dct(np.eye(SIZE), norm="ortho", axis=0)
    power = (cut[usable] @ np.kron(cosines, cosines).T) ** 2
    frequency = np.add.outer(np.arange(SIZE), np.arange(SIZE)).ravel()
    roughness = power[:, (frequency > 0) & (frequency < 10)].sum(1)
    smooth = roughness <= np.quantile(roughness, min(max(_SMOOTHEST, 500 / len(power)), 1))
    return float(power[smooth][:, frequency >= 10].mean())
