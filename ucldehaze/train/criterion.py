"""The weighted sum of a stage's losses, with the auxiliary networks that they need."""

from copy import deepcopy
from itertools import accumulate, pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ucldehaze.models import CompactGenerator, Generator
from ucldehaze.ops.resample import downsample_2x, resize_to_input
from ucldehaze.train.data.batches import Batch
from ucldehaze.train.losses.adversarial import PatchDiscriminator
from ucldehaze.train.losses.consistency import crop_and_flip
from ucldehaze.train.losses.patch_nce import PatchNCELoss
from ucldehaze.train.losses.perceptual import Vgg16
from ucldehaze.train.losses.table import LOSSES, GeneratorOutput, Loss, LossContext, compute_discriminator
from ucldehaze.train.settings import Stage

GROUP_LABELS = {"hazy": 1.0, "occluded": 1.0, "clear": 0.0, "clear_sky": 1.0}


class Criterion(nn.Module):
    """One backward pass trains every network, because each loss reaches only the weights that it should update.

    The attribute names `generator`, `critics` and `reference` are stored in checkpoints.
    """

    def __init__(self, generator: Generator, stage: Stage, vgg: Vgg16 | None) -> None:
        super().__init__()
        self.generator, self.stage = generator, stage
        self.has_parameters = isinstance(generator, CompactGenerator)
        self.weights = {name: weight for name, weight in stage.losses.items() if weight}
        self.losses = {
            name: loss
            for name, loss in LOSSES.items()
            if name in self.weights and (self.has_parameters or not loss.needs_parameters)
        }
        self.critics = nn.ModuleDict()
        if stage.unpaired_batch and "adversarial" in self.losses:
            self.critics["discriminator"] = PatchDiscriminator(stage.critic_width, use_color=stage.critic_sees_colour)
            self.losses["discriminator"] = Loss("hazy", compute_discriminator, is_periodic=True)
            self.weights["discriminator"] = 1.0
        if stage.unpaired_batch and self.losses.keys() & {"patch_contrast_hazy", "patch_contrast_clear"}:
            self.critics["patch_contrast"] = PatchNCELoss(generator.feature_channels)
        self.reference = deepcopy(generator).requires_grad_(False) if "hold" in self.losses else None
        self._get_vgg = lambda: vgg  # not a submodule, which keeps its 59 MB out of the checkpoints

    def forward(self, batch: Batch, *, with_critics: bool = True) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the weighted total, and each loss before weighting. `with_critics` enables the periodic losses."""
        images, labels = self._collect_groups(batch)
        run_generator = self._run_compact_generator if self.has_parameters else self._run_paper_generator
        context = LossContext(
            stage=self.stage,
            batch=batch,
            groups=run_generator(self.generator, images, labels),
            critics=self.critics,
            vgg=self._get_vgg(),
            extract_features=self._extract_features,
            run_frozen_generator=lambda: run_generator(self.reference, images, {"hazy": labels["hazy"]})["hazy"].output,
        )
        values = {
            name: loss.compute(context)
            for name, loss in self.losses.items()
            if (loss.group is None or loss.group in labels) and (with_critics or not loss.is_periodic)
        }
        total = torch.stack([self.weights[name] * value for name, value in values.items()]).sum()
        return total, {name: value.detach() for name, value in values.items()}

    def _collect_groups(self, batch: Batch) -> tuple[Batch, dict[str, Tensor]]:
        """Return each group's images, and (N, 1, 1, 1) labels for the first N, on which the generator runs."""
        images, labels, count = dict(batch), {}, self.stage.unpaired_batch
        if "synthetic" in batch:
            labels["synthetic"] = (batch["transmission"].amin((1, 2, 3), keepdim=True) < 1).float()
        for name, label in GROUP_LABELS.items():
            if name in batch:
                labels[name] = batch[name].new_full((len(batch[name]), 1, 1, 1), label)
        if count and "crop" in self.losses:
            images["cropped"] = crop_and_flip(torch.cat([batch["hazy"][:count], batch["clear"][:count]]))
            labels["cropped"] = torch.cat([labels["hazy"][:count], labels["clear"][:count]])
        if count and all(loss.is_periodic for loss in self.losses.values() if loss.group in ("hazy", "occluded")):
            labels["hazy"] = labels["hazy"][:count]  # the others serve only as negatives of the perceptual loss
        return images, labels

    def _run_compact_generator(
        self, generator: Any, images: Batch, labels: dict[str, Tensor]
    ) -> dict[str, GeneratorOutput]:
        """Apply the parameters at half the input size, which is enough for the losses."""
        inputs = {name: resize_to_input(images[name]) for name in labels}
        parameters = generator.estimate(torch.cat([inputs[name][: len(label)] for name, label in labels.items()]))
        # A hazy image gets the whole correction, so that it is learned from even if the score misses it.
        gate = parameters.gate.detach().clamp(min=self.stage.min_gate)
        parameters = parameters.scale_effect(torch.maximum(torch.cat(list(labels.values())), gate))
        groups = {}
        for name, (start, stop) in zip(labels, pairwise(accumulate(map(len, labels.values()), initial=0)), strict=True):
            selected, image = parameters.select_images(start, stop), downsample_2x(inputs[name])
            groups[name] = GeneratorOutput(image, selected.apply(image[: stop - start]), labels[name], selected)
        return groups

    def _run_paper_generator(
        self, generator: Any, images: Batch, labels: dict[str, Tensor]
    ) -> dict[str, GeneratorOutput]:
        """Run the groups of each image size as one batch, which keeps a GPU busier."""
        groups = {}
        for size in dict.fromkeys(images[name].shape[2:] for name in labels):
            counts = {name: len(label) for name, label in labels.items() if images[name].shape[2:] == size}
            outputs = generator(torch.cat([images[name][:count] for name, count in counts.items()]))
            for name, output in zip(counts, outputs.split(list(counts.values())), strict=True):
                groups[name] = GeneratorOutput(images[name], output, labels[name])
        return groups

    def _extract_features(self, image: Tensor) -> list[Tensor]:
        # The compact generator's outputs have half its input size, and this is the fastest way to restore it.
        return self.generator.extract_encoder_features(
            F.interpolate(image, scale_factor=2.0) if self.has_parameters else image
        )
