"""Tile-wise access to a YUV image as RGB. Only the change is converted back, and added to the original planes.

So an unchanged pixel keeps its exact code values, and values outside the RGB gamut are not clipped.
"""

import numpy as np
from numpy import float32 as f32

from ucldehaze.inference.backends import kernels
from ucldehaze.inference.backends.jit import jit_compile
from ucldehaze.inference.backends.tile_accessor import TileAccessor, Window
from ucldehaze.ops.resample import SAMPLE_COUNT
from ucldehaze.ops.yuv import YuvImage


class YuvAccessor(TileAccessor):
    """Presents `source` as float32 RGB planes, and writes to `target`. Written windows must start at even indices."""

    def __init__(self, source: YuvImage, target: YuvImage, mask: np.ndarray | None) -> None:
        shape = (*source.planes[0].shape, 3)
        placeholder = np.broadcast_to(f32(0), shape)  # gives the base class the size and dtype
        super().__init__(placeholder, placeholder, is_bgr=False, mask=mask)
        self._source, self._target = source.map_planes(np.ascontiguousarray), target
        self._shifts = tuple(int(full > half) for full, half in zip(shape, source.planes[1].shape, strict=False))
        self._to_yuv = source.rgb_to_yuv.astype(f32)
        self._to_rgb = np.linalg.inv(np.vstack([source.rgb_to_yuv, [0, 0, 0, 1]]))[:3].astype(f32)

    def read_planes(self, window: Window, ignore_mask: np.ndarray | None) -> np.ndarray:
        """Return the input's planes, clamped to [0, 1]."""
        planes = self._convert_window(self._source, window)
        if ignore_mask is not None:
            np.copyto(planes, 0, where=ignore_mask)
        return planes

    def read_output_planes(self, window: Window) -> np.ndarray:
        """Return the planes that have been written to `target`."""
        return self._convert_window(self._target, window)

    def write_planes(
        self, window: Window, planes: np.ndarray, ignore_mask: np.ndarray | None, input_planes: np.ndarray
    ) -> None:
        """Add the difference between `planes` and `input_planes` to the input, except under `ignore_mask`."""
        if ignore_mask is not None:
            planes = np.where(ignore_mask, input_planes, planes)
        pairs = (tuple(np.ascontiguousarray(plane) for plane in rgb) for rgb in (input_planes, planes))
        origin = window[0].start, window[1].start
        max_value = f32(self._source.max_value)
        _add_rgb_delta(self._source.planes, self._target.planes, origin, self._shifts, self._to_yuv, max_value, *pairs)

    def _sum_unmasked_samples(self, window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Sum in YUV and convert only the sums, since the conversion is affine."""
        indices = [
            np.where(axis < 0, axis, axis + span.start) for axis, span in zip((rows, columns), window, strict=True)
        ]
        chroma_indices = [axis >> shift for axis, shift in zip(indices, self._shifts, strict=True)]
        luma, *chroma = self._source.planes
        counts = np.outer(*((axis >= 0).reshape(-1, SAMPLE_COUNT).sum(1, f32) for axis in indices))[None]
        sums = [kernels.sum_samples(luma[None], *indices)]
        sums += [kernels.sum_samples(plane[None], *chroma_indices) for plane in chroma]
        return np.einsum("ij,jyx->iyx", self._to_rgb, np.concatenate([*sums, counts])).clip(0, counts)

    def _convert_window(self, image: YuvImage, window: Window) -> np.ndarray:
        luma, *chroma = image.planes
        planes = np.empty((3, *luma[window].shape), f32)
        if isinstance(window[0], slice):
            _convert_to_rgb(image.planes, (window[0].start, window[1].start), self._shifts, self._to_rgb, planes)
        else:
            chroma_window = tuple(indices >> shift for indices, shift in zip(window, self._shifts, strict=True))
            samples = luma[window], *(plane[chroma_window] for plane in chroma)
            _convert_to_rgb(samples, (0, 0), (0, 0), self._to_rgb, planes)
        return planes


@jit_compile
def _convert_to_rgb(
    yuv: tuple[np.ndarray, ...], origin: tuple[int, int], shifts: tuple[int, ...], matrix: np.ndarray, rgb: np.ndarray
) -> None:
    (top, left), (_, height, width) = origin, rgb.shape
    chroma, chroma_row = np.empty((2, width), f32), -1
    for y in range(height):
        if chroma_row != (top + y) >> shifts[0]:
            chroma_row = (top + y) >> shifts[0]
            for x in range(width):
                column = np.uint32((left + x) >> shifts[1])
                chroma[0, x], chroma[1, x] = yuv[1][chroma_row, column], yuv[2][chroma_row, column]
        luma, blue, red = yuv[0][top + y, left : left + width], chroma[0], chroma[1]
        for channel in range(3):
            a, b, c, d = matrix[channel]
            row = rgb[channel, y]
            for x in range(width):
                row[x] = min(max(a * f32(luma[x]) + b * blue[x] + c * red[x] + d, f32(0)), f32(1))


@jit_compile
def _add_rgb_delta(
    source: tuple[np.ndarray, ...],
    target: tuple[np.ndarray, ...],
    origin: tuple[int, int],
    shifts: tuple[int, ...],
    matrix: np.ndarray,
    max_value: f32,
    input_rgb: tuple[np.ndarray, ...],
    output_rgb: tuple[np.ndarray, ...],
) -> None:
    (top, left), (height, width) = origin, input_rgb[0].shape
    delta, sums = np.empty((3, width), f32), np.zeros((3, width), f32)
    block_sums = np.empty((3, width >> shifts[1]), f32)
    for y in range(height):
        for channel in range(3):
            before, after, row, total = input_rgb[channel][y], output_rgb[channel][y], delta[channel], sums[channel]
            carry = f32(y & shifts[0])  # 1 in the second row of a chroma sample
            for x in range(width):
                row[x] = after[x] - before[x]
                total[x] = carry * total[x] + row[x]
        _add_to_row(source[0][top + y, left:], target[0][top + y, left:], delta, matrix[0], max_value)
        if y & shifts[0] == shifts[0]:
            for channel in range(3):
                for x in range(block_sums.shape[1]):
                    first = np.uint32(x << shifts[1])
                    block_sums[channel, x] = sums[channel, first] + sums[channel, first + np.uint32(shifts[1])]
            row_index, start, scale = (top + y) >> shifts[0], left >> shifts[1], f32(0.5) / f32(1 + shifts[0])
            for plane in (1, 2):
                rows = source[plane][row_index, start:], target[plane][row_index, start:]
                _add_to_row(rows[0], rows[1], block_sums, scale * matrix[plane], max_value)


@jit_compile
def _add_to_row(source: np.ndarray, target: np.ndarray, delta: np.ndarray, weights: np.ndarray, max_value: f32) -> None:
    red, green, blue = weights[0], weights[1], weights[2]
    for x in range(delta.shape[1]):
        value = f32(source[x]) + red * delta[0, x] + green * delta[1, x] + blue * delta[2, x] + f32(0.5)
        target[x] = min(max(value, f32(0)), max_value)
