"""Muon (Jordan et al. 2024): momentum whose update is orthogonalized per layer."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, accepts convolution weights and computes in float32. `lr` may be a tensor."""

    def __init__(self, weights: list[nn.Parameter], lr: float | Tensor, momentum: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the weights, batching those of equal shape."""
        (group,) = self.param_groups
        weights_by_shape = defaultdict(list)
        for weight in group["params"]:
            weights_by_shape[weight.shape].append(weight)
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)  # the key is stored in checkpoints
        decay_factor = 1 - group["lr"] * group["weight_decay"]
        for shape, weights in weights_by_shape.items():
            directions = []
            for weight in weights:
                momentum_buffer = self.state[weight]["velocity"].lerp_(weight.grad, 1 - group["momentum"])
                directions.append(weight.grad.lerp(momentum_buffer, group["momentum"]))
            updates = _orthogonalize(torch.stack(directions).flatten(2))
            scale = 0.2 * max(updates.shape[1:]) ** 0.5  # matches a typical Adam update, so that both share one `lr`
            for weight, update in zip(weights, (updates * (-group["lr"] * scale)).reshape(-1, *shape), strict=True):
                weight.mul_(decay_factor).add_(update)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Bring every singular value close to 1 by five Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
