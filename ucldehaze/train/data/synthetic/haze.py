"""Three kinds of synthetic haze. Each follows the scattering model: hazy = airlight + t * (scene - airlight)."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.color_cast import compute_cast_retention
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.maps import TARGET_SIZE, WARMTH_AXIS, X_GRID, Y_GRID
from ucldehaze.train.data.synthetic.scene import Scene

WEATHER_PROBABILITIES = {"gray": 0.53, "blue": 0.11, "dust": 0.14, "sunset": 0.08, "night": 0.14}
WARMTH_RANGES = {"blue": (-0.45, -0.05), "dust": (0.08, 0.8), "sunset": (-0.1, 0.25), "night": (-0.4, 0.7)}
MAX_FOG_GAIN = 5.5
SKY_GAIN = 1.05
CAST_REMOVAL_EXPONENT = 0.08  # by the tone curves; dust loses more
# A fraction of the brightness that is removed with the fog is restored: most in dim fog, least in bright fog.
FOG_BRIGHTNESS_RANGE, BRIGHTNESS_RETENTION_RANGE = (0.55, 0.9), (0.85, 0.56)
MAX_SKY_BRIGHTNESS = 0.95  # after that restoration


class Pair(NamedTuple):
    """A synthetic input and its targets."""

    image: np.ndarray  # (VIEW, VIEW, 3)
    target: np.ndarray  # (HALF, HALF, 3)
    transmission: np.ndarray  # (HALF, HALF): the part to invert, which is limited in dense fog


def add_thin_haze(scene: Scene, rng: Rng) -> Pair:
    """Add thin, bright, gray haze everywhere. The ranges are fitted to the RESIDE benchmarks' synthetic haze."""
    if rng.random() < 0.35:
        scene = _add_horizon_haze(scene, rng)
    sky = maps.apply_gaussian_blur(maps.resize_square(scene.sky, MAP_SIZE), rng.uniform(0.5, 2))
    depth = maps.resize_square(scene.depth, MAP_SIZE)
    depth += sky * (rng.uniform(0.4, 1.1) - depth)
    patches = rng.uniform(0.2, 0.5) ** 2 * maps.generate_value_noise(rng, int(rng.integers(3, 7)))
    spread = rng.uniform(-0.1, 0.85) * (depth - depth.mean()) + patches
    transmission = np.exp(-rng.uniform(0.065, 0.22) * rng.triangular(2, 2.7, 4.5) * np.exp(spread))
    airlight = min(1.0, rng.uniform(0.76, 1.03))
    hazy = airlight + maps.expand_to_rgb(maps.resize_square(transmission, INPUT_SIZE)) * (scene.rgb - airlight)
    return Pair(hazy, maps.resize_square(scene.rgb, TARGET_SIZE), maps.resize_square(transmission, TARGET_SIZE))


def add_aerial_perspective(scene: Scene, rng: Rng) -> Pair:
    """Add bluish haze to distant land, behind a clear foreground and below a clear sky."""
    land = (1 - scene.sky) * np.maximum(scene.depth - rng.uniform(0, 0.3), 0)
    optical_depth = rng.uniform(1.0, 2.0) * land
    blueness = rng.uniform(0.1, 1.25)
    airlight = rng.uniform(0.62, 0.86) * (1 + 0.14 * blueness * np.array([-1, -0.1, 0.8]))
    by_channel = maps.scale_channels(maps.expand_to_rgb(optical_depth), 1 + 0.2 * blueness * np.array([-1, 0, 1]))
    light = maps.scale_channels(np.ones_like(scene.rgb), airlight)
    hazy = light + cv2.exp(-by_channel) * (scene.rgb - light)
    near = 1 if rng.random() < 0.4 else rng.uniform(0.8, 1)  # the foreground is rarely haze-free
    hazy = near * hazy + (1 - near) * float(airlight.mean())
    residual = 0.22  # of the optical depth: hills without any haze lose their depth cue
    clear, light = maps.resize_square(scene.rgb, TARGET_SIZE), light[:TARGET_SIZE, :TARGET_SIZE]
    target = light + cv2.exp(-residual * maps.resize_square(by_channel, TARGET_SIZE)) * (clear - light)
    return Pair(hazy, target, near * np.exp((residual - 1) * maps.resize_square(optical_depth, TARGET_SIZE)))


