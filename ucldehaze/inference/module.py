"""The whole pipeline as a differentiable torch module: the reference for the kernels, and what ONNX exports."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ucldehaze.errors import DehazeError
from ucldehaze.inference.backends.torch_backend import correct_rgb
from ucldehaze.inference.preprocess import ResizedImage, build_model_input
from ucldehaze.inference.validation import MAX_OVERSHOOT, validate_range
from ucldehaze.models import CompactGenerator, Generator
from ucldehaze.ops.border import detect_border, detect_border_if_present
from ucldehaze.ops.noise import extract_patches
from ucldehaze.ops.resample import resize_to_input
from ucldehaze.options import Correction


class DehazeModule(nn.Module, ABC):
    """Maps (N, 3, H, W) float RGB in [0, 1] to the same shape, range and dtype."""

    def __init__(self, generator: Generator, correction: Correction) -> None:
        super().__init__()
        self.generator, self.correction = generator, correction

    def forward(self, image: Tensor) -> Tensor:
        """Dehaze `image`. Values far outside [0, 1] raise on the CPU, give NaN on a GPU, and are clamped if compiled.

        Raises:
            DehazeError: `image` is not a float tensor of shape (N, 3, H, W).
        """
        if not isinstance(image, Tensor) or image.ndim != 4 or image.shape[1] != 3 or 0 in image.shape:
            actual = tuple(image.shape) if isinstance(image, Tensor) else type(image).__name__
            raise DehazeError(f"image must be a tensor of shape (N, 3, H, W), got {actual}")
        if not image.is_floating_point():
            raise DehazeError(f"image must be float in [0, 1], got {image.dtype}: pass image / 255")
        if torch.compiler.is_compiling():
            return self.dehaze_with_score(image)[0]
        if image.is_cpu:
            validate_range(*(limit.item() for limit in image.detach().aminmax()))
            return self.dehaze_with_score(image)[0]
        # Raising would require a synchronization. NaN is as hard to overlook, and requires none.
        is_in_range = (image.detach() - 0.5).abs().amax() <= 0.5 + MAX_OVERSHOOT
        return torch.where(is_in_range, self.dehaze_with_score(image)[0], torch.nan)

    @abstractmethod
    def dehaze_with_score(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the result without validating `image`, and the (N,) haze scores if the generator has them."""


class ParameterModule(DehazeModule):
    """The pipeline of the compact generator."""

    generator: CompactGenerator

    def dehaze_with_score(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Preprocess, estimate and apply. A caller's autocast is disabled, since it would band skies."""
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            rgb = image.float().clamp(0, 1)
            resized = ResizedImage(resize_to_input(rgb), extract_patches(rgb), None)
            may_branch = image.is_cpu and not torch.compiler.is_compiling()
            border = (detect_border_if_present if may_branch else detect_border)(resized.pixels)
            preprocessed = build_model_input(resized, border)
            parameters = self.generator.estimate(preprocessed.model_input)
            result = correct_rgb(rgb, *parameters.resolve(self.correction), preprocessed)
        return result.to(image.dtype), parameters.score.flatten()


class PixelModule(DehazeModule):
    """The paper's generator, with the strength as a linear blend."""

    def dehaze_with_score(self, image: Tensor) -> tuple[Tensor, None]:
        """Run the generator on the whole image."""
        result = self.generator(image.to(next(self.parameters()).dtype)).to(image.dtype)
        return (image + self.correction.strength * (result - image)).clamp(0, 1), None
