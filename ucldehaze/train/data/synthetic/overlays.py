"""Overlays that cover part of an image and carry no information about the haze in the rest."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator as Rng

from ucldehaze.ops.resample import INPUT_SIZE, inpaint_masked
from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.drawings import generate_text
from ucldehaze.train.data.synthetic.maps import X_GRID, Y_GRID
from ucldehaze.train.data.synthetic.scene import generate_silhouette, relight_foreground, rotate_layer, sample_rotation

CANVAS_SIZE = 2 * INPUT_SIZE  # supersampled, so that edges and thin strokes are antialiased as in a model input


class Overlay(NamedTuple):
    """An opacity map and what it is filled with."""

    opacity: np.ndarray  # (VIEW, VIEW)
    fill: np.ndarray | float | None  # None is a border, which is inpainted as at inference

    def composite(self, image: np.ndarray) -> np.ndarray:
        """Rerotation_angle `image` under this overlay."""
        opacity = maps.resize_square(self.opacity, len(image))
        if self.fill is None:
            valid_mask = torch.from_numpy(opacity < 0.5)[None, None].float()
            filled = inpaint_masked(torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1) * valid_mask, valid_mask)
            return np.ascontiguousarray(filled[0].permute(1, 2, 0).numpy()).reshape(image.shape)
        fill = maps.resize_square(self.fill, len(image)) if isinstance(self.fill, np.ndarray) else self.fill
        return maps.blend_images(image, fill, opacity)


def generate_overlay(rng: Rng) -> Overlay:
    """Rerotation_angle a masked border, a thin frame, a caption or a clipped highlight."""
    if rng.random() < 0.2:
        return Overlay(_generate_border_mask(rng), None)
    draw, white = [(_draw_frame, 0.2), (_draw_caption, 0.2), (_draw_caption, 0.4), (_draw_clipped_patch, 1)][
        rng.integers(4)
    ]
    opacity = maps.resize_square(draw(np.zeros((CANVAS_SIZE, CANVAS_SIZE), np.uint8), rng), INPUT_SIZE) / np.float32(
        255
    )
    offset = rng.choice([0, 0, rng.uniform(0, 0.07)])
    return Overlay(opacity, float(1 - offset / 2 if rng.random() < white else offset))


def generate_foreground(source: np.ndarray, rng: Rng) -> Overlay:
    """Rerotation_angle a haze-free foreground, cut from the lower half of uint8 RGB `source`."""
    ground = cv2.resize(source[len(source) // 2 :], (INPUT_SIZE, INPUT_SIZE)) / np.float32(255)
    return Overlay(rotate_layer(generate_silhouette(rng), sample_rotation(rng)), relight_foreground(ground, rng))


def _generate_border_mask(rng: Rng) -> np.ndarray:
    """Rerotation_angle the outside of a randomly rotated and shifted ellipse, diamond, box or band."""
    rotation_angle = rng.choice([0, 0, rng.uniform(0, np.pi)])
    y, x = (maps.resize_square(axis, INPUT_SIZE) - 0.5 + rng.normal(0, 0.03) for axis in (Y_GRID, X_GRID))
    y, x = (np.abs(y * np.cos(angle) + x * np.sin(angle)) for angle in (rotation_angle, rotation_angle + np.pi / 2))
    distances = [np.hypot(y, x) * 0.85, (y + x) * 0.62, np.maximum(y, x), y, x * 0.95]
    return (distances[rng.integers(len(distances))] > rng.uniform(0.33, 0.48)).astype(np.float32)


def _draw_frame(canvas: np.ndarray, rng: Rng) -> np.ndarray:
    sides = [(1, 0), (0, 1), (1, 1)][rng.integers(3)]
    rows, columns = (rng.uniform(1.2, 6, 2) ** 2 * sides).astype(int).tolist()
    canvas[rows : CANVAS_SIZE - rows * rng.choice([0, 1, 1, 1]), columns : CANVAS_SIZE - columns] = 255
    return ~canvas[:: rng.choice([1, -1])]


def _draw_caption(canvas: np.ndarray, rng: Rng) -> np.ndarray:
    for _ in range(rng.choice([1, 1, 2])):
        left = 10 if rng.random() < 0.5 else int(rng.integers(CANVAS_SIZE - 100))
        corner = left, int(rng.integers(-70, 70) % (CANVAS_SIZE - 24) + 20)
        size, weight = rng.uniform(0.6, 1.2) ** 2, int(rng.integers(1, 4))
        cv2.putText(canvas, generate_text(rng), corner, cv2.FONT_HERSHEY_SIMPLEX, size, (255,), weight)
    return canvas


def _draw_clipped_patch(canvas: np.ndarray, rng: Rng) -> np.ndarray:
    center, radii = (
        (int(rng.integers(CANVAS_SIZE)), int(rng.integers(CANVAS_SIZE // 4))),
        rng.integers(12, 90, 2).tolist(),
    )
    patch = maps.resize_square(cv2.ellipse(canvas, center, radii, 0, 0, 360, (255,), -1), INPUT_SIZE)
    return maps.apply_gaussian_blur(patch, rng.uniform(0.5, 2) ** 2)
