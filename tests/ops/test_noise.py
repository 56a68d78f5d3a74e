import cv2
import numpy as np
import pytest
import torch
from helpers.images import add_noise, load_hazy_image

from ucldehaze import Haze


def test_noise_has_unit_gain_while_detail_is_amplified(dehazer):
    smooth = cv2.GaussianBlur(load_hazy_image(360, 480), (0, 0), 3)
    haze, noisy = dehazer.estimate(load_hazy_image(360, 480)), add_noise(smooth, 2)
    noise = dehazer.dehaze(noisy, haze=haze).astype(int) - dehazer.dehaze(smooth, haze=haze)
    fine = np.diff(noise, axis=1).std() / np.diff(noisy.astype(int) - smooth, axis=1).std()
    wire = (np.arange(480) == 240)[:, None] * np.uint8(30)
    gains = [
        (dehazer(item, haze=haze).astype(int) - dehazer(item - wire, haze=haze))[:, 240].mean() / 30
        for item in (noisy, smooth)
    ]
    assert fine < 1.15 < gains[1]
    assert gains[0] - 1 > 0.8 * (gains[1] - 1)


def build_uniform_haze(dehazer):
    """An estimate with a chroma gain of 3 everywhere, and no tone curve."""
    parameters, ones = dehazer.estimate(load_hazy_image()).to_parameters(), torch.ones(1, 1, 1, 1)
    maps = {
        "excess_gain_map": 2 * ones,
        "offset": 2 * ones,
        "slopes": torch.zeros(1, 3, 1, 1),
        "airlight": 0.6 * ones.repeat(1, 3, 1, 1),
    }
    scalars = {
        "logit": 9 * ones,
        "chroma_gain": ones,
        "desaturation": 0 * ones,
        "tone_curvature": torch.zeros(1, 3, 1, 1),
    }
    return Haze.from_parameters(parameters._replace(**maps, **scalars))


def compute_chroma(image):
    return image[..., 0].astype(float) - image[..., 2]


@pytest.mark.parametrize(("blotch_count", "max_gain"), [(170, 1.5), (64, 1.6)])
def test_blotchy_chroma_noise_has_reduced_gain(dehazer, blotch_count, max_gain):
    blotches = cv2.resize(np.random.default_rng(0).normal(0, 1.5, (blotch_count, blotch_count)), (512, 512))
    image = np.float32(150 + blotches[..., None] * [1, 0, -1]) / 255
    result = dehazer.dehaze(image, haze=build_uniform_haze(dehazer))
    assert compute_chroma(result).std() / compute_chroma(image).std() < max_gain  # instead of 3


def test_color_edge_is_not_smeared(dehazer):
    image = np.where(np.arange(512)[:, None] < 259, [158, 150, 142], [142, 150, 158]).astype(np.uint8)
    result = dehazer.dehaze(np.tile(image, (512, 1, 1)), haze=build_uniform_haze(dehazer))
    chroma = compute_chroma(result)[256]
    assert np.abs(chroma[:258] - 48).max() <= 3
    assert np.abs(chroma[260:] + 48).max() <= 3