def add_fog(scene: Scene, rng: Rng) -> Pair:
    """Add dense fog, dust or night haze: dim, tinted light, an invisible far field and an opaque sky."""
    weather = str(rng.choice(list(WEATHER_PROBABILITIES), p=list(WEATHER_PROBABILITIES.values())))
    brightness = rng.uniform(0.06, 0.4) if weather == "night" else rng.triangular(0.28, 0.8, 1)
    warmth = rng.uniform(*WARMTH_RANGES[weather]) if weather in WARMTH_RANGES else rng.normal(-0.01, 0.05)
    tint = np.maximum(1 + warmth * WARMTH_AXIS + rng.normal(0, rng.choice([0.01, 0.01, 0.04]), 3), 0.05)
    brightness = min(brightness, 1 / float(tint.max()))
    airlight = _generate_airlight(brightness, tint, weather, rng)

    nearest, farthest = max(0, rng.uniform(-0.1, 1.15)) ** 2, rng.uniform(0.3, 3.2)
    patches = np.exp(rng.choice([0.05, 0.1, 0.3]) * maps.generate_value_noise(rng, int(rng.integers(3, 9)))).astype(
        np.float32
    )
    optical_depth = (nearest + farthest * scene.depth) * maps.resize_square(patches, INPUT_SIZE) + rng.uniform(
        1.5, 5
    ) * scene.sky
    transmission = cv2.exp(-optical_depth)
    exposure = min(1, brightness * rng.uniform(0.5, 1.25)) * (0.5 if weather == "sunset" else 1)
    lit = maps.scale_channels(
        maps.adjust_saturation(scene.rgb, rng.uniform(0.6, 1)), exposure * tint ** rng.uniform(0.4, 1.3)
    )
    return build_fog_pair(scene._replace(rgb=lit), airlight, transmission, tint, brightness, MAX_FOG_GAIN)


def build_fog_pair(
    scene: Scene, airlight: np.ndarray, transmission: np.ndarray, tint: np.ndarray, brightness: float, max_gain: float
) -> Pair:
    """Apply the scattering model, and invert it as the target wherever the scene is still visible.

    `tint` and `brightness` are the overall color and luma of `airlight`. The target's gain is at most `max_gain`.
    """
    light = maps.resize_square(airlight, INPUT_SIZE)
    hazy = np.clip(light + maps.expand_to_rgb(transmission) * (scene.rgb - light), 0, 1)

    # Gain in regions without signal would only amplify noise. Chroma gets less gain for the same reason.
    small, light, transmission = (maps.resize_square(layer, TARGET_SIZE) for layer in (hazy, airlight, transmission))
    excess_gain = np.minimum(1 / transmission, max_gain) - 1
    texture = maps.compute_luma(small - light)
    detail = maps.apply_gaussian_blur(np.abs(texture - maps.apply_gaussian_blur(texture, 2)), 3)
    evidence = detail / 0.003 + np.abs(texture) / 0.05 + transmission / 0.3
    visibility = np.clip(evidence - 0.5, 0, 1) * (1 - maps.resize_square(scene.sky, TARGET_SIZE))
    chroma_gain = float(np.clip(1.2 - 0.2 * (excess_gain * visibility).mean(), 0.6, 1.05))
    target = small + maps.expand_to_rgb(excess_gain * visibility) * maps.adjust_saturation(small - light, chroma_gain)
    # The gain extends slightly into the sky, where it changes nothing, so that skylines get all of it.
    dilated = maps.apply_gaussian_blur(cv2.dilate(visibility, np.ones((5, 5), np.uint8)), 2)
    target = _reduce_dust_cast(_restore_brightness(np.clip(target, 0, 1), small, tint, brightness), small)
    target = np.clip(target, np.minimum(small, 0.025), np.maximum(small, 0.965))  # no new black or white
    return Pair(hazy, target, 1 / np.maximum(1 + excess_gain * dilated, SKY_GAIN))


