import cv2
import numpy as np
import torch
from helpers.images import (
    build_disc_mask,
    build_paper_dehazer,
    compute_mean_difference,
    compute_psnr,
    convert_dtype,
    load_hazy_image,
    to_array,
    to_tensor,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image


@given(st.integers(0, 99), st.sampled_from([np.uint8, np.uint16, np.float32, np.float64]))
def test_masked_pixels_are_ignored_and_unchanged(dehazer, seed, dtype):
    rng, image = np.random.default_rng(seed), convert_dtype(load_hazy_image(), dtype)
    mask = cv2.resize(rng.random((3, 4)), (128, 96)) > 0.4
    other = np.where(mask[..., None], image, convert_dtype(rng.integers(0, 256, image.shape), dtype))
    if image.dtype.kind == "f":
        other[~mask, 0] = np.nan
    result = dehazer.dehaze(other, mask=mask)
    assert np.array_equal(result[mask], dehazer.dehaze(image, mask=mask)[mask])
    assert np.array_equal(result[~mask], other[~mask], equal_nan=True)
    assert dehazer.estimate(other, mask=mask).score == dehazer.estimate(image, mask=mask).score


def test_mask_applies_to_every_input_type(dehazer):
    expected = dehazer.dehaze(load_hazy_image(), mask=build_disc_mask())
    assert compute_mean_difference(expected[build_disc_mask()], load_hazy_image()[build_disc_mask()]) > 10
    assert compute_psnr(expected[build_disc_mask()], dehazer(load_hazy_image())[build_disc_mask()]) > 28
    assert np.array_equal(dehazer.dehaze(Image.fromarray(load_hazy_image()), mask=build_disc_mask()), expected)
    assert (
        compute_psnr(
            to_array(dehazer.dehaze(to_tensor(load_hazy_image()), mask=torch.from_numpy(build_disc_mask()))), expected
        )
        > 48
    )
    assert np.array_equal(dehazer.stream(mask=build_disc_mask())(load_hazy_image()), expected)
    assert np.array_equal(dehazer.dehaze(load_hazy_image(), mask=np.zeros((96, 128), bool)), load_hazy_image())
    assert np.array_equal(
        build_paper_dehazer().dehaze(load_hazy_image(), mask=build_disc_mask())[~build_disc_mask()],
        load_hazy_image()[~build_disc_mask()],
    )


def test_transparent_pixels_are_masked(dehazer):
    colors = np.where(build_disc_mask()[..., None], load_hazy_image(), 255 - load_hazy_image())
    result = dehazer.dehaze(np.dstack([colors, build_disc_mask() * np.uint8(255)]))
    assert np.array_equal(result[..., :3], dehazer.dehaze(colors, mask=build_disc_mask()))
    padded = np.dstack([load_hazy_image(), np.zeros((96, 128), np.uint8)])  # as screen grabs come
    assert np.array_equal(dehazer.dehaze(padded)[..., :3], dehazer.dehaze(load_hazy_image()))
