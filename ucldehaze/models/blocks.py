"""The layers that both generators share."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ucldehaze.errors import DehazeError

RESIDUAL_BLOCK_COUNT = 9
FEATURE_BLOCK_INDICES = (1, 5)  # the residual blocks, counted from 1, whose outputs the PatchNCE loss compares


def build_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, *, reflect: bool = False
) -> nn.Conv2d:
    """Return a convolution with "same" padding, by zeros or by reflection."""
    padding_mode: Literal["reflect", "zeros"] = "reflect" if reflect else "zeros"
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, padding_mode=padding_mode)


def validate_width(width: int) -> None:
    """Raise `DehazeError` unless `width` is a supported channel count."""
    if width % 4 or not 4 <= width <= 512:
        raise DehazeError(f"width must be a multiple of 4 from 4 to 512, got {width}")


class SelfCalibratedConv(nn.Module):
    """Gates half of the channels by their pooled context (Liu et al. 2020). H and W must be multiples of 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.k1, self.k2, self.k3, self.k4 = (build_conv(width // 2, width // 2) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        """Map (N, width, H, W) to the same shape."""
        gated, ungated = x.chunk(2, 1)
        gated = gated.clone()  # read three times, and a channel slice is slow to read
        gate = F.interpolate(self.k2(F.avg_pool2d(gated, 4)), scale_factor=4.0).add_(gated).sigmoid_()
        return torch.cat([self.k4(self.k3(gated) * gate), self.k1(ungated)], 1)
