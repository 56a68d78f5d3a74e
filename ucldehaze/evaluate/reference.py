"""Full-reference metrics. Each takes two uint8 RGB arrays of one size."""

import numpy as np

from ucldehaze.errors import require_extra
from ucldehaze.evaluate.psnr import psnr

with require_extra("eval"):
    from skimage.color import deltaE_ciede2000, rgb2lab
    from skimage.metrics import structural_similarity

__all__ = ["ciede2000", "psnr", "ssim"]

SSIM_WINDOW = 11
STRIP_ROW_COUNT = 128


def ssim(result: np.ndarray, clear: np.ndarray) -> float | None:
    """Return SSIM (Wang et al. 2004) with a Gaussian window, averaged over RGB, or None if the window does not fit."""
    if min(result.shape[:2]) < SSIM_WINDOW:
        return None
    return float(
        structural_similarity(
            result, clear, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
        )
    )


def ciede2000(result: np.ndarray, clear: np.ndarray) -> float:
    """Return the mean color difference of the pixels, interpreted as sRGB."""
    # In strips, since the formula keeps dozens of temporary arrays.
    strips = (slice(top, top + STRIP_ROW_COUNT) for top in range(0, len(result), STRIP_ROW_COUNT))
    labs = ([rgb2lab(image[strip] / np.float32(255)) for image in (clear, result)] for strip in strips)
    return sum(float(deltaE_ciede2000(*pair).sum()) for pair in labs) / result[..., 0].size
