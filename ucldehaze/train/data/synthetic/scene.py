"""Clear images with a synthetic depth map."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.lighting import augment_lighting
from ucldehaze.train.data.synthetic.maps import WARMTH_AXIS, X_GRID, Y_GRID


class Scene(NamedTuple):
    """The layers from which haze is rendered."""

    rgb: np.ndarray  # (VIEW, VIEW, 3) in [0, 1]
    sky: np.ndarray  # (VIEW, VIEW): 1 is sky
    depth: np.ndarray  # (VIEW, VIEW): 0 is the nearest point and 1 the farthest


def estimate_sky_mask(rgb: np.ndarray) -> np.ndarray:
    """Return a uint8 sky mask of uint8 `rgb`: the smooth, bright, cool regions that touch the top edge."""
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    roughness = cv2.blur(np.abs(gray - maps.apply_gaussian_blur(gray, 1.2)), (3, 3))
    red, blue = rgb[..., 0].astype(np.int16), rgb[..., 2]
    likely = (blue > 130) & (blue > red - 10)
    _, regions = cv2.connectedComponents((likely & (roughness < 1.6)).astype(np.uint8))
    top = np.isin(regions, regions[:3][regions[:3] > 0]).astype(np.uint8)
    closed = cv2.morphologyEx(top, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    return cv2.dilate(closed, np.ones((5, 5), np.uint8)) * likely * np.uint8(255)


def has_distant_haze(source: np.ndarray) -> bool:
    """Return whether over 6% of `source` (uint8 RGB and sky mask) is bluish, textured land without dark pixels."""
    small = maps.resize_square(source, maps.TARGET_SIZE)
    veiled = cv2.erode(maps.compute_min_channel(small), np.ones((9, 9), np.uint8)) > 70
    bluish = small[..., 2].astype(np.int16) - small[..., 0] > 14
    gray = small[..., 1].astype(np.float32)
    textured = cv2.medianBlur(np.abs(gray - maps.apply_gaussian_blur(gray, 1.5)), 5) > 1.8
    return bool((veiled & bluish & textured & (small[..., 3] < 128)).mean() > 0.06)


def generate_scene(source: np.ndarray, rng: Rng, *, dusk: bool = True) -> Scene:
    """Relight (INPUT_SIZE, INPUT_SIZE, 4) uint8 `source`, whose last channel is a sky mask, and give it a depth."""
    sky = source[..., 3] / np.float32(255)
    rgb = augment_lighting(cv2.cvtColor(source, cv2.COLOR_RGBA2RGB), sky, rng, dusk=dusk)
    return Scene(rgb, sky, generate_depth(rgb, sky, rng))


def composite_scenes(near: Scene, far: Scene, rng: Rng) -> Scene:
    """Place part of `near` in front of `far`, for the depth discontinuities that real images have."""
    if near.sky.mean() > 0.12 and rng.random() < 0.7:
        drop = int(rng.uniform(0.1, 0.5) * INPUT_SIZE)
        near = Scene(*(np.roll(layer, drop, 0) for layer in near))
        opacity_mask = cv2.erode(1 - near.sky, np.ones((3, 3), np.uint8))
        opacity_mask[:drop] = 0
    else:
        rotation = sample_rotation(rng)
        opacity_mask = rotate_layer(generate_silhouette(rng) * (1 - near.sky), rotation)
        near = Scene(*(rotate_layer(layer, rotation) for layer in near))
    gap = rng.uniform(0.25, 0.85)
    depth = gap + (1 - gap) * far.depth
    depth += opacity_mask * (near.depth * (gap * rng.uniform(0, 0.6)) - depth)
    return Scene(
        maps.blend_images(far.rgb, relight_foreground(near.rgb, rng), opacity_mask), far.sky * (1 - opacity_mask), depth
    )


def sample_rotation(rng: Rng) -> int:
    """Return a number of 90-degree rotations, mostly 0. The others move foliage to the top or to one side."""
    return int(rng.choice(4, p=[0.65, 0.1, 0.15, 0.1]))


def rotate_layer(layer: np.ndarray, rotation: int) -> np.ndarray:
    """Rotate `layer` by `rotation` times 90 degrees."""
    return np.ascontiguousarray(np.rot90(layer, rotation))


def relight_foreground(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Darken `rgb`, or make it as bright as the haze so that only chroma separates them."""
    if rng.random() < 0.65:
        return rgb * min(1, rng.uniform(0.2, 1.6))
    color = np.maximum(1 + rng.uniform(-0.15, 0.7) * WARMTH_AXIS + rng.normal(0, 0.18, 3), 0.1)
    lit = cv2.pow(maps.adjust_saturation(rgb, 0.4).clip(0, 1), rng.uniform(0.5, 1))
    return np.minimum(maps.scale_channels(lit, color * rng.uniform(0.35, 0.65) / (lit.mean() + 0.02)), 1)


def generate_depth(rgb: np.ndarray, sky: np.ndarray, rng: Rng) -> np.ndarray:
    """Return a depth map in [0, 1]: a ground plane, plus terms for paleness, for color and for noise."""
    small = maps.resize_square(rgb, MAP_SIZE)
    horizon = min(0.8, 1.2 * float(sky.mean()) + rng.uniform(0, 0.4))
    ground = np.minimum((1 - Y_GRID) / (1 - horizon), 1) ** rng.uniform(0.8, 2.4)
    street = 1 - rng.uniform(0, 1) * np.abs(X_GRID - rng.uniform(0.2, 0.8))
    paleness = cv2.blur(cv2.erode(maps.compute_min_channel(small), np.ones((5, 5), np.uint8)), (5, 5))
    regions = cv2.transform(cv2.medianBlur(small, 5), rng.normal(0, 0.2, (1, 3)))
    noise_values = rng.uniform(0.02, 0.12) * maps.generate_value_noise(rng, int(rng.integers(3, 8)))
    field = maps.apply_guided_filter(
        ground * street + rng.uniform(0, 0.5) * paleness + regions + noise_values, maps.compute_luma(small), 9
    )
    low, high = np.sort(field.ravel())[[40, -40]]
    return maps.resize_square(np.clip((field - low) / (high - low + 1e-3), 0, 1), INPUT_SIZE)


def generate_silhouette(rng: Rng) -> np.ndarray:
    """Return the mask of an irregular ridge or slope, sometimes with poles."""
    edge = (
        Y_GRID + rng.normal(0, 0.5) * (X_GRID - 0.5) + 0.1 * maps.generate_value_noise(rng, 4) - rng.uniform(0.45, 0.85)
    )
    ragged = maps.resize_square(edge, INPUT_SIZE) + rng.uniform(0, 0.35) ** 2 * maps.generate_value_noise(
        rng, int(rng.integers(12, 96)), INPUT_SIZE
    )
    opacity_mask = (ragged > 0).astype(np.float32)
    for _ in range(rng.choice([0, 0, 2, 6])):
        foot, lean, top = rng.integers(INPUT_SIZE), rng.normal(0, 25), rng.integers(INPUT_SIZE // 2)
        cv2.line(opacity_mask, (int(foot), INPUT_SIZE), (int(foot + lean), int(top)), (1,), int(rng.integers(1, 12)))
    return maps.apply_gaussian_blur(opacity_mask, 0.6)
