"""Cut detection and global motion estimation between (MAP_SIZE, MAP_SIZE, 3) thumbnails of consecutive frames."""

import cv2
import numpy as np

from ucldehaze.models.compact import MAP_SIZE

MAX_EXPOSURE_RATIO = 1.3  # between frames; more is a cut
# Two foggy scenes differ by few pixel values, so the threshold for a cut grows with their contrast.
MIN_CUT_DIFFERENCE, CUT_DIFFERENCE_PER_CONTRAST = 0.01, 0.35
MIN_CORRELATION_PEAK = 0.2
MIN_VOTE_IMPROVEMENT = 0.5 / 255
_HANN_WINDOW = cv2.createHanningWindow((MAP_SIZE, MAP_SIZE), cv2.CV_32F)


def estimate_exposure_ratio(previous: np.ndarray, current: np.ndarray) -> float | None:
    """Return the brightness of `current` relative to `previous`, or None if there is a cut between them."""
    previous, current = resize_by_area(previous, 16), resize_by_area(current, 16)
    ratio = float(np.median((current[..., 1] + 0.01) / (previous[..., 1] + 0.01)))
    contrast = (cv2.meanStdDev(previous)[1].mean() + cv2.meanStdDev(current)[1].mean()) / 2
    is_cut = np.abs(current - ratio * previous).mean() > MIN_CUT_DIFFERENCE + CUT_DIFFERENCE_PER_CONTRAST * contrast
    return None if is_cut or not 1 / MAX_EXPOSURE_RATIO < ratio < MAX_EXPOSURE_RATIO else ratio


def estimate_camera_motion(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the (x, y) translation in map cells between two single-channel thumbnails."""
    shift, peak = cv2.phaseCorrelate(previous.copy(), current.copy(), _HANN_WINDOW)  # it overwrites its inputs
    if not peak > MIN_CORRELATION_PEAK:
        return np.zeros(2)
    x_matrix, y_matrix = map(build_shift_matrix, shift)
    # In fog, one passing car can be the strongest peak, so the cells vote on whether the whole scene moved.
    improvement = np.abs(current - previous) - np.abs(current - y_matrix @ previous @ x_matrix.T)
    has_moved = (improvement > MIN_VOTE_IMPROVEMENT).sum() > (improvement < -MIN_VOTE_IMPROVEMENT).sum()
    return np.array(shift) if has_moved else np.zeros(2)


def build_shift_matrix(shift: float) -> np.ndarray:
    """Return the matrix that translates a map axis by `shift` cells, interpolating and replicating the edge."""
    indices = np.arange(MAP_SIZE, dtype=np.float32)
    sources = (indices - np.float32(shift)).clip(0, MAP_SIZE - 1)
    return np.maximum(1 - np.abs(sources[:, None] - indices), 0)


def resize_by_area(image: np.ndarray, size: int) -> np.ndarray:
    """Downsample `image` to `size` x `size`."""
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
