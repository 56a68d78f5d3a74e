"""Helpers for square float32 images and maps."""

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.ops.resample import INPUT_SIZE

TARGET_SIZE = INPUT_SIZE // 2  # the losses gain little from larger targets
Y_GRID, X_GRID = np.mgrid[:MAP_SIZE, :MAP_SIZE].astype(np.float32) / (MAP_SIZE - 1)
WARMTH_AXIS = np.array([0.7, 0.05, -1])  # the RGB direction from cool to warm light


def resize_square(image: np.ndarray, size: int) -> np.ndarray:
    """Resize `image` to `size` x `size`."""
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA if size < len(image) else cv2.INTER_LINEAR)


def expand_to_rgb(gray: np.ndarray) -> np.ndarray:
    """Repeat `gray` in three channels, because NumPy broadcasts very slowly along a last axis of size 3."""
    return cv2.merge([gray] * 3)


def blend_images(background: np.ndarray, foreground: np.ndarray | float, opacity: np.ndarray) -> np.ndarray:
    """Composite `foreground` over RGB `background` with the single-channel `opacity`."""
    return background + expand_to_rgb(opacity) * (foreground - background)


def scale_channels(image: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply each channel of RGB `image` by its entry of `factors`."""
    return cv2.transform(image, np.diag(factors))


def adjust_saturation(image: np.ndarray, factor: float) -> np.ndarray:
    """Multiply the chroma of RGB `image` by `factor`."""
    return cv2.transform(image, factor * np.eye(3) + (1 - factor) / 3)


def compute_luma(image: np.ndarray) -> np.ndarray:
    """Return the mean of the three channels."""
    return cv2.transform(image, np.full((1, 3), 1 / 3))


def compute_min_channel(image: np.ndarray) -> np.ndarray:
    """Return the minimum of the first three channels."""
    return np.minimum(np.minimum(image[..., 0], image[..., 1]), image[..., 2])


def apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur with a standard deviation of `sigma` pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def generate_glow(y: float, x: float, radius: float) -> np.ndarray:
    """Return the light scattered around a source, as a map with a peak of 1. Lengths are fractions of the size."""
    return 1 / (1 + ((Y_GRID - y) ** 2 + (X_GRID - x) ** 2) / radius**2)


def generate_value_noise(rng: Rng, grid_size: int, size: int = MAP_SIZE) -> np.ndarray:
    """Return smooth noise of about unit variance, interpolated from `grid_size` x `grid_size` values."""
    grid = rng.standard_normal((grid_size, grid_size), np.float32)
    return cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)


def apply_guided_filter(values: np.ndarray, guide: np.ndarray, window_size: int) -> np.ndarray:
    """Smooth `values` while preserving the edges of the grayscale `guide` (He et al. 2010)."""

    def average(array: np.ndarray) -> np.ndarray:
        return cv2.blur(array, (window_size, window_size))

    mean_guide, mean_value = average(guide), average(values)
    slope = (average(guide * values) - mean_guide * mean_value) / (average(guide * guide) - mean_guide**2 + 1e-3)
    return average(slope) * guide + average(mean_value - slope * mean_guide)
