"""Lamp-lit night scenes, in clear air and in haze that their own lights illuminate."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.haze import Pair, build_fog_pair
from ucldehaze.train.data.synthetic.maps import TARGET_SIZE, WARMTH_AXIS, Y_GRID
from ucldehaze.train.data.synthetic.scene import Scene, generate_depth

MAX_NIGHT_MEAN = 60  # of a uint8 image that needs no relighting
MAX_ATTEMPT_COUNT = 8  # to find such an image
LAMP_RADIANCE = 4.0
MIN_SOURCE_RADIANCE = 0.5  # brighter pixels cause glow
GLOW_SIGMAS = (1.5, 4, 11)  # in map cells; their sum approximates the heavy tail of multiple scattering
MAX_NIGHT_GAIN = 2.6
MIN_TARGET_FRACTION = 0.55  # of each input value, which keeps the shadows from turning black


def generate_night_scene(sample_clear: Callable[[], np.ndarray], rng: Rng) -> Scene:
    """Return a real night image, or else a relit daytime one. Its lights exceed 1."""
    for _ in range(MAX_ATTEMPT_COUNT):
        image = sample_clear()
        if is_night := np.mean(cv2.mean(image)[:3]) < MAX_NIGHT_MEAN:
            break
    rgb, sky = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB) / np.float32(255), image[..., 3] / np.float32(255)
    depth = generate_depth(rgb, sky, rng)
    if is_night:
        tint = np.maximum(1 + rng.normal(0, 0.2) * WARMTH_AXIS, 0.1)
        radiance = maps.scale_channels(rgb + (LAMP_RADIANCE - 1) * cv2.pow(rgb, 16), rng.uniform(0.8, 1.4) * tint)
    else:
        radiance = _illuminate_with_lamps(rgb, sky, rng)
    return Scene(radiance, sky, depth)


def add_night_haze(scene: Scene, rng: Rng) -> Pair:
    """Add haze whose airlight is the blurred light of the scene's own sources, over a dim ambient term."""
    radiance = maps.resize_square(scene.rgb, MAP_SIZE)
    sources = maps.resize_square(np.maximum(scene.rgb - MIN_SOURCE_RADIANCE, 0), MAP_SIZE) + 0.02 * radiance
    mean_color = np.array(cv2.mean(sources)[:3]) + 1e-6
    tint = np.maximum((mean_color / mean_color.mean()) ** rng.uniform(0.4, 1.1) + rng.normal(0, 0.06, 3), 0.05)
    shading = np.exp(0.25 * maps.generate_value_noise(rng, 3) + rng.normal(-0.3, 0.7) * (Y_GRID - 0.5))
    scattered = maps.scale_channels(maps.expand_to_rgb(rng.uniform(0.15, 0.55) ** 2 * shading), tint)
    for sigma in GLOW_SIGMAS:
        glow = maps.apply_gaussian_blur(sources, sigma)
        scattered += rng.uniform(0.1, 0.75) / (float(glow.max()) + 1e-3) * glow
    airlight = 1 - cv2.exp(-scattered)
    transmission = cv2.exp(-(rng.uniform(0.15, 0.7) + rng.uniform(0.2, 1.5) * scene.depth + 1.5 * scene.sky))
    pair = build_fog_pair(scene, airlight, transmission, tint, float(airlight.mean()), MAX_NIGHT_GAIN)
    return pair._replace(
        target=np.maximum(pair.target, MIN_TARGET_FRACTION * maps.resize_square(pair.image, TARGET_SIZE))
    )


def _illuminate_with_lamps(rgb: np.ndarray, sky: np.ndarray, rng: Rng) -> np.ndarray:
    tint = np.maximum(1 + rng.normal(0.2, 0.5) * WARMTH_AXIS + rng.normal(0, 0.08, 3), 0.05)
    illumination = maps.scale_channels(np.ones((MAP_SIZE, MAP_SIZE, 3), np.float32), rng.uniform(0.04, 0.4) * tint)
    lamps, street_lamp_count = np.zeros_like(rgb), rng.choice([0, 1, 2, 3, 6])
    for index in range(street_lamp_count + rng.choice([0, 4, 15, 60])):
        y, x = rng.uniform(0.08, 0.75), rng.random()
        color = tint if rng.random() < 0.7 else rng.uniform(0.1, 1.3, 3)
        column, row = int(x * INPUT_SIZE), int(y * INPUT_SIZE)
        if index < street_lamp_count:
            cv2.circle(lamps, (column, row), int(rng.integers(1, 6)), (LAMP_RADIANCE * color).tolist(), -1)
            light_pool = maps.generate_glow(y + rng.uniform(0, 0.4), x, rng.uniform(0.08, 0.3))
            illumination += maps.scale_channels(maps.expand_to_rgb(light_pool), rng.uniform(0.2, 1) * color)
        elif sky[row, column] < 0.5:  # a window or a distant lamp
            corner = column + int(rng.integers(3)), row + int(rng.integers(4))
            cv2.rectangle(lamps, (column, row), corner, (rng.uniform(0.4, LAMP_RADIANCE) * color).tolist(), -1)
    reflectance = cv2.pow(rgb, rng.uniform(1, 2)) * maps.expand_to_rgb(1 - rng.uniform(0.75, 1) * sky)
    radiance = reflectance * maps.resize_square(illumination, INPUT_SIZE)
    exposure = min(4.0, rng.uniform(0.07, 0.3) / (float(radiance.mean()) + 1e-3))
    return exposure * radiance + maps.apply_gaussian_blur(lamps, 0.7)
