"""The mutable state of a stage: networks, optimizers and the exponential moving average (EMA) of the weights."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, distributed, nn

from ucldehaze.models import Generator
from ucldehaze.ops.cuda_graph import GraphedFunction
from ucldehaze.train.criterion import Criterion
from ucldehaze.train.data.batches import Batch
from ucldehaze.train.losses.perceptual import Vgg16
from ucldehaze.train.muon import Muon
from ucldehaze.train.settings import Stage


class Trainer:
    """Takes the steps of one stage. With `use_graph`, a single CUDA process replays each step as a CUDA graph.

    The keys of `networks` and `optimizers` are stored in checkpoints.
    """

    def __init__(
        self,
        generator: Generator,
        stage: Stage,
        vgg: Vgg16 | None,
        device: torch.device,
        *,
        use_amp: bool,
        use_graph: bool = False,
    ) -> None:
        self.stage, self.device, self.use_amp = stage, device, use_amp
        self.ema_model = deepcopy(generator).eval()
        self.criterion = Criterion(deepcopy(generator).train(), stage, vgg)
        self.networks = nn.ModuleDict({"average": self.ema_model, "objective": self.criterion})
        self.networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizers = _build_optimizers(self.criterion, stage, device)
        self._ema_weight = torch.zeros((), device=device)
        self._step_functions: dict[bool, Callable[..., dict[str, Tensor]]] = {}
        self._use_graph = use_graph and device.type == "cuda" and not distributed.is_initialized()
        self._forward: nn.Module = self.criterion
        if distributed.is_initialized():
            self._forward = nn.parallel.DistributedDataParallel(self.criterion, find_unused_parameters=True)

    def step(self, batch: Batch, step_index: int, step_count: int) -> dict[str, Tensor]:
        """Take step `step_index` of the stage's `step_count`. The returned losses are valid until the next step."""
        for name, optimizer in self.optimizers.items():
            rate = compute_learning_rate(self.stage, step_index, step_count, is_critic=name == "critics")
            optimizer.param_groups[0]["lr"].fill_(rate)
        # The decay starts low, so that the average forgets the initial weights.
        self._ema_weight.fill_(1 - min(self.stage.average, step_index / (step_index + 10)))
        with_critics = step_index % self.stage.critic_every == 0
        if with_critics not in self._step_functions:
            function = partial(self._update_weights, list(batch), with_critics)
            self._step_functions[with_critics] = GraphedFunction(function, self.device) if self._use_graph else function
        return self._step_functions[with_critics](*batch.values())

    def state_dict(self) -> dict[str, Tensor]:
        """Return the tensors of every network and optimizer, under flat keys."""
        tensors = {f"networks/{name}": tensor for name, tensor in self.networks.state_dict().items()}
        for name, optimizer in self.optimizers.items():
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{name}/{index}/{key}": tensor for key, tensor in state.items()}
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Restore what `state_dict` returned. Call it before the first step."""
        self.networks.load_state_dict(_select_by_prefix("networks/", tensors))
        for name, optimizer in self.optimizers.items():
            weights = optimizer.param_groups[0]["params"]
            state = {index: _select_by_prefix(f"{name}/{index}/", tensors) for index in range(len(weights))}
            for weight, saved in zip(weights, state.values(), strict=True):
                # Fused Adam iterates in memory order, so each moment needs the strides of its weight.
                saved |= {key: torch.empty_like(weight).copy_(moment) for key, moment in saved.items() if moment.ndim}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _update_weights(self, names: list[str], with_critics: bool, *tensors: Tensor) -> dict[str, Tensor]:
        self.criterion.zero_grad()
        batch = {name: tensor.to(self.device) for name, tensor in zip(names, tensors, strict=True)}
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_amp):
            total, losses = self._forward(batch, with_critics=with_critics)
        total.backward()
        generator = self.criterion.generator
        gradient_norm = nn.utils.clip_grad_norm_(generator.parameters(), self.stage.clip or float("inf"))
        for optimizer in self.optimizers.values():
            optimizer.step()
        for average, current in zip(self.ema_model.state_dict().values(), generator.state_dict().values(), strict=True):
            average.lerp_(current, self._ema_weight)
        return {"total": total.detach()} | losses | {"gradient": gradient_norm}


def compute_learning_rate(stage: Stage, step_index: int, step_count: int, *, is_critic: bool = False) -> float:
    """Return the learning rate: a linear warm-up, a plateau and a linear decay to 0."""
    decay_factor = min(1, (step_count - step_index) / max(stage.decay * step_count, 1))
    if is_critic:  # no warm-up, so that it gives a useful gradient when the generator starts to change
        return stage.critic_learning_rate * decay_factor
    return stage.learning_rate * min(decay_factor, (step_index + 1) / (stage.warmup + 1))


def _build_optimizers(criterion: Criterion, stage: Stage, device: torch.device) -> dict[str, torch.optim.Optimizer]:
    """Each learning rate is a tensor, so that it can change between replays of a CUDA graph."""

    def build_adamw(weights: list[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
        rate, is_cuda = torch.zeros((), device=device), device.type == "cuda"
        return torch.optim.AdamW(weights, rate, stage.betas, weight_decay=weight_decay, fused=True, capturable=is_cuda)

    muon_weights: list[nn.Parameter] = []
    adamw_weights: list[nn.Parameter] = []
    for name, weight in criterion.generator.named_parameters():
        uses_muon = stage.optimizer == "muon" and weight.ndim > 1 and "head" not in name and "stem" not in name
        (muon_weights if uses_muon else adamw_weights).append(weight)
    optimizers = {"generator": build_adamw(adamw_weights, 0.0 if muon_weights else stage.weight_decay)}
    if muon_weights:
        optimizers["hidden"] = Muon(muon_weights, torch.zeros((), device=device), stage.betas[0], stage.weight_decay)
    if criterion.critics:
        optimizers["critics"] = build_adamw(list(criterion.critics.parameters()), 0.0)
    return optimizers


def _select_by_prefix(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
