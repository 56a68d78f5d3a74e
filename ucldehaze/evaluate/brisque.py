"""BRISQUE (Mittal et al. 2012), with the features and the support vector regression model of OpenCV."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file

from ucldehaze.evaluate.scene_statistics import (
    compute_distribution_mean,
    compute_scale_per_deviation,
    fit_asymmetric_gaussian,
    normalize_contrast,
)

MODEL_PATH = Path(__file__).with_name("brisque.safetensors")
MIN_SIZE = 14  # one 7x7 window at half scale


def brisque(image: np.ndarray) -> float | None:
    """Return the score of uint8 RGB `image`, from 0 (best) to 100, or None if it is tiny or has no texture."""
    if min(image.shape[:2]) < MIN_SIZE:
        return None
    # In float32 like OpenCV, whose rounding noise in flat regions is part of what the model expects.
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) * np.float32(1 / 255)
    if not np.ptp(gray):
        return None
    half = cv2.resize(gray, (gray.shape[1] // 2, gray.shape[0] // 2), interpolation=cv2.INTER_CUBIC)
    with np.errstate(invalid="ignore", divide="ignore"):
        features = np.concatenate([*_compute_features(gray), *_compute_features(half)])
    if not np.isfinite(features).all():
        return None
    model = _load_model()
    minima, maxima = model["feature_range"]
    distances = np.square(model["support_vectors"] - (2 * (features - minima) / (maxima - minima) - 1)).sum(1)
    return float(np.clip(model["coefficients"] @ np.exp(-model["gamma"] * distances) - model["rho"][0], 0, 100))


def _compute_features(gray: np.ndarray) -> list[np.ndarray]:
    values = normalize_contrast(gray, 1)[0].astype(np.float64)
    shape, left, right = fit_asymmetric_gaussian(values.reshape(1, -1))
    features = [shape, (left**2 + right**2) / 2 / compute_scale_per_deviation(shape) ** 2]
    padded, (height, width) = np.pad(values, 1), values.shape
    for y, x in ((1, 2), (2, 1), (2, 2), (0, 2)):  # the neighbors to the right, below, and on both diagonals
        shape, left, right = fit_asymmetric_gaussian((values * padded[y : y + height, x : x + width]).reshape(1, -1))
        variances = [(scale / compute_scale_per_deviation(shape)) ** 2 for scale in (left, right)]
        features += [shape, compute_distribution_mean(shape, left, right), *variances]
    return features


@cache
def _load_model() -> dict[str, np.ndarray]:
    return load_file(MODEL_PATH)
