"""The adapter between whatever the caller passed and an (N, H, W, C) batch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ucldehaze.errors import DehazeError
from ucldehaze.inference import pil
from ucldehaze.inference.backends.tile_accessor import TileAccessor
from ucldehaze.inference.backends.yuv_accessor import YuvAccessor
from ucldehaze.inference.validation import validate_array, validate_mask, validate_tensor
from ucldehaze.ops.yuv import YuvImage
from ucldehaze.options import Channels


@dataclass(frozen=True)
class ImageBatch:
    """Validated images of one size, with a buffer for the result."""

    pixels: Any  # (N, H, W, C) with any strides: an ndarray, or a tensor on an accelerator
    output: Any  # uninitialized, like `pixels`
    mask: Any  # (H, W) boolean, true for the scene: None, an ndarray, or a tensor on the device of `pixels`
    is_bgr: bool
    build_result: Callable[[], Any]  # returns `output` in the caller's type and shape
    copy_input: Callable[[], Any]
    accessor: TileAccessor | None = None  # for an image that `pixels` and `output` describe only in size

    def __len__(self) -> int:
        return len(self.pixels)

    def create_accessors(self, indices: slice = slice(None)) -> list[TileAccessor]:
        """Return an accessor for each of the host images at `indices`."""
        if self.accessor:
            return [self.accessor]
        pairs = zip(self.pixels[indices], self.output[indices], strict=True)
        return [TileAccessor(*pair, is_bgr=self.is_bgr, mask=self.mask) for pair in pairs]


def adapt_input(image: Any, channels: Channels = "rgb", mask: Any = None, *, on_host: bool = False) -> ImageBatch:
    """Wrap an array, a PIL image or a tensor without copying it. With `on_host`, a tensor is downloaded.

    Raises:
        DehazeError: `image` or `mask` has an unsupported type, dtype or shape.
    """
    if isinstance(image, Tensor):
        return _adapt_tensor(image, channels == "bgr", mask, on_host=on_host or image.is_cpu)
    if isinstance(image, np.ndarray):
        return _adapt_array(image, channels == "bgr", _convert_mask(mask))
    if isinstance(image, Image.Image):
        return _adapt_pil_image(image, _convert_mask(mask))
    if isinstance(image, YuvImage):
        result = image.map_planes(lambda plane: np.empty(plane.shape, plane.dtype))
        accessor = YuvAccessor(image, result, mask)
        return ImageBatch(accessor.image[None], None, mask, False, lambda: result, image.copy, accessor)
    hint = "use dehaze_file for a path" if isinstance(image, str | os.PathLike) else "check that it was read"
    raise DehazeError(f"image must be an array, a PIL image or a tensor, got {type(image).__name__}: {hint}")


def _adapt_array(image: np.ndarray, is_bgr: bool, mask: np.ndarray | None) -> ImageBatch:
    validate_array(image)
    result = np.empty(image.shape, image.dtype)
    pixels, output = (array if array.ndim == 4 else np.atleast_3d(array)[None] for array in (np.asarray(image), result))
    validate_mask(mask, pixels.shape[1:3])
    return ImageBatch(pixels, output, mask, is_bgr, lambda: result, image.copy)


def _adapt_pil_image(image: Image.Image, mask: np.ndarray | None) -> ImageBatch:
    pixels, oriented_mask = pil.convert_to_array(image, mask)
    batch = _adapt_array(pixels, False, oriented_mask)

    def build_result() -> Image.Image:
        return pil.rebuild_image(image, pixels, batch.build_result(), mask)

    return ImageBatch(batch.pixels, batch.output, oriented_mask, False, build_result, image.copy)


def _adapt_tensor(image: Tensor, is_bgr: bool, mask: Any, *, on_host: bool) -> ImageBatch:
    validate_tensor(image)
    mask = mask.to(image.device) if isinstance(mask, Tensor) and not on_host else _convert_mask(mask)
    validate_mask(mask, image.shape[-2:])
    planes = image.detach().as_subclass(Tensor).reshape(-1, *image.shape[-3:])
    is_interleaved = planes.shape[1] > 1 and planes.stride(1) == 1  # the result gets the same channel layout
    pixels: Any = planes.movedim(1, 3)
    shape = pixels.shape if is_interleaved else planes.shape
    if on_host:
        pixels = pixels.to("cpu", torch.float32 if image.dtype == torch.bfloat16 else image.dtype).numpy()
        buffer = torch.from_numpy(np.empty(shape, pixels.dtype))  # NumPy requests huge pages, which is faster
    else:
        buffer = planes.new_empty(shape)
    output = buffer if is_interleaved else buffer.movedim(1, 3)

    def build_result() -> Tensor:
        result = output.movedim(3, 1).to(image.device, image.dtype)
        return _restore_subclass(result if image.ndim == 4 else result[0], image)

    def copy_input() -> Tensor:
        return _restore_subclass(image.detach().clone(), image)

    output_pixels = output.numpy() if on_host else output
    return ImageBatch(pixels, output_pixels, mask, is_bgr, build_result, copy_input)


def _restore_subclass(result: Tensor, image: Tensor) -> Tensor:
    """Keep the type of a torchvision `Image` or `Video`, on which later transforms dispatch."""
    return result.as_subclass(type(image)) if get_torchvision_type(image) else result


def get_torchvision_type(value: Any) -> str | None:
    """Return the name of the `torchvision.tv_tensors` class of `value`, if any, without importing torchvision."""
    return next((cls.__name__ for cls in type(value).__mro__ if cls.__module__.startswith("torchvision.tv_")), None)


def _convert_mask(mask: Any) -> np.ndarray | None:
    return None if mask is None else np.asarray(mask.cpu() if isinstance(mask, Tensor) else mask)
