"""The eight EXIF orientations. The generator expects the sky at the top, so its input must be oriented for display."""

import cv2
import numpy as np

# Orientation: (whether to transpose, the `cv2.flip` code to apply afterwards).
_TRANSFORMS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}


def apply_exif_orientation(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Transform stored (H, W) or (H, W, C) `pixels` to their display orientation."""
    is_transposed, flip_code = _TRANSFORMS.get(orientation or 1, (False, None))
    if pixels.dtype == bool:  # OpenCV has no boolean type
        return apply_exif_orientation(pixels.view(np.uint8), orientation).view(bool)
    channel_shape = pixels.shape[2:]
    if is_transposed:
        pixels = cv2.transpose(pixels)
    if flip_code is not None:
        pixels = cv2.flip(pixels, flip_code)
    return pixels.reshape(*pixels.shape[:2], *channel_shape)


def invert_exif_orientation(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Undo `apply_exif_orientation`. Every orientation but 6 and 8 is its own inverse."""
    return apply_exif_orientation(pixels, 8 if orientation == 6 else 6 if orientation == 8 else orientation)
