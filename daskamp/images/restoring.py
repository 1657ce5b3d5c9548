"""The posterior of an image's pixels under a dictionary of patches, in units of the noise.

A patch is its mean, a few atoms, a Gaussian texture of its own strength, and the noise. Without
the texture, grass and gravel would be smoothed away: no few atoms describe them.
"""

import numpy as np
import scipy.linalg
import scipy.ndimage

from daskamp.arrays import Array, energy
from daskamp.images.patching import add_patches, bell, centred, windows
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.effects import EffectsCoder
from daskamp.solvers.tile import TILE, tiles

_EFFORT = (3, 0.7)  # overlapping patches average out what further sweeps would gain

# An atom that was picked from many takes more than its share of the noise out of the residual.
_FREEDOM_PER_ATOM = 1.5
_TEXTURE_THRESHOLD = 1.4  # in standard deviations of the residual energy of pure noise


class Restorer:
    def __init__(self, dictionary: Dictionary, size: int, examples: Array) -> None:
        """`examples` are centred patches, whose residuals show the spectrum of the texture."""
        self.coder, self.size = EffectsCoder(dictionary), size
        self.channels = examples.shape[1] // size**2
        residuals, strength, _ = self._sparse_part(examples)
        rough = residuals[strength >= np.quantile(strength, 0.5)]
        variances, self.basis = scipy.linalg.eigh(rough.T @ rough / len(rough), driver="evd")
        spectrum = np.maximum(variances - 0.9, 0.01)
        self.spectrum = spectrum / spectrum.mean()
        # Among sizes, the larger get more say.
        self.taper = bell(size) * size**0.4 / bell(size).sum()

    def _sparse_part(self, rows: Array) -> tuple[Array, Array, Array]:
        """What the atoms leave, the texture's variance in it, and the freedom that they took."""
        found = self.coder.infer(rows, _EFFORT)
        residuals = rows - found.codes @ self.coder.dictionary.atoms
        features = rows.shape[1]
        taken = np.minimum(_FREEDOM_PER_ATOM * found.fit_var / self.coder.unit**2, features / 2)
        level = energy(residuals, 1) / (features - self.channels - taken)
        threshold = 1 + _TEXTURE_THRESHOLD * (2 / features) ** 0.5
        return residuals, np.maximum(level - threshold, 0), taken

    def _patch_posterior(self, rows: Array) -> tuple[Array, Array]:
        """The mean of each centred patch, and the average variance of its pixels."""
        residuals, strength, taken = self._sparse_part(rows)
        textured = np.flatnonzero(strength)
        texture = strength[textured, None] * self.spectrum
        gain = texture / (1 + texture)
        residuals[textured] -= ((residuals[textured] @ self.basis) * gain) @ self.basis.T
        taken[textured] += gain.sum(1)
        return rows - residuals, np.minimum((self.channels + taken) / rows.shape[1], 1)

    def band_sums(self, band: Array) -> Array:
        """Sums over the patches in a band of rows: weighted means, weights, weighted variances.

        Every second patch is used, as on a chessboard, which costs 0.01 dB and half the time.
        """
        view, (height, width, channels) = windows(band, self.size), band.shape
        used = np.add.outer(np.arange(view.shape[0]), np.arange(view.shape[1])) % 2 == 0
        used[-1], used[:, -1] = True, True
        taper = np.outer(self.taper, self.taper.repeat(channels)).astype(band.dtype)
        total = np.zeros((height, width * channels), band.dtype)
        at_corner = np.zeros((2, height, width))
        for tops, lefts in zip(*(tiles(at, TILE) for at in np.nonzero(used)), strict=True):
            rows, means = centred(view[tops, lefts])
            clean, var = self._patch_posterior(rows)
            add_patches(clean, np.tile(means, self.size), 1 / var, tops, lefts, taper, total)
            at_corner[0, tops, lefts], at_corner[1, tops, lefts] = 1 / var, 1
        for axis in (1, 2):
            at_corner = scipy.ndimage.convolve1d(
                at_corner, self.taper, axis, mode="constant", origin=-(self.size // 2)
            )
        return np.dstack([total.reshape(band.shape), *at_corner])
