"""White balance, which moves the color of the haze towards gray after dehazing."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ucldehaze.ops.resample import Planes

THUMBNAIL_SIZE = 16
HAZE_RANK_RANGE = (179, 250)  # among 256 cells by luma: the brightest 30%, without the top 2%, which may be lamps
MAX_CHANNEL_GAIN = 1.6  # more would amplify the noise of a nearly empty channel, so the rest is taken from luma
RED_LUMA_WEIGHT, BLUE_LUMA_WEIGHT = 0.3, 0.11
CLIPPED_VALUE = 0.98


class WhiteBalance(NamedTuple):
    """`result = pixel + weight * (gains * pixel + luma_gains * mean(pixel))`.

    `weight` falls from 1 to 0 as the pixel's median channel rises from `highlight_start` to CLIPPED_VALUE. A clipped
    lamp has lost its true color, and would otherwise turn green.
    """

    gains: Tensor  # (N, 3, 1, 1): the gain minus 1
    luma_gains: Tensor  # (N, 3, 1, 1)
    highlight_start: Tensor  # (N, 1, 1, 1)

    def apply(self, planes: Planes) -> list[Tensor]:
        """Balance RGB `planes` in [0, 1]."""
        weight = ((CLIPPED_VALUE - _compute_median(*planes)) / (CLIPPED_VALUE - self.highlight_start)).clamp(0, 1)
        luma = (planes[0] + planes[1] + planes[2]) * (1 / 3)
        channels = zip(planes, self.gains.chunk(3, 1), self.luma_gains.chunk(3, 1), strict=True)
        return [plane + weight * (gain * plane + luma_gain * luma) for plane, gain, luma_gain in channels]


def estimate_haze_color(image: Tensor) -> Tensor:
    """Return the (N, 3, 1, 1) mean color of the bright regions of square (N, 3, S, S) `image`."""
    colors = F.avg_pool2d(image, image.shape[3] // THUMBNAIL_SIZE).flatten(2)
    luma = colors.mean(1, keepdim=True)
    sorted_luma = luma.sort().values
    lower, upper = (sorted_luma[..., rank : rank + 1] for rank in HAZE_RANK_RANGE)
    weights = (lower <= luma).float() * (luma <= upper).float()
    return ((colors * weights).sum(2) / weights.sum(2))[..., None, None]


def compute_white_balance(haze_color: Tensor, amount: Tensor) -> WhiteBalance:
    """Return the balance that moves (N, 3, 1, 1) `haze_color` the fraction `amount` of the way to gray."""
    color = haze_color.clamp(0.03, 0.97)
    red, green, blue = color.chunk(3, 1)
    # Relative to green, so that the shift is exactly 0 for gray.
    shift = amount * (RED_LUMA_WEIGHT * (red - green) + BLUE_LUMA_WEIGHT * (blue - green) - (color - green))
    gains = (shift / color).clamp(max=MAX_CHANNEL_GAIN - 1)
    highlight_start = ((_compute_median(red, green, blue) + 1) / 2).clamp(max=CLIPPED_VALUE - 0.03)
    return WhiteBalance(gains, (shift - gains * color) / color.mean(1, keepdim=True), highlight_start)


def _compute_median(red: Tensor, green: Tensor, blue: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(red, green), torch.minimum(torch.maximum(red, green), blue))
