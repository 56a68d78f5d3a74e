"""Lighting and weather augmentation. Most clear images show sunny days, while haze comes with overcast and dusk."""

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.maps import WARMTH_AXIS, Y_GRID


def augment_lighting(rgb: np.ndarray, sky: np.ndarray, rng: Rng, *, dusk: bool) -> np.ndarray:
    """Return uint8 `rgb` as floats, with a random tone curve and sometimes snow or another sky."""
    image, weather = _randomize_tone_curve(rgb, rng), rng.random()
    if rng.random() < 0.06:
        image = _add_snow(image, sky, rng)
    if weather < 0.3:
        land = _darken_midtones(maps.adjust_saturation(image, rng.uniform(0.5, 1)), rng.uniform(0.65, 1))
        image = _replace_sky(_generate_overcast_sky(rng), land, sky * rng.uniform(0.7, 1))
    elif dusk and weather < 0.45 and sky.mean() > 0.05:
        land = maps.adjust_saturation(cv2.pow(image, rng.uniform(1, 1.6)), rng.uniform(0.5, 1))
        land = maps.scale_channels(land, rng.uniform(0.25, 0.7) * (1 + rng.normal(0.04, 0.1) * WARMTH_AXIS))
        image = _replace_sky(_generate_dusk_sky(rng), land, sky)
    # Cameras expose the brightest object to white, so its value under haze is a cue for the airlight.
    brightest = np.partition(image.ravel(), -60)[-60]
    gain = rng.uniform(0.85, 1) if rng.random() < 0.1 else min(1.3, rng.uniform(1, 1.06) / max(brightest, 0.1))
    return np.minimum(image * np.float32(gain), 1)


def convert_to_night(image: np.ndarray, rng: Rng, *, has_glow: bool) -> np.ndarray:
    """Darken `image` and add lamps, which have wide halos if `has_glow`."""
    size_px, tint = len(image), np.maximum(1 + rng.normal(0.1, 0.4) * WARMTH_AXIS, 0.1)
    lamps, halos = np.zeros_like(image), np.zeros((*Y_GRID.shape, 3), np.float32)
    for _ in range(rng.choice([0, 1, 2, 4, 9])):
        row, column, size = rng.uniform(0.1, 0.75), rng.random(), rng.uniform(0.06, 0.16) ** 2
        color = tint if rng.random() < 0.7 else rng.uniform(0.1, 1.3, 3)
        cv2.circle(lamps, (int(column * size_px), int(row * size_px)), int(size * size_px), (2 * color).tolist(), -1)
        radius = size * (rng.uniform(2, 10) if has_glow else 0.7)
        halos += maps.scale_channels(
            maps.expand_to_rgb(maps.generate_glow(row, column, radius)), rng.uniform(0.2, 1.1) * color
        )
    dark = maps.scale_channels(cv2.pow(image, rng.uniform(1, 1.7)), rng.uniform(0.12, 0.7) * tint)
    light = 1 - cv2.exp(-maps.resize_square(halos, size_px))
    night = np.minimum(dark + light * (1 - dark) + cv2.blur(lamps, (3, 3)), 1)
    if has_glow:  # at night haze is lit by the lamps alone, so away from them it may be black
        black = min(rng.uniform(0, 1.3) * float(np.quantile(night[::4, ::4, 1], 0.05)), 0.4)
        night = np.maximum(night - black, 0) / (1 - black)
    return night


def _darken_midtones(image: np.ndarray, light: float) -> np.ndarray:
    """Multiply `image` by `light`, except in the highlights."""
    return image * (light + (1 - light) * np.square(np.square(image)))


def _randomize_tone_curve(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    # Haze that is already in the image would teach the model to undercorrect.
    veil = np.partition(maps.compute_min_channel(rgb[::2, ::2]).ravel(), 80)[80] / 255
    black = np.clip(veil - rng.uniform(0, 0.06), -0.04, 0.2)
    values = np.clip((np.linspace(0, 1, 256) - black) / (1 - black), 0, 1) ** rng.uniform(0.85, 1.3)
    table = np.clip(values[:, None, None] * rng.normal(1, 0.02, 3), 0, 1)
    return cv2.LUT(rgb, table.astype(np.float32))


def _add_snow(image: np.ndarray, sky: np.ndarray, rng: Rng) -> np.ndarray:
    gray = maps.compute_luma(image)
    cover_score = gray + maps.resize_square(
        rng.uniform(0.3, 1.2) * (Y_GRID - 0.5) + 0.08 * maps.generate_value_noise(rng, 6), INPUT_SIZE
    )
    opacity_mask = np.clip(12 * (cover_score - rng.uniform(0.15, 0.5)), 0, 1) * (1 - sky)
    snow = np.minimum(rng.uniform(0.72, 0.95) + rng.uniform(0.05, 0.35) * (gray - 0.4), 1)
    return maps.blend_images(
        image, maps.scale_channels(maps.expand_to_rgb(snow), 1 - rng.uniform(0, 0.06) * (WARMTH_AXIS + 1)), opacity_mask
    )


def _generate_overcast_sky(rng: Rng) -> np.ndarray:
    shade = rng.uniform(0.72, 1.02) + 0.03 * maps.generate_value_noise(rng, 3) + rng.uniform(0, 0.3) * (0.2 - Y_GRID)
    return maps.scale_channels(maps.expand_to_rgb(shade), rng.normal(1, 0.008, 3) + rng.normal(0, 0.035) * WARMTH_AXIS)


def _generate_dusk_sky(rng: Rng) -> np.ndarray:
    """Return a gradient from cool at the top to warm at the horizon, with a glow around the sun."""
    sky = maps.expand_to_rgb(
        rng.uniform(0.6, 0.95) - rng.uniform(0, 0.6) * Y_GRID + 0.02 * maps.generate_value_noise(rng, 4)
    )
    sky += maps.scale_channels(
        maps.expand_to_rgb(np.minimum(Y_GRID, 0.5) - rng.uniform(-0.1, 0.3)), rng.uniform(0, 0.5) * WARMTH_AXIS
    )
    glow = rng.uniform(0, 0.5) * maps.generate_glow(
        rng.uniform(0.1, 0.4), rng.uniform(-0.3, 1.3), rng.uniform(0.05, 0.3)
    )
    return sky + maps.scale_channels(maps.expand_to_rgb(glow), 0.8 + 0.4 * WARMTH_AXIS)


def _replace_sky(new_sky: np.ndarray, land: np.ndarray, sky: np.ndarray) -> np.ndarray:
    return maps.blend_images(land, maps.resize_square(np.clip(new_sky, 0, 1), INPUT_SIZE), sky)
