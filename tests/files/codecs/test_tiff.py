from itertools import pairwise

import cv2
import numpy as np
import pytest
import tifffile
from helpers.image_files import write_tiff
from helpers.images import compute_psnr, convert_channels, convert_dtype, load_hazy_image
from hypothesis import given
from hypothesis import strategies as st


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4), st.sampled_from(["u1", "u2", "f4"]), st.booleans())
def test_tiff_and_png_round_trip_exactly(dehazer, tmp_path, height, width, channels, dtype, zipped):
    rng = np.random.default_rng(0)
    shape = height, width, channels
    pixels = rng.random(shape, "f4") if dtype == "f4" else rng.integers(0, 256 ** int(dtype[1]), shape, dtype)
    write_tiff(tmp_path / "0.tif", pixels, compression="zlib" if zipped else None)
    names = ["0.tif", "1.tif" if dtype == "f4" else "1.png", "2.tif"]
    for source, destination in pairwise(names):
        dehazer.dehaze_file(tmp_path / source, tmp_path / destination, strength=0, overwrite=True)
    result = tifffile.imread(tmp_path / "2.tif")
    assert result.dtype == pixels.dtype
    assert np.array_equal(result.reshape(shape), pixels)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_lzw_round_trips_exactly(run_cli, dtype, channels):
    pixels = convert_dtype(convert_channels(load_hazy_image(), channels), dtype)
    cv2.imwrite(
        "in.tif", pixels[..., [[0], [], [2, 1, 0], [2, 1, 0, 3]][channels - 1]], [cv2.IMWRITE_TIFF_COMPRESSION, 5]
    )
    assert run_cli("in.tif", "-o", "out.tif", "--strength", 0, "--compare") == (0, [])
    assert np.array_equal(np.atleast_3d(tifffile.imread("out.tif"))[:, 128:], pixels)


def test_planar_big_endian_and_premultiplied_layouts_are_decoded(run_cli):
    pixels = convert_dtype(convert_channels(load_hazy_image(), 4), np.uint16)
    tifffile.imwrite("planar.tif", np.moveaxis(pixels[..., :3], 2, 0), photometric="rgb", byteorder=">", bigtiff=True)
    pixels[..., 3] = 65535 // 3
    write_tiff("premultiplied.tif", np.dstack([pixels[..., :3] // 3, pixels[..., 3]]), extrasamples=[1])
    assert run_cli("planar.tif", "premultiplied.tif", "-o", "out", "--strength", 0, "--compare")[0] == 0
    assert np.array_equal(tifffile.imread("out/planar.tif")[:, 128:], pixels[..., :3])
    assert compute_psnr(tifffile.imread("out/premultiplied.tif")[:, 128:], pixels) > 80


@pytest.mark.parametrize("byteorder", "<>")
def test_unknown_tags_are_kept(run_cli, byteorder):
    tags = [(65001, "d", 2, (1.5, -2.0), True), (65002, "s", 0, "scanner", True), (65003, "2I", 1, (1, 3), True)]
    tifffile.imwrite("in.tif", load_hazy_image(), extratags=tags, byteorder=byteorder)
    assert run_cli("in.tif", "-o", "out.tif") == (0, [])
    with tifffile.TiffFile("out.tif") as file:
        assert [file.pages.first.tags.valueof(tag[0]) for tag in tags] == [tag[3] for tag in tags]


def test_stripping_four_band_tiff_keeps_orientation(run_cli):
    pixels = np.dstack([load_hazy_image(), load_hazy_image()[..., 0]])
    write_tiff("in.tif", pixels, extrasamples=[0], extratags=[(274, "H", 1, 6, True)])
    assert run_cli("in.tif", "-o", "out.tif", "--strip-metadata") == (0, [])
    with tifffile.TiffFile("out.tif") as file:
        assert (file.pages.first.shape, file.pages.first.tags.valueof(274)) == (pixels.shape, 6)
