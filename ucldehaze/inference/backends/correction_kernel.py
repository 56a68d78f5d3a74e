"""The compiled correction of one tile, which mirrors the torch code in `ops` and `models`.

It works on strips of STRIP_WIDTH columns, whose buffers fit the L1 cache. They are the fields of one record, and the
loops over them have a constant length, so the compiler can prove that they do not overlap and vectorizes them. Each
step is a separate loop, because a single one is bound by the latency of its divisions.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32  # a plain Python float would make the arithmetic 64-bit, at half the speed

from ucldehaze.inference.backends.jit import VECTOR_FLOATS, allocate_aligned, jit_compile, jit_inline
from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.models.parameters import MAX_EXCESS_GAIN
from ucldehaze.ops.noise import CHROMA_NOISE_ENERGY
from ucldehaze.ops.white_balance import CLIPPED_VALUE

# The maps are the offset, three slopes, three airlight channels and three chroma maps.
MAP_COUNT, AIRLIGHT_INDEX, CHROMA_INDEX = 10, 4, 7
STRIP_WIDTH = 320
ROW_LENGTH = STRIP_WIDTH + VECTOR_FLOATS
BUFFERS_DTYPE = np.dtype(
    [
        ("values", f32, (3, ROW_LENGTH)),  # one row of RGB in [0, 1], corrected in place
        ("column_sums", f32, (3, ROW_LENGTH)),  # the vertical pass of the 3x3 box filter, from one column earlier
        ("signal", f32, (3, ROW_LENGTH)),  # `values` without noise
        ("delta", f32, (3, ROW_LENGTH)),
        ("upper", f32, (MAP_COUNT, ROW_LENGTH)),  # the map row above, interpolated to each column
        ("lower", f32, (MAP_COUNT, ROW_LENGTH)),
    ]
)
BUFFERS_FLOAT_COUNT = BUFFERS_DTYPE.itemsize // 4

type Buffers = Any  # a record of BUFFERS_DTYPE


@jit_compile
def apply_correction(
    planes: np.ndarray,
    output: np.ndarray,
    origin: tuple[int, int],
    image_shape: tuple[int, int],
    maps: np.ndarray,
    scalars: tuple[f32, ...],
    white_balance: np.ndarray,
) -> None:
    """Compute `torch_backend.correct_rgb` from `planes` into `output`, both (3, height, width).

    The tile starts at row and column `origin` of an image of `image_shape`. `maps` is (MAP_COUNT, MAP_SIZE, MAP_SIZE).
    `scalars` holds the chroma gain, desaturation, knee, three tone curvatures, noise threshold and maximum value.
    """
    records = allocate_aligned(BUFFERS_FLOAT_COUNT).view(BUFFERS_DTYPE)
    for left in range(0, planes.shape[2], STRIP_WIDTH):
        _correct_strip(records, planes, output, left, origin, image_shape, maps, scalars, white_balance)


@jit_compile
def _correct_strip(
    records: np.ndarray,
    planes: np.ndarray,
    output: np.ndarray,
    left: int,
    origin: tuple[int, int],
    image_shape: tuple[int, int],
    maps: np.ndarray,
    scalars: tuple[f32, ...],
    white_balance: np.ndarray,
) -> None:
    """Correct the strip at column `left`. The caller holds `records`, since a record does not keep its array alive."""
    chroma_gain, desaturation, knee, _, _, _, noise_threshold, max_value = scalars
    buffers, width, lower_row = records[0], min(STRIP_WIDTH, planes.shape[2] - left), -1
    for y in range(planes.shape[1]):
        map_y = max((origin[0] + y + 0.5) * MAP_SIZE / image_shape[0] - 0.5, 0.0)
        fraction = f32(map_y - int(map_y))
        while lower_row <= int(map_y):
            lower_row = max(lower_row + 1, int(map_y))
            _advance_map_row(buffers, maps, min(lower_row, MAP_SIZE - 1), origin[1] + left, width, image_shape[1])
        _load_row(buffers, planes, y, left, width, f32(1) / max_value)
        _denoise_row(buffers, noise_threshold)
        _denoise_chroma(buffers, fraction)
        _compute_delta(buffers, fraction, chroma_gain, desaturation)
        _apply_delta(buffers, knee, scalars[3:6])
        if len(white_balance):
            _apply_white_balance(buffers, white_balance)
        _store_row(buffers, output, y, left, width, max_value)


@jit_inline
def _denoise_row(buffers: Buffers, noise_threshold: f32) -> None:
    values, sums, signal = buffers.values, buffers.column_sums, buffers.signal
    inverse_threshold = f32(1) / noise_threshold
    for x in range(STRIP_WIDTH):
        red = values[0, x] - (sums[0, x] + sums[0, x + 1] + sums[0, x + 2])
        green = values[1, x] - (sums[1, x] + sums[1, x + 1] + sums[1, x + 2])
        blue = values[2, x] - (sums[2, x] + sums[2, x + 1] + sums[2, x + 2])
        energy = (red * red + green * green + blue * blue) * inverse_threshold
        noise_fraction = f32(1) / (f32(1) + energy * energy)
        signal[0, x] = values[0, x] - noise_fraction * red
        signal[1, x] = values[1, x] - noise_fraction * green
        signal[2, x] = values[2, x] - noise_fraction * blue


@jit_inline
def _denoise_chroma(buffers: Buffers, fraction: f32) -> None:
    signal = buffers.signal
    for x in range(STRIP_WIDTH):
        red = signal[0, x] - signal[1, x] - _sample_map(buffers, CHROMA_INDEX, x, fraction)
        blue = signal[2, x] - signal[1, x] - _sample_map(buffers, CHROMA_INDEX + 1, x, fraction)
        energy = (red * (red - blue) + blue * blue) * f32(2 / 3 / CHROMA_NOISE_ENERGY)
        weight = _sample_map(buffers, CHROMA_INDEX + 2, x, fraction) / (f32(1) + energy * energy)
        green = (red + blue) * f32(-1 / 3)
        signal[0, x] -= weight * (red + green)
        signal[1, x] -= weight * green
        signal[2, x] -= weight * (blue + green)


@jit_inline
def _compute_delta(buffers: Buffers, fraction: f32, chroma_gain: f32, desaturation: f32) -> None:
    signal = buffers.signal
    for x in range(STRIP_WIDTH):
        gain, luma = _sample_map(buffers, 0, x, fraction), (signal[0, x] + signal[1, x] + signal[2, x]) * f32(1 / 3)
        for channel in range(3):
            gain += _sample_map(buffers, 1 + channel, x, fraction) * signal[channel, x]
        gain = min(max(gain, f32(0)), f32(MAX_EXCESS_GAIN))
        for channel in range(3):
            airlight, chroma = _sample_map(buffers, AIRLIGHT_INDEX + channel, x, fraction), signal[channel, x] - luma
            buffers.delta[channel, x] = gain * (luma + chroma_gain * chroma - airlight) - desaturation * chroma


@jit_inline
def _apply_delta(buffers: Buffers, knee: f32, curvatures: tuple[f32, ...]) -> None:
    """Apply `apply_soft_clip` and the tone curve in place."""
    for x in range(STRIP_WIDTH):
        for channel in range(3):
            value, delta = buffers.values[channel, x], buffers.delta[channel, x]
            headroom = f32(1) - value if delta > 0 else value
            knee_width = knee * headroom
            excess = max(abs(delta) - headroom + knee_width, f32(0))
            clear = value + delta - np.copysign(excess * excess / (knee_width + excess + f32(1e-6)), delta)
            buffers.values[channel, x] = clear + curvatures[channel] * clear * (f32(1) - clear)


@jit_inline
def _sample_map(buffers: Buffers, index: int, x: int, fraction: f32) -> f32:
    return buffers.upper[index, x] + fraction * (buffers.lower[index, x] - buffers.upper[index, x])


@jit_inline
def _apply_white_balance(buffers: Buffers, white_balance: np.ndarray) -> None:
    """Apply `WhiteBalance.apply` in place. `white_balance` holds its fields, flattened."""
    red_gain, green_gain, blue_gain, red_luma_gain, green_luma_gain, blue_luma_gain, highlight_start = white_balance
    values, scale = buffers.values, f32(1) / (f32(CLIPPED_VALUE) - highlight_start)
    for x in range(STRIP_WIDTH):
        red, green, blue = values[0, x], values[1, x], values[2, x]
        median, luma = max(min(red, green), min(max(red, green), blue)), (red + green + blue) * f32(1 / 3)
        weight = min(max((f32(CLIPPED_VALUE) - median) * scale, f32(0)), f32(1))
        values[0, x] = red + weight * (red_gain * red + red_luma_gain * luma)
        values[1, x] = green + weight * (green_gain * green + green_luma_gain * luma)
        values[2, x] = blue + weight * (blue_gain * blue + blue_luma_gain * luma)


@jit_inline
def _load_row(buffers: Buffers, planes: np.ndarray, y: int, left: int, width: int, scale: f32) -> None:
    """Fill `values` and `column_sums` from row `y`, replicating the tile's edges."""
    above, below = max(y - 1, 0), min(y + 1, planes.shape[1] - 1)
    before, after, box_scale = max(left - 1, 0), min(left + width, planes.shape[2] - 1), scale / f32(9)

    def sum_column(plane: int, column: Any) -> f32:
        return f32(planes[plane, above, column]) + f32(planes[plane, y, column]) + f32(planes[plane, below, column])

    for plane in range(3):
        for x in range(width):
            column = np.uint64(left + x)  # unsigned, so that indexing needs no check for negative indices
            value, total = f32(planes[plane, y, column]), sum_column(plane, column)
            buffers.values[plane, x], buffers.column_sums[plane, x + 1] = value * scale, total * box_scale
        buffers.column_sums[plane, 0] = sum_column(plane, before) * box_scale
        buffers.column_sums[plane, width + 1] = sum_column(plane, after) * box_scale


