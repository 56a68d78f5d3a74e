import zlib

import numpy as np
import pytest
import tifffile
from helpers.image_files import LINEAR_PROFILE, decode_srgb, read_pixels, write_png, write_tiff
from helpers.images import compute_psnr, convert_dtype, load_hazy_image
from PIL import Image


def test_floats_above_white_are_not_clipped(run_cli):
    pixels = convert_dtype(load_hazy_image(), np.float32)
    pixels[0, 0] = 1.125
    write_tiff("in.tif", pixels)
    assert run_cli("in.tif", "-o", "out.tif") == (0, [])
    assert (tifffile.imread("out.tif")[0, 0] == 1.125).all()


@pytest.mark.parametrize("name", ["profile.tif", "float.tif", "profile.png", "gamma.png"])
def test_linear_image_matches_display_encoded_result_and_stays_linear(run_cli, dehazer, name):
    values = (
        decode_srgb(load_hazy_image()).astype(np.float32)
        if "float" in name
        else np.rint(65535 * decode_srgb(load_hazy_image())).astype(np.uint16)
    )
    if name.endswith("tif"):
        tifffile.imwrite(name, values, iccprofile=LINEAR_PROFILE, photometric="rgb")
    else:
        write_png(
            name, values, b"gAMA\0\1\x86\xa0" if "gamma" in name else b"iCCPx\0\0" + zlib.compress(LINEAR_PROFILE)
        )
    assert run_cli(name, "-o", "out/") == run_cli(name, "-o", "same/", "--strength", 0) == (0, [])
    assert compute_psnr(read_pixels(f"out/{name}"), decode_srgb(dehazer.dehaze(load_hazy_image()))) > 48
    assert np.array_equal(read_pixels(f"same/{name}"), values)
    if name == "gamma.png":
        assert Image.open("out/gamma.png").info["gamma"] == 1
        assert run_cli(name, "-o", "out.bmp")[0] == 0
        assert compute_psnr(read_pixels("out.bmp"), dehazer.dehaze(load_hazy_image())) > 48


@pytest.mark.parametrize(("name", "bits"), [("stated.tif", 14), ("stated.png", 10)])
def test_stated_bit_depth_is_dehazed_in_its_own_range(run_cli, dehazer, name, bits):
    white = 2**bits - 1
    values = np.rint(load_hazy_image() / 255 * white).astype(np.uint16)
    if name.endswith("tif"):
        tifffile.imwrite(name, values, extratags=[(281, "H", 3, [white] * 3, True)])
    else:
        write_png(name, values, b"sBIT" + bytes([bits] * 3))
    assert run_cli(name, "-o", "out/") == (0, [])
    assert compute_psnr(read_pixels(f"out/{name}") / white, dehazer.dehaze(load_hazy_image())) > 48
    assert run_cli(name, "-o", "out.bmp")[0] == 0
    assert compute_psnr(read_pixels("out.bmp"), dehazer.dehaze(load_hazy_image())) > 48


@pytest.mark.parametrize("output", ["out.tif", "out.png"])
@pytest.mark.parametrize("white", [1023, 4095])
def test_guessed_range_is_named_and_never_rescales_output(run_cli, dehazer, output, white):
    tifffile.imwrite("in.tif", np.rint(load_hazy_image() / 255 * white).astype(np.uint16))
    status, (line,) = run_cli("in.tif", "-o", output)
    assert status == 0
    assert line.endswith(f"--input-range 0:{white}")
    assert compute_psnr(read_pixels(output) / white, dehazer.dehaze(load_hazy_image())) > 48


def test_14_bit_values_suggest_input_range(run_cli, dehazer):
    tifffile.imwrite("in.tif", np.rint(load_hazy_image() / 255 * 16383).astype(np.uint16))
    assert "--input-range 0:16383" in run_cli("in.tif")[1][0]
    assert run_cli("in.tif", "-o", "out.tif", "--input-range", "0:16383") == (0, [])
    assert compute_psnr(read_pixels("out.tif") / 16383, dehazer.dehaze(load_hazy_image())) > 48