def _add_horizon_haze(scene: Scene, rng: Rng) -> Scene:
    """Blend the horizon slightly into the sky, as even clear air does."""
    if scene.sky.mean() < 0.03:
        return scene
    color = np.array(cv2.mean(scene.rgb, (scene.sky > 0.5).astype(np.uint8))[:3])
    air = maps.scale_channels(np.ones_like(scene.rgb), (color + color.mean()) / 2)
    faded = rng.uniform(0.1, 0.55) * scene.depth ** rng.uniform(1.5, 4) * (1 - scene.sky)
    return scene._replace(rgb=maps.blend_images(scene.rgb, air, faded))


def _generate_airlight(brightness: float, tint: np.ndarray, weather: str, rng: Rng) -> np.ndarray:
    """Return a nonuniform airlight map, with gradients, vignetting and glow around lamps or the sun."""
    vignette = rng.uniform(0, 0.6) ** 2 * ((Y_GRID - 0.5) ** 2 + (X_GRID - 0.5) ** 2)
    shade = (
        1
        + rng.uniform(0, 0.06) * maps.generate_value_noise(rng, 3)
        + rng.normal(-0.06, 0.13) * (Y_GRID - 0.4)
        - vignette
    )
    shade += rng.laplace(0, 0.09) * (X_GRID - 0.5)
    shade += rng.uniform(0, 0.12) ** 2 * maps.generate_value_noise(rng, int(rng.integers(5, 12)))
    for _ in range(rng.integers(1, 6) if weather == "night" else rng.random() < 0.15):
        halo = maps.generate_glow(rng.uniform(0, 0.7), rng.random(), rng.uniform(0.03, 0.15))
        shade += rng.uniform(0.3, 1) * (1 / brightness - 1) * halo
    airlight = maps.scale_channels(maps.expand_to_rgb(brightness * shade), tint)
    if weather == "sunset":
        sun = maps.generate_glow(rng.uniform(0.05, 0.45), rng.uniform(-0.1, 1.1), rng.uniform(0.15, 0.5))
        color = 0.9 + rng.uniform(0.15, 0.5) * WARMTH_AXIS
        airlight = maps.blend_images(rng.uniform(0.5, 0.9) * airlight, color.astype(np.float32), sun)
    airlight += maps.scale_channels(
        maps.expand_to_rgb(np.maximum(0.4 - Y_GRID, 0)), rng.exponential(0.07) * np.array([-1, -0.3, 0.4])
    )
    return np.clip(airlight, 0, 1)


def _reduce_dust_cast(target: np.ndarray, hazy: np.ndarray) -> np.ndarray:
    if (retention := compute_cast_retention(hazy)) == 1:
        return target
    target_value, hazy_value = (np.std(cv2.mean(layer)[:3]) for layer in (target, hazy))
    return maps.adjust_saturation(target, float(np.clip(retention * hazy_value / (target_value + 1e-3), 0.3, 1)))


def _restore_brightness(target: np.ndarray, hazy: np.ndarray, tint: np.ndarray, brightness: float) -> np.ndarray:
    """Restore part of the brightness that the fog contributed, and remove part of its color cast."""
    headroom = target * (1 - target)
    target_value, hazy_value, mean_headroom = (np.array(cv2.mean(layer)[:3]) for layer in (target, hazy, headroom))
    lit = target_value + np.interp(brightness, FOG_BRIGHTNESS_RANGE, BRIGHTNESS_RETENTION_RANGE) * (
        hazy_value.mean() - target_value.mean()
    )
    tone = (lit * (tint.mean() / tint) ** CAST_REMOVAL_EXPONENT - target_value) / (mean_headroom + 1e-3)
    sky = np.clip(np.quantile(hazy[::4, ::4], 0.92), 0.05, 0.99)
    tone -= max(0, tone.mean() - max(0.25, (MAX_SKY_BRIGHTNESS - sky) / (sky * (1 - sky))))
    return target + maps.scale_channels(headroom, np.clip(tone, -0.9, 0.9))
