"""The natural scene statistics that NIQE and BRISQUE share (Mittal et al. 2012)."""

import cv2
import numpy as np

from ucldehaze.errors import require_extra

with require_extra("eval"):
    from scipy.special import gamma

SHAPES = np.arange(0.2, 10, 0.001)
MOMENT_RATIOS = gamma(2 / SHAPES) ** 2 / (gamma(1 / SHAPES) * gamma(3 / SHAPES))


def normalize_contrast(gray: np.ndarray, max_value: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean-subtracted, contrast-normalized values of `gray` in [0, `max_value`], and the local deviation."""

    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)

    mean = compute_local_mean(gray)
    deviation = np.sqrt(np.abs(compute_local_mean(gray * gray) - mean * mean))
    return (gray - mean) / (deviation + max_value / 255), deviation


def fit_asymmetric_gaussian(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a generalized Gaussian to each row by its moments. Return its shape, and its left and right scales."""
    squares = samples * samples
    left, right = (np.sqrt((squares * side).sum(1) / side.sum(1)) for side in (samples < 0, samples > 0))
    skew = left / right
    ratio = np.abs(samples).mean(1) ** 2 / squares.mean(1) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = np.interp(ratio, MOMENT_RATIOS, SHAPES)
    return shape, left * compute_scale_per_deviation(shape), right * compute_scale_per_deviation(shape)


def compute_scale_per_deviation(shape: np.ndarray) -> np.ndarray:
    """Return the scale of a generalized Gaussian of `shape` whose standard deviation is 1."""
    return np.sqrt(gamma(1 / shape) / gamma(3 / shape))


def compute_distribution_mean(shape: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the mean of an asymmetric generalized Gaussian."""
    return (right - left) * gamma(2 / shape) / gamma(1 / shape)
