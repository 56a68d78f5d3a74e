"""The public callable for the frames of one camera."""

from typing import Any

from ucldehaze.errors import DehazeError
from ucldehaze.inference.haze import Haze
from ucldehaze.inference.runner import Runner
from ucldehaze.inference.samples import find_images, replace_values
from ucldehaze.inference.smoothing import TemporalSmoother
from ucldehaze.inference.threads import run_single_threaded
from ucldehaze.options import Channels, Correction


class Stream:
    """Dehazes the frames of one camera in order, with temporal smoothing. `Dehazer.stream` creates one."""

    def __init__(self, runner: Runner[Any], correction: Correction, channels: Channels, mask: Any) -> None:
        self._runner, self._correction, self._channels, self._mask = runner, correction, channels, mask
        self._smoother: TemporalSmoother | None
        self.reset()

    def __call__[FrameT](self, frame: FrameT) -> FrameT:
        """Return a dehazed copy of `frame`, which is anything that `Dehazer.dehaze` accepts."""
        if self._smoother and self._correction.is_identity:  # `haze` must stay current
            self.update(frame)
        results = {
            path: self._runner.dehaze(image, self._correction, self._channels, self._mask, self._smoother)
            for path, image in find_images(frame).items()
        }
        return replace_values(frame, results)

    def update(self, frame: Any, *, mask: Any = None) -> Haze:
        """Advance the stream by `frame` without dehazing it, and return the new `haze`.

        Args:
            frame: Anything that `Dehazer.dehaze` accepts.
            mask: Replaces the stream's mask for this frame.

        Raises:
            DehazeError: `frame` is invalid or contains no image, or the model has no estimate.
        """
        runner = self._runner.require_parameter_runner()
        if not (images := find_images(frame)):
            raise DehazeError(f"frame must contain an image, got {frame!r:.60}")
        for image in images.values():
            hazes = runner.estimate_hazes(image, self._channels, self._mask if mask is None else mask, self._smoother)
        return hazes[-1]

    def reset(self) -> None:
        """Discard the temporal state, for example after switching cameras. `haze` becomes None."""
        runner = self._runner.parameter_runner
        self._smoother = TemporalSmoother(runner) if runner else None

    @property
    def haze(self) -> Haze | None:
        """The smoothed estimate of the last frame, or None before the first."""
        self._runner.require_parameter_runner()
        parameters = self._smoother and self._smoother.smoothed_parameters
        with run_single_threaded():
            return Haze.from_parameters(parameters) if parameters else None
