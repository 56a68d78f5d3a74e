import numpy as np
import pytest
import torch
from helpers.images import compute_psnr, load_hazy_image

from ucldehaze.inference.backends.numba_backend import NumbaBackend
from ucldehaze.inference.backends.yuv_accessor import YuvAccessor
from ucldehaze.ops.resample import resize_to_input
from ucldehaze.ops.yuv import YuvImage
from ucldehaze.options import Correction

RGB_TO_YUV = np.array([[65.481, 128.553, 24.966, 16], [-37.797, -74.203, 112, 128], [112, -93.786, -18.214, 128]])


def convert_to_planes(rgb, y_step, x_step):
    luma, *chroma = np.moveaxis(rgb @ RGB_TO_YUV[:, :3].T + RGB_TO_YUV[:, 3], 2, 0)
    chroma = [plane.reshape(-1, y_step, plane.shape[1] // x_step, x_step).mean((1, 3)) for plane in chroma]
    return tuple(np.rint(plane).astype(np.uint8) for plane in (luma, *chroma))


@pytest.mark.parametrize("steps", [(1, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("tile_plane_bytes", [12000, 1 << 21])
def test_yuv_result_matches_rgb_result(dehazer, monkeypatch, steps, tile_plane_bytes):
    monkeypatch.setattr("ucldehaze.inference.backends.numba_backend.TILE_PLANE_BYTES", tile_plane_bytes)
    rgb = load_hazy_image(480, 640) / np.float32(255)
    result = dehazer.runner.dehaze(YuvImage(convert_to_planes(rgb, *steps), RGB_TO_YUV, 255), Correction())
    assert min(map(compute_psnr, result.planes, convert_to_planes(dehazer.dehaze(rgb), *steps), strict=True)) > 44


@pytest.mark.parametrize("steps", [(1, 1), (1, 2), (2, 2)])
@pytest.mark.parametrize("size", [(6, 10), (302, 518), (10, 9002)])
def test_sampling_in_yuv_matches_resizing_in_rgb(monkeypatch, steps, size):
    monkeypatch.setattr("ucldehaze.inference.backends.numba_backend.TILE_PLANE_BYTES", 1 << 16)
    rgb = np.random.default_rng(0).uniform(0.35, 0.65, (*size, 3))
    image = YuvImage(convert_to_planes(rgb, *steps), RGB_TO_YUV, 255)
    accessor = YuvAccessor(image, image, None)
    expected = resize_to_input(torch.from_numpy(accessor.read_planes(np.s_[0:, 0:], None))[None])
    torch.testing.assert_close(NumbaBackend([accessor], 1).resize().pixels, expected)
