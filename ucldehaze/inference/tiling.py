"""Runs the paper's generator on an image of any size, in memory that the tile size bounds."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.inference.backends.tile_accessor import TileAccessor, Window
from ucldehaze.inference.backends.torch_backend import round_preserving_chroma
from ucldehaze.models.paper import InstanceNormStats, PaperGenerator
from ucldehaze.ops.dtypes import quantize_to_dtype
from ucldehaze.ops.resample import compute_sample_indices

TILE_SIZE, TILE_OVERLAP = 512, 128  # multiples of the generator's stride, so that all tiles pool on one grid
TILE_MARGIN = 32  # these outermost pixels are affected by padding, and get a weight of 0
THUMBNAIL_SAMPLE_COUNT = 3  # per thumbnail pixel and axis


def dehaze_in_tiles(generator: PaperGenerator, image: TileAccessor, strength: float) -> None:
    """Write the generator's output for overlapping, blended tiles of `image`."""
    device = next(generator.parameters()).device
    norm_stats: InstanceNormStats = {}

    def run_generator(tile: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
            return generator(tile[None].to(device), norm_stats)[0].float().cpu()

    def read_tile(window: Window) -> Tensor:
        return torch.from_numpy(image.read_planes(window, image.get_ignore_mask(window)) / np.float32(image.max_value))

    rows, columns = _get_tile_ranges(image.height), _get_tile_ranges(image.width)
    windows = [(y_range, x_range) for y_range in rows for x_range in columns]
    is_gray = not any(read_tile(window).diff(dim=0).any() for window in windows)
    if len(windows) > 1:
        # Per-tile normalization would give each tile its own tone, so all use the statistics of a thumbnail.
        scale = min(1, TILE_SIZE / math.sqrt(image.height * image.width))
        indices = (
            compute_sample_indices(size, THUMBNAIL_SAMPLE_COUNT * min(math.ceil(size * scale), 4 * TILE_SIZE)).numpy()
            for size in (image.height, image.width)
        )
        run_generator(F.avg_pool2d(read_tile(np.ix_(*indices)), THUMBNAIL_SAMPLE_COUNT))
    for window in windows:
        tile = read_tile(window)
        result = run_generator(tile)
        result = image.max_value * tile.lerp(result.mean(0, keepdim=True) if is_gray else result, strength).clamp(0, 1)
        axes = zip(window, tile.shape[1:], strict=True)
        weights = torch.outer(*(_compute_blend_weights(index_range.start, size) for index_range, size in axes))
        previous = torch.from_numpy(image.read_output_planes(window).astype(np.float32))  # defined in the overlaps only
        values = torch.where(weights < 1, previous.lerp(result, weights), result)[None]
        values = values if image.dtype.kind == "f" else round_preserving_chroma(values)
        planes = quantize_to_dtype(values[0].contiguous().numpy(), image.dtype)
        image.write_planes(window, planes, image.get_ignore_mask(window), image.max_value * tile.numpy())


def _get_tile_ranges(size: int) -> list[slice]:
    return [
        slice(start, start + TILE_SIZE) for start in range(0, max(1, size - TILE_OVERLAP), TILE_SIZE - TILE_OVERLAP)
    ]


def _compute_blend_weights(start: int, size: int) -> Tensor:
    """Return weights that rise from 0 to 1 over the overlap with the previous tile, if there is one."""
    if not start:
        return torch.ones(size)
    return ((torch.arange(size) - TILE_MARGIN) / (TILE_OVERLAP - 2 * TILE_MARGIN)).clamp(0, 1)
