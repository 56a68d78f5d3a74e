"""Validation of the images and masks that `dehaze` accepts."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ucldehaze.errors import DehazeError

MAX_OVERSHOOT = 0.25  # resampling leaves floats slightly outside [0, 1]


def validate_array(image: np.ndarray) -> None:
    """Raise `DehazeError` unless `image` has a supported dtype and a channels-last shape."""
    if image.dtype.str[1:] not in ("u1", "u2", "f2", "f4", "f8"):
        raise DehazeError(f"image must have dtype uint8, uint16 or float in [0, 1], got {image.dtype}: convert it")
    _validate_not_empty(image.shape)
    if image.ndim in (3, 4) and image.shape[-1] > 4 and image.shape[-3] <= 4:
        raise DehazeError(f"image must be channels-last, got shape {image.shape}: use np.moveaxis(image, -3, -1)")
    if image.ndim not in (2, 3, 4) or (image.ndim > 2 and image.shape[-1] > 4):
        raise DehazeError(f"image must have shape (H, W), (H, W, C) or (N, H, W, C) with C <= 4, got {image.shape}")


def validate_tensor(image: Tensor) -> None:
    """Raise `DehazeError` unless `image` has a supported dtype and a channels-first shape."""
    shape = tuple(image.shape)
    if not (image.is_floating_point() or image.dtype == torch.uint8):
        raise DehazeError(f"a tensor image must be uint8, or float in [0, 1], got {image.dtype}: convert it")
    _validate_not_empty(shape)
    if image.ndim not in (3, 4) or shape[-3] > 4:
        raise DehazeError(
            f"a tensor image must have shape (C, H, W) or (N, C, H, W) with C <= 4, got {shape}: "
            "for (H, W, C), use movedim(-1, -3)"
        )


def validate_mask(mask: Any, shape: tuple[int, ...]) -> None:
    """Raise `DehazeError` unless `mask` is None, or a boolean array or tensor of the image's (H, W) `shape`."""
    if mask is None:
        return
    if mask.dtype not in (np.dtype(bool), torch.bool):
        raise DehazeError(f"mask must be boolean and true for the scene, got {mask.dtype}: pass mask > 0")
    if tuple(mask.shape) != tuple(shape):
        raise DehazeError(f"mask must have the image's shape {tuple(shape)}, got {tuple(mask.shape)}: resize it")


def validate_range(minimum: float, maximum: float) -> None:
    """Raise `DehazeError` unless floats from `minimum` to `maximum` are finite and about within [0, 1]."""
    if not math.isfinite(minimum + maximum):
        raise DehazeError("image contains NaN or infinity: mask or replace them first, for example with nan_to_num")
    if minimum < -MAX_OVERSHOOT or maximum > 1 + MAX_OVERSHOOT:
        hint = "divide by 255 if they are 8-bit values" if minimum >= -MAX_OVERSHOOT else "undo any normalization first"
        raise DehazeError(f"a float image must be in [0, 1], got values from {minimum:g} to {maximum:g}: {hint}")


def _validate_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise DehazeError(f"image is empty, with shape {shape}: check the crop or the read that produced it")
