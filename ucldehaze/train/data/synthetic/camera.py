"""Camera and editing effects. Hazy and clear images get the same ones, so that they carry no label information."""

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.train.data.synthetic import maps
from ucldehaze.train.data.synthetic.lighting import convert_to_night
from ucldehaze.train.data.synthetic.maps import WARMTH_AXIS


def augment_image(source: np.ndarray, rng: Rng, *, is_hazy: bool) -> np.ndarray:
    """Return square uint8 RGB `source` as floats, with a random tone curve, tint and saturation, or at night."""
    values = np.linspace(0, 1, 256)
    if rng.random() < 0.25:  # auto-levels, which give even fog a true black
        darkest, brightest = np.sort(source[::4, ::4, 1], None)[[3, -3]] / 255
        black = min(darkest * rng.uniform(0.5, 1.1), 0.3)
        values = np.clip((values - black) / (max(brightest, 0.85) - black), 0, 1)
    elif not is_hazy and rng.random() < 0.15:  # a matte look, which is no haze
        values += rng.uniform(0, 0.08) * (1 - values) ** 3
    tint = 1 + rng.laplace(0, 0.06) * WARMTH_AXIS + rng.normal(0, 0.015, 3)
    table = (values ** np.exp(rng.normal(0.03, 0.17)))[:, None, None] * min(1.15, rng.uniform(0.7, 1.25)) * tint
    image = cv2.LUT(source, np.clip(table, 0, 1).astype(np.float32))
    image = maps.adjust_saturation(image, 0 if rng.random() < 0.04 else rng.uniform(0.7, 1.3)).clip(0, 1)
    if rng.random() < 0.17:
        image = convert_to_night(image, rng, has_glow=is_hazy)
    return add_camera_degradation(image, rng)


def add_camera_degradation(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Add blur or sharpening, noise, JPEG artifacts and quantization to `image`."""
    focus = rng.random()
    if focus < 0.15:
        image = maps.apply_gaussian_blur(image, rng.uniform(0.4, 0.8))
    elif focus < 0.5:  # a downsampled large image is sharper than a small one
        amount = rng.uniform(0.2, 0.9)
        image = cv2.addWeighted(image, 1 + amount, cv2.blur(image, (3, 3)), -amount, 0)
    if rng.random() < 0.5:
        noise_size, amplitude = len(image) // rng.choice([1, 2]), rng.uniform(0.03, 0.18) ** 2
        noise = amplitude * (rng.random((noise_size, noise_size, 3), np.float32) - 0.5)
        image = image + maps.resize_square(maps.adjust_saturation(noise, rng.uniform(0.3, 1)), len(image))
    image, storage = np.clip(image, 0, 1), rng.random()
    if storage < 0.35:
        return image
    values = cv2.convertScaleAbs(image, alpha=255)
    if storage < 0.6:
        _, encoded = cv2.imencode(".jpg", values, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 100))])
        values = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return values / np.float32(255)
