"""Migration of tensors from format version 1, whose compact generator lacked three heads."""

import torch
from torch import Tensor

LAST_VERSION_1_WEIGHT = "picture_head.weight"
DISABLED_BIAS = -20.0  # saturates a sigmoid at 0
# Version 1 weights predict no opacity for a clear image, so the opacity serves as their score.
LOGIT_PER_OPACITY, LOGIT_AT_ZERO_OPACITY = 100.0, -2.0


def migrate_version_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Add the missing heads, initialized to have no effect, to each compact generator in a model or checkpoint."""
    migrated = dict(tensors)
    for name in (name for name in tensors if name.endswith(LAST_VERSION_1_WEIGHT)):
        pooled_width = tensors[name].shape[1]
        heads = {
            "guide_head.weight": torch.zeros(1, pooled_width // 8, 1, 1),
            "guide_head.bias": torch.full([1], DISABLED_BIAS),
            "finish_head.weight": torch.zeros(2, pooled_width),
            "finish_head.bias": torch.full([2], DISABLED_BIAS),
            "score_head.weight": torch.tensor([[0.0] * pooled_width + [LOGIT_PER_OPACITY]]),
            "score_head.bias": torch.tensor([LOGIT_AT_ZERO_OPACITY]),
        }
        migrated |= {name.removesuffix(LAST_VERSION_1_WEIGHT) + key: tensor for key, tensor in heads.items()}
    return migrated
