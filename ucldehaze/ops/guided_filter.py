"""The fast guided filter (He and Sun 2015), with a color guide."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.ops.resample import downsample_2x, resize_like

WINDOW_SIZE, WINDOW_STRIDE = 8, 4
EPSILON = 4e-4
# Texture is mostly luma, and a transmission that followed it would flatten it, so luma is regularized more.
LUMA_EPSILON = 3e-3


def fit_guided_filter(guide: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Fit (N, 1, h, w) `values` as `offset + slopes . guide` in each window, and return `offset` and `slopes`."""
    mean_color, mean_value = _average_windows(guide), _average_windows(values)
    cross_moments = _average_windows(guide * values)
    second_moments = _average_windows((guide[:, :, None] * guide[:, None]).flatten(1, 2)).unflatten(1, (3, 3))
    regularizer = EPSILON * torch.eye(3, device=guide.device) + LUMA_EPSILON / 3
    covariance = second_moments - mean_color[:, :, None] * mean_color[:, None] + regularizer[..., None, None]
    slopes = _solve_symmetric(covariance, cross_moments - mean_color * mean_value)
    offset = mean_value - (slopes * mean_color).sum(1, keepdim=True)
    return resize_like(offset, guide), resize_like(slopes, guide)


def _average_windows(maps: Tensor) -> Tensor:
    """Return the mean of each window, in two passes because wide pooling is slow."""
    padding = (WINDOW_SIZE - WINDOW_STRIDE) // 4
    return F.avg_pool2d(downsample_2x(maps), WINDOW_SIZE // 2, WINDOW_STRIDE // 2, padding, count_include_pad=False)


def _solve_symmetric(matrix: Tensor, vector: Tensor) -> Tensor:
    """Solve symmetric (N, 3, 3, h, w) systems by cofactors, since ONNX has no linear solver."""
    tiled = torch.cat([matrix, matrix], 1)
    tiled = torch.cat([tiled, tiled], 2)
    shift1, shift2 = slice(1, 4), slice(2, 5)
    cofactors = (
        tiled[:, shift1, shift1] * tiled[:, shift2, shift2] - tiled[:, shift1, shift2] * tiled[:, shift2, shift1]
    )
    determinant = (matrix[:, 0] * cofactors[:, 0]).sum(1, keepdim=True)
    return (cofactors * vector[:, None]).sum(2) / determinant
