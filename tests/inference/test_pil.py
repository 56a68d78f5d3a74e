import numpy as np
import pytest
from helpers.images import compute_psnr, convert_channels, convert_dtype, load_hazy_image
from PIL import Image, ImageOps


def test_large_image_matches_array(dehazer):
    image = load_hazy_image(701, 900)
    assert np.array_equal(dehazer.dehaze(Image.fromarray(image)), dehazer.dehaze(image))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV"])
def test_mode_and_info_are_kept(dehazer, mode):
    image = Image.fromarray(load_hazy_image()).convert(mode)
    image.info["dpi"] = (300, 300)
    result = dehazer.dehaze(image)
    assert (result.mode, result.size, result.info["dpi"]) == (mode, image.size, (300, 300))
    assert compute_psnr(result.convert("RGB"), dehazer.dehaze(np.asarray(image.convert("RGB")))) > 38
    assert dehazer.dehaze(image, strength=0).tobytes() == image.tobytes()


def test_16_bit_palette_and_bilevel_modes_are_supported(dehazer):
    pixels_16_bit = convert_dtype(convert_channels(load_hazy_image(), 1), np.uint16)[..., 0]
    assert np.array_equal(dehazer.dehaze(Image.fromarray(pixels_16_bit)), dehazer.dehaze(pixels_16_bit))
    palette = Image.fromarray(load_hazy_image()).convert("P")
    palette.info["transparency"] = palette.getpixel((0, 0))
    assert np.array_equal(dehazer.dehaze(palette), dehazer.dehaze(np.asarray(palette.convert("RGBA"))))
    bilevel = Image.fromarray(load_hazy_image()).convert("1")
    assert dehazer.dehaze(bilevel) == bilevel


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(dehazer, orientation):
    image, exif = Image.fromarray(load_hazy_image()), Image.Exif()
    exif[274] = orientation
    image.info["exif"] = exif.tobytes()
    expected = dehazer.dehaze(ImageOps.exif_transpose(image))
    assert np.array_equal(ImageOps.exif_transpose(dehazer.dehaze(image)), expected)
