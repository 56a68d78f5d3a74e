"""Synthetic training pairs of a random kind, with camera degradation and overlays."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.train.data.synthetic import haze, maps
from ucldehaze.train.data.synthetic.camera import add_camera_degradation, augment_image
from ucldehaze.train.data.synthetic.drawings import generate_drawing
from ucldehaze.train.data.synthetic.haze import Pair
from ucldehaze.train.data.synthetic.maps import TARGET_SIZE
from ucldehaze.train.data.synthetic.night import add_night_haze, generate_night_scene
from ucldehaze.train.data.synthetic.overlays import generate_foreground, generate_overlay
from ucldehaze.train.data.synthetic.scene import composite_scenes, generate_scene, has_distant_haze
from ucldehaze.train.data.synthetic.surfaces import generate_surface

KIND_PROBABILITIES = {"clear": 0.12, "drawing": 0.02, "surface": 0.05, "thin": 0.4, "distance": 0.16, "fog": 0.25}
HAZE_FUNCTIONS = {"thin": haze.add_thin_haze, "distance": haze.add_aerial_perspective, "fog": haze.add_fog}
FOREGROUND_PROBABILITIES = {"thin": 0, "distance": 0.75, "fog": 0.45}
CLEAR_NIGHT_PROBABILITY = 0.3  # otherwise the synthetic lamps themselves would indicate haze
CLEAR_TRANSMISSION = 1.03  # above 1, for a margin within which a clear image is unchanged


def generate_pair(sample_clear: Callable[[], np.ndarray], rng: Rng, night_fraction: float = 0.0) -> Pair:
    """Return a random pair. `sample_clear` returns (INPUT_SIZE, INPUT_SIZE, 4) uint8 RGB images with a sky mask."""
    is_night = night_fraction and rng.random() < night_fraction
    pair = (_generate_night_pair if is_night else _generate_day_pair)(sample_clear, rng)
    if rng.random() < 0.35:
        overlay = generate_overlay(rng)
        pair = Pair(overlay.composite(pair.image), overlay.composite(pair.target), pair.transmission)
    if rng.random() < 0.03:
        pair = Pair(maps.adjust_saturation(pair.image, 0), maps.adjust_saturation(pair.target, 0), pair.transmission)
    return pair


def _generate_day_pair(sample_clear: Callable[[], np.ndarray], rng: Rng) -> Pair:
    kind = str(rng.choice(list(KIND_PROBABILITIES), p=list(KIND_PROBABILITIES.values())))
    source = _sample_haze_free_image(sample_clear, rng) if kind in ("clear", "thin") else sample_clear()
    if kind not in HAZE_FUNCTIONS:
        return _build_identity_pair(_generate_clear_image(kind, source, sample_clear, rng))
    scene = generate_scene(source, rng, dusk=kind != "fog")  # fog dims the scene itself
    if rng.random() < FOREGROUND_PROBABILITIES[kind]:
        scene = composite_scenes(generate_scene(sample_clear(), rng), scene, rng)
    pair = HAZE_FUNCTIONS[kind](scene, rng)
    return pair._replace(image=add_camera_degradation(pair.image, rng))


def _generate_night_pair(sample_clear: Callable[[], np.ndarray], rng: Rng) -> Pair:
    scene = generate_night_scene(sample_clear, rng)
    if rng.random() < CLEAR_NIGHT_PROBABILITY:
        return _build_identity_pair(add_camera_degradation(np.minimum(scene.rgb, 1), rng))
    pair = add_night_haze(scene, rng)
    return pair._replace(image=add_camera_degradation(pair.image, rng))


def _build_identity_pair(image: np.ndarray) -> Pair:
    transmission = np.full((TARGET_SIZE, TARGET_SIZE), CLEAR_TRANSMISSION, np.float32)
    return Pair(image, maps.resize_square(image, TARGET_SIZE), transmission)


def _sample_haze_free_image(sample_clear: Callable[[], np.ndarray], rng: Rng) -> np.ndarray:
    """Sample a clear image, rejecting most of those with distant haze."""
    source = sample_clear()
    while has_distant_haze(source) and rng.random() < 0.8:
        source = sample_clear()
    return source


def _generate_clear_image(
    kind: str, source: np.ndarray, sample_clear: Callable[[], np.ndarray], rng: Rng
) -> np.ndarray:
    rgb = cv2.cvtColor(source, cv2.COLOR_RGBA2RGB)
    if kind == "drawing":
        return add_camera_degradation(generate_drawing(rgb, rng) / np.float32(255), rng)
    if kind == "surface":
        return add_camera_degradation(generate_surface(rgb / np.float32(255), rng), rng)
    if rng.random() < 0.4:
        return augment_image(rgb, rng, is_hazy=False)
    image = generate_scene(source, rng).rgb
    if rng.random() < 0.4:  # otherwise a composited foreground would indicate haze
        image = generate_foreground(sample_clear()[..., :3], rng).composite(image)
    return add_camera_degradation(image, rng)
