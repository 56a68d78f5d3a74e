"""The generator of the UCL-Dehaze paper: a U-Net that predicts pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrizations

from ucldehaze.models.blocks import (
    FEATURE_BLOCK_INDICES,
    RESIDUAL_BLOCK_COUNT,
    SelfCalibratedConv,
    build_conv,
    validate_width,
)

STRIDE = 16  # two stride-2 convolutions, then pooling by 4 in the self-calibrated blocks

# The variance and mean of each instance norm. A forward pass uses the entries that exist and adds the others.
type InstanceNormStats = dict[nn.Module, tuple[Tensor, Tensor]]


class PaperGenerator(nn.Module):
    """The paper's U-Net. `spectral_norm` and `self_calibrated` switch off parts for the ablation."""

    def __init__(self, width: int = 64, spectral_norm: bool = True, self_calibrated: bool = True) -> None:
        super().__init__()
        validate_width(width)
        self.config = {
            "architecture": "paper",
            "width": width,
            "spectral_norm": spectral_norm,
            "self_calibrated": self_calibrated,
        }
        self.feature_channels = (3, 2 * width, 4 * width, 4 * width, 4 * width)

        def build_calibration(channels: int) -> nn.Module:
            return _SelfCalibratedBlock(channels) if self_calibrated else nn.Identity()

        def build_upsampling(in_channels: int, out_channels: int) -> _ConvNormReLU:
            transposed = nn.ConvTranspose2d(in_channels, out_channels, 3, 2, 1, output_padding=1)
            return _ConvNormReLU(transposed, build_calibration(out_channels))

        def build_residual(channels: int) -> _ConvNormReLU:
            second_conv = build_conv(channels, channels, reflect=True)
            if spectral_norm:
                parametrizations.spectral_norm(second_conv)
            first_conv = build_conv(channels, channels, reflect=True)
            return _ConvNormReLU(first_conv, nn.Sequential(second_conv, build_calibration(channels)))

        self.stem = _ConvNormReLU(build_conv(3, width, 7, reflect=True), build_calibration(width))
        self.down1 = _ConvNormReLU(build_conv(width, 2 * width, stride=2), build_calibration(2 * width))
        self.down2 = _ConvNormReLU(build_conv(2 * width, 4 * width, stride=2), build_calibration(4 * width))
        self.blocks = nn.ModuleList(build_residual(4 * width) for _ in range(RESIDUAL_BLOCK_COUNT))
        self.up1, self.up2 = build_upsampling(8 * width, 2 * width), build_upsampling(4 * width, width)
        self.head = build_conv(2 * width, 3, 7, reflect=True)

    def forward(self, image: Tensor, norm_stats: InstanceNormStats | None = None) -> Tensor:
        """Dehaze (N, 3, H, W) `image` in [0, 1]. Tiles that share `norm_stats` get a consistent tone."""
        norm_stats = {} if norm_stats is None else norm_stats
        full, half, quarter, *_, deep = self._encode(image, RESIDUAL_BLOCK_COUNT, norm_stats)
        x = self.up1(torch.cat([deep, quarter], 1), norm_stats)
        x = self.up2(torch.cat([x, half], 1), norm_stats)
        pixels = torch.tanh(self.head(torch.cat([x, full], 1)).float())
        return (pixels[..., : image.shape[2], : image.shape[3]] + 1) / 2

    def extract_encoder_features(self, image: Tensor) -> list[Tensor]:
        """Return the five feature maps that the PatchNCE loss compares."""
        _, half, *deep = self._encode(image, max(FEATURE_BLOCK_INDICES), {})
        return [2 * image - 1, half, deep[0], *(deep[index] for index in FEATURE_BLOCK_INDICES)]

    def _encode(self, image: Tensor, block_count: int, norm_stats: InstanceNormStats) -> list[Tensor]:
        padded = _pad_to_stride(_pad_to_stride(image, 2), 3).contiguous(memory_format=torch.channels_last)
        maps = [self.stem(2 * padded - 1, norm_stats)]
        for downsampling in (self.down1, self.down2):
            maps.append(downsampling(maps[-1], norm_stats))
        for block in list(self.blocks)[:block_count]:
            maps.append(maps[-1] + block(maps[-1], norm_stats))
        return maps


class _ConvNormReLU(nn.Module):
    """The convolution `first`, instance normalization and ReLU, followed by the layers `rest`."""

    def __init__(self, first: nn.Module, rest: nn.Module) -> None:
        super().__init__()
        self.first, self.rest = first, rest

    def forward(self, x: Tensor, norm_stats: InstanceNormStats) -> Tensor:
        x = self.first(x).float()
        if self not in norm_stats:
            mean = x.mean((2, 3), keepdim=True)
            norm_stats[self] = (x - mean).square().mean((2, 3), keepdim=True), mean
        variance, mean = norm_stats[self]
        return self.rest(F.relu((x - mean) * torch.rsqrt(variance + 1e-5)))


class _SelfCalibratedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # One 1x1 convolution whose output is split equals the paper's two half-width ones.
        self.layers = nn.Sequential(build_conv(width, width, 1), SelfCalibratedConv(width), build_conv(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x + self.layers(x), 0.2)


def _pad_to_stride(image: Tensor, axis: int) -> Tensor:
    """Reflect `axis` up to a multiple of STRIDE, by indexing: `F.pad` rejects padding that exceeds the size."""
    size = image.shape[axis]
    indices = torch.arange((size + STRIDE - 1) // STRIDE * STRIDE, device=image.device)
    return image.index_select(axis, torch.minimum(indices, 2 * size - 2 - indices).clamp(min=0))
