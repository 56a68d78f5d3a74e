"""No-reference losses between the `output` and the input of a real hazy image, both (N, 3, H, W) in [0, 1]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.train.losses.block_statistics import (
    compute_block_maxima,
    compute_block_means,
    compute_block_minima,
    compute_detail,
    compute_flat_mask,
    compute_luma,
    compute_sky_luma,
    compute_total_variation,
    compute_warmth,
    linear_step,
)

MAX_CONTRAST_GAIN = 5.0
MAX_CLEAR_MINIMUM = 0.09  # a block whose minimum luma is below this counts as haze-free
DIMMING_WEIGHT, SHADOW_LIFT_WEIGHT = 2.0, 0.2
SHADOW_LIGHTNESS_RANGE = (0.65, 0.5)  # from the first value to the second, a block becomes a shadow
MIN_LUMA, MAX_LUMA = 0.05, 0.93  # no pixel should be moved beyond these
MAX_NIGHT_MEAN = 0.42
MIN_LIGHT_SOURCE_EXCESS, LIGHT_SOURCE_WINDOW = 0.3, 7  # luma above the image's mean; blocks
SHADOW_BLOCK_SIZE, MIN_SHADOW_FRACTION, MAX_SHADOW_FLOOR, MIN_LUMA_FRACTION = 8, 0.75, 0.2, 0.45
HAZE_CHROMA_RANGE, MIN_TINT_FRACTION, MAX_TINT_FRACTION = (0.02, 0.06), 0.65, 0.8
HAZE_LUMA_RANGE = (0.55, 0.75)  # as fractions of the sky's luma
CLEAR_SKY_TOLERANCE = 0.1


def compute_contrast_loss(output: Tensor, hazy: Tensor, min_gain: float | Tensor) -> Tensor:
    """Return a hinge on each image's log contrast gain below `min_gain`, one value or one per image."""
    weights = 1 - compute_flat_mask(hazy)
    return F.relu(torch.log(min_gain * _compute_contrast(hazy, weights) / _compute_contrast(output, weights))).mean()


def compute_residual_haze_loss(output: Tensor, hazy: Tensor, min_lightness: tuple[float, float]) -> Tensor:
    """Penalize the block minima of textured regions, and any loss of mean lightness beyond a limit.

    `min_lightness` holds the fractions of their lightness that a black and a white image must keep.
    """
    # By luma: the darkest channel would be lowered most cheaply by tinting the fog blue or yellow.
    minima = compute_block_minima(compute_luma(output))
    min_fraction = min_lightness[0] + (min_lightness[1] - min_lightness[0]) * hazy.mean((1, 2, 3), keepdim=True)
    input_lightness, output_lightness = _compute_lightness(hazy), _compute_lightness(output)
    # Lifted shadows would restore the mean lightness, but look like more haze.
    lift = F.relu(output_lightness - input_lightness) * linear_step(input_lightness, *SHADOW_LIGHTNESS_RANGE)
    dimming = F.relu((min_fraction * input_lightness - output_lightness + lift).mean((1, 2, 3)))
    residual = F.relu(minima - MAX_CLEAR_MINIMUM) * (1 - compute_flat_mask(hazy)) * (1 - compute_warmth(hazy))
    return residual.mean() + DIMMING_WEIGHT * (dimming + SHADOW_LIFT_WEIGHT * lift.mean()).mean()


def compute_shadow_loss(output: Tensor, hazy: Tensor) -> Tensor:
    """Return a hinge on each 8x8 block's luma, which must keep 75% of its input up to 0.2, and 45% in any case."""
    input_luma, output_luma = (F.avg_pool2d(compute_luma(image), SHADOW_BLOCK_SIZE) for image in (hazy, output))
    shadow_floor = (MIN_SHADOW_FRACTION * input_luma).clamp(max=MAX_SHADOW_FLOOR)
    return F.relu(torch.maximum(shadow_floor, MIN_LUMA_FRACTION * input_luma) - output_luma).mean()


def compute_color_cast_loss(output: Tensor, hazy: Tensor, cast_retention: Tensor) -> Tensor:
    """Penalize chroma that differs from `cast_retention` times the input's, above all in the sky and towards green."""
    input_colors, output_colors = compute_block_means(hazy), compute_block_means(output)
    shift = _compute_chroma(output_colors) - cast_retention * _compute_chroma(input_colors)
    is_blue = linear_step(output_colors[:, 2:] - output_colors[:, :1], 0, 0.05).detach()
    # Haze attenuates the chroma of objects, so outside the sky it may change, unless a cast is to be removed.
    weights = 0.1 + (1 - cast_retention) + compute_flat_mask(hazy)
    return (weights * shift.abs()).mean() + (is_blue * F.relu(shift[:, 1:2])).mean()


def compute_tint_loss(output: Tensor, hazy: Tensor) -> Tensor:
    """Return a hinge on the mean chromaticity along the hue of colored haze, which must fall to 80% of the input's."""
    hue, is_colored = _estimate_haze_hue(hazy)
    input_tint, output_tint = (_compute_tint(image.mean((2, 3), keepdim=True), hue) for image in (hazy, output))
    return (is_colored * F.relu(output_tint - MAX_TINT_FRACTION * F.relu(input_tint))).mean()


