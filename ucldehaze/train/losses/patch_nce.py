"""The patch-wise contrastive loss (PatchNCE): an output patch must match the input patch at its position only."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TEMPERATURE = 0.07


def compute_info_nce(anchors: Tensor, keys: Tensor) -> Tensor:
    """Return InfoNCE for (N, patches, D) vectors. An anchor's positive is the key with its index in the same image."""
    with torch.autocast(anchors.device.type, enabled=False):  # the temperature would amplify bfloat16's rounding
        similarity = F.normalize(anchors.float(), dim=2) @ F.normalize(keys.float(), dim=2).mT
    return -(similarity / TEMPERATURE).log_softmax(2).diagonal(dim1=1, dim2=2).mean()


class PatchNCELoss(nn.Module):
    """Holds a two-layer MLP for each entry of `channels`, a generator's `feature_channels`."""

    def __init__(self, channels: Sequence[int], *, patch_count: int = 256, embedding_size: int = 256) -> None:
        super().__init__()
        self.patch_count = patch_count
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(count, embedding_size), nn.ReLU(), nn.Linear(embedding_size, embedding_size))
            for count in channels
        )

    def forward(self, output_features: Sequence[Tensor], input_features: Sequence[Tensor]) -> Tensor:
        """Return the mean over the feature maps. No gradient reaches `input_features`."""
        losses = []
        for head, *feature_maps in zip(self.heads, output_features, input_features, strict=True):
            outputs, inputs = (maps.permute(0, 2, 3, 1).flatten(1, 2) for maps in feature_maps)
            # Sampling without replacement on the device, in a form that a CUDA graph can capture.
            indices = torch.rand(outputs.shape[1], device=outputs.device).argsort()[: self.patch_count]
            anchors, keys = head(outputs.index_select(1, indices)), head(inputs.index_select(1, indices))
            losses.append(compute_info_nce(anchors, keys.detach()))
        return torch.stack(losses).mean()
