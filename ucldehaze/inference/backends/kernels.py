"""The compiled loops that sample a tile and mark its border. They mirror the torch code in `ops`."""

import numpy as np
from numpy import float32 as f32

from ucldehaze.inference.backends.jit import allocate_aligned, jit_compile
from ucldehaze.ops.resample import SAMPLE_COUNT


@jit_compile
def sum_samples(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a tile's part of `resize_to_input`, as (planes, input rows, input columns) sums.

    `rows` and `columns` hold SAMPLE_COUNT tile indices per input pixel. A negative index is outside the tile.
    """
    plane_count, _, width = planes.shape
    sums = np.empty((plane_count, len(rows) // SAMPLE_COUNT, len(columns) // SAMPLE_COUNT), f32)
    row_sum, columns = allocate_aligned(width + 1), np.where(columns < 0, width, columns)
    for plane in range(plane_count):
        for y in range(len(rows) // SAMPLE_COUNT):
            for x in range(width + 1):
                row_sum[x] = 0
            weight, end = f32(0), (y + 1) * SAMPLE_COUNT
            for sample in range(end - SAMPLE_COUNT, end):
                row, weight = rows[sample], weight + f32(1)
                if sample + 1 == end or rows[sample + 1] != row:  # a small image repeats its rows
                    for x in range(width if row >= 0 else 0):
                        row_sum[x] += weight * f32(planes[plane, row, x])
                    weight = f32(0)
            for x in range(len(columns) // SAMPLE_COUNT):
                total = f32(0)
                for sample in range(SAMPLE_COUNT):
                    total += row_sum[np.uint32(columns[x * SAMPLE_COUNT + sample])]
                sums[plane, y, x] = total
    return sums


@jit_compile
def mark_border(
    planes: np.ndarray, color: np.ndarray, tolerance: np.ndarray, rows: np.ndarray, ignore_mask: np.ndarray
) -> None:
    """Add the pixels that `Border.restore_pixels` selects to `ignore_mask`. Tile row `y` has `tolerance[rows[y]]`."""
    _, height, width = planes.shape
    red, green, blue = color[0], color[1], color[2]
    for y in range(height):
        row_tolerance = tolerance[rows[y]]
        for x in range(width):
            distance = max(abs(planes[0, y, x] - red), abs(planes[1, y, x] - green), abs(planes[2, y, x] - blue))
            ignore_mask[y, x] |= distance <= row_tolerance[x]
