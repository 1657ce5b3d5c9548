import re

import dask
import numpy as np
import pytest
import skimage
from click.testing import CliRunner
from PIL import Image, ImageDraw

from benchmarks.photographs import biharmonic
from daskamp import DictionaryLearning, InputError, images
from daskamp.cli.inpaint import inpaint
from daskamp.images import grouping
from daskamp.reports.denoising import psnr
from daskamp.solvers import conditioning
from tests.test_pipelines import figures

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


def without(image, missing):
    """NaN at a mask of the pixels, or of their channels."""
    return np.where(missing.T, np.nan, image.T).T


def scattered(rng, shape, share=0.5):
    return rng.random(shape) < share


def honesty(posterior, truth):
    return np.sum((posterior.mean - truth) ** 2) / posterior.var.sum()


def test_conditioning_agrees_with_the_gaussian_of_the_other_samples(rng):
    count, features, shrinkage = 12, 20, 0.1
    values = rng.standard_normal((3, count, 5)) @ rng.standard_normal((3, 5, features))
    missing = rng.permuted(np.broadcast_to(np.arange(features) < 3, values.shape), axis=2)
    values += missing * rng.standard_normal(values.shape)
    moves, _ = conditioning.corrections(values.astype(np.float32), missing, shrinkage)
    for group, sample in (0, 0), (2, 7):
        centred, gaps = values[group] - values[group].mean(0), missing[group, sample]
        others, own = np.delete(centred, sample, 0), centred[sample]
        cov = others.T @ others / count + shrinkage * np.mean(centred**2) * np.eye(features)
        expected = cov[gaps][:, ~gaps] @ np.linalg.solve(cov[~gaps][:, ~gaps], own[~gaps])
        np.testing.assert_allclose((own + moves[group, sample])[gaps], expected, atol=2e-3)
    assert not moves[~missing].any()


@pytest.mark.parametrize(
    ("image", "share", "gain"),
    [(GREY, 0.03, 1), (GREY, 0.5, 1.5), (GREY, 0.9, 0.5), (COLOUR, 0.5, 1)],
)
def test_inpainting_scattered_pixels(image, share, gain, rng):
    missing = scattered(rng, image.shape[:2], share)
    damaged = without(image, missing)
    mean, var = posterior = images.inpaint(damaged)
    assert psnr(mean, image) > psnr(biharmonic(damaged), image) + gain
    np.testing.assert_array_equal(mean[~missing], image[~missing])
    assert not var[~missing].any()
    assert 0.6 < honesty(posterior, image) < 1.6
    error, var = (mean - image)[missing] ** 2, var[missing]
    assert error[var > np.median(var)].mean() > 4 * error[var <= np.median(var)].mean()


@pytest.mark.parametrize(("damage", "excess"), [("scratches", 2), ("text", 2), ("rows", 3.5)])
def test_inpainting_thin_damage(damage, excess, rng):
    """Whole rows are harder to fill than the held-out pixels that set the variance."""
    height, width = GREY.shape
    mask = Image.new("1", (width, height))
    pen = ImageDraw.Draw(mask)
    for top in range(3, height, 11):
        if damage == "text":
            pen.text((2, top), "The quick brown fox jumps over the lazy dog again", 1)
        else:
            end = top if damage == "rows" else rng.integers(height)
            pen.line([0, top, width, end], 1, 2)
    damaged = without(GREY, np.asarray(mask))
    posterior = images.inpaint(damaged)
    assert psnr(posterior.mean, GREY) > psnr(biharmonic(damaged), GREY) + 0.5
    assert 0.5 < honesty(posterior, GREY) < excess


def test_a_wide_hole_is_smooth_and_doubted():
    damaged = GREY.astype(float)
    damaged[60:140, 70:160] = np.nan
    mean, var = posterior = images.inpaint(damaged)
    inside = mean[75:125, 85:145]
    assert 0 < inside.min() < inside.max() < 255
    assert max(abs(np.diff(inside, axis=axis)).max() for axis in (0, 1)) < 8
    assert var[100, 115] > max(GREY.var() / 2, 5 * var[60, 70:160].mean())
    assert 0.4 < honesty(posterior, GREY) < 2.5


def test_seen_channels_help_missing_ones(rng):
    missing = scattered(rng, COLOUR.shape)
    posterior = images.inpaint(without(COLOUR, missing))
    whole_pixels = images.inpaint(without(COLOUR, missing[..., 0]))
    assert psnr(posterior.mean, COLOUR) > psnr(whole_pixels.mean, COLOUR) + 2
    np.testing.assert_array_equal(posterior.mean[~missing], COLOUR[~missing])
    assert 0.6 < honesty(posterior, COLOUR) < 1.6


def test_inpainting_averages_noise_and_counts_it(rng):
    noisy, missing = GREY + 20 * rng.standard_normal(GREY.shape), scattered(rng, GREY.shape)
    posterior = images.inpaint(without(noisy, missing))
    assert psnr(posterior.mean[missing], GREY[missing]) > psnr(noisy, GREY) + 3
    assert 0.8 < honesty(posterior, noisy) < 1.25


