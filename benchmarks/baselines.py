"""The baselines. Each takes and returns uint8 RGB."""

import cv2
import numpy as np
import torch
from torch import nn

from ucldehaze.train.data.synthetic.maps import apply_guided_filter


class AodNet(nn.Module):
    """The layers of AOD-Net (Li et al. 2017; 1,761 parameters), the fastest neural dehazer. Untrained: for timing."""

    def __init__(self) -> None:
        super().__init__()
        shapes = ((3, 1), (3, 3), (6, 5), (6, 7), (12, 3))
        self.convs = nn.ModuleList(nn.Conv2d(inputs, 3, size, padding=size // 2) for inputs, size in shapes)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        """Map (N, 3, H, W) RGB in [0, 1] to the same."""
        first = self.convs[0](image).relu()
        second = self.convs[1](first).relu()
        third = self.convs[2](torch.cat([first, second], 1)).relu()
        fourth = self.convs[3](torch.cat([second, third], 1)).relu()
        return self.convs[4](torch.cat([first, second, third, fourth], 1)).relu() * (image - 1) + 1


_AOD_NET = AodNet().to(memory_format=torch.channels_last)


@torch.inference_mode()
def apply_aod_net(image: np.ndarray) -> np.ndarray:
    """Run `AodNet`, including the conversions from and to uint8."""
    result = _AOD_NET(torch.from_numpy(image)[None].permute(0, 3, 1, 2) / 255)
    return result[0].clamp_(0, 1).mul_(255).round_().byte().permute(1, 2, 0).numpy()


def apply_dark_channel_prior(image: np.ndarray) -> np.ndarray:
    """Apply He et al. 2011: a 15-pixel window, 95% of the haze, and a guided filter."""

    def compute_dark_channel(pixels: np.ndarray) -> np.ndarray:
        return cv2.erode(np.minimum.reduce(cv2.split(pixels)), np.ones((15, 15), np.uint8))

    hazy = image / np.float32(255)
    haziest = np.argpartition(-compute_dark_channel(hazy).ravel(), count := max(1, hazy[..., 0].size // 1000))[:count]
    airlight = np.maximum(hazy.reshape(-1, 3)[haziest].mean(0), 0.05)
    transmission = apply_guided_filter(
        1 - 0.95 * compute_dark_channel(hazy / airlight), cv2.cvtColor(hazy, cv2.COLOR_RGB2GRAY), 61
    )
    clear = airlight + (hazy - airlight) / transmission.clip(0.1, 1)[..., None]
    return np.rint(255 * clear.clip(0, 1)).astype(np.uint8)


def apply_clahe(image: np.ndarray) -> np.ndarray:
    """Apply local histogram equalization, which is not a dehazer but is often used as one."""
    lightness, *color = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab))
    return cv2.cvtColor(cv2.merge([cv2.createCLAHE(2.0).apply(lightness), *color]), cv2.COLOR_Lab2RGB)
