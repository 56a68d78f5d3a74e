"""The least-squares GAN loss (Mao et al. 2017) and the 70x70 PatchGAN discriminator (Isola et al. 2017)."""

import torch
from torch import Tensor, nn


class PatchDiscriminator(nn.Module):
    """Scores each 70x70 patch: 1 for a real clear image, 0 for a generated one. H and W must be at least 24."""

    def __init__(self, width: int = 64, *, use_color: bool = True) -> None:
        super().__init__()
        self.use_color = use_color
        self.layers = nn.Sequential(nn.Conv2d(3 if use_color else 1, width, 4, 2, 1), nn.LeakyReLU(0.2))
        for channels, stride in ((width, 2), (2 * width, 2), (4 * width, 1)):
            self.layers.extend(
                [nn.Conv2d(channels, 2 * channels, 4, stride, 1), nn.InstanceNorm2d(2 * channels), nn.LeakyReLU(0.2)]
            )
        self.layers.append(nn.Conv2d(8 * width, 1, 4, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        """Return the (N, 1, h, w) scores of (N, 3, H, W) `image` in [0, 1]."""
        return self.layers(2 * (image if self.use_color else image.mean(1, keepdim=True)) - 1).float()


def compute_generator_loss(discriminator: nn.Module, generated: Tensor) -> Tensor:
    """Return mean (D(generated) - 1)^2. No gradient reaches `discriminator`."""
    frozen_weights = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    return (torch.func.functional_call(discriminator, frozen_weights, generated) - 1).square().mean()


def compute_discriminator_loss(discriminator: nn.Module, generated: Tensor, real: Tensor) -> Tensor:
    """Return (mean (D(real) - 1)^2 + mean D(generated)^2) / 2. No gradient reaches `generated`."""
    return ((discriminator(real) - 1).square().mean() + discriminator(generated.detach()).square().mean()) / 2
