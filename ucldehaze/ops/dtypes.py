"""The value range and the channel layout of pixel arrays."""

import numpy as np


def get_max_value(dtype: np.dtype) -> float:
    """Return the pixel value of white: 1 for floats, else the maximum of the integer `dtype`."""
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max


def count_color_channels(channel_count: int) -> int:
    """Return 3 for RGB and 1 for grayscale. A remaining channel is alpha."""
    return 3 if channel_count >= 3 else 1


def quantize_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert float `values`, already on the scale of `dtype`, to `dtype`. Integers are rounded and clipped."""
    return (values if dtype.kind == "f" else np.rint(values).clip(0, get_max_value(dtype))).astype(dtype, copy=False)
