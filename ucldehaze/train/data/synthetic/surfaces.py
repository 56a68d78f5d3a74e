"""Close-ups, interiors and abstract images, which may lack blacks and contrast without being hazy."""

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.maps import X_GRID, Y_GRID


def generate_surface(source: np.ndarray, rng: Rng) -> np.ndarray:
    """Return plaster, wood, stone or a color wash, sometimes with objects in front, using patches of `source`."""
    kind = rng.random()
    pattern = _standardize(
        _generate_fractal_noise(rng)
        if kind < 0.5
        else _generate_masonry(rng)
        if kind < 0.75
        else _extract_texture(source, rng)
    )
    if rng.random() < 0.4:  # specks or cracks on an even ground
        pattern = _standardize(np.exp(rng.uniform(-1, 1) * pattern))
    values = cv2.convertScaleAbs(np.maximum(0.5 + 0.17 * pattern, 0), alpha=255)
    palette = _generate_material_palette(rng) if rng.random() < 0.6 else _generate_vivid_palette(rng)
    image = cv2.LUT(maps.expand_to_rgb(values), cv2.resize(palette.astype(np.float32)[:, None], (1, 256)))
    image *= maps.expand_to_rgb(_generate_shading(rng))
    for _ in range(rng.choice([0, 0, 0, 1, 3, 6])):
        content = (
            np.roll(source[::-1], rng.integers(INPUT_SIZE, size=2), (0, 1)) if rng.random() < 0.7 else rng.random()
        )
        image = maps.blend_images(image, content, _generate_patch_mask(rng))
    return np.clip(image, 0, 1)


def _generate_fractal_noise(rng: Rng) -> np.ndarray:
    """Return fractal noise, sometimes stretched into streaks."""
    roughness, stretch = rng.uniform(-1.8, 0.7), int(rng.choice([1, 1, 1, 4, 30]))
    octaves = [
        (size_px, rng.standard_normal((size_px, max(2, size_px // stretch)), np.float32))
        for size_px in (4, 10, 24, 60, 150)
    ]
    noise = sum(
        size_px**roughness * cv2.resize(noise_values, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_CUBIC)
        for size_px, noise_values in octaves
    )
    return _rotate_and_zoom(np.asarray(noise), float(rng.choice([0, 90, rng.uniform(0, 180)])), 1)


def _generate_masonry(rng: Rng) -> np.ndarray:
    """Return a pattern of bricks, tiles or boards."""
    height, width = int(rng.integers(6, 40)), int(rng.integers(10, 70)) if rng.random() < 0.5 else INPUT_SIZE
    rows, columns = np.ogrid[:INPUT_SIZE, :INPUT_SIZE]
    columns = columns + rows // height * rng.choice([0, width // 2])
    tones = rng.uniform(0, 0.6) * rng.standard_normal((16, 16))[rows // height % 16, columns // width % 16]
    joints = np.minimum(rows % height, columns % width) < rng.integers(1, 4)
    wall = (
        tones + rng.normal(0, 2) * joints + rng.uniform(0.05, 0.4) * maps.generate_value_noise(rng, 100, INPUT_SIZE)
    ).astype(np.float32)
    return _rotate_and_zoom(wall, rng.choice([0, 90]) + rng.normal(0, 6), 1)


def _standardize(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / (field.std() + 1e-4)


def _extract_texture(source: np.ndarray, rng: Rng) -> np.ndarray:
    """Rotate and enlarge `source` until it has no horizon, which distinguishes it from a foggy landscape."""
    return _rotate_and_zoom(maps.compute_luma(source[INPUT_SIZE // 2 :]), rng.uniform(50, 310), rng.uniform(1.5, 5))


def _rotate_and_zoom(field: np.ndarray, angle: float, zoom: float) -> np.ndarray:
    turn = cv2.getRotationMatrix2D((INPUT_SIZE / 2, INPUT_SIZE / 2), angle, zoom)
    return cv2.warpAffine(field, turn, (INPUT_SIZE, INPUT_SIZE), borderMode=cv2.BORDER_REFLECT)


def _generate_material_palette(rng: Rng) -> np.ndarray:
    color = rng.uniform(0.2, 0.95) * (1 + rng.choice([0, 0, 0.05, 0.2]) * rng.standard_normal(3))
    return np.outer(1 + rng.uniform(0.2, 1.05) ** 2 * np.linspace(-1, 1, 16), color)


def _generate_vivid_palette(rng: Rng) -> np.ndarray:
    colours = rng.random(3) + rng.uniform(0.1, 0.4) * rng.standard_normal((rng.integers(2, 6), 3))
    return cv2.resize(np.clip(colours, 0, 1), (3, 16)) * min(1, rng.uniform(0.3, 1.8))


def _generate_shading(rng: Rng) -> np.ndarray:
    """Return light from one side, with steps where walls meet."""
    squared = (Y_GRID - rng.random()) ** 2 + (X_GRID - rng.random()) ** 2
    shade = maps.resize_square(np.exp(-(rng.uniform(0, 1.4) ** 4) * squared), INPUT_SIZE)
    for _ in range(rng.choice([0, 0, 2, 4])):
        wall = cv2.fillConvexPoly(
            np.zeros_like(shade), rng.integers(-INPUT_SIZE, 2 * INPUT_SIZE, (3, 2), np.int32), (1,)
        )
        shade *= 1 - rng.uniform(0.03, 0.25) * wall
    return shade


def _generate_patch_mask(rng: Rng) -> np.ndarray:
    (x, y), (width, height) = rng.integers(INPUT_SIZE, size=2).tolist(), rng.integers(6, 60, 2).tolist()
    opacity_mask = np.zeros((INPUT_SIZE, INPUT_SIZE), np.float32)
    if rng.random() < 0.5:
        return cv2.rectangle(opacity_mask, (x - width, y - height), (x + width, y + height), (1,), -1)
    return maps.apply_gaussian_blur(
        cv2.ellipse(opacity_mask, (x, y), (width, height), x, 0, 360, (1,), -1), rng.uniform(0.5, 3)
    )
