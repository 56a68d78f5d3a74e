"""The self-contrastive perceptual loss: VGG features close to those of a clear image and far from a hazy one's."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ucldehaze.errors import DehazeError
from ucldehaze.models.hub import download_files

FEATURE_POOL_INDICES, FEATURE_WEIGHTS = (2, 3, 5), (0.4, 0.6, 1.0)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EPSILON = 1e-7
WEIGHTS_NAME = "model.safetensors"


class Vgg16(nn.Module):
    """The frozen convolutions of VGG-16. H and W must be at least 32."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.features, in_channels = nn.Sequential(), 3
        for width, layer_count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
            for _ in range(layer_count):
                self.features.extend([nn.Conv2d(in_channels, width, 3, padding=1), nn.ReLU()])
                in_channels = width
            self.features.append(nn.MaxPool2d(2))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)
        self.requires_grad_(False)

    @classmethod
    def from_pretrained(cls, source: str = "timm/vgg16.tv_in1k") -> Self:
        """Load the weights from a Hub id or a safetensors file."""
        vgg = cls()
        path = Path(source) if Path(source).is_file() else download_files(source, [WEIGHTS_NAME]) / WEIGHTS_NAME
        try:
            with safe_open(path, "pt") as weights:
                vgg.load_state_dict({name: weights.get_tensor(name) for name in vgg.state_dict()})
        except (SafetensorError, RuntimeError) as error:
            raise DehazeError(f"{source} does not contain VGG-16's features.N.weight and features.N.bias") from error
        return vgg

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the features of (N, 3, H, W) `image` in [0, 1] after max-pooling layers 2, 3 and 5."""
        x, pooled = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last), []
        for layer in self.features:
            x = layer(x)
            if isinstance(layer, nn.MaxPool2d):
                pooled.append(x)
        return [pooled[index - 1].float() for index in FEATURE_POOL_INDICES]


def compute_contrastive_perceptual_loss(
    vgg: Callable[[Tensor], Sequence[Tensor]], output: Tensor, clear: Tensor, hazy: Tensor
) -> Tensor:
    """Return the weighted ratios of `output`'s feature distances to unrelated real `clear` and `hazy` images."""
    with torch.no_grad():
        positives, negatives = vgg(clear), vgg(hazy)
    ratios = [
        weight * F.l1_loss(anchor, positive) / (F.l1_loss(anchor, negative) + EPSILON)
        for weight, anchor, positive, negative in zip(FEATURE_WEIGHTS, vgg(output), positives, negatives, strict=True)
    ]
    return torch.stack(ratios).sum()
