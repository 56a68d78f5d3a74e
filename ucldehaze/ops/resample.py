"""Resampling between an image and the fixed-size input of the compact generator."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

INPUT_SIZE = 256
# Each input pixel is the mean of SAMPLE_COUNT x SAMPLE_COUNT image pixels. This box filter needs only indexing, which
# every ONNX runtime computes identically; antialiased resizing differs between them.
SAMPLE_COUNT = 8

# Full-size images are processed as separate (N, 1, H, W) planes. ONNX runtimes fuse no elementwise operations, and
# are several times slower at broadcasting and reducing along the channel axis than at adding planes.
type Planes = Sequence[Tensor]
type MapResizer = Callable[[Tensor], Tensor]  # from a low-resolution map to a plane


def compute_sample_indices(size: int, count: int, device: torch.device | None = None) -> Tensor:
    """Return `count` evenly spaced indices along an axis of `size` pixels."""
    # In floating point, since not every ONNX runtime divides integers.
    return ((torch.arange(count, dtype=torch.float32, device=device) + 0.5) / count * size).long()


def compute_input_indices(size: int, device: torch.device | None = None) -> Tensor:
    """Return, for each pixel along an axis of `size` pixels, the index of the input pixel that contains it."""
    return ((torch.arange(size, device=device).float() + 0.5) * INPUT_SIZE / size).clamp(max=INPUT_SIZE - 1).long()


def resize_to_input(image: Tensor) -> Tensor:
    """Resize (N, C, H, W) `image` to (N, C, INPUT_SIZE, INPUT_SIZE). The result is float for uint8 too."""
    if not torch.compiler.is_exporting() and image.is_floating_point() and image.shape[2:] == (INPUT_SIZE, INPUT_SIZE):
        return image
    for _ in range(2):  # rows in both passes, since they are far faster to gather than columns
        indices = compute_sample_indices(image.shape[2], INPUT_SIZE * SAMPLE_COUNT, image.device)
        samples = image.contiguous().index_select(2, indices).unflatten(2, (INPUT_SIZE, SAMPLE_COUNT))
        image = (samples if samples.is_floating_point() else samples.float()).mean(3).transpose(2, 3)
    return image


def resize_like(maps: Tensor, reference: Tensor) -> Tensor:
    """Resize (N, C, h, w) `maps` bilinearly to the height and width of `reference`."""
    return F.interpolate(maps, reference.shape[2:], mode="bilinear")


def build_interpolation_matrix(source_size: int, size: int, device: torch.device) -> Tensor:
    """Return the (size, source_size) matrix that resizes one axis linearly, as `resize_like` does."""
    centers = torch.arange(size, device=device).float() + 0.5
    coordinates = (centers * source_size / size - 0.5).clamp(0, source_size - 1)
    return (1 - (coordinates[:, None] - torch.arange(source_size, device=device).float()).abs()).relu()


def upsample_2x(maps: Tensor) -> Tensor:
    """Double the height and width of (N, C, H, W) `maps` bilinearly."""
    return F.interpolate(maps, scale_factor=2.0, mode="bilinear")


def downsample_2x(maps: Tensor) -> Tensor:
    """Average the 2x2 blocks of (N, C, H, W) `maps`. With few channels, `avg_pool2d` is several times slower."""
    row_sums = maps[:, :, ::2] + maps[:, :, 1::2]
    return (row_sums[..., ::2] + row_sums[..., 1::2]) / 4


def compute_box_sums(maps: Tensor) -> Tensor:
    """Sum each 3x3 window of (N, C, H, W) `maps`, without padding. With few channels, pooling is slower."""
    row_sums = maps[:, :, :-2] + maps[:, :, 1:-1] + maps[:, :, 2:]
    return row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]


def inpaint_masked(image: Tensor, valid_fraction: Tensor) -> Tensor:
    """Fill masked pixels from their neighbors by pyramid interpolation, so that they do not affect the estimate.

    Args:
        image: (N, C, S, S) with S a power of two, premultiplied by `valid_fraction`.
        valid_fraction: (N, 1, S, S), the unmasked fraction of each pixel.
    """
    colors = image / valid_fraction.clamp(min=1e-6)
    if image.shape[3] == 1:
        return colors
    coarse = inpaint_masked(F.avg_pool2d(image, 2), F.avg_pool2d(valid_fraction, 2))
    weight = (4 * valid_fraction).clamp(max=1)
    return weight * colors + (1 - weight) * upsample_2x(coarse)
