"""The compact generator, which predicts haze parameters from a fixed-size copy of the whole image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ucldehaze.errors import DehazeError
from ucldehaze.models.blocks import (
    FEATURE_BLOCK_INDICES,
    RESIDUAL_BLOCK_COUNT,
    SelfCalibratedConv,
    build_conv,
    validate_width,
)
from ucldehaze.models.parameters import MAX_EXCESS_GAIN, HazeParameters
from ucldehaze.ops.guided_filter import fit_guided_filter
from ucldehaze.ops.resample import INPUT_SIZE, resize_like, resize_to_input, upsample_2x
from ucldehaze.ops.white_balance import estimate_haze_color

OUTPUT_STRIDE = 4  # the network predicts one value per cell of OUTPUT_STRIDE x OUTPUT_STRIDE input pixels
MAP_SIZE = INPUT_SIZE // OUTPUT_STRIDE
FEATURE_COUNT = 12
MEAN_COLOR_FEATURES, RANKED_FEATURES = slice(0, 3), slice(6, 10)  # channels of `_extract_features`
RANKED_FEATURE_SIGNS = (-1.0, -1.0, 1.0, 1.0)  # -1 pools a feature by its minimum, 1 by its maximum
RANKS = (0, 2, 10, 40, 150, 511, 870, 1000, 1021)  # among 1,024 sorted values; dense at both ends
MAX_BLOCK_COUNT = 32

MAX_TRANSMISSION = 1.06  # above 1, so that the excess gain of a clear foreground is clamped to exactly 0
AIRLIGHT_SHIFT_SCALE, LOCAL_AIRLIGHT_SHIFT_SCALE = 0.3, 0.1  # of the offsets from the image's own colors
MAX_DESATURATION, DUST_REDNESS = 0.8, 0.08
MIN_KNEE, MAX_KNEE = 0.06, 0.6


class CompactGenerator(nn.Module):
    """Predicts `HazeParameters`. It has no normalization layers, because they would hide the haze density."""

    rank_indices: Tensor
    rank_signs: Tensor

    def __init__(self, width: int = 64, blocks: int = RESIDUAL_BLOCK_COUNT) -> None:
        super().__init__()
        validate_width(width)
        if not max(FEATURE_BLOCK_INDICES) <= blocks <= MAX_BLOCK_COUNT:
            raise DehazeError(f"blocks must be from {max(FEATURE_BLOCK_INDICES)} to {MAX_BLOCK_COUNT}, got {blocks}")
        self.config = {"architecture": "compact", "width": width, "blocks": blocks}
        self.feature_channels = (3, width // 2, width, width, width)
        self.register_buffer("rank_indices", torch.tensor(RANKS), persistent=False)
        self.register_buffer("rank_signs", torch.tensor(RANKED_FEATURE_SIGNS)[:, None, None], persistent=False)
        # Checkpoints store optimizer state by parameter index, so append any new layer.
        self.stem = build_conv(FEATURE_COUNT, width // 4, 1)
        self.down1 = build_conv(width // 4, width // 2, stride=2)
        self.down2 = build_conv(width // 2, width, stride=2)
        self.statistics = nn.Sequential(
            nn.Linear(len(RANKED_FEATURE_SIGNS) * len(RANKS), 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.blocks = nn.ModuleList(_ResidualBlock(width) for _ in range(blocks))
        self.narrow1, self.up1 = build_conv(width, width // 2, 1), build_conv(width // 2, width // 4)
        self.haze_head = build_conv(width // 4, 2)  # transmission and its luma slope
        self.light_head = build_conv(width, 3, 1)  # airlight
        self.picture_head = nn.Linear(2 * width, 7)  # airlight shift, chroma gain and tone curvature
        self.guide_head = build_conv(width // 4, 1, 1)  # the weight of the guided filter
        self.finish_head = nn.Linear(2 * width, 2)  # desaturation and knee
        self.score_head = nn.Linear(2 * width + 1, 1)
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, a=0.7)
                layer.get_parameter("bias").data.zero_()
                if name.endswith("_head"):
                    nn.init.zeros_(layer.weight)

    def forward(self, image: Tensor) -> Tensor:
        """Dehaze (N, 3, H, W) `image` in [0, 1], without border detection or noise separation."""
        return self.estimate(resize_to_input(image)).apply_strength(1).apply(image)

    def extract_encoder_features(self, image: Tensor) -> list[Tensor]:
        """Return the five feature maps that the PatchNCE loss compares."""
        model_input = resize_to_input(image)
        _, half, *deep = self._encode(_extract_features(model_input), max(FEATURE_BLOCK_INDICES))
        return [model_input, half, deep[0], *(deep[index] for index in FEATURE_BLOCK_INDICES)]

    def estimate(self, model_input: Tensor) -> HazeParameters:
        """Predict the haze in (N, 3, INPUT_SIZE, INPUT_SIZE) float32 `model_input` in [0, 1]."""
        features = _extract_features(model_input)
        full, half, *_, deep = self._encode(features, len(self.blocks))
        x = self.up1(F.relu(upsample_2x(self.narrow1(deep)) + half))
        decoded, pooled = F.relu(upsample_2x(x) + full), torch.cat([deep.mean((2, 3)), deep.amax((2, 3))], 1)
        haze, guide_logit = self.haze_head(decoded).float(), self.guide_head(decoded).float()
        light = self.light_head(deep).float()
        scalars = 0.2 * torch.cat([self.picture_head(pooled), self.finish_head(pooled)], 1).float()[..., None, None]
        airlight_shift, chroma_gain, tone_curvature, desaturation, knee = scalars.split([3, 1, 3, 1, 1], 1)

        min_transmission = 1 / (1 + MAX_EXCESS_GAIN)
        transmission = min_transmission + (MAX_TRANSMISSION - min_transmission) * torch.sigmoid(haze[:, :1] + 0.5)
        opacity = F.relu(1 - transmission).mean((2, 3))
        logit = self.score_head(torch.cat([0.2 * pooled, opacity.detach().to(pooled.dtype)], 1)).float()

        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            colors = features[:, MEAN_COLOR_FEATURES].contiguous()
            offset, slopes = _refine_with_guided_filter(colors, 1 / transmission - 1, haze[:, 1:], guide_logit)
            chroma_gain = 1.2 * torch.sigmoid(3 * chroma_gain + 1.2)
            # Thin haze adds little light, so its removal needs little compensation.
            tone_curvature = torch.tanh(tone_curvature) * (4 * opacity[..., None, None]).clamp(max=1)
            # A grayscale image gets equal parameters in every channel, and so stays gray.
            max_chroma = (colors.amax(1, keepdim=True) - colors.amin(1, keepdim=True)).amax((2, 3), keepdim=True)
            has_color = (100 * max_chroma - 0.5).clamp(0, 1)
            return HazeParameters(
                logit=logit[..., None, None],
                excess_gain_map=offset + (slopes * colors).sum(1, keepdim=True),
                offset=offset,
                slopes=slopes,
                airlight=_scale_chroma(_compute_airlight(colors, light, airlight_shift), chroma_gain * has_color),
                chroma_gain=chroma_gain,
                desaturation=MAX_DESATURATION * torch.sigmoid(3 * desaturation - 3) * _compute_redness(colors),
                knee=MIN_KNEE + (MAX_KNEE - MIN_KNEE) * torch.sigmoid(3 * knee - 1),
                tone_curvature=_scale_chroma(tone_curvature, has_color),
                haze_color=estimate_haze_color(colors),
            )

    def _encode(self, features: Tensor, block_count: int) -> list[Tensor]:
        centered = (3 * (features - 0.5)).to(self.stem.weight.dtype)
        full = self.stem(centered)
        half = self.down1(F.relu(full))
        quarter = self.down2(F.relu(half)) + self.statistics(self._compute_order_statistics(centered))[..., None, None]
        maps = [full, half, quarter]
        for block in list(self.blocks)[:block_count]:
            maps.append(block(maps[-1]))
        return maps

    def _compute_order_statistics(self, features: Tensor) -> Tensor:
        """Return quantiles of the whole image, whose darkest and brightest cells bound the haze and the airlight."""
        signed = features[:, RANKED_FEATURES].contiguous() * self.rank_signs
        row_maxima = torch.maximum(signed[:, :, ::2], signed[:, :, 1::2])
        extremes = torch.maximum(row_maxima[..., ::2], row_maxima[..., 1::2]) * self.rank_signs
        return extremes.flatten(2).sort().values.index_select(2, self.rank_indices).flatten(1)


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = build_conv(width, width, 1)
        self.context = nn.Linear(width, width)  # haze density is a global property
        self.calibrated = SelfCalibratedConv(width)

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.mix(x).add_(self.context(x.mean((2, 3)))[..., None, None])
        return torch.add(x, self.calibrated(mixed.relu_()), alpha=0.25)


def _extract_features(model_input: Tensor) -> Tensor:
    """Return per cell: mean RGB, minimum RGB, its minimum and maximum, the maximum, contrast, saturation and y."""
    # Reducing whole rows first and columns second keeps the inner loops long, which pooling layers would not.
    rows = model_input.contiguous().unflatten(2, (MAP_SIZE, OUTPUT_STRIDE))
    mean, minima, maxima = (
        reduce(reduce(rows, 3).unflatten(3, (MAP_SIZE, OUTPUT_STRIDE)).movedim(4, 0).contiguous(), 0)
        for reduce in (torch.mean, torch.amin, torch.amax)
    )
    contrast = 1.1 + 0.25 * torch.log((maxima - minima).mean(1) + 0.025)
    saturation = 2 * (mean.amax(1) - mean.amin(1))
    y = (torch.arange(MAP_SIZE, device=model_input.device) / (MAP_SIZE - 1))[:, None].expand_as(contrast)
    summary = torch.stack([minima.amin(1), minima.amax(1), maxima.amax(1), contrast, saturation, y], 1)
    return torch.cat([mean, minima, summary], 1).contiguous(memory_format=torch.channels_last)


def _refine_with_guided_filter(
    colors: Tensor, excess_gain: Tensor, luma_slope: Tensor, guide_logit: Tensor
) -> tuple[Tensor, Tensor]:
    """Express `excess_gain` as an offset and slopes: the guided filter's, weighted, plus a predicted luma slope."""
    offset, slopes = fit_guided_filter(colors, excess_gain)
    weight = torch.sigmoid(guide_logit + 1.5)
    luma_slope = 4 * torch.tanh(0.5 * luma_slope) * F.relu(excess_gain)
    offset = excess_gain + weight * (offset - excess_gain) - luma_slope * colors.mean(1, keepdim=True)
    return offset, weight * slopes + luma_slope / 3


