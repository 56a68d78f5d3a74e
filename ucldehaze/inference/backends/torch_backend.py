"""The torch back end, for accelerators, `as_module` and ONNX.

Its functions have no host synchronization, host-built constant or data-dependent branch, so they can be captured.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ucldehaze.inference.preprocess import PreprocessedImage, ResizedImage
from ucldehaze.inference.validation import validate_range
from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.dtypes import count_color_channels
from ucldehaze.ops.noise import denoise_planes, extract_patches
from ucldehaze.ops.resample import MapResizer, Planes, build_interpolation_matrix, resize_like, resize_to_input
from ucldehaze.ops.white_balance import WhiteBalance

STRIP_PIXEL_COUNT, MIN_STRIP_HEIGHT = 1 << 17, 16

type CorrectFunction = Callable[
    [Tensor, Tensor | None, bool, HazeParameters, WhiteBalance | None, PreprocessedImage], Tensor
]


class TorchBackend:
    """Processes (N, C, H, W) `images`, uint8 or float in [0, 1], on their device. `output` may be on the host."""

    def __init__(
        self, images: Tensor, output: Tensor, *, is_bgr: bool, mask: Tensor | None, correct: CorrectFunction
    ) -> None:
        self.images, self.output, self.is_bgr, self._correct = images, output, is_bgr, correct
        self.valid_mask = compute_valid_mask(images, mask)

    def resize(self) -> ResizedImage:
        """Compute `resize_to_input` and `extract_patches`."""
        return resize_images(self.images, self.valid_mask, self.is_bgr)

    def apply(
        self, parameters: HazeParameters, white_balance: WhiteBalance | None, preprocessed: PreprocessedImage
    ) -> None:
        """Write the corrected images to `output`. `parameters` may have a batch size of 1."""
        parameters = HazeParameters(*(field.to(self.images.device) for field in parameters))
        white_balance = white_balance and WhiteBalance(*(field.to(self.images.device) for field in white_balance))
        result = self._correct(self.images, self.valid_mask, self.is_bgr, parameters, white_balance, preprocessed)
        if result.device != self.output.device:  # reorder the channels here, since that is slow on the host
            result = torch.empty_like(self.output, device=result.device).copy_(result)
        self.output.copy_(result)

    def validate_values(self) -> None:
        """Raise `DehazeError` for floats out of range. This waits for the device, so call it after `apply`."""
        if self.images.is_floating_point():
            validate_range(*torch.stack(_select_colors(self.images, self.valid_mask).aminmax()).tolist())


def compute_valid_mask(images: Tensor, mask: Tensor | None) -> Tensor | None:
    """Combine the (H, W) `mask` with the alpha channel of `images`, as an (N, 1, H, W) boolean mask or None."""
    valid_mask = None if mask is None else mask.expand_as(images[:, :1])
    if images.shape[1] > count_color_channels(images.shape[1]):
        is_visible = images[:, -1:] != 0
        is_visible = is_visible | ~is_visible.any((2, 3), keepdim=True)  # an alpha of 0 everywhere is padding
        valid_mask = is_visible if valid_mask is None else is_visible & valid_mask
    return valid_mask


def resize_images(images: Tensor, valid_mask: Tensor | None = None, is_bgr: bool = False) -> ResizedImage:
    """Sample (N, C, H, W) `images` in their own dtype, and convert only the samples to float RGB."""
    colors = _select_colors(images, valid_mask)
    is_float = images.is_floating_point()
    colors = colors.float().clamp(0, 1) if is_float else colors
    pixels, patches = (
        _convert_to_rgb(samples, is_float, is_bgr) for samples in (resize_to_input(colors), extract_patches(colors))
    )
    return ResizedImage(pixels, patches, None if valid_mask is None else resize_to_input(valid_mask))


def correct_images(
    images: Tensor,
    valid_mask: Tensor | None,
    is_bgr: bool,
    parameters: HazeParameters,
    white_balance: WhiteBalance | None,
    preprocessed: PreprocessedImage,
) -> Tensor:
    """Return (N, C, H, W) `images` corrected, in their own dtype and channel order."""
    color_count, is_float = count_color_channels(images.shape[1]), images.is_floating_point()
    rgb = _convert_to_rgb(_select_colors(images, valid_mask), is_float, is_bgr)
    result = correct_rgb(rgb.clamp(0, 1) if is_float else rgb, parameters, white_balance, preprocessed)
    result = result if is_float else round_preserving_chroma(255 * result).clamp(0, 255)
    result = (result[:, 1:2] if color_count == 1 else result.flip(1) if is_bgr else result).to(images.dtype)
    result = result if valid_mask is None else torch.where(valid_mask, result, images[:, :color_count])
    return result if images.shape[1] == color_count else torch.cat([result, images[:, color_count:]], 1)


def correct_rgb(
    rgb: Tensor, parameters: HazeParameters, white_balance: WhiteBalance | None, preprocessed: PreprocessedImage
) -> Tensor:
    """Return (N, 3, H, W) float32 `rgb` in [0, 1] corrected, except for its border."""
    planes = rgb.chunk(3, 1)
    correct = partial(_correct_planes, parameters, white_balance, preprocessed)
    if torch.compiler.is_exporting():
        results = correct(planes, _build_matrix_resizer(*_build_matrices(rgb)))
    elif rgb.is_cpu and not torch.compiler.is_compiling():
        results = _correct_in_strips(rgb, correct)
    else:
        results = correct(planes, partial(resize_like, reference=rgb))
    return torch.cat(preprocessed.border.restore_pixels(results, planes) if preprocessed.border else results, 1)


def round_preserving_chroma(values: Tensor) -> Tensor:
    """Round RGB with green's rounding error in all channels. Separate rounding would band a gray sky with color."""
    green = values[:, 1:2]
    return (values + ((green + 0.5).floor() - green + 0.5)).floor()


