"""Statistics of (N, C, H, W) images in [0, 1] that the losses share, mostly per block of BLOCK_SIZE pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK_SIZE = 4
FLAT_VARIATION = 0.003  # below one 8-bit step
CLEAR_WARMTH = 0.45  # a block this much warmer than the haze is unobscured
SKY_QUANTILE = 0.9


def compute_flat_mask(image: Tensor) -> Tensor:
    """Return per block a weight near 1 for sky and near 0 for texture. A blur keeps noise from counting as texture."""
    return torch.exp(-compute_total_variation(apply_box_blur(compute_luma(image), 3)) / FLAT_VARIATION)


def compute_detail(luma: Tensor) -> Tensor:
    """Return per block the mean absolute difference from a 5x5 blur, which is 0 for a linear gradient."""
    return compute_block_means((luma - apply_box_blur(luma, 5)).abs())


def compute_warmth(image: Tensor) -> Tensor:
    """Return per block, in [0, 1], how far red minus blue exceeds that of the haze, taken from the palest blocks."""
    colors = compute_block_means(image)
    redness, weights = colors[:, :1] - colors[:, 2:], (30 * colors.amin(1, keepdim=True)).flatten(1).softmax(1)
    haze_redness = F.relu((weights * redness.flatten(1)).sum(1))[:, None, None, None]
    return ((redness - haze_redness) / (CLEAR_WARMTH * compute_sky_luma(image))).clamp(0, 1)


def compute_sky_luma(image: Tensor) -> Tensor:
    """Return the (N, 1, 1, 1) SKY_QUANTILE of each image's block luma, in a form that a CUDA graph can capture."""
    values = compute_block_means(compute_luma(image)).flatten(1).sort().values
    index, fraction = divmod(SKY_QUANTILE * (values.shape[1] - 1), 1)
    return values[:, int(index)].lerp(values[:, int(index) + 1], fraction).clamp(min=0.05)[:, None, None, None]


def compute_total_variation(image: Tensor) -> Tensor:
    """Return per block the mean absolute difference between adjacent pixels."""
    horizontal, vertical = compute_luma(image.diff(dim=3).abs()), compute_luma(image.diff(dim=2).abs())
    return compute_block_means(F.pad(horizontal, (0, 1)) + F.pad(vertical, (0, 0, 0, 1))) / 2


def linear_step(values: Tensor, start: float, end: float) -> Tensor:
    """Map `start` to 0 and `end` to 1 linearly, and clamp."""
    return ((values - start) / (end - start)).clamp(0, 1)


def apply_box_blur(image: Tensor, size: int) -> Tensor:
    """Blur with a `size` x `size` box, keeping the shape."""
    return F.avg_pool2d(image, size, 1, size // 2, count_include_pad=False)


def compute_block_means(image: Tensor) -> Tensor:
    """Return the mean of each block."""
    return F.avg_pool2d(image, BLOCK_SIZE, ceil_mode=True)


def compute_block_maxima(image: Tensor) -> Tensor:
    """Return the maximum of each block."""
    return F.max_pool2d(image, BLOCK_SIZE, ceil_mode=True)


def compute_block_minima(image: Tensor) -> Tensor:
    """Return the minimum of each block."""
    return -compute_block_maxima(-image)


def compute_luma(image: Tensor) -> Tensor:
    """Return the mean over axis 1, the channels."""
    return image.mean(1, keepdim=True)
