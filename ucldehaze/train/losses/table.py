"""The table from each loss's recipe key to its function. A new loss needs one entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.resample import resize_like
from ucldehaze.train.data.color_cast import DUST_CAST_RETENTION
from ucldehaze.train.losses import adversarial, consistency, perceptual, priors, regularizers, supervised
from ucldehaze.train.settings import Stage


class GeneratorOutput(NamedTuple):
    """One group of a batch's images, and the generator's result for them."""

    input: Tensor
    output: Tensor
    is_hazy: Tensor  # (N, 1, 1, 1): the labels, 1 or 0
    parameters: HazeParameters | None = None  # None for the paper's generator

    @property
    def images(self) -> tuple[Tensor, Tensor]:
        """The output and the input, as the loss functions take them."""
        return self.output, self.input

    @property
    def haze(self) -> HazeParameters:
        """`parameters`, for a loss that is skipped without them."""
        assert self.parameters
        return self.parameters


@dataclass(frozen=True)
class LossContext:
    """Everything that a loss may read in one step. `context[name]` is the output for that group of images."""

    stage: Stage
    batch: Mapping[str, Tensor]
    groups: Mapping[str, GeneratorOutput]
    critics: nn.ModuleDict
    vgg: perceptual.Vgg16 | None
    extract_features: Callable[[Tensor], list[Tensor]]  # from the generator's encoder
    run_frozen_generator: Callable[[], Tensor]  # on the group "hazy"

    def __getitem__(self, name: str) -> GeneratorOutput:
        return self.groups[name]


class Loss(NamedTuple):
    """A loss is computed when its weight is above 0 and the batch has its `group` of images."""

    group: str | None  # None accepts any batch
    compute: Callable[[LossContext], Tensor]
    needs_parameters: bool = False  # skipped for the paper's generator
    is_periodic: bool = False  # computed every `critic_every` steps, on the first `unpaired_batch` images


def _compute_transmission(context: LossContext) -> Tensor:
    synthetic = context["synthetic"]
    excess_gain = synthetic.haze.compute_excess_gain(
        synthetic.input.chunk(3, 1), partial(resize_like, reference=synthetic.input)
    )
    return supervised.compute_transmission_loss(excess_gain, context.batch["transmission"])


def _get_synthetic_pair(context: LossContext) -> tuple[Tensor, Tensor]:
    output, target = context["synthetic"].output, context.batch["target"]
    return output if output.shape == target.shape else F.avg_pool2d(output, 2), target


def _compute_classification(context: LossContext) -> Tensor:
    logits, labels = zip(*((group.haze.logit, group.is_hazy) for group in context.groups.values()), strict=True)
    return supervised.compute_classification_loss(torch.cat(logits), torch.cat(labels))


def _compute_contrast(context: LossContext) -> Tensor:
    is_dust = (1 - context.batch["cast_retention"].flatten()) / (1 - DUST_CAST_RETENTION)
    min_gain = context.stage.min_contrast_gain + context.stage.dust_contrast_gain * is_dust
    return regularizers.compute_contrast_loss(*context["hazy"].images, min_gain)


def _compute_texture(context: LossContext) -> Tensor:
    losses = [priors.compute_texture_loss(group.haze, group.input) for group in context.groups.values()]
    return torch.stack(losses).mean()


def _compute_occlusion(context: LossContext) -> Tensor:
    output = context["hazy"].output
    opacity = F.interpolate(context.batch["overlay_opacity"], output.shape[2:])
    occluded_output = context["occluded"].output / context.batch["overlay_exposure"]
    return consistency.compute_occlusion_loss(occluded_output, output[: len(opacity)], opacity)


def _compute_crop(context: LossContext) -> Tensor:
    count, hazy, cropped = context.stage.unpaired_batch, context["hazy"], context["cropped"]
    logit = torch.cat([hazy.haze.logit[:count], context["clear"].haze.logit[:count]])
    delta, cropped_delta = ((group.output - group.input)[:count] for group in (hazy, cropped))
    return consistency.compute_crop_loss(delta, cropped_delta, logit, cropped.haze.logit)


def _compute_clear_sky(context: LossContext) -> Tensor:
    output, image = context["clear_sky"].images
    opacity = F.interpolate(context.batch["sky_opacity"], output.shape[2:], mode="bilinear")
    return regularizers.compute_clear_sky_loss(output, image, opacity)


def _compute_adversarial(context: LossContext) -> Tensor:
    (generated,) = _resize_images(context.stage.critic_size, context["hazy"].output[: context.stage.unpaired_batch])
    return adversarial.compute_generator_loss(context.critics["discriminator"], generated)


def compute_discriminator(context: LossContext) -> Tensor:
    """Return the discriminator's own loss, which accompanies "adversarial" at a weight of 1."""
    count = context.stage.unpaired_batch
    images = _resize_images(context.stage.critic_size, context["hazy"].output[:count], context["clear"].input[:count])
    return adversarial.compute_discriminator_loss(context.critics["discriminator"], *images)


