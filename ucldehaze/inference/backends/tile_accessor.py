"""Tile-wise access to one image and its output, so that neither is ever copied whole."""

from typing import Any

import cv2
import numpy as np
import torch

from ucldehaze.inference.backends import kernels
from ucldehaze.inference.validation import validate_range
from ucldehaze.ops.dtypes import count_color_channels, get_max_value

type Window = tuple[Any, ...]  # rows and columns, as slices or from `np.ix_`
KERNEL_DTYPES = (np.uint8, np.uint16, np.float32, np.float64)


class TileAccessor:
    """Converts windows of an (H, W, C) array of any dtype, strides and channel order to RGB planes, and back.

    Planes are contiguous (3, height, width) arrays of `dtype`: uint8, uint16 or float32. Masked and fully transparent
    pixels are 0 in them, and are copied to `output` unchanged. `output` is contiguous, planar or interleaved.
    """

    def __init__(self, image: np.ndarray, output: np.ndarray, *, is_bgr: bool, mask: np.ndarray | None) -> None:
        self.image, self.output, self.mask = image, output, mask
        self.height, self.width, channel_count = image.shape
        self.dtype = np.dtype(np.float32) if image.dtype.kind == "f" else image.dtype.newbyteorder("=")
        self.max_value = get_max_value(self.dtype)
        self._color_count = count_color_channels(channel_count)
        # The plane of each channel. Grayscale uses the green plane.
        self.plane_indices = [1] if self._color_count == 1 else [2, 1, 0] if is_bgr else [0, 1, 2]
        # An alpha channel that is 0 everywhere is padding, as in screen captures.
        self._alpha = image[..., -1] if channel_count > self._color_count and image[..., -1].any() else None

    def get_ignore_mask(self, window: Window) -> np.ndarray | None:
        """Return which pixels are masked or fully transparent, or None if there are none."""
        ignore_mask = None if self.mask is None else ~self.mask[window]
        if self._alpha is not None:
            is_transparent = self._alpha[window] == 0
            ignore_mask = is_transparent if ignore_mask is None else ignore_mask | is_transparent
        return ignore_mask if ignore_mask is not None and ignore_mask.any() else None

    def read_planes(self, window: Window, ignore_mask: np.ndarray | None) -> np.ndarray:
        """Return the input's planes. Floats are validated and clamped here, while they are in the CPU cache."""
        planes = self._split_channels(self.image[window])
        if ignore_mask is not None:
            np.copyto(planes, 0, where=ignore_mask)
        if self.dtype.kind == "f" and not 0 <= (minimum := planes.min()) <= planes.max() <= 1:
            validate_range(float(minimum), float(planes.max()))
            planes.clip(0, 1, out=planes)
        return planes

    def sum_samples(self, window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return `kernels.sum_samples` of the input's planes, and of the ignore mask as a fourth if there is one."""
        if (ignore_mask := self.get_ignore_mask(window)) is None:
            return self._sum_unmasked_samples(window, rows, columns)
        planes = np.concatenate([self.read_planes(window, ignore_mask), ignore_mask[None]])
        return kernels.sum_samples(planes, rows, columns)

    def read_output_planes(self, window: Window) -> np.ndarray:
        """Return the planes that have been written to `output`."""
        return self._split_channels(self.output[window])

    def write_planes(
        self, window: Window, planes: np.ndarray, ignore_mask: np.ndarray | None, input_planes: np.ndarray
    ) -> None:
        """Write `planes`, the result for `input_planes`. The alpha and the pixels under `ignore_mask` are copied."""
        source, target = self.image[window], self.output[window]
        planes = _convert_dtype(planes, torch.half) if target.dtype == np.float16 else planes
        channels = [planes[index] for index in self.plane_indices]
        channels += [source[..., -1]] * (source.shape[2] - self._color_count)
        if _is_planar(target) or (len(channels) > self._color_count and target.dtype != planes.dtype):
            for index, plane in enumerate(channels):
                target[..., index] = plane
        elif target.dtype == planes.dtype:
            cv2.merge([_view_as_uint16(plane) for plane in channels], _view_as_uint16(target))
        else:
            target[:] = cv2.merge(channels)
        if ignore_mask is not None:
            for index in range(self._color_count):
                np.copyto(target[..., index], source[..., index], where=ignore_mask)

    def _sum_unmasked_samples(self, window: Window, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pixels = self.image[window]
        is_interleaved = pixels.shape[2] == 3 and pixels.flags.c_contiguous and pixels.dtype in KERNEL_DTYPES
        if not (is_interleaved and (self.dtype.kind != "f" or 0 <= pixels.min() <= pixels.max() <= 1)):
            return kernels.sum_samples(self.read_planes(window, None), rows, columns)
        # Treating the rows as one plane, with the columns of each channel in turn, saves a pass over the image.
        columns = np.concatenate([3 * columns + channel for channel in self.plane_indices])
        (sums,) = kernels.sum_samples(pixels.reshape(1, len(pixels), -1), rows, columns)
        return np.stack(np.hsplit(sums, 3))

    def _split_channels(self, pixels: np.ndarray) -> np.ndarray:
        planes = np.empty((4, *pixels.shape[:2]), np.float16 if pixels.dtype == np.float16 else self.dtype)
        channels = [planes[index] for index in (*self.plane_indices, 3)][: pixels.shape[2]]
        if pixels.strides[2] < 0:  # image[..., ::-1] is common, and is read many times faster in memory order
            pixels, channels = pixels[..., ::-1], channels[::-1]
        if _is_planar(pixels):
            for index, plane in enumerate(channels):
                plane[:] = pixels[..., index]
        else:
            source = _view_as_uint16(pixels.astype(planes.dtype, copy=False))
            cv2.split(source, [_view_as_uint16(plane) for plane in channels])
        if self._color_count == 1:
            planes[0] = planes[2] = planes[1]
        return _convert_dtype(planes[:3], torch.float) if planes.dtype == np.float16 else planes[:3]


def _view_as_uint16(pixels: np.ndarray) -> np.ndarray:
    """Reinterpret float16, which OpenCV cannot split or merge."""
    return pixels.view(np.uint16) if pixels.dtype == np.float16 else pixels


def _convert_dtype(planes: np.ndarray, dtype: torch.dtype) -> np.ndarray:
    """Convert with torch, which is ten times as fast as NumPy for float16."""
    return torch.from_numpy(planes).to(dtype).numpy()


def _is_planar(pixels: np.ndarray) -> bool:
    """Return whether the channels are separate in memory, as in a (C, H, W) tensor."""
    return pixels.shape[2] == 1 or pixels.strides[2] > pixels.itemsize
