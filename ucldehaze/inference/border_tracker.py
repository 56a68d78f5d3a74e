"""Border detection over time. A uniform region that passes through a corner, such as a lake, is not a border."""

from torch import Tensor

from ucldehaze.ops.border import Border, detect_border_if_present
from ucldehaze.ops.resample import INPUT_SIZE

MIN_PERSISTENCE_FRAMES = 10
MAX_OUTLINE_CHANGE = 0.002  # between the detections of one border, as a fraction of the frame's area
MIN_MATCHING_FRACTION = 0.98  # of an accepted border's interior, which must keep its color


class BorderTracker:
    """Accepts a border at once if it covers all four corners, else after MIN_PERSISTENCE_FRAMES in one position.

    An accepted border stays for as long as its pixels keep their color, even where a dark scene hides its edge.
    """

    def __init__(self) -> None:
        self._accepted: Border | None = None
        self._candidate: Border | None = None
        self._candidate_age = 0

    def update(self, frame: Tensor) -> Border | None:
        """Return the border to exclude from (1, 3, INPUT_SIZE, INPUT_SIZE) `frame`."""
        if self._accepted and self._accepted.compute_matching_fraction(frame) < MIN_MATCHING_FRACTION:
            self._accepted = None
        detected = detect_border_if_present(frame)
        if detected and self._candidate and _is_same_region(detected, self._candidate):
            self._candidate_age += 1
        else:
            self._candidate, self._candidate_age = detected, 1
        if detected and (self._candidate_age >= MIN_PERSISTENCE_FRAMES or _covers_all_corners(detected)):
            self._accepted = detected
        return self._accepted


def _covers_all_corners(border: Border) -> bool:
    return bool((border.tolerance[..., :: INPUT_SIZE - 1, :: INPUT_SIZE - 1] > 1).all())


def _is_same_region(first: Border, second: Border) -> bool:
    return bool((first.valid_mask - second.valid_mask).abs().mean() <= MAX_OUTLINE_CHANGE)
