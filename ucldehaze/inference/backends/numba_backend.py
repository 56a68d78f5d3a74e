"""The CPU back end, which passes images through the compiled kernels one tile at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ucldehaze.inference.backends import kernels
from ucldehaze.inference.backends.correction_kernel import apply_correction
from ucldehaze.inference.backends.tile_accessor import TileAccessor, Window
from ucldehaze.inference.preprocess import PreprocessedImage, ResizedImage
from ucldehaze.inference.threads import map_in_threads
from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.border import Border
from ucldehaze.ops.noise import compute_patch_indices
from ucldehaze.ops.resample import INPUT_SIZE, SAMPLE_COUNT, compute_input_indices, compute_sample_indices
from ucldehaze.ops.white_balance import WhiteBalance

# The allocator returns larger tiles to the system, and their page faults cost as much as the correction.
TILE_PLANE_BYTES, MAX_TILE_WIDTH = 1 << 19, 8192
MIN_CORRECTED_PIXELS_PER_THREAD, MIN_RESIZED_PIXELS_PER_THREAD = 1 << 18, 1 << 20  # less is not worth a new thread

type Tile = tuple[int, Window]  # the image's index, and a window of it


class _KernelArguments(NamedTuple):
    """What all tiles of one image share."""

    maps: np.ndarray
    scalars: tuple[np.float32, ...]
    white_balance: np.ndarray
    border: Border | None


class NumbaBackend:
    """Processes host images of one size, sharing their tiles among up to `thread_count` threads."""

    def __init__(self, images: Sequence[TileAccessor], thread_count: int) -> None:
        self.images, self.thread_count = images, thread_count
        self.height, self.width, self.max_value = images[0].height, images[0].width, images[0].max_value

    def resize(self) -> ResizedImage:
        """Compute `resize_to_input` and `extract_patches`."""
        tiles, thread_count = self._split_into_tiles(MIN_RESIZED_PIXELS_PER_THREAD)
        tile_sums = map_in_threads(self._sum_samples, tiles, thread_count)
        is_masked = any(len(sums) > 3 for _, sums in tile_sums)
        totals = np.zeros((len(self.images), 3 + is_masked, INPUT_SIZE, INPUT_SIZE), np.float32)
        for (index, _), ((rows, columns), sums) in zip(tiles, tile_sums, strict=True):
            totals[index, : len(sums), rows, columns] += sums
        grid = _get_patch_grid(self.height, self.width)
        patches = np.array([image.read_planes(grid, image.get_ignore_mask(grid)) for image in self.images])
        return ResizedImage(
            pixels=torch.from_numpy(totals[:, :3]).mul_(1 / (SAMPLE_COUNT**2 * self.max_value)),
            patches=torch.from_numpy(patches / np.float32(self.max_value)),
            valid_fraction=1 - torch.from_numpy(totals[:, 3:]) / SAMPLE_COUNT**2 if is_masked else None,
        )

    def apply(
        self, parameters: HazeParameters, white_balance: WhiteBalance | None, preprocessed: PreprocessedImage
    ) -> None:
        """Write the corrected images to their outputs. `parameters` may have a batch size of 1."""
        count, map_shape, border = len(self.images), preprocessed.chroma_maps.shape[2:], preprocessed.border

        def concatenate(tensors: Iterable[Tensor], shape: Sequence[int] = (1, 1)) -> np.ndarray:
            return torch.cat([tensor.cpu().expand(count, -1, *shape) for tensor in tensors], 1).contiguous().numpy()

        maps = concatenate(
            [parameters.offset, parameters.slopes, parameters.airlight, preprocessed.chroma_maps], map_shape
        )
        scalars = concatenate(
            [
                parameters.chroma_gain,
                parameters.desaturation,
                parameters.knee,
                parameters.tone_curvature,
                preprocessed.noise_threshold,
            ]
        )
        balances = concatenate(white_balance) if white_balance else np.empty((count, 0), np.float32)
        arguments = [
            _KernelArguments(
                maps[index],
                (*scalars[index].ravel(), np.float32(self.max_value)),
                balances[index].ravel(),
                border and border.select_image(index),
            )
            for index in range(count)
        ]
        map_in_threads(partial(self._correct_tile, arguments), *self._split_into_tiles(MIN_CORRECTED_PIXELS_PER_THREAD))

    def _correct_tile(self, arguments: list[_KernelArguments], tile: Tile) -> None:
        index, window = tile
        image, (maps, scalars, white_balance, border) = self.images[index], arguments[index]
        rows, columns = (slice(max(axis.start - 1, 0), axis.stop + 1) for axis in window)  # for the 3x3 noise filter
        ignore_mask = image.get_ignore_mask((rows, columns))
        planes = image.read_planes((rows, columns), ignore_mask)
        output = np.empty_like(planes)
        origin, image_shape = (rows.start, columns.start), (self.height, self.width)
        apply_correction(planes, output, origin, image_shape, maps, scalars, white_balance)
        if border:
            ignore_mask = np.zeros(planes.shape[1:], bool) if ignore_mask is None else ignore_mask
            self._mark_border(ignore_mask, planes, border, (rows, columns))
        top, left = window[0].start - rows.start, window[1].start - columns.start
        interior = slice(top, window[0].stop - rows.start), slice(left, window[1].stop - columns.start)
        image.write_planes(
            window, output[:, *interior], None if ignore_mask is None else ignore_mask[interior], planes[:, *interior]
        )

    def _sum_samples(self, tile: Tile) -> tuple[Window, np.ndarray]:
        """Return the input pixels that sample `tile`, and their sums of RGB and of any ignore mask."""
        index, window = tile
        (input_rows, rows), (input_columns, columns) = (
            _get_tile_samples(size, axis.start, axis.stop)
            for size, axis in zip((self.height, self.width), window, strict=True)
        )
        return (input_rows, input_columns), self.images[index].sum_samples(window, rows, columns)

    def _mark_border(self, ignore_mask: np.ndarray, planes: np.ndarray, border: Border, window: Window) -> None:
        rows, columns = _get_input_indices(self.height)[window[0]], _get_input_indices(self.width)[window[1]]
        max_value = np.float32(self.max_value)
        tolerance = max_value * border.tolerance.numpy()[0, 0, rows[0] : rows[-1] + 1].take(columns, 1)
        kernels.mark_border(planes, max_value * border.color.numpy().ravel(), tolerance, rows - rows[0], ignore_mask)

    def _split_into_tiles(self, min_pixels_per_thread: int) -> tuple[list[Tile], int]:
        """Return tiles whose count is a multiple of the thread count, and that thread count."""
        image_count, height, width = len(self.images), self.height, self.width
        thread_count = min(self.thread_count, 1 + image_count * height * width // min_pixels_per_thread)
        group_size = math.ceil(thread_count / image_count)  # threads per image
        tile_width = math.ceil(width / math.ceil(width / MAX_TILE_WIDTH))
        group_pixel_count = group_size * TILE_PLANE_BYTES // self.images[0].dtype.itemsize
        tile_height = math.ceil(height / (group_size * math.ceil(height * tile_width / group_pixel_count)))
        windows = [(y, x) for y in _split_axis(height, tile_height) for x in _split_axis(width, tile_width)]
        return [(index, window) for index in range(image_count) for window in windows], thread_count


def _split_axis(size: int, step: int) -> Iterator[slice]:
    step += step % 2  # so that no tile divides a chroma sample of a YUV image
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


@lru_cache(maxsize=256)
def _get_tile_samples(size: int, start: int, stop: int) -> tuple[slice, np.ndarray]:
    """Return the input pixels with samples in [`start`, `stop`), and their sample indices relative to `start`."""
    samples = compute_sample_indices(size, INPUT_SIZE * SAMPLE_COUNT).numpy()
    first, last = np.searchsorted(samples, (start, stop))
    pixels = slice(first // SAMPLE_COUNT, math.ceil(last / SAMPLE_COUNT))
    samples = samples[pixels.start * SAMPLE_COUNT : pixels.stop * SAMPLE_COUNT]
    return pixels, np.where((start <= samples) & (samples < stop), samples - start, -1).astype(np.int32)


@lru_cache(maxsize=2)
def _get_patch_grid(height: int, width: int) -> Window:
    return np.ix_(compute_patch_indices(height).numpy(), compute_patch_indices(width).numpy())


@lru_cache(maxsize=2)
def _get_input_indices(size: int) -> np.ndarray:
    return compute_input_indices(size).numpy()