def _compute_airlight(colors: Tensor, light: Tensor, shift: Tensor) -> Tensor:
    """Mix the airlight from the image's own `colors`, so that the network cannot invent a sky color."""
    salience, locality, local_shift = light.chunk(3, 1)
    local_color = F.avg_pool2d(colors, MAP_SIZE // light.shape[2])
    attention = (salience + 6 * local_color.mean(1, keepdim=True)).flatten(2).softmax(2)
    global_color = (local_color.flatten(2) * attention).sum(2)[..., None, None] + AIRLIGHT_SHIFT_SCALE * shift
    airlight = global_color + torch.sigmoid(locality - 2) * (local_color - global_color)
    return resize_like(airlight + LOCAL_AIRLIGHT_SHIFT_SCALE * local_shift, colors)


def _compute_redness(colors: Tensor) -> Tensor:
    """Return 0 where mean red does not exceed mean green, which excludes dust, and 1 where it clearly does."""
    red, green, _ = colors.mean((2, 3), keepdim=True).chunk(3, 1)
    return ((red - green) / (DUST_REDNESS * red + 1e-3)).clamp(0, 1)


def _scale_chroma(rgb: Tensor, factor: Tensor) -> Tensor:
    luma = rgb.mean(1, keepdim=True)
    return luma + factor * (rgb - luma)