def compute_hue_loss(output: Tensor, hazy: Tensor, cast_retention: Tensor) -> Tensor:
    """Return a hinge on each block of bright, flat haze, which must keep 65% of its chromaticity along the haze's hue.

    A mean tint is otherwise lowered most cheaply by turning the horizon to the opposite hue.
    """
    hue, _ = _estimate_haze_hue(hazy)
    input_colors, output_colors = compute_block_means(hazy), compute_block_means(output)
    input_tint, output_tint = _compute_tint(input_colors, hue), _compute_tint(output_colors, hue)
    is_bright = linear_step(compute_luma(input_colors) / compute_sky_luma(hazy), *HAZE_LUMA_RANGE)
    min_tint = torch.minimum(MIN_TINT_FRACTION * cast_retention * input_tint, input_tint)
    return (is_bright * compute_flat_mask(hazy) * F.relu(min_tint - output_tint)).mean()


def compute_smoothness_loss(output: Tensor, reference: Tensor) -> Tensor:
    """Return the total variation that `output` adds where `reference` is flat: noise, blocking and halos."""
    return (compute_flat_mask(reference) * compute_total_variation(output - reference)).mean()


def compute_clipping_loss(output: Tensor, hazy: Tensor) -> Tensor:
    """Return how far pixels are moved towards black or white that were not there in `hazy`."""
    output_luma, input_luma = compute_luma(output), compute_luma(hazy)
    too_dark = F.relu((input_luma / 2.5).clamp(max=MIN_LUMA) - output_luma)
    return (too_dark + F.relu(output_luma - input_luma.clamp(min=MAX_LUMA))).mean()


def compute_light_source_loss(output: Tensor, hazy: Tensor) -> Tensor:
    """Return the luma change around lights in dark images, where gain causes clipped cores and dark rings."""
    luma, mean = compute_luma(hazy), hazy.mean((1, 2, 3), keepdim=True)
    local_maxima = F.max_pool2d(compute_block_means(luma), LIGHT_SOURCE_WINDOW, 1, LIGHT_SOURCE_WINDOW // 2)
    is_near_light = linear_step(local_maxima - mean, MIN_LIGHT_SOURCE_EXCESS, MIN_LIGHT_SOURCE_EXCESS + 0.2)
    is_night = linear_step(mean, MAX_NIGHT_MEAN, MAX_NIGHT_MEAN - 0.1)
    return (is_near_light * is_night * compute_block_means((compute_luma(output) - luma).abs())).mean()


def compute_halo_loss(output: Tensor, hazy: Tensor) -> Tensor:
    """Return how far pixels fall below the local maximum, beyond what MAX_CONTRAST_GAIN explains.

    A uniform sky must therefore stay uniform up to a skyline, where a dark halo would raise the contrast cheaply.
    """
    return F.relu(_compute_local_depression(output) - MAX_CONTRAST_GAIN * _compute_local_depression(hazy)).mean()


def compute_clear_sky_loss(output: Tensor, image: Tensor, sky_opacity: Tensor) -> Tensor:
    """Return a hinge on changes of over 10% in a clear sky that was composited above hazy land."""
    return (sky_opacity.square() * F.relu((output - image).abs() - CLEAR_SKY_TOLERANCE * image)).mean()


def _compute_chroma(colors: Tensor) -> Tensor:
    return colors - compute_luma(colors)


def _estimate_haze_hue(hazy: Tensor) -> tuple[Tensor, Tensor]:
    """Return the unit chroma vector of the brightest blocks, and a weight that is 0 where they are gray."""
    colors = compute_block_means(hazy).flatten(2)
    chroma = _compute_chroma((colors * (30 * compute_luma(colors)).softmax(2)).sum(2))[..., None, None]
    magnitude = (chroma.square().sum(1, keepdim=True) + 1e-8).sqrt()
    return chroma / magnitude, linear_step(magnitude, *HAZE_CHROMA_RANGE)


def _compute_tint(colors: Tensor, hue: Tensor) -> Tensor:
    return (colors * hue).sum(1, keepdim=True) / (compute_luma(colors).detach() + 0.1)


def _compute_contrast(image: Tensor, block_weights: Tensor) -> Tensor:
    return (block_weights * compute_detail(compute_luma(image))).mean((1, 2, 3)) + 1e-4


def _compute_local_depression(image: Tensor) -> Tensor:
    """Return each pixel's distance below the maximum luma of its own and the adjacent blocks."""
    luma = compute_luma(image)
    return F.interpolate(F.max_pool2d(compute_block_maxima(luma), 3, 1, 1), luma.shape[2:]) - luma


def _compute_lightness(image: Tensor) -> Tensor:
    """Return the square root of block luma, on which a brighter sky offsets little of a darker foreground."""
    return (compute_block_means(compute_luma(image)).clamp(min=0) + 0.01).sqrt()
