"""Temporal smoothing of the haze parameters. They stay on the generator's device; only a thumbnail goes to the host."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.inference.border_tracker import BorderTracker
from ucldehaze.inference.estimators import Estimator, FrozenEstimator
from ucldehaze.inference.motion import (
    build_shift_matrix,
    estimate_camera_motion,
    estimate_exposure_ratio,
    resize_by_area,
)
from ucldehaze.inference.preprocess import PreprocessedImage, ResizedImage, build_model_input
from ucldehaze.models.compact import MAP_SIZE
from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.resample import resize_like

INFERENCE_INTERVAL_FRAMES = 5
EMA_ALPHA, VELOCITY_EMA_ALPHA = 0.27, 0.3
MIN_SHIFT, MAX_VELOCITY_CHANGE = 0.05, 1.5  # in map cells per frame; a larger change is treated as a cut
REGION_GRID_SIZE, LEVEL_ALPHA, TREND_ALPHA = 8, 0.25, 0.05  # Holt smoothing of the mean correction per region
# A moving camera shakes every region. With a static one, as much smoothing would modulate the background near cars.
JITTER_SPEED_RANGE, MAX_JITTER_RANGE = (0.05, 0.25), (2 / 255, 8 / 255)


class TemporalSmoother:
    """An `Estimator` for consecutive frames, which runs `source` on one frame in INFERENCE_INTERVAL_FRAMES."""

    is_sequential = True

    def __init__(self, source: Estimator) -> None:
        self.smoothed_parameters: HazeParameters | None = None  # of the last frame
        self._source, self._border_tracker = source, BorderTracker()
        self._shot: _ShotState | None = None
        self._last_preprocessed: PreprocessedImage | None = None

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Build the generator's input, excluding a border only if it persists."""
        resized = resize()
        self._last_preprocessed = build_model_input(resized, self._border_tracker.update(resized.pixels))
        return self._last_preprocessed

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Return the smoothed parameters for the next frame."""
        thumbnail = cv2.merge([resize_by_area(plane, MAP_SIZE) for plane in model_input[0].cpu().numpy()])
        if self._shot is None or not self._shot.compensate_motion(thumbnail):
            self._shot = _ShotState(thumbnail, self._run_source(model_input))
        elif self._shot.frame_index % INFERENCE_INTERVAL_FRAMES == 0:
            self._shot.latest = self._run_source(model_input)
        self.smoothed_parameters = self._shot.update_ema()
        return self.smoothed_parameters

    def freeze(self) -> FrozenEstimator:
        """Return an estimator that repeats the last frame's preprocessing and estimate, for correcting it later."""
        assert self._last_preprocessed and self.smoothed_parameters
        return FrozenEstimator(self._last_preprocessed, self.smoothed_parameters)

    def _run_source(self, model_input: Tensor) -> HazeParameters:
        """Return a copy, since a CUDA graph reuses its outputs."""
        return HazeParameters(*(tensor.clone() for tensor in self._source.estimate(model_input)))


class _ShotState:
    """The state for the frames between two cuts."""

    def __init__(self, thumbnail: np.ndarray, parameters: HazeParameters) -> None:
        self.thumbnail, self.frame_index, self.device = thumbnail, 0, parameters.logit.device
        self.latest = self.average = parameters
        self.velocity = np.zeros(2)
        self.level, self.trend = torch.zeros(2, 1, 3, REGION_GRID_SIZE, REGION_GRID_SIZE, device=self.device)

    def compensate_motion(self, thumbnail: np.ndarray) -> bool:
        """Follow the camera's motion and exposure to the next frame. Return False at a cut."""
        if (exposure_ratio := estimate_exposure_ratio(self.thumbnail, thumbnail)) is None:
            return False
        shift = estimate_camera_motion(exposure_ratio * self.thumbnail[..., 1], thumbnail[..., 1])
        if np.abs(shift - self.velocity).max() > MAX_VELOCITY_CHANGE:  # misplaced maps would leave dark patches
            return False
        self.thumbnail, self.frame_index = thumbnail, self.frame_index + 1
        self.velocity += max(VELOCITY_EMA_ALPHA, 1 / self.frame_index) * (shift - self.velocity)
        states = [state._replace(airlight=exposure_ratio * state.airlight) for state in (self.average, self.latest)]
        self.average, self.latest = self._translate_maps(states)
        self.level *= exposure_ratio
        return True

    def update_ema(self) -> HazeParameters:
        """Move the average towards the latest estimate, and return the parameters to apply."""
        pairs = zip(self.average, self.latest, strict=True)
        self.average = HazeParameters(*(average.lerp(latest, EMA_ALPHA) for average, latest in pairs))
        return self._suppress_jitter(self.average)

    def _suppress_jitter(self, parameters: HazeParameters) -> HazeParameters:
        """Smooth each region's mean correction too, since even fixed parameters amplify the video's own jitter."""
        image = torch.from_numpy(self.thumbnail).permute(2, 0, 1)[None].contiguous().to(self.device)
        applied, region_size = parameters.apply_strength(1), MAP_SIZE // REGION_GRID_SIZE
        correction = F.avg_pool2d(applied.apply(image) - image, region_size)
        if not self.frame_index:
            self.level = correction
            return parameters
        residual = correction - self.level - self.trend
        max_jitter = float(np.interp(np.abs(self.velocity).max(), JITTER_SPEED_RANGE, MAX_JITTER_RANGE))
        jitter = ((1 - LEVEL_ALPHA) * residual).clamp(-max_jitter, max_jitter)
        self.level, self.trend = correction - jitter, self.trend + TREND_ALPHA / (1 - LEVEL_ALPHA) * jitter
        excess_gain = F.avg_pool2d(applied.excess_gain_map, region_size).clamp(min=0)
        return parameters._replace(airlight=parameters.airlight + resize_like(jitter / (excess_gain + 0.1), image))

    def _translate_maps(self, states: list[HazeParameters]) -> list[HazeParameters]:
        if np.abs(self.velocity).max() < MIN_SHIFT:
            return states
        x_matrix, y_matrix = (torch.from_numpy(build_shift_matrix(shift)).to(self.device) for shift in self.velocity)

        def translate(maps: Tensor) -> Tensor:
            return y_matrix @ maps @ x_matrix.T if maps.shape[3] > 1 else maps

        return [HazeParameters(*map(translate, state)) for state in states]
