import numpy as np
import pytest
import torch
from helpers.images import (
    build_paper_dehazer,
    compute_psnr,
    convert_channels,
    load_hazy_image,
    to_array,
    to_tensor,
    to_unit_range,
)

from ucldehaze.inference.tiling import TILE_SIZE


def build_gradient(height, width):
    return np.broadcast_to(np.linspace([40, 60, 80], [230, 220, 210], width), (height, width, 3)).astype(np.uint8)


def test_every_size_is_preserved(paper_dehazer):
    for side in [*range(1, 41), *range(401, 417), TILE_SIZE, TILE_SIZE + 1]:
        for shape in ((side, 7, 3), (7, side, 3)):
            assert paper_dehazer.dehaze(load_hazy_image(*shape[:2])).shape == shape


@pytest.mark.parametrize("build_image", [build_gradient, load_hazy_image])
def test_tiles_leave_no_seam_or_tone_step(paper_dehazer, build_image):
    image = to_unit_range(build_image(600, 1400)).astype(np.float32)
    tiled = paper_dehazer.dehaze(image)
    with torch.no_grad():
        whole = to_array(paper_dehazer.as_module()(to_tensor(image)[None])[0])
    assert compute_psnr(tiled, image) < 20
    for axis in (0, 1):
        profile = (tiled - whole).mean(axis) * 255
        profile = profile[: len(profile) // 4 * 4].reshape(-1, 4, 3).mean(1)  # random weights leave a 4-pixel pattern
        assert np.abs(np.diff(profile[8:-8], axis=0)).max() < 1.5
    assert compute_psnr(tiled, whole) > 30


def test_forward_pass_is_bounded_by_tile_size():
    model, areas = build_paper_dehazer(), []
    model.generator.register_forward_pre_hook(lambda _, inputs: areas.append(inputs[0][0, 0].numel()))
    model.dehaze(load_hazy_image(900, 1300))
    assert max(areas) < 1.01 * TILE_SIZE**2


def test_paper_generator_supports_alpha_gray_tensors_strength_and_streams(paper_dehazer):
    image = convert_channels(load_hazy_image(), 4)
    assert np.array_equal(paper_dehazer.dehaze(image)[..., 3], image[..., 3])
    assert np.ptp(paper_dehazer.dehaze(convert_channels(load_hazy_image(), 1).repeat(3, 2)), axis=2).max() == 0
    assert (
        compute_psnr(
            to_array(paper_dehazer.dehaze(to_tensor(load_hazy_image()))), paper_dehazer.dehaze(load_hazy_image())
        )
        > 50
    )
    assert (
        compute_psnr(
            paper_dehazer.dehaze(load_hazy_image(), strength=0.5),
            (to_unit_range(load_hazy_image()) + to_unit_range(paper_dehazer.dehaze(load_hazy_image()))) / 2,
        )
        > 48
    )
    assert np.array_equal(
        next(paper_dehazer.dehaze_stream([load_hazy_image()])), paper_dehazer.dehaze(load_hazy_image())
    )
