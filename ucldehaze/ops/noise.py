"""Noise separation. Detail no stronger than an image's noise bypasses the correction, and so has a gain of 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.ops.resample import (
    INPUT_SIZE,
    MapResizer,
    Planes,
    compute_box_sums,
    compute_sample_indices,
    downsample_2x,
)

GRID_SIZE, PATCH_SIZE = 12, 8  # noise is estimated from GRID_SIZE x GRID_SIZE patches
FLAT_PATCH_FRACTION = 0.1  # assumed to contain only noise
THRESHOLD_PER_NOISE_ENERGY = 14.0
MIN_NOISE_THRESHOLD, MAX_NOISE_THRESHOLD = 1e-5, 5e-3  # for noise of 0.1 / 255 and 3 / 255
CLIPPING_MARGIN = 0.01  # a patch this close to 0 or 1 has lost its noise to clipping
CHROMA_NOISE_ENERGY = (7 / 255) ** 2  # chroma detail of this energy is half noise and half signal
COLOR_EDGE_ENERGY = (5 / 255) ** 2  # at this local variance of chroma, half of the chroma filter remains


def compute_patch_indices(size: int, device: torch.device | None = None) -> Tensor:
    """Return the indices of the patches' pixels along an axis of `size` pixels."""
    offsets = torch.arange(PATCH_SIZE, device=device) - PATCH_SIZE // 2
    return (compute_sample_indices(size, GRID_SIZE, device)[:, None] + offsets).flatten().clamp(0, size - 1)


def extract_patches(image: Tensor) -> Tensor:
    """Return the patch grid of (N, C, H, W) `image` as one mosaic per image."""
    rows, columns = (compute_patch_indices(size, image.device) for size in image.shape[2:])
    return image.index_select(2, rows).index_select(3, columns)


def estimate_noise_threshold(patches: Tensor, valid_fraction: Tensor | None) -> Tensor:
    """Return the (N, 1, 1, 1) energy at which detail is half noise and half signal.

    Args:
        patches: the RGB mosaic from `extract_patches`, in [0, 1].
        valid_fraction: (N, 1, INPUT_SIZE, INPUT_SIZE), or None if nothing is masked.
    """
    # The outermost pixels of a patch border on another patch, so only the inner ones are averaged.
    detail = patches[:, :, 1:-1, 1:-1] - compute_box_sums(patches) / 9
    energy = F.avg_pool2d((detail * detail).sum(1, keepdim=True), PATCH_SIZE - 2, PATCH_SIZE)
    is_usable = ((F.avg_pool2d(patches[:, 1:2], PATCH_SIZE) - 0.5).abs() < 0.5 - CLIPPING_MARGIN).float()
    if valid_fraction is not None:
        centers = compute_sample_indices(INPUT_SIZE, GRID_SIZE, valid_fraction.device)
        is_usable = is_usable * (valid_fraction.index_select(2, centers).index_select(3, centers) > 0.999).float()
    # Ranks come from pairwise comparisons, which every ONNX runtime supports.
    energy, is_usable = energy.flatten(1), is_usable.flatten(1)
    rank = ((energy[:, None] < energy[:, :, None]).float() * is_usable[:, None]).sum(2)
    is_flat = is_usable * (rank <= FLAT_PATCH_FRACTION * is_usable.sum(1, keepdim=True)).float()
    threshold = THRESHOLD_PER_NOISE_ENERGY * (energy * is_flat).amax(1)
    return threshold.clamp(MIN_NOISE_THRESHOLD, MAX_NOISE_THRESHOLD)[:, None, None, None]


def compute_chroma_maps(model_input: Tensor) -> Tensor:
    """Return (N, 3, 64, 64) maps for `denoise_planes`: the local means of R - G and B - G, and the filter's weight.

    They come from the model input, so the filter covers the same part of the scene at any resolution. The weight falls
    to 0 near color edges, across which a mean would smear.
    """
    chroma = _compute_color_differences(downsample_2x(downsample_2x(model_input)))
    moments = torch.cat([chroma, _compute_chroma_energy(chroma[:, :1], chroma[:, 1:])], 1)
    mean, mean_energy = _blur_maps(moments).split([2, 1], 1)
    variance = F.max_pool2d(mean_energy - _compute_chroma_energy(mean[:, :1], mean[:, 1:]), 3, 1, 1) / COLOR_EDGE_ENERGY
    return torch.cat([_blur_maps(mean), 1 / (1 + variance * variance)], 1)


def denoise_planes(planes: Planes, noise_threshold: Tensor, chroma_maps: Tensor, resize: MapResizer) -> Planes:
    """Return RGB `planes` without their weak 3x3 detail and without their weak, blotchy chroma detail."""
    details = [plane - F.avg_pool2d(F.pad(plane, (1, 1, 1, 1), mode="replicate"), 3, 1) for plane in planes]
    energy = (details[0] * details[0] + details[1] * details[1] + details[2] * details[2]) / noise_threshold
    divisor = 1 + energy * energy
    red, green, blue = (plane - detail / divisor for plane, detail in zip(planes, details, strict=True))

    red_mean, blue_mean, weight = map(resize, chroma_maps.chunk(3, 1))
    red_detail, blue_detail = red - green - red_mean, blue - green - blue_mean
    energy = _compute_chroma_energy(red_detail, blue_detail, 1 / CHROMA_NOISE_ENERGY)
    weight = weight / (1 + energy * energy)
    red_noise, blue_noise = weight * red_detail, weight * blue_detail
    shift = (red_noise + blue_noise) * (1 / 3)  # so that the noise has no luma
    return red - red_noise + shift, green + shift, blue - blue_noise + shift


def _blur_maps(maps: Tensor) -> Tensor:
    return compute_box_sums(F.pad(maps, (1, 1, 1, 1), mode="replicate")) / 9


def _compute_color_differences(rgb: Tensor) -> Tensor:
    """Return R - G and B - G, which are exactly 0 for gray."""
    return rgb[:, ::2] - rgb[:, 1:2]


def _compute_chroma_energy(red: Tensor, blue: Tensor, scale: float = 1.0) -> Tensor:
    """Return `scale` times the squared norm of the RGB vector with these differences from green and a luma of 0."""
    return (red * (red - blue) + blue * blue) * (scale * 2 / 3)
