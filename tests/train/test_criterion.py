import numpy as np
import pytest
import torch
from helpers.images import add_haze, load_clear_image, load_hazy_image

from ucldehaze.models import CompactGenerator, PaperGenerator
from ucldehaze.train.criterion import Criterion
from ucldehaze.train.data.batches import BatchDataset
from ucldehaze.train.data.color_cast import DUST_CAST_RETENTION
from ucldehaze.train.data.image_pool import ImagePool, append_sky_masks
from ucldehaze.train.losses.table import LOSSES
from ucldehaze.train.recipe import load_recipe
from ucldehaze.train.settings import Recipe, Stage


def build_batch(stage):
    clear = ImagePool(append_sky_masks({"a": load_clear_image()}, {}))
    hazy = ImagePool({"a": load_hazy_image(), "b": add_haze(load_clear_image()), "c": np.rot90(load_hazy_image())})
    return BatchDataset(Recipe(steps=1, crop=64), stage, clear, hazy, 0)[0]


def extract_pixels(image):
    return [image] * 3


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_is_weighted_into_total(name):
    stage = Stage(losses={name: 3.0}, synthetic_batch=1, unpaired_batch=1, critic_width=4)
    total, losses = Criterion(CompactGenerator(8), stage, extract_pixels)(build_batch(stage))
    assert losses.keys() - {"discriminator"} == {name}
    assert total.item() == pytest.approx(3 * losses[name].item() + float(losses.get("discriminator", 0)))
    assert total.requires_grad


def test_default_recipe_computes_exactly_its_enabled_losses():
    stage = load_recipe("default").stages["real"].model_copy(update={"synthetic_batch": 1, "unpaired_batch": 1})
    _, losses = Criterion(CompactGenerator(8), stage, None)(build_batch(stage))
    assert losses.keys() == {"discriminator", *(name for name, weight in stage.losses.items() if weight)}
    assert losses.keys() >= {"contrast", "veil", "cast", "lamps", "rims", "shadow", "tint", "crop", "clear_sky"}


@pytest.mark.parametrize(("cast_retention", "expected_gain"), [(1.0, 50), (DUST_CAST_RETENTION, 150)])
def test_dust_contrast_gain_applies_only_to_dust(cast_retention, expected_gain):
    def compute_loss(**settings):
        stage = Stage(losses={"contrast": 1.0}, unpaired_batch=1, **settings)
        batch = build_batch(stage) | {"cast_retention": torch.full((2, 1, 1, 1), cast_retention)}
        return Criterion(CompactGenerator(8), stage, None)(batch)[0].item()

    loss = compute_loss(min_contrast_gain=50, dust_contrast_gain=100)
    assert loss == pytest.approx(compute_loss(min_contrast_gain=expected_gain))


def test_loss_with_zero_weight_is_not_computed(monkeypatch):
    monkeypatch.setitem(LOSSES, "veil", LOSSES["veil"]._replace(compute=lambda _: pytest.fail("veil was computed")))
    stage = Stage(losses={"veil": 0.0, "identity": 1.0}, unpaired_batch=1)
    assert Criterion(CompactGenerator(8), stage, None)(build_batch(stage))[1].keys() == {"identity"}


def test_perceptual_negative_is_another_hazy_image():
    inputs, stage = [], Stage(losses={"self_contrast": 1.0}, unpaired_batch=1)
    batch = build_batch(stage)
    Criterion(PaperGenerator(4), stage, lambda image: inputs.append(image) or extract_pixels(image))(batch)
    positive, negative, _ = inputs
    assert torch.equal(positive, batch["clear"])
    assert torch.equal(negative, batch["hazy"][1:])
    assert not torch.equal(negative, batch["hazy"][:1])