@jit_inline
def _store_row(buffers: Buffers, output: np.ndarray, y: int, left: int, width: int, max_value: f32) -> None:
    """Store row `y`. For integers, the offset and the truncating cast implement `round_preserving_chroma`."""
    values, is_integer = buffers.values, f32(max_value > 1)
    for x in range(width):
        red, green, blue = max_value * values[0, x], max_value * values[1, x], max_value * values[2, x]
        offset, column = is_integer * (np.floor(green + f32(0.5)) - green + f32(0.5)), np.uint64(left + x)
        output[0, y, column] = min(max(red + offset, f32(0)), max_value)
        output[1, y, column] = min(max(green + offset, f32(0)), max_value)
        output[2, y, column] = min(max(blue + offset, f32(0)), max_value)


@jit_inline
def _advance_map_row(buffers: Buffers, maps: np.ndarray, row: int, left: int, width: int, image_width: int) -> None:
    """Move `lower` to `upper`, and interpolate `row` of `maps` into `lower`, for the image's columns from `left`.

    Each cell is written as whole vectors, which avoids a gather. The next cell overwrites the excess.
    """
    for index in range(MAP_COUNT):
        for x in range(STRIP_WIDTH):
            buffers.upper[index, x] = buffers.lower[index, x]
    scale, start = MAP_SIZE / image_width, 0
    while start < width:
        map_x = (left + start + 0.5) * scale - 0.5
        cell = math.floor(map_x)
        stop = min(max(math.ceil((cell + 1.5) / scale - 0.5) - left, start + 1), start + VECTOR_FLOATS)
        for index in range(MAP_COUNT):
            value = maps[index, row, max(cell, 0)]
            step = maps[index, row, min(cell + 1, MAP_SIZE - 1)] - value
            for lane in range(VECTOR_FLOATS):
                fraction = f32(map_x - cell) + f32(lane) * f32(scale)
                buffers.lower[index, np.uint64(start + lane)] = value + fraction * step
        start = stop
