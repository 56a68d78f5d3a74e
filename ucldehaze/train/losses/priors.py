"""Priors on the haze parameters of real hazy images. Images are twice the size of the parameter maps."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.resample import resize_like
from ucldehaze.train.losses.block_statistics import (
    apply_box_blur,
    compute_block_means,
    compute_block_minima,
    compute_detail,
    compute_flat_mask,
    compute_luma,
    compute_sky_luma,
    compute_warmth,
    linear_step,
)

MIN_OPACITY, MIN_TRANSMISSION = 0.25, 0.2
MAX_SKY_DETAIL, MIN_TEXTURE_DETAIL = 0.001, 0.0035  # of `compute_detail`
CLEAR_DETAIL = 0.055  # a block with this much detail is unobscured
LOG_GAIN_MARGIN, OVERSHOOT_WEIGHT = 0.5, 0.3  # how far the log gain may exceed the prior's
MAX_EMPTY_LOG_GAIN, EMPTY_WEIGHT = 0.12, 0.7  # for regions without visible content
MIN_CHROMA_GAIN, CHROMA_WEIGHT = 0.45, 0.1
AIRLIGHT_POOL_SIZE = 16  # in map cells
RIDGE_WIDTH, RIDGE_WEIGHT = 3, 0.4  # in pairs of cells; a wider opening would treat a distant shore as a ridge
EDGE_CELL_COUNT, STRIPE_WEIGHT = 6, 0.02


def compute_opacity_loss(excess_gain: Tensor) -> Tensor:
    """Return a hinge on the mean opacity below MIN_OPACITY. It has a gradient where the gain is clamped to 0."""
    return F.relu(MIN_OPACITY - (excess_gain / (1 + excess_gain.clamp(min=0))).mean((1, 2, 3))).mean()


def compute_dark_channel_loss(excess_gain: Tensor, hazy: Tensor) -> Tensor:
    """Return the distance of `excess_gain` from the dark channel prior's (He et al. 2009), and from 0 in empty sky.

    This directs the gain to distant regions; a loss on the output is equally satisfied by foreground contrast.
    """
    luma = compute_luma(hazy)
    # The mean of the darkest channel and the luma, since the darkest channel alone underestimates blue haze.
    dark_channel = compute_block_minima(luma + hazy.amin(1, keepdim=True)) / (2 * compute_sky_luma(hazy))
    dark_channel = _morphological_open(dark_channel, 3)
    is_textured = linear_step(compute_detail(apply_box_blur(luma, 3)), MAX_SKY_DETAIL, MIN_TEXTURE_DETAIL)
    is_visible = torch.maximum(is_textured * linear_step(dark_channel, 1, 0.95), linear_step(dark_channel, 0.7, 0.5))
    is_empty = 1 - F.max_pool2d(is_visible, 3, 1, 1)
    log_gain = torch.log1p(F.avg_pool2d(excess_gain, 2).clamp(min=-0.2))
    # The prior mistakes pale ground for haze, but haze would have reduced its warmth and detail.
    min_transmission = torch.maximum(compute_warmth(hazy), apply_box_blur(compute_detail(luma), 3) / CLEAR_DETAIL)
    residual = log_gain + torch.maximum(1 - dark_channel, min_transmission).clamp(MIN_TRANSMISSION, 1).log()
    error = F.relu(-residual) + OVERSHOOT_WEIGHT * F.relu(residual - LOG_GAIN_MARGIN)
    return (is_visible * error + EMPTY_WEIGHT * is_empty * F.relu(log_gain - MAX_EMPTY_LOG_GAIN)).mean()


def compute_airlight_loss(airlight: Tensor, hazy: Tensor) -> Tensor:
    """Return the L1 distance of `airlight` from the sky's luma. Where they agree, a varying gain causes no halo."""
    luma = compute_block_means(compute_luma(hazy))
    is_sky = compute_flat_mask(hazy) * linear_step(luma / compute_sky_luma(hazy), 0.75, 0.9)
    return (is_sky * (F.avg_pool2d(compute_luma(airlight), 2) - luma).abs()).mean()


def compute_scattering_loss(parameters: HazeParameters, cast_retention: Tensor) -> Tensor:
    """Penalize departures from physical haze, whose airlight is smooth and which also attenuates chroma.

    An airlight that follows the scene is an unsharp mask, which causes halos. So does a gain that peaks only along
    edges and around lights. Only dust, for which `cast_retention` is below 1, may be desaturated.
    """
    airlight, excess_gain = parameters.airlight, parameters.excess_gain_map
    airlight_detail = airlight - resize_like(F.avg_pool2d(airlight, AIRLIGHT_POOL_SIZE), airlight)
    halo_loss = (excess_gain.detach().clamp(0, 4) * airlight_detail.abs()).mean()
    chroma_loss = F.relu(MIN_CHROMA_GAIN - parameters.chroma_gain) + parameters.desaturation * (cast_retention == 1)
    log_gain = torch.log1p(F.relu(excess_gain))
    shape_loss = RIDGE_WEIGHT * _extract_ridges(log_gain).mean() + STRIPE_WEIGHT * _compute_edge_curvature(log_gain)
    return halo_loss + shape_loss + CHROMA_WEIGHT * chroma_loss.mean()


def compute_texture_loss(parameters: HazeParameters, image: Tensor) -> Tensor:
    """Return how far the gain of fine detail is below 1. A gain that rises with luma attenuates texture."""
    airlight_distance = compute_luma(parameters.airlight) - F.avg_pool2d(compute_luma(image), 2)
    attenuation = parameters.slopes.sum(1, keepdim=True) * airlight_distance.detach()
    return F.relu(attenuation - F.relu(parameters.excess_gain_map)).mean()


def _extract_ridges(maps: Tensor) -> Tensor:
    """Return the white top-hat transform, which keeps narrow peaks and ignores steps."""
    downsampled = F.avg_pool2d(maps, 2)
    return downsampled - _morphological_open(downsampled, RIDGE_WIDTH)


def _compute_edge_curvature(maps: Tensor) -> Tensor:
    """Return the curvature of the batch mean at the four edges, where a stripe would lower block minima cheaply."""
    profiles, ends = (
        (maps.mean((0, 1, 2)), maps.mean((0, 1, 3))),
        (slice(EDGE_CELL_COUNT), slice(-EDGE_CELL_COUNT, None)),
    )
    return torch.stack([profile[end] for profile in profiles for end in ends]).diff(2).abs().sum()


def _morphological_open(maps: Tensor, width: int) -> Tensor:
    return F.max_pool2d(-F.max_pool2d(-maps, width, 1, width // 2), width, 1, width // 2)