def _compute_patch_nce(context: LossContext, group_name: str) -> Tensor:
    output, image = (images[: context.stage.unpaired_batch] for images in context[group_name].images)
    with torch.no_grad():
        input_features = context.extract_features(image)
    return context.critics["patch_contrast"](context.extract_features(output), input_features)


def _compute_perceptual(context: LossContext) -> Tensor:
    assert context.vgg
    count, hazy = context.stage.unpaired_batch, context["hazy"]
    images = hazy.output[:count], context["clear"].input[:count], hazy.input[count:]
    return perceptual.compute_contrastive_perceptual_loss(
        context.vgg, *_resize_images(context.stage.perceptual_size, *images)
    )


def _resize_images(size: int, *images: Tensor) -> list[Tensor]:
    return [F.interpolate(image, (size, size), mode="area") if size else image for image in images]


LOSSES: dict[str, Loss] = {
    # Against known targets.
    "restoration": Loss("synthetic", lambda c: supervised.compute_reconstruction_loss(*_get_synthetic_pair(c))),
    "luminance": Loss("synthetic", lambda c: supervised.compute_luminance_loss(*_get_synthetic_pair(c))),
    "calm": Loss("synthetic", lambda c: regularizers.compute_smoothness_loss(*_get_synthetic_pair(c))),
    "transmission": Loss("synthetic", _compute_transmission, needs_parameters=True),
    "score": Loss(None, _compute_classification, needs_parameters=True),
    # On the output for real haze.
    "contrast": Loss("hazy", _compute_contrast),
    "veil": Loss("hazy", lambda c: regularizers.compute_residual_haze_loss(*c["hazy"].images, c.stage.min_lightness)),
    "shadow": Loss("hazy", lambda c: regularizers.compute_shadow_loss(*c["hazy"].images)),
    "cast": Loss("hazy", lambda c: regularizers.compute_color_cast_loss(*c["hazy"].images, c.batch["cast_retention"])),
    "tint": Loss("hazy", lambda c: regularizers.compute_tint_loss(*c["hazy"].images)),
    "hue": Loss("hazy", lambda c: regularizers.compute_hue_loss(*c["hazy"].images, c.batch["cast_retention"])),
    "calm_hazy": Loss("hazy", lambda c: regularizers.compute_smoothness_loss(*c["hazy"].images)),
    "lamps": Loss("hazy", lambda c: regularizers.compute_light_source_loss(*c["hazy"].images)),
    "rims": Loss("hazy", lambda c: regularizers.compute_halo_loss(*c["hazy"].images)),
    "overflow": Loss("hazy", lambda c: regularizers.compute_clipping_loss(*c["hazy"].images)),
    "clear_sky": Loss("clear_sky", _compute_clear_sky),
    # On the haze parameters for real haze.
    "opacity": Loss("hazy", lambda c: priors.compute_opacity_loss(c["hazy"].haze.excess_gain_map), True),
    "dark_channel": Loss(
        "hazy", lambda c: priors.compute_dark_channel_loss(c["hazy"].haze.excess_gain_map, c["hazy"].input), True
    ),
    "sky": Loss("hazy", lambda c: priors.compute_airlight_loss(c["hazy"].haze.airlight, c["hazy"].input), True),
    "scattering": Loss(
        "hazy", lambda c: priors.compute_scattering_loss(c["hazy"].haze, c.batch["cast_retention"]), True
    ),
    "texture": Loss("hazy", _compute_texture, needs_parameters=True),
    # Between two outputs.
    "steady": Loss("occluded", _compute_occlusion),
    "crop": Loss("hazy", _compute_crop, needs_parameters=True),
    "hold": Loss(
        "hazy",
        lambda c: consistency.compute_distillation_loss(c["hazy"].output, c.run_frozen_generator(), c["hazy"].input),
    ),
    # The paper's.
    "identity": Loss("clear", lambda c: supervised.compute_identity_loss(*c["clear"].images)),
    "adversarial": Loss("hazy", _compute_adversarial, is_periodic=True),
    "patch_contrast_hazy": Loss("hazy", lambda c: _compute_patch_nce(c, "hazy"), is_periodic=True),
    "patch_contrast_clear": Loss("clear", lambda c: _compute_patch_nce(c, "clear"), is_periodic=True),
    "self_contrast": Loss("hazy", _compute_perceptual, is_periodic=True),
}
