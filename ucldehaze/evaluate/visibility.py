"""The paper's metrics against the hazy input. Each takes two uint8 RGB arrays, and returns None if undefined."""

import cv2
import numpy as np

MIN_VISIBLE_CONTRAST = 0.05


def contrast_gain(result: np.ndarray, hazy: np.ndarray, radius: int = 2) -> float:
    """Return the increase in mean local contrast: variance over mean of the gray values in a square window."""

    def compute_contrast(image: np.ndarray) -> float:
        gray, window = _convert_to_gray(image), (2 * radius + 1,) * 2
        mean = cv2.blur(gray, window)
        return float(((cv2.blur(gray * gray, window) - mean * mean) / np.maximum(mean, 1e-6)).mean())

    return compute_contrast(result) - compute_contrast(hazy)


def new_edges(result: np.ndarray, hazy: np.ndarray) -> float | None:
    """Return e: the increase in the number of visible edge pixels, as a fraction of the input's."""
    output_values, input_values = (int(_detect_edges(image)[1].sum()) for image in (result, hazy))
    return (output_values - input_values) / input_values if input_values else None


def gradient_ratio(result: np.ndarray, hazy: np.ndarray) -> float | None:
    """Return r-bar: the geometric mean of the gradient ratio, on the result's visible edges where it is defined."""
    (output_values, is_visible), (input_values, _) = _detect_edges(result), _detect_edges(hazy)
    is_counted = is_visible & (input_values > 0)
    return (
        float(np.exp(np.log(output_values[is_counted] / input_values[is_counted]).mean())) if is_counted.any() else None
    )


def newly_saturated(result: np.ndarray, hazy: np.ndarray, margin: int = 0) -> float:
    """Return sigma: the fraction of pixels that became black or white, to within `margin` in every channel."""
    output_values, input_values = (
        cv2.inRange(image, (0,) * 3, (margin,) * 3) + cv2.inRange(image, (255 - margin,) * 3, (255,) * 3)
        for image in (result, hazy)
    )
    return float((output_values > input_values).mean())


def _detect_edges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient magnitude, and where the step to the right or down exceeds 5% of the brighter pixel."""
    gray = np.pad(_convert_to_gray(image), ((0, 1), (0, 1)), mode="edge")
    center, neighbors = gray[:-1, :-1], np.stack([gray[:-1, 1:], gray[1:, :-1]])
    steps = np.abs(neighbors - center)
    return np.hypot(*steps), (steps > MIN_VISIBLE_CONTRAST * np.maximum(neighbors, center)).any(0)


def _convert_to_gray(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float64)
