"""Detection of a uniform border: a letterbox, a fisheye's corners, an orthophoto's collar or a slide mount."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.ops.resample import INPUT_SIZE, Planes, compute_box_sums, compute_input_indices

QUANTIZATION_STEP = 1 / 255
CORNER_SIZE = 2  # in input pixels
MAX_CORNER_RANGE = 2.5 * QUANTIZATION_STEP  # of the values in a uniform corner
MIN_SKY_VALUE = 0.1  # a brighter color that reaches only the top corners is sky
MIN_EDGE_STEP, MIN_STEP_FRACTION = 10 * QUANTIZATION_STEP, 0.4  # a border ends in a step edge; fog fades out
MIN_AREA_FRACTION = 0.01
# For compression artifacts next to the scene. The fraction avoids ties, which the back ends would round differently.
RINGING_TOLERANCE = 8.25 * QUANTIZATION_STEP


class Border(NamedTuple):
    """A pixel belongs to the border if no channel differs from `color` by more than `tolerance` at its position."""

    color: Tensor  # (N, 3, 1, 1)
    tolerance: Tensor  # (N, 1, INPUT_SIZE, INPUT_SIZE): above 1 in the border's interior, below 0 away from it

    @property
    def valid_mask(self) -> Tensor:
        """1 for input pixels that contain no border, else 0."""
        return (self.tolerance < 0).float()

    def select_image(self, index: int) -> Border | None:
        """Return the border of image `index`, or None if it has none. Synchronizes the device."""
        border = Border(self.color[index : index + 1], self.tolerance[index : index + 1])
        return border if border.tolerance.max() >= 0 else None

    def compute_matching_fraction(self, image: Tensor) -> float:
        """Return the fraction of the border's interior that still has its color in input-size `image`."""
        is_interior = self.tolerance > 1
        return float(
            (is_interior & (_compute_distance(image.chunk(3, 1), self.color) <= RINGING_TOLERANCE)).sum()
            / is_interior.sum()
        )

    def restore_pixels(self, results: Planes, inputs: Planes) -> list[Tensor]:
        """Return RGB `results` with the border's pixels taken from `inputs`."""
        rows, columns = (compute_input_indices(size, self.color.device) for size in inputs[0].shape[2:])
        # Columns first, while the map is small: they are far slower to gather than rows.
        tolerance = self.tolerance.index_select(3, columns).index_select(2, rows)
        is_scene = (_compute_distance(inputs, self.color) > tolerance).float()  # ONNX runtimes are slow at `where`
        return [plane + is_scene * (result - plane) for result, plane in zip(results, inputs, strict=True)]


def detect_border_if_present(image: Tensor) -> Border | None:
    """Like `detect_border`, but return None, usually early, if no image has a border. Synchronizes the device."""
    color, value_range = _find_most_uniform_corner(image)
    if not (value_range < MAX_CORNER_RANGE).any():
        return None
    if image.is_cpu and _bound_interior_area(image, color, value_range) <= MIN_AREA_FRACTION * INPUT_SIZE**2:
        return None
    border = detect_border(image)
    return None if border.valid_mask.all() else border


def detect_border(image: Tensor) -> Border:
    """Find the region that has a uniform corner's color and touches an edge, without data-dependent branches.

    `image` is (N, 3, INPUT_SIZE, INPUT_SIZE) in [0, 1]. An image without a border gets a tolerance of -1 throughout.
    """
    color, value_range = _find_most_uniform_corner(image)
    distance = _compute_distance(image.chunk(3, 1), color)
    interior = _find_edge_connected((distance > QUANTIZATION_STEP + value_range).float())
    dilated = _dilate_mask(interior)
    outline = _dilate_mask(dilated) - dilated
    has_step = _count_pixels(outline * (distance > MIN_EDGE_STEP).float()) > MIN_STEP_FRACTION * _count_pixels(outline)
    is_large = _count_pixels(interior) > MIN_AREA_FRACTION * INPUT_SIZE**2
    is_found = has_step.float() * (value_range < MAX_CORNER_RANGE).float() * is_large.float()
    # Where a circle touches the image's edge, the border tapers to less than one input pixel.
    dilated = F.pad(dilated[:, :, 1:-1, 1:-1], (1, 1, 1, 1), value=1)
    return Border(color, is_found * (2 * interior + (1 + RINGING_TOLERANCE) * dilated) - 1)


def _find_most_uniform_corner(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return the color of that corner and the range of its values."""
    ends = (slice(-CORNER_SIZE, None), slice(0, CORNER_SIZE))
    corners = torch.cat([image[:, :, rows, columns] for rows in ends for columns in ends], 3)  # the bottom two first
    maxima, minima = F.max_pool2d(corners, CORNER_SIZE), -F.max_pool2d(-corners, CORNER_SIZE)
    index = torch.arange(4, device=image.device).float()
    may_be_sky = (index > 1.5).float() * (maxima.amax(1, keepdim=True) > MIN_SKY_VALUE).float()
    ranges = (maxima - minima).amax(1, keepdim=True) + may_be_sky + 1e-5 * index  # the last term breaks ties
    min_range = ranges.amin(3, keepdim=True)
    return ((maxima + minima) / 2 * (ranges <= min_range).float()).amax(3, keepdim=True), min_range


def _bound_interior_area(image: Tensor, color: Tensor, value_range: Tensor) -> int:
    """Return the summed lengths of the rays of `_find_edge_connected`, which NumPy finds ten times as fast."""
    obstacles = (_compute_distance(image.chunk(3, 1), color) > QUANTIZATION_STEP + value_range).numpy()
    views = [view[..., ::step] for view in (obstacles, obstacles.swapaxes(2, 3)) for step in (1, -1)]
    return sum(int(np.where(view.any(3), view.argmax(3), INPUT_SIZE).sum()) for view in views)


def _find_edge_connected(obstacles: Tensor) -> Tensor:
    """Return 1 where a horizontal or vertical ray reaches an edge without crossing `obstacles`."""
    crossings = []
    for axis in (2, 3):
        cumulative = obstacles.cumsum(axis)
        crossings.append(torch.minimum(cumulative, obstacles.sum(axis, keepdim=True) - cumulative + obstacles))
    return (torch.minimum(*crossings) < 0.5).float()


def _compute_distance(planes: Planes, color: Tensor) -> Tensor:
    return reduce(
        torch.maximum, ((plane - value).abs() for plane, value in zip(planes, color.chunk(3, 1), strict=True))
    )


def _dilate_mask(mask: Tensor) -> Tensor:
    return compute_box_sums(F.pad(mask, (1, 1, 1, 1))).clamp(max=1)


def _count_pixels(mask: Tensor) -> Tensor:
    return mask.sum((2, 3), keepdim=True)
