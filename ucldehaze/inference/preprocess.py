"""The fixed-size part of preprocessing, which both back ends share."""

from typing import NamedTuple

from torch import Tensor

from ucldehaze.ops.border import Border
from ucldehaze.ops.noise import compute_chroma_maps, estimate_noise_threshold
from ucldehaze.ops.resample import inpaint_masked


class ResizedImage(NamedTuple):
    """What a back end extracts from full-size images, as RGB in [0, 1] with masked pixels set to 0."""

    pixels: Tensor  # (N, 3, INPUT_SIZE, INPUT_SIZE)
    patches: Tensor  # from `extract_patches`
    valid_fraction: Tensor | None  # (N, 1, INPUT_SIZE, INPUT_SIZE); None if nothing is masked


class PreprocessedImage(NamedTuple):
    """The generator's input, and the image properties that the correction needs."""

    model_input: Tensor  # (N, 3, INPUT_SIZE, INPUT_SIZE), with masked pixels and the border inpainted
    noise_threshold: Tensor  # (N, 1, 1, 1)
    chroma_maps: Tensor  # from `compute_chroma_maps`
    border: Border | None

    def close_seam(self) -> PreprocessedImage:
        """Disable the chroma filter at the left and right edges, where a panorama's two ends must agree."""
        chroma_maps = self.chroma_maps.clone()
        chroma_maps[:, 2, :, :: chroma_maps.shape[3] - 1] = 0
        return self._replace(chroma_maps=chroma_maps)


def build_model_input(resized: ResizedImage, border: Border | None) -> PreprocessedImage:
    """Inpaint the masked pixels and `border`, and estimate the noise in the rest."""
    pixels, patches, valid_fraction = resized
    if border:
        pixels = pixels * border.valid_mask
        valid_fraction = border.valid_mask if valid_fraction is None else valid_fraction * border.valid_mask
    model_input = pixels if valid_fraction is None else inpaint_masked(pixels, valid_fraction)
    noise_threshold = estimate_noise_threshold(patches, valid_fraction)
    return PreprocessedImage(model_input, noise_threshold, compute_chroma_maps(model_input), border)
