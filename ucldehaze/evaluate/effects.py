"""The gains and costs of dehazing a real image. Each metric can be gamed alone, so they count only together."""

from typing import NamedTuple

import cv2
import numpy as np

from ucldehaze.evaluate.visibility import newly_saturated

WINDOW_SIZE = (15, 15)


class _ImageStatistics(NamedTuple):
    dark_channel: float  # the mean of the dark channel
    contrast: float  # of lightness, at the scale of 1 to 6 pixels
    lightness: np.ndarray
    chroma: np.ndarray
    noise: np.ndarray


def effects(result: np.ndarray, hazy: np.ndarray) -> dict[str, float | None]:
    """Compute the metrics of two uint8 RGB arrays. The window sizes suit images of about 512 pixels."""
    output_stats, input_stats = _compute_statistics(result), _compute_statistics(hazy)
    is_bright = input_stats.lightness >= np.percentile(input_stats.lightness, 80)
    local_noise = cv2.blur(input_stats.noise, WINDOW_SIZE)
    is_flat = local_noise <= np.percentile(local_noise, 15)
    return {
        "veil_removed": _divide(input_stats.dark_channel - output_stats.dark_channel, input_stats.dark_channel),
        "contrast_x": _divide(output_stats.contrast, input_stats.contrast),
        "clipped_pct": 100 * newly_saturated(result, hazy, margin=3),
        "lightness_x": _divide(output_stats.lightness.mean(), input_stats.lightness.mean()),
        "cast_added": float((output_stats.chroma - input_stats.chroma)[is_bright].mean()),
        "sky_noise_x": _divide(output_stats.noise[is_flat].mean() + 0.05, input_stats.noise[is_flat].mean() + 0.05),
    }


def _compute_statistics(image: np.ndarray) -> _ImageStatistics:
    lab = cv2.cvtColor(image / np.float32(255), cv2.COLOR_RGB2Lab)
    lightness, a, b = cv2.split(lab)
    fine, coarse = (cv2.GaussianBlur(lightness, (0, 0), sigma) for sigma in (1, 6))
    dark_channel = cv2.erode(np.minimum.reduce(cv2.split(image)), np.ones(WINDOW_SIZE, np.uint8)).mean()
    noise = np.mean(cv2.split(cv2.absdiff(lab, cv2.GaussianBlur(lab, (0, 0), 2))), 0)
    return _ImageStatistics(
        float(dark_channel), float(cv2.absdiff(fine, coarse).mean()), lightness, np.hypot(a, b), noise
    )


def _divide(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator > 1e-4 else None
