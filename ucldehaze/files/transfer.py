"""Conversion between an image's own encoding (linear, or a partial value range) and full-range display encoding."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ucldehaze.errors import DehazeError
from ucldehaze.files.decoded_image import DecodedImage, ValueRange
from ucldehaze.files.icc import estimate_profile_gamma
from ucldehaze.ops.dtypes import get_max_value, quantize_to_dtype

MAX_LINEAR_GAMMA = 1.5  # every display encoding is above this
GUESSED_WHITE_LEVELS, SUGGESTED_WHITE_LEVEL = (255, 1023, 4095), 16383  # a real 16-bit image can be as dark as 14 bits
SRGB_THRESHOLD, SRGB_SLOPE, SRGB_OFFSET, SRGB_EXPONENT = 0.0031308, 12.92, 0.055, 2.4


def resolve_value_range(
    image: DecodedImage, input_range: tuple[float, float] | None = None, series_max_value: int | None = None
) -> DecodedImage:
    """Set `value_range` from `input_range`, else from the file, else by a guess.

    The guess uses the image's largest value, or `series_max_value` so that a series gets one range.
    """

    def build_range(minimum: float, maximum: float) -> ValueRange:
        return ValueRange((minimum,) * image.color_count, (maximum,) * image.color_count)

    if input_range:
        if image.is_cmyk or (image.pixels.dtype.kind != "f" and input_range[0] >= get_max_value(image.pixels.dtype)):
            kind = "CMYK" if image.is_cmyk else image.pixels.dtype
            raise DehazeError(f"input_range={tuple(input_range)} does not apply to its {kind} values")
        gamma = 1.0 if _is_reflectance_range(image, *input_range) else image.gamma
        return replace(image, value_range=build_range(*input_range)._replace(origin="option"), gamma=gamma)
    if image.white_level and not image.value_range:
        return replace(image, value_range=build_range(0, image.white_level))
    if not has_unstated_range(image):
        return image
    max_value = series_max_value or get_max_pixel_value(image)
    if not 0 < max_value <= SUGGESTED_WHITE_LEVEL:
        return image
    white_level = next((level for level in GUESSED_WHITE_LEVELS if max_value <= level), SUGGESTED_WHITE_LEVEL)
    finding, option = f"its values fit {white_level.bit_length()} bits", f"input_range=(0, {white_level})"
    if white_level == SUGGESTED_WHITE_LEVEL:
        return image.add_warning(f"{finding}: if that is the camera's range, pass {option}")
    warning = f"{finding}, and were dehazed in that range without rescaling: state it with {option}"
    return image.add_warning(warning, value_range=build_range(0, white_level)._replace(origin="guess"))


def has_unstated_range(image: DecodedImage) -> bool:
    """Return whether `image` is plain 16-bit data, in which machine cameras store fewer bits without saying so."""
    is_16_bit = image.pixels.dtype == np.uint16 and image.bit_depth == 16
    return is_16_bit and not (image.white_level or image.value_range or is_linear(image))


def get_max_pixel_value(image: DecodedImage) -> int:
    """Return the largest color value, excluding no-data."""
    colors = image.pixels[..., : image.color_count]
    return int(colors.max() if image.valid_mask is None else colors.max(initial=0, where=image.valid_mask[..., None]))


def is_linear(image: DecodedImage) -> bool:
    """Return whether the values of `image` are about proportional to light."""
    return _get_gamma(image) < MAX_LINEAR_GAMMA


def encode_for_display(image: DecodedImage) -> DecodedImage:
    """Return `image` at the full range of its dtype, with an sRGB-like transfer curve, as the model expects."""
    if not is_linear(image):
        return scale_to_full_range(image)
    gamma = _get_gamma(image)
    dtype = np.dtype(np.float32 if image.pixels.dtype.kind == "f" else np.uint16)
    colors = _map_colors(image, lambda values: _encode_srgb(np.maximum(values, 0) ** gamma), dtype)
    alpha = image.pixels[..., image.color_count :] * (get_max_value(dtype) / get_max_value(image.pixels.dtype))
    pixels = np.dstack([colors, quantize_to_dtype(alpha, dtype)])
    return replace(
        image, pixels=pixels, white_level=None, value_range=None, gamma=None, icc=None, bit_depth=8 * dtype.itemsize
    )


def scale_to_full_range(image: DecodedImage) -> DecodedImage:
    """Map `value_range` to the full range of the dtype."""
    if not image.value_range:
        return image
    dtype, alpha = image.pixels.dtype, image.pixels[..., image.color_count :]
    if dtype.kind != "f" and set(_get_limits(image)) == {(0, get_max_value(dtype))}:
        return replace(image, white_level=None, value_range=None)
    white_level = max(image.value_range.maxima)
    if alpha.size and dtype.kind != "f" and alpha.max() <= white_level:  # the alpha has the reduced range too
        alpha = quantize_to_dtype(alpha * (get_max_value(dtype) / white_level), dtype)
    pixels = np.dstack([_map_colors(image, lambda values: values, dtype), alpha])
    return replace(image, pixels=pixels, white_level=None, value_range=None)


def restore_source_encoding(image: DecodedImage, display_input: np.ndarray, display_output: np.ndarray) -> np.ndarray:
    """Return the pixels of `image` in its own encoding, changed as `display_input` was to `display_output`."""
    if display_input is image.pixels and image.pixels.dtype.kind != "f":  # neither converted nor clamped
        return display_output
    pixels = display_output
    if display_input is not image.pixels:
        pixels, dtype = image.pixels.copy(), image.pixels.dtype
        for index, (minimum, maximum) in enumerate(_get_limits(image)):
            output = display_output[..., index]
            values = output if dtype.kind == "f" else np.linspace(0, 1, int(get_max_value(output.dtype)) + 1)
            values = _decode_srgb(values) ** (1 / _get_gamma(image)) if is_linear(image) else values
            values = quantize_to_dtype(minimum + (maximum - minimum) * values, dtype)
            # The round trip is lossy, so values that did not change are not converted.
            is_changed = output != display_input[..., index]
            np.copyto(pixels[..., index], values if dtype.kind == "f" else values[output], where=is_changed)
    if image.pixels.dtype.kind == "f" or (image.value_range and image.value_range.origin != "option"):
        for index, (minimum, maximum) in enumerate(_get_limits(image)):  # the clamp must not lose values out of range
            source = image.pixels[..., index]
            np.copyto(pixels[..., index], source, where=(source < minimum) | (source > maximum))
    return pixels


def _is_reflectance_range(image: DecodedImage, minimum: float, maximum: float) -> bool:
    """In a georeferenced raster, a range that is not a bit depth, such as 0 to 10000, is a radiometric calibration."""
    is_bit_depth = minimum == 0 and (maximum + 1) % 1 == 0 and int(maximum + 1).bit_count() == 1
    return image.is_georeferenced and image.pixels.dtype != np.uint8 and not (is_bit_depth or image.icc)


def _get_limits(image: DecodedImage) -> list[tuple[float, float]]:
    if image.value_range:
        return list(zip(image.value_range.minima, image.value_range.maxima, strict=True))
    return [(0, get_max_value(image.pixels.dtype))] * image.color_count


def _map_colors(image: DecodedImage, function: Callable[[np.ndarray], np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Normalize the color channels to [0, 1] and apply `function`; for integers, through a lookup table."""
    colors = np.empty((*image.pixels.shape[:2], image.color_count), dtype)
    for index, (minimum, maximum) in enumerate(_get_limits(image)):
        channel = image.pixels[..., index]
        is_float = channel.dtype.kind == "f"
        values = channel.astype(np.float32) if is_float else np.arange(get_max_value(channel.dtype) + 1)
        values = (values - minimum) / (maximum - minimum)
        values = values.clip(0, 1) if image.value_range else values
        values = quantize_to_dtype(get_max_value(dtype) * function(values), dtype)
        colors[..., index] = values if is_float else values[channel]
    return colors


def _encode_srgb(light: np.ndarray) -> np.ndarray:
    curved = (1 + SRGB_OFFSET) * light ** (1 / SRGB_EXPONENT) - SRGB_OFFSET
    return np.where(light < SRGB_THRESHOLD, SRGB_SLOPE * light, curved)


def _decode_srgb(values: np.ndarray) -> np.ndarray:
    curved = ((values + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_EXPONENT
    return np.where(values < SRGB_THRESHOLD * SRGB_SLOPE, values / SRGB_SLOPE, curved)


def _get_gamma(image: DecodedImage) -> float:
    """An unreadable profile is treated as sRGB."""
    return image.gamma or (image.icc and not image.is_cmyk and estimate_profile_gamma(image.icc)) or SRGB_EXPONENT
