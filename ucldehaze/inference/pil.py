"""Conversion between PIL images and grayscale or RGB arrays in display orientation."""

import numpy as np
from PIL import ExifTags, Image

from ucldehaze.errors import DehazeError
from ucldehaze.inference.validation import validate_mask
from ucldehaze.ops.color_modes import apply_rgb_delta_to_cmyk, convert_cmyk_to_rgb, expand_palette
from ucldehaze.ops.orientation import apply_exif_orientation, invert_exif_orientation

SUPPORTED_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "I;16L", "I;16B", "F", "CMYK")
INTERMEDIATE_MODES = {"1": "L", "YCbCr": "RGB", "HSV": "RGB", "LAB": "RGB", "RGBX": "RGB", "RGBa": "RGBA", "La": "LA"}
STRIP_PIXEL_COUNT = 1 << 18


def convert_to_array(image: Image.Image, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the pixels of `image`, and `mask`, both with the EXIF orientation applied."""
    converted, orientation = _convert_to_supported_mode(image), _get_orientation(image)
    if converted.mode not in SUPPORTED_MODES:
        raise DehazeError(f"PIL mode {image.mode} has no defined range: convert the image to 'I;16', 'L' or 'RGB'")
    stored_pixels = _copy_pixels(converted)
    validate_mask(mask, stored_pixels.shape[:2])
    pixels = apply_exif_orientation(stored_pixels, orientation)
    mask = None if mask is None else apply_exif_orientation(mask, orientation)
    return convert_cmyk_to_rgb(pixels) if converted.mode == "CMYK" else pixels, mask


def rebuild_image(
    image: Image.Image, input_pixels: np.ndarray, output_pixels: np.ndarray, mask: np.ndarray | None
) -> Image.Image:
    """Return `image` with `output_pixels` for its `input_pixels`, in its own mode if that can represent them."""
    if image.mode == "1":  # a bilevel image contains no haze
        return image.copy()
    mode, orientation = _convert_to_supported_mode(image.crop((0, 0, 1, 1))).mode, _get_orientation(image)
    pixels = invert_exif_orientation(output_pixels, orientation)
    if mode == "CMYK":
        pixels = apply_rgb_delta_to_cmyk(np.asarray(image), invert_exif_orientation(input_pixels, orientation), pixels)
    pixels = np.ascontiguousarray(pixels, ">u2" if mode == "I;16B" else None)
    result = Image.frombytes(mode, image.size, pixels.data)
    if image.mode in INTERMEDIATE_MODES:
        result = result.convert(image.mode)
        if mask is not None:  # the round trip through the intermediate mode is lossy
            result = Image.composite(result, image, Image.fromarray(mask))
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result


def _copy_pixels(image: Image.Image) -> np.ndarray:
    """Copy in strips, since PIL exports a whole image through two further copies."""
    sample, row_count = np.asarray(image.crop((0, 0, 1, 1))), 1 + STRIP_PIXEL_COUNT // (image.width + 1)
    pixels = np.empty((image.height, image.width, *sample.shape[2:]), sample.dtype.newbyteorder("="))
    for top in range(0, image.height if image.width else 0, row_count):
        bottom = min(top + row_count, image.height)
        pixels[top:bottom] = np.asarray(image.crop((0, top, image.width, bottom)))
    return pixels


def _convert_to_supported_mode(image: Image.Image) -> Image.Image:
    return image.convert(INTERMEDIATE_MODES[image.mode]) if image.mode in INTERMEDIATE_MODES else expand_palette(image)


def _get_orientation(image: Image.Image) -> int | None:
    image.load()  # loading a TIFF applies and resets its orientation
    return image.getexif().get(ExifTags.Base.Orientation)
