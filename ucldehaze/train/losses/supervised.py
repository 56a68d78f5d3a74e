"""Losses against a known target: a synthetic pair's clear image or transmission, or the hazy/clear label."""

import torch
import torch.nn.functional as F
from torch import Tensor

SMALL_ERROR, TYPICAL_ERROR = 0.02, 0.035
LUMINANCE_FLOOR = 0.03  # below this value, the weight of an error stops growing
CLEAR_CLASS_WEIGHT = 2.0  # a batch has about half as many clear images as hazy ones
LABEL_SMOOTHING = 0.03  # keeps the score from saturating; some labels are wrong


def compute_identity_loss(output: Tensor, clear: Tensor) -> Tensor:
    """Return the L1 distance between `clear` and its `output`, on the paper's scale of [-1, 1]."""
    return 2 * F.l1_loss(output, clear)


def compute_reconstruction_loss(output: Tensor, target: Tensor) -> Tensor:
    """Return the mean log error per image, which limits the weight of outliers. Its slope is 1 at TYPICAL_ERROR."""
    error = output - target
    magnitude = (error.abs().mean((1, 2, 3)) + (error.square().mean((1, 2, 3)) + 1e-6).sqrt()) / 2
    return (SMALL_ERROR + TYPICAL_ERROR) * torch.log1p(magnitude / SMALL_ERROR).mean()


def compute_luminance_loss(output: Tensor, target: Tensor) -> Tensor:
    """Return one minus SSIM's luminance term, which weights errors in the shadows by their visibility."""
    output, target = F.avg_pool2d(output, 2), F.avg_pool2d(target, 2)
    return ((output - target).square() / (output.square() + target.square() + LUMINANCE_FLOOR**2)).mean()


def compute_transmission_loss(excess_gain: Tensor, transmission: Tensor) -> Tensor:
    """Return the L1 distance between 1 / (1 + `excess_gain`) and the true `transmission`."""
    return F.l1_loss(1 / (1 + excess_gain.clamp(min=-0.2)), transmission)


def compute_classification_loss(logit: Tensor, is_hazy: Tensor) -> Tensor:
    """Return the class-weighted cross-entropy of the haze score. `is_hazy` holds 1 or 0."""
    labels = LABEL_SMOOTHING + (1 - 2 * LABEL_SMOOTHING) * is_hazy
    return F.binary_cross_entropy_with_logits(logit, labels, CLEAR_CLASS_WEIGHT + (1 - CLEAR_CLASS_WEIGHT) * is_hazy)
