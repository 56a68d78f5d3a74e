"""The sources of an image's haze parameters: the generator, or an estimate that the caller supplied."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from ucldehaze.inference.haze import Haze, close_seam
from ucldehaze.inference.preprocess import PreprocessedImage, ResizedImage, build_model_input
from ucldehaze.models.parameters import HazeParameters


class Estimator(Protocol):
    """The two fixed-size stages of the pipeline. `ParameterRunner` and `TemporalSmoother` also implement it."""

    @property
    def is_sequential(self) -> bool:
        """Whether the images of a batch must arrive one at a time."""

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Call `resize`, decide which pixels are border, and build the generator's input."""

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Return the parameters, before `apply_strength`."""


class FixedEstimator:
    """Returns the same `haze` for every image."""

    is_sequential = False

    def __init__(self, haze: Haze) -> None:
        self._haze = haze

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Exclude only masked pixels: a uniform region must get the same correction in every image that shows it."""
        preprocessed = build_model_input(resize(), None)
        if self._haze.grain is None:
            return preprocessed.close_seam() if self._haze.is_seamless else preprocessed
        noise_threshold = torch.full_like(preprocessed.noise_threshold, self._haze.grain)
        return preprocessed._replace(
            noise_threshold=noise_threshold, chroma_maps=torch.zeros_like(preprocessed.chroma_maps)
        )

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Return the stored parameters, with a batch size of 1."""
        return self._haze.to_parameters()


class FrozenEstimator:
    """Repeats the results that another estimator gave for the same image."""

    is_sequential = True

    def __init__(self, preprocessed: PreprocessedImage, parameters: HazeParameters) -> None:
        self._preprocessed, self._parameters = preprocessed, parameters

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Return the stored result, without reading the image again."""
        return self._preprocessed

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Return the stored parameters."""
        return self._parameters


class RecordingEstimator:
    """Wraps `source`, and keeps its last estimate as `haze`, so that a caller needs no second pass to learn it.

    With `is_seamless`, the estimate wraps around horizontally. While `is_frozen`, the last one is repeated.
    """

    def __init__(self, source: Estimator, *, is_seamless: bool = False) -> None:
        self.is_sequential = source.is_sequential
        self.haze: Haze | None = None
        self.is_frozen = False
        self._source, self._is_seamless = source, is_seamless

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Return the result of `source`."""
        preprocessed = self._source.preprocess(resize)
        return preprocessed.close_seam() if self._is_seamless else preprocessed

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Return the parameters of one image."""
        if self.is_frozen and self.haze:
            return self.haze.to_parameters()
        parameters = self._source.estimate(model_input, thread_count)
        parameters = close_seam(parameters) if self._is_seamless else parameters
        self.haze = Haze.from_parameters(parameters)
        return parameters
