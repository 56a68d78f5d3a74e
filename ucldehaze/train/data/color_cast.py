"""Distinguishes a dust storm's color cast, which should be reduced, from the glow of a sunset or lamps."""

import numpy as np

from ucldehaze.train.data.synthetic import maps

DUST_CAST_RETENTION = 0.43


def compute_cast_retention(image: np.ndarray) -> float:
    """Return the fraction of its chroma that hazy float RGB `image` should keep. Dust is warm, bright and uniform."""
    colors = maps.resize_square(image, 16).reshape(-1, 3)
    luma = colors.mean(1)
    min_warmth = np.sort((colors[:, 0] - colors[:, 2]) / (luma + 0.05))[len(luma) // 7]
    is_warm = np.interp(min_warmth, (0.08, 0.22), (0, 1))
    is_red = np.interp((colors[:, 0] - colors[:, 1]).mean() / (luma.mean() + 0.05), (0, 0.05), (0, 1))
    is_bright = np.interp(luma.mean(), (0.3, 0.4), (0, 1))
    is_uniform = np.interp(luma.std(), (0.15, 0.21), (1, 0))
    return float(1 - is_warm * is_red * is_bright * is_uniform * (1 - DUST_CAST_RETENTION))
