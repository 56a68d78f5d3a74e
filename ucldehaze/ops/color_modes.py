"""Palette and CMYK images, which are dehazed as grayscale or RGB."""

import numpy as np
from PIL import Image


def expand_palette(image: Image.Image) -> Image.Image:
    """Convert a palette or a transparent color key to explicit channels, since dehazing changes the colors."""
    if image.mode in ("P", "PA") or (image.mode in ("L", "RGB") and image.has_transparency_data):
        return image.convert("LA" if image.mode == "L" else "RGBA" if image.has_transparency_data else "RGB")
    return image


def convert_cmyk_to_rgb(cmyk: np.ndarray) -> np.ndarray:
    """Approximate (H, W, 4) uint8 `cmyk` in RGB, without an ICC profile."""
    return np.asarray(Image.frombytes("CMYK", cmyk.shape[1::-1], cmyk.tobytes()).convert("RGB"))


def apply_rgb_delta_to_cmyk(cmyk: np.ndarray, input_rgb: np.ndarray, output_rgb: np.ndarray) -> np.ndarray:
    """Return `cmyk` with C, M and Y changed by the equivalent of `output_rgb - input_rgb`. K is unchanged."""
    result = cmyk.copy()
    for row, input_row, output_row in zip(result, input_rgb, output_rgb, strict=True):
        reflectance = np.maximum(1 - row[:, 3:] / 255, 0.1)
        row[:, :3] = np.rint(row[:, :3] + (input_row.astype(np.int16) - output_row) / reflectance).clip(0, 255)
    return result
