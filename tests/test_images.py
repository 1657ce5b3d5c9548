import numpy as np
import pytest
import skimage

from daskamp import DictionaryLearning, InputError, images
from daskamp.reports.denoising import psnr

GREY, COLOUR = skimage.data.camera()[60:260, 150:380], skimage.data.astronaut()[30:180, 140:310]


@pytest.mark.parametrize("image", [GREY, COLOUR])
def test_patches_are_centred_windows_in_order(image):
    rows = images.patches(image, size=6, stride=4)
    across = (image.shape[1] - 6) // 4 + 1
    window = image[8:14, 12:18].astype(float)
    assert len(rows) == across * ((image.shape[0] - 6) // 4 + 1)
    np.testing.assert_allclose(
        rows[2 * across + 3], (window - window.mean((0, 1))).ravel(), atol=1e-3
    )


@pytest.mark.parametrize(("image", "gain"), [(GREY, 8), (COLOUR, 9)])
def test_denoising_with_nothing_told(image, gain, rng):
    noisy = image + 25 * rng.standard_normal(image.shape)
    mean, var = images.denoise(noisy)
    assert mean.shape == var.shape == image.shape
    assert psnr(mean, image) > psnr(noisy, image) + gain
    error = (mean - image) ** 2
    assert 0.6 < error.mean() / var.mean() < 1.6
    assert error[var > np.median(var)].mean() > 2 * error[var <= np.median(var)].mean()


def test_atoms_from_other_images_in_other_units(rng):
    model = DictionaryLearning(100, method="effects").fit(
        images.patches(skimage.data.coins() / 255, stride=2)
    )
    noisy = GREY + 20 * rng.standard_normal(GREY.shape)
    assert psnr(images.denoise(noisy, model).mean, GREY) > psnr(noisy, GREY) + 7
    with pytest.raises(InputError, match=r"64 features.*3 channels"):
        images.denoise(COLOUR, model)


@pytest.mark.parametrize("sigma", [8, 30])
def test_noise_level_despite_saturation(sigma, rng):
    noisy = np.clip(GREY * 1.5 + sigma * rng.standard_normal(GREY.shape), 0, 255).astype(np.uint8)
    assert images.noise_var(noisy) ** 0.5 == pytest.approx(sigma, rel=0.12)


def test_clean_flat_and_tiny_images(rng):
    assert psnr(images.denoise(GREY).mean, GREY) > 45
    np.testing.assert_array_equal(images.denoise(np.full((20, 30), 7)).mean, 7)
    stripes = np.repeat(np.eye(4), 10, 0).repeat(10, 1)
    np.testing.assert_allclose(images.denoise(stripes, noise_var=1e-8).mean, stripes, atol=0.01)
    assert images.denoise(rng.standard_normal((90, 80))).mean.var() < 0.03
    assert np.isfinite(images.denoise(rng.standard_normal((8, 9)))).all()


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.ones(50), "has shape"),
        (np.ones((3, 40, 40)), "up to 4 channels"),
        (np.ones((4, 40)), "smaller than"),
        (np.ones((20, 20)) * 1j, "real"),
        (np.where(np.arange(400).reshape(20, 20) == 43, np.inf, 1), "row 2, column 3"),
    ],
)
def test_bad_images_are_named(image, cause):
    for function in images.denoise, images.patches:
        with pytest.raises(InputError, match=cause):
            function(image)
