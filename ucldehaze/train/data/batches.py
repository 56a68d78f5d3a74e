"""The batch of each training step."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator as Rng
from torch import Tensor

from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.color_cast import compute_cast_retention
from ucldehaze.train.data.image_pool import ImagePool
from ucldehaze.train.data.synthetic.camera import augment_image
from ucldehaze.train.data.synthetic.clear_sky import add_clear_sky
from ucldehaze.train.data.synthetic.maps import TARGET_SIZE, resize_square
from ucldehaze.train.data.synthetic.overlays import generate_foreground, generate_overlay
from ucldehaze.train.data.synthetic.pairs import generate_pair
from ucldehaze.train.settings import Recipe, Stage

type Batch = dict[str, Tensor]
OVERLAY_EXPOSURE_RANGE = (0.8, 1.0)
UNPAIRED_PER_CLEAR_SKY = 3


class BatchDataset(torch.utils.data.Dataset[Batch]):
    """Maps a step to its batch, which depends only on the seed, the step and the rank, so that resuming is exact.

    With N = `unpaired_batch`, a batch has these keys:

    - `synthetic`, `target`, `transmission`: `synthetic_batch` pairs.
    - `hazy`, `cast_retention`: 2N real hazy images. The second half are also the perceptual loss's negatives.
    - `clear`: N real clear images, or 2N if the score is trained.
    - `occluded`, `overlay_exposure`, `overlay_opacity`: the first N hazy images, darker and partly covered.
    - `clear_sky`, `sky_opacity`: N / 3 further hazy images below a clear sky.
    """

    def __init__(self, recipe: Recipe, stage: Stage, clear: ImagePool, hazy: ImagePool, rank: int) -> None:
        self.recipe, self.stage, self.clear, self.hazy, self.rank = recipe, stage, clear, hazy, rank

    def __getitem__(self, step: int) -> Batch:
        rng, stage, batch = np.random.default_rng([self.recipe.seed, self.rank, step]), self.stage, dict[str, Tensor]()
        if stage.synthetic_batch:
            batch |= generate_synthetic_batch(self.clear, stage.synthetic_batch, rng, stage.night_fraction)
        if count := stage.unpaired_batch:
            clear_count = 2 * count if stage.losses.get("score") else count
            hazy = [self._sample_image(self.hazy, rng) for _ in range(2 * count)]
            clear = [self._sample_image(self.clear, rng) for _ in range(clear_count)]
            batch |= {"hazy": stack_images(hazy), "clear": stack_images(clear)}
            batch["cast_retention"] = torch.tensor(list(map(compute_cast_retention, hazy)))[:, None, None, None]
            if stage.losses.get("steady"):
                batch |= self._occlude_images(hazy[:count], rng)
            if stage.losses.get("clear_sky"):
                batch |= self._generate_clear_skies(max(1, count // UNPAIRED_PER_CLEAR_SKY), rng)
        return batch

    def _sample_image(self, pool: ImagePool, rng: Rng) -> np.ndarray:
        sample = pool.sample_resized_crop if self.recipe.framing == "whole" else pool.sample_crop
        image = np.ascontiguousarray(sample(rng, self.recipe.crop)[..., :3])
        return augment_image(image, rng, is_hazy=pool is self.hazy) if self.stage.augment else image / np.float32(255)

    def _occlude_images(self, images: list[np.ndarray], rng: Rng) -> Batch:
        overlays = [
            generate_foreground(self.clear.sample_resized_crop(rng, INPUT_SIZE)[..., :3], rng)
            if rng.random() < 0.4
            else generate_overlay(rng)
            for _ in images
        ]
        occluded = [
            resize_square(overlay.composite(resize_square(image, INPUT_SIZE)), self.recipe.crop)
            for overlay, image in zip(overlays, images, strict=True)
        ]
        exposure = torch.tensor(rng.uniform(*OVERLAY_EXPOSURE_RANGE, (len(images), 1, 1, 1)), dtype=torch.float32)
        return {
            "occluded": exposure * stack_images(occluded),
            "overlay_exposure": exposure,
            "overlay_opacity": stack_images([resize_square(overlay.opacity, TARGET_SIZE) for overlay in overlays]),
        }

    def _generate_clear_skies(self, count: int, rng: Rng) -> Batch:
        sample_clear = partial(self.clear.sample_resized_crop, rng, self.recipe.crop)
        hazy = [self.hazy.sample_resized_crop(rng, self.recipe.crop) / np.float32(255) for _ in range(count)]
        images, opacities = zip(*(add_clear_sky(image, sample_clear, rng) for image in hazy), strict=True)
        return {"clear_sky": stack_images(images), "sky_opacity": stack_images(opacities)}


def generate_synthetic_batch(clear: ImagePool, count: int, rng: Rng, night_fraction: float = 0.0) -> Batch:
    """Return `count` synthetic pairs, as `synthetic`, `target` and `transmission`."""
    sample_clear = partial(clear.sample_resized_crop, rng, INPUT_SIZE)
    pairs = [generate_pair(sample_clear, rng, night_fraction) for _ in range(count)]
    return dict(zip(("synthetic", "target", "transmission"), map(stack_images, zip(*pairs, strict=True)), strict=True))


def stack_images(images: Sequence[np.ndarray]) -> Tensor:
    """Stack (H, W) or (H, W, C) arrays as one contiguous (N, C, H, W) tensor."""
    return torch.from_numpy(np.array([np.atleast_3d(image).transpose(2, 0, 1) for image in images], order="C"))
