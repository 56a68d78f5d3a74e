"""The public form of the haze parameters."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from ucldehaze.errors import DehazeError
from ucldehaze.models.parameters import MAX_EXCESS_GAIN, HazeParameters

SEAM_BLEND_FRACTION = 0.25  # of a panorama's width, at each end
MIN_VISIBLE_EXCESS_GAIN = 0.01  # about one 8-bit step
UNIFORM_NOISE_THRESHOLD = 1e-9  # disables noise separation, under which a pixel depends on its neighbors
UNIFORM_GAIN_QUANTILE = 0.35  # the gain for an image's densest haze would crush the rest


@dataclass(frozen=True, eq=False)
class Haze:
    """The haze in one image. `Dehazer.estimate` returns it, and `Dehazer.dehaze` can apply it to any image.

    Attributes:
        score: The probability that the image is hazy, in [0, 1].
        transmission: The fraction of the scene's light that reaches the camera, as a read-only (64, 64) float32 map
            of the whole image. It is what strength 1 inverts, so it is 1 for a clear image.
        airlight: The color of the haze, as RGB in [0, 1].
        grain: The noise threshold that replaces each image's own, or None. `even` sets it.
        is_seamless: Whether `seamless` returned it.
    """

    score: float
    transmission: np.ndarray = field(repr=False)
    airlight: tuple[float, float, float]
    _parts: tuple[np.ndarray, ...] = field(repr=False)  # not tensors, whose pickles can depend on their process
    grain: float | None = field(default=None, repr=False)
    is_seamless: bool = field(default=False, repr=False)

    @classmethod
    def from_parameters(cls, parameters: HazeParameters, noise_threshold: float | None = None) -> Self:
        """Copy the `parameters` of one image to the host."""
        parameters = HazeParameters(*(tensor.to("cpu", copy=True) for tensor in parameters))
        excess_gain = parameters.apply_strength(1).excess_gain_map.clamp(0, MAX_EXCESS_GAIN)
        transmission = (1 / (1 + excess_gain))[0, 0].numpy()
        transmission.flags.writeable = False
        red, green, blue = parameters.airlight.mean((0, 2, 3)).clamp(0, 1).tolist()
        arrays = tuple(tensor.numpy() for tensor in parameters)
        return cls(parameters.score.item(), transmission, (red, green, blue), arrays, noise_threshold)

    @classmethod
    def from_batch(cls, parameters: HazeParameters) -> list[Self]:
        """Return one `Haze` per image of `parameters`."""
        parameters = HazeParameters(*(tensor.cpu() for tensor in parameters))
        return [cls.from_parameters(parameters.select_images(i, i + 1)) for i in range(len(parameters.logit))]

    def to_parameters(self) -> HazeParameters:
        """Return the parameters as CPU tensors, with a batch size of 1."""
        tensors = list(map(torch.tensor, self._parts))
        if len(tensors) < len(HazeParameters._fields):  # a pickle from release 0.2.0 lacks `haze_color`
            tensors.append(torch.tensor(self.airlight).view(1, 3, 1, 1))
        return HazeParameters(*tensors)

    def has_effect(self, strength: float = 1.0) -> bool:
        """Return whether dehazing at `strength` changes an image visibly. Below 1, the answer is that for 1."""
        excess_gain = self.to_parameters().apply_strength(max(strength, 1)).excess_gain_map.numpy()
        return bool(excess_gain.clip(min=0).mean() > MIN_VISIBLE_EXCESS_GAIN)

    def is_attenuated(self, strength: float = 1.0) -> bool:
        """Return whether the score holds back more than half of the effect at `strength`."""
        return self.to_parameters().compute_forced_gate(strength).item() < 0.5

    def seamless(self) -> Self:
        """Return a copy for a 360-degree panorama, whose left and right edges get the same correction."""
        return replace(self.from_parameters(close_seam(self.to_parameters()), self.grain), is_seamless=True)

    @classmethod
    def even(cls, hazes: Iterable[Haze]) -> Self:
        """Return a spatially uniform correction from the medians of `hazes`, which maps equal colors to equal colors.

        Raises:
            DehazeError: `hazes` is not an iterable of at least one `Haze`.
        """
        items = list(hazes) if isinstance(hazes, Iterable) else []
        if not items or not all(isinstance(item, Haze) for item in items):
            raise DehazeError(f"hazes must be an iterable of at least one Haze from estimate, got {hazes!r:.60}")
        means = []
        for haze in items:
            parameters = haze.to_parameters()
            gain = parameters.excess_gain_map.clamp(0, MAX_EXCESS_GAIN).quantile(UNIFORM_GAIN_QUANTILE).view(1, 1, 1, 1)
            parameters = parameters._replace(excess_gain_map=gain, offset=gain, slopes=0 * parameters.slopes)
            means.append(HazeParameters(*(tensor.mean((2, 3), keepdim=True) for tensor in parameters)))
        medians = (tensor.quantile(0.5, 0, keepdim=True) for tensor in HazeParameters.concatenate(means))
        return cls.from_parameters(HazeParameters(*medians), UNIFORM_NOISE_THRESHOLD)


def close_seam(parameters: HazeParameters) -> HazeParameters:
    """Blend the left and right ends of each map to a common value."""

    def blend_ends(maps: torch.Tensor) -> torch.Tensor:
        half_gap, width = (maps[..., -1:] - maps[..., :1]) / 2, maps.shape[3]
        weights = (1 - torch.arange(width, device=maps.device) / (SEAM_BLEND_FRACTION * width)).clamp(min=0)
        return maps + half_gap * (weights - weights.flip(0))

    return HazeParameters(*map(blend_ends, parameters))
