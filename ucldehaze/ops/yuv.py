"""Planar YUV images, which are dehazed without a round trip through RGB."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class YuvImage:
    """Three uint8 or uint16 planes. Each chroma axis has the size of the luma axis, or half of it."""

    planes: tuple[np.ndarray, ...]
    rgb_to_yuv: np.ndarray  # (3, 4): from homogeneous RGB in [0, 1] to code values
    max_value: int

    def map_planes(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return a copy with `function` applied to each plane."""
        return replace(self, planes=tuple(map(function, self.planes)))

    def copy(self) -> Self:
        """Return a copy with its own planes."""
        return self.map_planes(np.copy)
