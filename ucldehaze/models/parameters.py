"""The haze parameters that the compact generator predicts, and the reference formula that applies them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.ops.resample import MapResizer, Planes, resize_like
from ucldehaze.ops.white_balance import WhiteBalance, compute_white_balance
from ucldehaze.options import Correction

MAX_EXCESS_GAIN = 9.0
EPSILON = 1e-6
MIN_GATE_SCORE, MAX_GATE_SCORE = 0.1, 0.85  # between these scores the gate rises from 0 to 1
MIN_FORCED_EXCESS_GAIN = 0.3  # the mean excess gain at strength 2, even if no haze was detected
FORCED_KNEE = 0.65  # the knee at strength 2, where most shadows would otherwise be clipped


class HazeParameters(NamedTuple):
    """The inverse of the atmospheric scattering model for a batch of images, as low-resolution maps and scalars.

    With the maps resized to the image, and `luma` the mean of a pixel's channels:

        excess_gain = offset + slopes . pixel                    (1 / transmission - 1)
        delta = excess_gain * (lerp(luma, pixel, chroma_gain) - airlight) + desaturation * (luma - pixel)
        clear = apply_soft_clip(pixel, delta, knee)
        result = clear + tone_curvature * clear * (1 - clear)

    `slopes` lets the transmission follow color edges that are far finer than the maps. The generator predicts every
    parameter as if the image were hazy; `apply_strength` then weights them by the haze score. A pickled `Haze` stores
    the fields by position.
    """

    logit: Tensor  # (N, 1, 1, 1): of the probability that the image is hazy
    excess_gain_map: Tensor  # (N, 1, h, w): the excess gain at the mean color of each map cell
    offset: Tensor  # (N, 1, h, w)
    slopes: Tensor  # (N, 3, h, w)
    airlight: Tensor  # (N, 3, h, w)
    chroma_gain: Tensor  # (N, 1, 1, 1): the fraction of the excess gain that applies to chroma
    desaturation: Tensor  # (N, 1, 1, 1): the fraction of the chroma to remove, as for a dust storm
    knee: Tensor  # (N, 1, 1, 1): see `apply_soft_clip`
    tone_curvature: Tensor  # (N, 3, 1, 1)
    haze_color: Tensor  # (N, 3, 1, 1): measured in the input, for the white balance

    @property
    def score(self) -> Tensor:
        """The (N, 1, 1, 1) probability that each image is hazy."""
        return self.logit.sigmoid()

    @property
    def gate(self) -> Tensor:
        """The fraction of the effect that the score allows."""
        return ((self.score - MIN_GATE_SCORE) / (MAX_GATE_SCORE - MIN_GATE_SCORE)).clamp(0, 1)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Join `batches` along the batch axis."""
        return batches[0] if len(batches) == 1 else cls._make(map(torch.cat, zip(*batches, strict=True)))

    def select_images(self, start: int, stop: int) -> Self:
        """Return the parameters of the images from index `start` up to `stop`."""
        return type(self)(*(field[start:stop] for field in self))

    def apply_strength(self, strength: float) -> Self:
        """Scale the effect by `strength` and by the gate. As `strength` goes from 1 to 2, the gate opens fully."""
        if strength <= 1:
            return self.scale_effect(strength * self.gate)
        forcing = strength - 1
        added = forcing * F.relu(MIN_FORCED_EXCESS_GAIN - self.excess_gain_map.mean((2, 3), keepdim=True))
        knee = self.knee + forcing * (FORCED_KNEE - self.knee)
        forced = self._replace(excess_gain_map=self.excess_gain_map + added, offset=self.offset + added, knee=knee)
        return forced.scale_effect(strength * self.compute_forced_gate(strength))

    def compute_forced_gate(self, strength: float) -> Tensor:
        """Return the gate at `strength`, which opens it fully between 1 and 2."""
        return self.gate + max(strength - 1, 0) * (1 - self.gate)

    def resolve(self, correction: Correction) -> tuple[Self, WhiteBalance | None]:
        """Return the parameters at the strength of `correction`, and the white balance that follows them, if any."""
        scaled = self.apply_strength(correction.strength)
        if not correction.white_balance:
            return scaled, None
        # The haze itself is close to the airlight, so only the desaturation and the tone curve change its color.
        color = self.haze_color.lerp(self.haze_color.mean(1, keepdim=True), scaled.desaturation)
        amount = correction.white_balance * self.compute_forced_gate(correction.strength)
        return scaled, compute_white_balance(_apply_tone_curve(color, scaled.tone_curvature), amount)

    def scale_effect(self, factor: Tensor) -> Self:
        """Multiply the effect by (N, 1, 1, 1) `factor`."""
        return self._replace(
            excess_gain_map=self.excess_gain_map * factor,
            offset=self.offset * factor,
            slopes=self.slopes * factor,
            desaturation=1 - torch.exp(factor * torch.log(1 - self.desaturation)),
            tone_curvature=(self.tone_curvature * factor).clamp(-1, 1),  # beyond 1 the curve is not monotonic
        )

    def compute_excess_gain(self, planes: Planes, resize: MapResizer) -> Tensor:
        """Return the excess gain of RGB `planes`, not yet clamped to [0, MAX_EXCESS_GAIN]."""
        terms = (resize(slope) * plane for slope, plane in zip(self.slopes.chunk(3, 1), planes, strict=True))
        return sum(terms, resize(self.offset))

    def apply(self, image: Tensor) -> Tensor:
        """Correct (N, 3, H, W) `image` in [0, 1], without noise separation."""
        planes = image.chunk(3, 1)
        return torch.cat(self.apply_to_planes(planes, planes, partial(resize_like, reference=image)), 1)

    def apply_to_planes(self, planes: Planes, denoised: Planes, resize: MapResizer) -> list[Tensor]:
        """Correct RGB `planes` in [0, 1]. Their difference from `denoised` is not amplified."""
        excess_gain = self.compute_excess_gain(denoised, resize).clamp(0.0, MAX_EXCESS_GAIN)
        chroma_factor = excess_gain * self.chroma_gain - self.desaturation
        luma_term = (excess_gain - chroma_factor) * ((denoised[0] + denoised[1] + denoised[2]) * (1 / 3))
        results = []
        for plane, signal, airlight, curvature in zip(
            planes, denoised, self.airlight.chunk(3, 1), self.tone_curvature.chunk(3, 1), strict=True
        ):
            delta = luma_term + chroma_factor * signal - excess_gain * resize(airlight)
            results.append(_apply_tone_curve(apply_soft_clip(plane, delta, self.knee), curvature))
        return results


def _apply_tone_curve(values: Tensor, curvature: Tensor) -> Tensor:
    return values * (1 + curvature - curvature * values)


def apply_soft_clip(value: Tensor, delta: Tensor, knee: Tensor) -> Tensor:
    """Return `value + delta`, compressed to stay within [0, 1], so that shadows and highlights keep their detail.

    `knee` is the fraction of the distance from `value` to 0 or 1 over which the compression applies.
    """
    headroom = (delta > 0).to(value.dtype) - value.clamp(EPSILON, 1 - EPSILON)  # with the sign of `delta`
    shifted = delta / headroom + knee  # the compression starts at 1
    return value + headroom * (shifted.clamp(max=1) - knee * knee / torch.maximum(shifted + (knee - 1), knee))
