import numpy as np
import pytest
import torch
from helpers.images import (
    add_noise,
    compute_psnr,
    convert_channels,
    convert_dtype,
    load_hazy_image,
    to_array,
    to_tensor,
)


@pytest.mark.parametrize("size", [(37, 53), (480, 640), (1081, 1923), (2203, 300), (150, 9000)])
def test_kernel_matches_torch_module(dehazer, monkeypatch, size):
    image, strength = add_noise(load_hazy_image(*size)), 1 + size[0] % 2
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    image[: size[0] // 8] = image[-size[0] // 8 :] = 114
    with torch.no_grad():
        plain = to_array(dehazer.as_module(strength=strength)(to_tensor(image)[None])[0])
    assert compute_psnr(dehazer.dehaze(image, strength=strength), plain) > 48
    assert compute_psnr(to_array(dehazer.dehaze(to_tensor(image), strength=strength)), plain) > 80
    assert compute_psnr(plain, image) < 30


@pytest.mark.parametrize("size", [(9001, 4), (3, 9001), (96, 128)])
def test_result_is_independent_of_tile_size(dehazer, monkeypatch, size):
    whole = dehazer.dehaze(image := add_noise(load_hazy_image(*size)))
    monkeypatch.setattr("ucldehaze.inference.backends.numba_backend.TILE_PLANE_BYTES", 8)
    assert np.array_equal(dehazer.dehaze(image), whole)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_gray_rgb_stays_gray(dehazer, dtype):
    gray = convert_dtype(convert_channels(load_hazy_image(), 1), dtype)
    result = dehazer.dehaze(gray.repeat(3, 2))
    assert np.ptp(result, axis=2).max() == 0
    assert compute_psnr(result[..., :1], dehazer.dehaze(gray)) > 55 > compute_psnr(result[..., :1], gray) + 20


def test_rounding_preserves_chroma(dehazer):
    """Rounded alone, red and green step at different places, so their difference flickers between two values."""
    image = load_hazy_image(200, 300)
    image[:60] = np.linspace(150, 190, 300)[:, None] + np.array([3, 0, -3])
    image[:60] += np.random.default_rng(0).integers(0, 6, (60, 300, 1), np.uint8)
    exact = 255 * dehazer.dehaze(image / np.float32(255))[:50]
    sky = dehazer.dehaze(image)[:50].astype(int)
    assert np.abs((sky[..., 0] - sky[..., 1]) - (exact[..., 0] - exact[..., 1])).max() < 0.51