def _correct_planes(
    parameters: HazeParameters,
    white_balance: WhiteBalance | None,
    preprocessed: PreprocessedImage,
    planes: Planes,
    resize: MapResizer,
) -> list[Tensor]:
    denoised = denoise_planes(planes, preprocessed.noise_threshold, preprocessed.chroma_maps, resize)
    results = parameters.apply_to_planes(planes, denoised, resize)
    return [plane.clamp(0, 1) for plane in (white_balance.apply(results) if white_balance else results)]


def _correct_in_strips(rgb: Tensor, correct: Callable[[Planes, MapResizer], list[Tensor]]) -> list[Tensor]:
    """Process a few rows at a time, so that the temporary tensors stay in the CPU's cache."""
    row_matrix, column_matrix = _build_matrices(rgb)
    strip_height = max(MIN_STRIP_HEIGHT, STRIP_PIXEL_COUNT // (len(rgb) * rgb.shape[3]))
    strips, results = rgb.split(strip_height, 2), []  # the gradient of each slice would have the whole image's size
    for index, strip in enumerate(strips):
        above = [neighbor[:, :, -1:] for neighbor in strips[max(index - 1, 0) : index]]  # for the 3x3 noise filter
        below = [neighbor[:, :, :1] for neighbor in strips[index + 1 : index + 2]]
        extended, top = torch.cat([*above, strip, *below], 2), index * strip_height - len(above)
        resize = _build_matrix_resizer(row_matrix[top : top + extended.shape[2]], column_matrix)
        results.append([plane.narrow(2, len(above), strip.shape[2]) for plane in correct(extended.chunk(3, 1), resize)])
    return [torch.cat(channel, 2) for channel in zip(*results, strict=True)]


def _build_matrices(image: Tensor) -> list[Tensor]:
    return [build_interpolation_matrix(MAP_SIZE, size, image.device) for size in image.shape[2:]]


def _build_matrix_resizer(row_matrix: Tensor, column_matrix: Tensor) -> MapResizer:
    """On a CPU, two matrix products are faster than bilinear resizing, and can compute any range of rows."""
    return lambda maps: row_matrix @ maps.expand(-1, -1, MAP_SIZE, MAP_SIZE) @ column_matrix.T


def _select_colors(images: Tensor, valid_mask: Tensor | None) -> Tensor:
    colors = images[:, : count_color_channels(images.shape[1])]
    return colors if valid_mask is None else colors.masked_fill(~valid_mask, 0)


def _convert_to_rgb(colors: Tensor, is_float: bool, is_bgr: bool) -> Tensor:
    colors = colors.flip(1) if is_bgr else colors
    colors = colors.float() if is_float else colors / 255
    return colors if colors.shape[1] == 3 else colors.expand(-1, 3, -1, -1)
