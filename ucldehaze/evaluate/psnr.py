"""The peak signal-to-noise ratio, which training needs without the `eval` extra."""

import cv2
import numpy as np

from ucldehaze.ops.dtypes import get_max_value

MAX_PSNR = 50.0


def psnr(result: np.ndarray, clear: np.ndarray, cap: float = MAX_PSNR) -> float:
    """Return dB over all channels, for the range of the dtype. `cap` keeps one exact match from dominating a mean."""
    return min(cv2.PSNR(result, clear, get_max_value(result.dtype)), cap)