def test_inpainting_in_any_units_type_and_marking(rng):
    image = COLOUR[:50, :70]
    missing = scattered(rng, image.shape)
    mean, var = images.inpaint(np.ma.masked_array(image, missing))
    assert mean.dtype == var.dtype == np.float32
    for unit, offset, dtype in (1e-9, 0, np.float32), (np.array([1e30, 1, 1e-3]), 1e6, np.float64):
        other = images.inpaint(without(image * unit + offset, missing).astype(dtype))
        assert other.mean.dtype == other.var.dtype == dtype
        assert psnr((other.mean - offset) / unit, mean) > 60
        assert np.sum(other.var / unit**2) == pytest.approx(var.sum(), rel=0.05)


def test_bands_and_threads_do_not_change_the_filling(rng, monkeypatch):
    damaged = without(GREY[:, :40], scattered(rng, (len(GREY), 40)))
    with dask.config.set(scheduler="threads", num_workers=2):
        threaded = images.inpaint(damaged)
    with dask.config.set(scheduler="synchronous"):
        np.testing.assert_array_equal(images.inpaint(damaged), threaded)
    monkeypatch.setattr(grouping, "_BAND", len(GREY) * 2)
    assert psnr(images.inpaint(damaged).mean, threaded.mean) > 60


def test_inpainting_whole_flat_and_tiny_images(rng):
    np.testing.assert_array_equal(images.inpaint(GREY), [GREY, 0 * GREY])
    flat = np.full((30, 40), 0.1)
    mean, var = images.inpaint(without(flat, scattered(rng, flat.shape)))
    np.testing.assert_allclose(mean, flat, rtol=1e-12)
    assert not var.any()
    mean, var = images.inpaint([[1, np.nan, 3]])
    assert 1 < mean[0, 1] < 3
    assert var[0, 1] > 0.1


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.full((20, 30), np.nan), "Every pixel of the image is missing"),
        (np.ma.masked_all((20, 30)), "Every pixel of the image is missing"),
        (np.ones((20, 30, 3)) * [1, np.nan, 1], "Every pixel of channel 1"),
        ([[np.nan, 1], [2, -np.inf]], "row 1, column 1 is -inf"),
        (np.ones(50), "has shape"),
    ],
)
def test_what_cannot_be_inpainted_is_named(image, cause):
    with pytest.raises(InputError, match=cause):
        images.inpaint(image)


def test_denoise_does_not_read_under_a_mask():
    with pytest.raises(InputError, match="`inpaint` fills"):
        images.denoise(np.ma.masked_equal(GREY, GREY[5, 5]))


@pytest.fixture
def damaged_files(rng, tmp_path, monkeypatch):
    """A picture, and its missing pixels, which the files mark in each of the ways."""
    monkeypatch.chdir(tmp_path)
    image, missing = COLOUR[40:90, 50:120], scattered(rng, (50, 70), 0.3)
    holed, marks = image * ~missing[..., None], missing * np.uint8(255)
    np.save("nan.npy", without(image, missing))
    np.save("mask.npy", missing)
    Image.fromarray(holed).save("holed.png")
    Image.fromarray(holed).save("keyed.png", transparency=(0, 0, 0))
    Image.fromarray(np.dstack([holed, ~marks])).save("clear.png")
    Image.fromarray(np.dstack([marks, 0 * marks, 0 * marks])).save("red.png")
    Image.fromarray(missing.T).save("turned.png")
    return image, missing


def run_inpaint(arguments):
    return CliRunner().invoke(inpaint, arguments.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "arguments",
    [
        "nan.npy -o out.npy",
        "holed.png --mask red.png -o out.png",
        "holed.png --mask mask.npy -o out.png",
        "clear.png -o out.png",
        "keyed.png -o out.png",
    ],
)
def test_the_inpaint_command(arguments, damaged_files):
    image, missing = damaged_files
    output = run_inpaint(f"{arguments} --variance var.npy").output
    assert f"Filled {missing.sum():,} of 3,500" in output
    filled = np.load("out.npy") if "out.npy" in arguments else np.asarray(Image.open("out.png"))
    assert psnr(filled.astype(float), image) > 30
    np.testing.assert_array_equal(filled[~missing], image[~missing])
    np.testing.assert_array_equal(np.load("var.npy").all(2), missing)


def test_transparency_outside_the_mask_is_kept(damaged_files):
    left = np.broadcast_to(np.arange(70) < 30, (50, 70))
    np.save("left.npy", left)
    run_inpaint("clear.png --mask left.npy -o out.png")
    alpha = np.asarray(Image.open("out.png"))[..., 3]
    np.testing.assert_array_equal(alpha == 0, damaged_files[1] & ~left)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("holed.png --mask turned.png -o out.png", r"shape \(70, 50\)"),
        ("holed.png --mask red.png -o red.png --overwrite", "is the input"),
        ("clear.png -o holed.png", "exists"),
    ],
)
@pytest.mark.usefixtures("damaged_files")
def test_the_inpaint_command_refuses(arguments, cause):
    done = run_inpaint(arguments)
    assert done.exit_code == 2
    assert re.search(cause, done.stderr)


def test_the_inpainting_pipeline(tmp_path):
    scattered_db, scattered_ratio, cut_db, cut_ratio = figures("inpaint.py", tmp_path)
    assert max(scattered_db, cut_db) < -20
    assert 0.6 < scattered_ratio < 1.6
    assert 0.25 < cut_ratio < 4
