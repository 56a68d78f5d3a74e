from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers.image_files import save_with_metadata, write_png
from helpers.images import compute_psnr, convert_channels, convert_dtype, load_hazy_image, save_image
from PIL import Image


@pytest.mark.parametrize(("suffix", "options"), [("png", {}), ("tif", {}), ("tif", {"compression": "group4"})])
def test_bilevel_image_stays_1_bit(run_cli, suffix, options):
    image = Image.fromarray(load_hazy_image()).convert("1")
    image.save(f"in.{suffix}", **options)
    assert run_cli(f"in.{suffix}") == (0, [])
    result = Image.open(f"in_dehazed.{suffix}")
    assert result.mode == "1"
    assert np.array_equal(result, image)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "bmp", "avif", "heic"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_kept(run_cli, suffix, channels):
    pixels = convert_channels(load_hazy_image(), channels)
    assert run_cli(save_image(Path("in.png"), pixels), "-o", f"out.{suffix}")[0] == 0
    assert run_cli(f"out.{suffix}", "-o", "back.png", "--strength", 0)[0] == 0
    assert np.array_equal(np.asarray(Image.open("back.png"))[..., -1], pixels[..., -1])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "avif", "heic"])
def test_grayscale_is_kept(run_cli, suffix):
    options = {"subsampling": "4:0:0"} if suffix == "avif" else {}
    assert run_cli(save_image(Path(f"in.{suffix}"), convert_channels(load_hazy_image(), 1)[..., 0], **options)) == (
        0,
        [],
    )
    result = Path(f"in_dehazed.{suffix}")  # Pillow 11 opens any AVIF as RGB
    assert np.ndim(imagecodecs.avif_decode(result.read_bytes()) if options else Image.open(result)) == 2


@pytest.mark.parametrize("suffix", ["webp", "bmp"])
def test_webp_and_bmp_round_trip_exactly(run_cli, suffix):
    assert run_cli(save_image(Path(f"in.{suffix}"), lossless=True), "--strength", 0) == (0, [])
    assert np.array_equal(Image.open(f"in_dehazed.{suffix}"), load_hazy_image())


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_profile_is_kept_only_with_cmyk_pixels(run_cli, dehazer, suffix):
    Image.fromarray(load_hazy_image()).convert("CMYK").save(f"in.{suffix}", icc_profile=b"a CMYK profile", quality=98)
    assert run_cli(f"in.{suffix}", "-o", f"out.{suffix}") == (0, [])
    result = Image.open(f"out.{suffix}")
    assert (result.mode, result.info["icc_profile"]) == ("CMYK", b"a CMYK profile")
    status, (warning,) = run_cli(f"in.{suffix}", "-o", "out.png")
    assert status == 0
    assert "CMYK converted to sRGB" in warning
    assert "icc_profile" not in Image.open("out.png").info
    for image in (result.convert("RGB"), Image.open("out.png")):
        assert compute_psnr(image, dehazer.dehaze(load_hazy_image())) > 34


def test_unsupported_features_are_converted_with_one_warning_line(run_cli):
    pixels = convert_dtype(convert_channels(load_hazy_image(), 4), np.uint16)
    pixels[:48, :, 3], pixels[48:, :, 3] = 0, 65535
    write_png("in.png", pixels)
    assert run_cli("in.png", "-o", "out.jpg", "--strength", 0) == (
        0,
        ["out.jpg: reduced to 8 bits; alpha flattened onto white"],
    )
    result = np.asarray(Image.open("out.jpg"))
    assert result[:48].min() > 253
    assert compute_psnr(result[48:], load_hazy_image()[48:]) > 38
    warning = "out.bmp: ICC profile applied and dropped; EXIF dropped; XMP dropped"
    assert run_cli(save_with_metadata(Path("in.jpg")), "-o", "out.bmp") == (0, [warning])
