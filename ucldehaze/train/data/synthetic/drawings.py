"""Pale, flat graphics, which are not hazy."""

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.maps import X_GRID, Y_GRID


def generate_drawing(source: np.ndarray, rng: Rng) -> np.ndarray:
    """Return a uniform color, a gradient, a page or a chart as uint8 RGB, sometimes with insets of uint8 `source`."""
    size_px = 2 * INPUT_SIZE
    canvas = np.empty((size_px, size_px, 3), np.uint8)
    cv2.rectangle(canvas, (0, 0), (size_px, size_px), _sample_color(rng), -1)
    for _ in range(rng.choice([0, 2, 5, 12, 25])):
        (x, y), (width, height) = rng.integers(-40, size_px, 2).tolist(), rng.integers(6, size_px // 2, 2).tolist()
        optical_depth = int(rng.choice([-1, -1, 1, 3]))
        match rng.integers(5):
            case 0 | 1:
                cv2.rectangle(canvas, (x, y), (x + width, y + height), _sample_color(rng), optical_depth)
            case 2:
                cv2.ellipse(canvas, (x, y), (width // 2, height // 2), x, 0, 360, _sample_color(rng), optical_depth)
            case 3:
                cv2.polylines(canvas, [rng.integers(0, size_px, (4, 2), np.int32)], False, _sample_color(rng), 2)
            case 4 if min(x, y) >= 0:
                inset = canvas[y : y + height, x : x + width]
                inset[:] = cv2.resize(source, inset.shape[1::-1], interpolation=cv2.INTER_AREA)
    ink, margin, size = _sample_color(rng, pale=0.2), int(rng.integers(size_px // 2)), rng.uniform(0.3, 0.8)
    for line in range(rng.choice([0, 0, 4, 25])):
        cv2.putText(
            canvas, generate_text(rng), (margin, int((line + 2) * 36 * size)), cv2.FONT_HERSHEY_SIMPLEX, size, ink
        )
    canvas = maps.resize_square(canvas, INPUT_SIZE)
    if rng.random() < 0.5:
        shade = (
            1
            - rng.uniform(0, 0.4) * rng.choice([Y_GRID, X_GRID, 1 - Y_GRID])
            + 0.02 * maps.generate_value_noise(rng, 3)
        )
        canvas = cv2.convertScaleAbs(canvas * maps.expand_to_rgb(maps.resize_square(shade, INPUT_SIZE)))
    return canvas


def _sample_color(rng: Rng, pale: float = 0.65) -> list[float]:
    brightness = min(255, rng.uniform(170, 290)) if rng.random() < pale else rng.uniform(0, 200)
    return np.clip(brightness + rng.choice([0, 6, 20, 70]) * rng.standard_normal(3), 0, 255).tolist()


def generate_text(rng: Rng) -> str:
    """Return 6 to 49 random characters."""
    return "".join(rng.choice(list("abcdeghilmnorstuAEMT0123    "), rng.integers(6, 50)))
