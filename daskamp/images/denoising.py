"""`images.denoise`: find the noise level, get a dictionary, and restore the image in bands."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from daskamp.arrays import Array, Posterior, energy, unit_rows
from daskamp.channels import GaussianNoise
from daskamp.engine.blas import one_blas_thread
from daskamp.engine.loop import Loop
from daskamp.engine.progress import Progress
from daskamp.engine.schedulers import threaded_map
from daskamp.errors import InputError
from daskamp.estimators.settings import whole_number
from daskamp.images import noise
from daskamp.images.bands import add_bands
from daskamp.images.patching import as_planes, centred, loaded, some_patches
from daskamp.images.restoring import Restorer
from daskamp.priors import BernoulliGaussian, Prior
from daskamp.solvers.coder import Dictionary
from daskamp.solvers.effects import EffectsCoder, sketch
from daskamp.solvers.pool import Pool
from daskamp.solvers.tile import TILE, tiles
from daskamp.storage.samples import Samples

if TYPE_CHECKING:
    from daskamp.estimators.dictionary_learning import DictionaryLearning

# (patch size, atoms). Large patches suit edges and smooth regions, and small ones fine detail.
_GREY_SCALES, _COLOUR_SCALES = [(13, 208), (7, 80)], [(9, 256)]
_SWEEPS = 26
_DRAWN, _KEPT = 2**17, 2**16  # patches looked at, and learned from
_BAND = 64  # rows of patches in a task
# Atoms are picked as if the noise were this much lower: overlapping patches average out the excess.
_EAGERNESS = 0.9


def denoise(
    image: ArrayLike,
    model: "DictionaryLearning | None" = None,
    *,
    noise_var: float | None = None,
    random_state: int | None = 0,
    progress: bool = False,
) -> Posterior:
    """The mean and variance of every pixel of a grey or colour image with white Gaussian noise.

    The atoms are those of `model`, which was fitted to `patches` of other images, or else are
    learned from this one. The noise level is measured unless it is given.
    """
    whole_number("random_state", random_state, 0, optional=True)
    GaussianNoise(noise_var)
    image = loaded(image)
    planes, rng = as_planes(image, noise.SIZE), np.random.default_rng(random_state)
    scales = _own_scales(planes) if model is None else [(_patch_size(planes, model), 0)]
    # Below the floor, single precision could not tell the noise from the image.
    floor = 1e-8 * float(np.ptp(planes, (0, 1)).max()) ** 2
    if not floor:
        return Posterior(
            planes.reshape(np.shape(image)).copy(), np.zeros_like(planes, shape=np.shape(image))
        )
    with one_blas_thread(), Progress(progress) as bar:
        level = max(noise_var or noise.noise_var(planes), floor)
        offset = planes.mean((0, 1), float).astype(planes.dtype)
        scaled = ((planes - offset) / level**0.5).astype(np.float32)
        sums = np.zeros((*planes.shape[:2], planes.shape[2] + 2))
        for size, count in scales:
            examples = _busy_patches(scaled, size, rng)
            atoms = _learned(examples, count, rng, bar) if model is None else model.components_
            restorer = Restorer(_tuned_to(examples[:2048], atoms, size), size, examples[:4096])
            add_bands(sums, restorer.band_sums, scaled, _BAND, size - 1, bar, "denoise")
    total, weight, doubt = np.split(sums, [-2, -1], axis=2)
    posterior = (
        total / weight * level**0.5 + offset,
        np.broadcast_to(doubt / weight * level, total.shape),
    )
    return Posterior(*(part.astype(planes.dtype).reshape(np.shape(image)) for part in posterior))


def _own_scales(planes: Array) -> list[tuple[int, int]]:
    largest = max(min(planes.shape[:2]) // 4, 3)
    scales = _GREY_SCALES if planes.shape[2] == 1 else _COLOUR_SCALES
    return [(min(size, largest), atoms) for size, atoms in scales]


def _patch_size(planes: Array, model: Any) -> int:
    channels = planes.shape[2]
    if not hasattr(model, "components_") or np.iscomplexobj(model.components_):
        raise InputError("model must be a DictionaryLearning that was fitted to real patches.")
    features = model.components_.shape[1]
    size = math.isqrt(features // channels)
    if size < 2 or size * size * channels != features:
        raise InputError(
            f"The model's atoms have {features} features, which is no square patch of an image "
            f"with {channels} channel{'s' * (channels > 1)}."
        )
    as_planes(planes, size)
    return size


def _busy_patches(scaled: Array, size: int, rng: np.random.Generator) -> Array:
    """Shuffled patches that hold more than noise: flat ones teach nothing."""
    cut = some_patches(scaled, size, _DRAWN, rng)
    energies = threaded_map(lambda some: energy(centred(some)[0], 1), tiles(cut, 4 * TILE))
    level = np.concatenate(list(energies)) / cut[0].size
    busy = level >= min(1 + 4 / cut[0].size ** 0.5, np.quantile(level, 0.95))
    return centred(cut[rng.permutation(np.flatnonzero(busy & (level > 0)))[:_KEPT]])[0]


def _learned(examples: Array, atoms: int, rng: np.random.Generator, progress: Progress) -> Array:
    pool = Pool(examples, len(examples), min(atoms, len(examples) // 24 + 1), rng)
    start = Dictionary(examples[:0], pool.mean, BernoulliGaussian(), GaussianNoise(1))
    return Loop(Samples(examples), progress).run(sketch(pool, start, _SWEEPS)).atoms


def _tuned_to(examples: Array, atoms: Array, size: int) -> Dictionary:
    """The atoms, with a prior that suits this image, whatever they were learned from."""
    atoms = unit_rows(centred(atoms.astype(np.float32).reshape(len(atoms), size, size, -1))[0])
    prior: Prior = BernoulliGaussian(mean=0.0)
    rate = np.full(len(atoms), min(2 / len(atoms), 0.5))
    prior = prior.started(rate, np.full(len(atoms), energy(examples, 1).mean() / 2))
    dictionary = Dictionary(atoms, np.zeros_like(atoms[0]), prior, GaussianNoise(_EAGERNESS))
    for _ in range(2):
        sums = EffectsCoder(dictionary).evidence(examples)
        dictionary = replace(dictionary, prior=dictionary.prior.updated(sums.prior))
    return dictionary
