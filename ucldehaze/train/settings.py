"""The settings of a training run. Every field name is a recipe key, and is stored in checkpoints.

The default of a field must reproduce the behavior from before the field existed, so that older checkpoints resume
with the losses and the data that they began with.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

type Fraction = Annotated[float, Field(ge=0, le=1)]
type FractionBelowOne = Annotated[float, Field(ge=0, lt=1)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Stage(_Settings):
    """One stage of a run, with its own losses, batches and optimizers."""

    losses: dict[str, NonNegativeFloat] = {}  # weights by the names in `losses/table.py`; a weight of 0 skips the loss
    share: NonNegativeFloat = 1.0  # the stage's fraction of the steps, relative to the other stages
    synthetic_batch: NonNegativeInt = 0  # synthetic pairs per step and process
    unpaired_batch: NonNegativeInt = 0  # real hazy and clear images per step and process
    augment: bool = False  # randomize the real images' exposure, color and noise, and convert some to night
    night_fraction: Fraction = 0.0  # of the synthetic pairs: lamp-lit scenes, with and without glow
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: NonNegativeFloat = 2e-4
    critic_learning_rate: NonNegativeFloat = 2e-4  # of the discriminator and the PatchNCE heads
    betas: tuple[FractionBelowOne, FractionBelowOne] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    warmup: NonNegativeInt = 0  # warm-up steps of the generator's learning rate
    decay: NonNegativeFloat = 0.5  # the final fraction of the stage, over which the learning rates fall to 0
    clip: NonNegativeFloat = 0.0  # the maximum norm of the generator's gradient; 0 disables clipping
    average: FractionBelowOne = 0.0  # the decay of the exponential moving average (EMA) that is saved as the model
    critic_every: PositiveInt = 1  # the interval, in steps, of the adversarial and contrastive losses
    critic_width: PositiveInt = 64
    critic_size: NonNegativeInt = 0  # the discriminator's input size; 0 keeps the size of the images
    critic_sees_colour: bool = True  # false gives the discriminator luma only
    perceptual_size: NonNegativeInt = 0  # VGG's input size; 0 keeps the size of the images
    min_gate: Fraction = 0.0  # the minimum fraction of the correction that clear images get in training
    min_lightness: tuple[Fraction, Fraction] = (0.97, 0.87)  # `veil`: the fraction kept by a black and a white image
    min_contrast_gain: Annotated[float, Field(ge=1)] = 1.5  # `contrast`
    dust_contrast_gain: NonNegativeFloat = 0.0  # `contrast`: added to `min_contrast_gain` for a dust storm

    @model_validator(mode="after")
    def _validate_batch_sizes(self) -> Self:
        if not (self.synthetic_batch or self.unpaired_batch):
            raise ValueError("synthetic_batch or unpaired_batch must be above 0")
        return self


class Recipe(_Settings):
    """A whole run."""

    generator: dict[str, Any] = {}  # the arguments of `build_generator`
    stages: dict[str, Stage] = {}
    steps: NonNegativeInt = 0  # over all stages; 0 derives them from `epochs`
    epochs: NonNegativeInt = 0  # an epoch samples as many images as the larger directory has
    seed: NonNegativeInt = 0
    framing: Literal["whole", "crop"] = "whole"  # resize unpaired images to `crop` x `crop`, or crop them to it
    crop: Annotated[int, Field(ge=32)] = 256
    balance: NonNegativeFloat = 0.0  # the sampling exponent: 0 weights images equally, 1 subdirectories
    held_out: FractionBelowOne = 0.0  # the fraction of the clear images that is evaluated instead of trained on
    save_every: PositiveInt = 500
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    workers: NonNegativeInt = 0  # data loader processes; a GPU needs several
    cuda_graph: bool = False  # replay each step as a CUDA graph; ignored on other devices and in distributed runs
    vgg: str = "timm/vgg16.tv_in1k"  # a Hub id, or a safetensors file with the same keys

    @model_validator(mode="after")
    def _validate_length(self) -> Self:
        if not (self.steps or self.epochs):
            raise ValueError("steps or epochs must be above 0")
        return self
