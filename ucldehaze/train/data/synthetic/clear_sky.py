"""Hazy land below a clear sky with clouds. Real hazy images rarely have one, so the losses would darken it."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.train.data.synthetic import maps

MAX_ATTEMPT_COUNT, CANDIDATE_COUNT = 40, 2
MIN_SKY_FRACTION = 0.2  # of an image's rows


def add_clear_sky(hazy: np.ndarray, sample_clear: Callable[[], np.ndarray], rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Return square `hazy` shifted down below the sky of a clear image, and that sky's opacity.

    `sample_clear` returns uint8 RGB images with a sky mask as the fourth channel. If none has enough sky, `hazy` is
    returned with an opacity of 0.
    """
    size, skies = len(hazy), []
    for _ in range(MAX_ATTEMPT_COUNT):
        clear = sample_clear()
        row_count = int(np.argmin(np.append(clear[..., 3].mean(1) > 235, False)))  # the leading rows of pure sky
        if row_count >= MIN_SKY_FRACTION * size:
            skies.append(clear[:row_count, :, :3])
        if len(skies) == CANDIDATE_COUNT:
            break
    if not skies:
        return hazy, np.zeros((size, size), np.float32)
    height, overlap = int(size * rng.uniform(0.35, 0.6)), int(size * rng.uniform(0.12, 0.22))
    cloudiest = max(skies, key=lambda candidate: candidate.mean(2).std())
    sky = cv2.resize(cloudiest, (size, height)) / np.float32(255)
    sky += rng.uniform(0, 0.45) * (rng.uniform(0.7, 1) - sky)  # haze this thin is not worth the risk of removing it
    land = np.pad(cv2.resize(hazy, (size, size - height + overlap)), ((height - overlap, 0), (0, 0), (0, 0)))
    opacity = np.clip((height - np.arange(size, dtype=np.float32)) / overlap, 0, 1)[:, None].repeat(size, 1)
    return maps.blend_images(land, np.pad(sky, ((0, size - height), (0, 0), (0, 0))), opacity), opacity
