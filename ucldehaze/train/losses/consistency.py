"""Losses between two outputs for the same scene: after an edit of the input, or from a frozen generator."""

import torch.nn.functional as F
from torch import Tensor

from ucldehaze.train.losses.block_statistics import compute_block_means, compute_flat_mask, compute_luma

CROP_TOP, CROP_LEFT, CROP_SIZE = 3 / 32, 2 / 32, 26 / 32  # as fractions of the image size
CROP_LOGIT_WEIGHT = 0.01
OVERLAY_EDGE_WEIGHT = 12


def crop_and_flip(image: Tensor) -> Tensor:
    """Return a fixed, mirrored crop of square (N, C, S, S) `image`, resized to S x S."""
    size = image.shape[2]
    top, left, length = int(CROP_TOP * size), int(CROP_LEFT * size), int(CROP_SIZE * size)
    return F.interpolate(image[:, :, top : top + length, left : left + length].flip(3), (size, size), mode="bilinear")


def compute_crop_loss(delta: Tensor, cropped_delta: Tensor, logit: Tensor, cropped_logit: Tensor) -> Tensor:
    """Return the L1 distance between the correction of a crop and the crop of the correction, and between logits."""
    return F.l1_loss(cropped_delta, crop_and_flip(delta.detach())) + CROP_LOGIT_WEIGHT * F.l1_loss(cropped_logit, logit)


def compute_occlusion_loss(occluded_output: Tensor, output: Tensor, opacity: Tensor) -> Tensor:
    """Return how much an overlay of `opacity` changes the rest of `output`. Next to the overlay, that is a halo."""
    proximity = F.interpolate(F.avg_pool2d(compute_block_means(opacity), 3, 1, 1), opacity.shape[2:], mode="bilinear")
    return ((occluded_output - output.detach()).abs() * (opacity < 0.01) * (1 + OVERLAY_EDGE_WEIGHT * proximity)).mean()


def compute_distillation_loss(output: Tensor, frozen_output: Tensor, hazy: Tensor) -> Tensor:
    """Keep chroma everywhere, and luma in flat regions, as in `frozen_output`; a GAN loss would recolor the sky."""
    difference = output - frozen_output
    luma_difference = compute_luma(difference)
    flat_error = compute_flat_mask(hazy) * compute_block_means(luma_difference).abs()
    return (difference - luma_difference).abs().mean() + flat_error.mean()
