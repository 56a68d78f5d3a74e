import math

import pytest
import torch
from helpers.losses import approx_float32, build_landscape, build_uniform_image

from ucldehaze.models import CompactGenerator
from ucldehaze.train.losses import priors


@pytest.mark.parametrize("distance", [0.08, 0.4, 0.6])
def test_dark_channel_loss_is_minimal_at_prior_gain(distance):
    def loss(land, sky=0.0):
        excess_gain = torch.where(torch.arange(64)[:, None] < 30, sky, land).expand(1, 1, 64, 64)
        return priors.compute_dark_channel_loss(excess_gain, build_landscape(distance))

    prior = 1 / (1 - distance / 0.8) - 1
    assert min(loss(0.7 * (1 + prior) - 1), loss(2.5 * (1 + prior) - 1)) > loss(prior) + 0.05
    assert loss(prior, sky=1.0) - loss(prior) == approx_float32(0.7 * 15 / 32 * (math.log(2) - 0.12))


@pytest.mark.parametrize("distance", [0.08, 0.4])
def test_dark_channel_loss_is_zero_at_prior_gain(distance):
    excess_gain = torch.where(torch.arange(64)[:, None] < 30, 0.0, 1 / (1 - distance / 0.8) - 1).expand(1, 1, 64, 64)
    assert priors.compute_dark_channel_loss(excess_gain, build_landscape(distance)) == approx_float32(0)


@pytest.mark.parametrize("ground", [torch.tensor([0.3, 0, -0.1])[:, None, None], 0.2 * (torch.arange(128) // 2 % 2)])
def test_dark_channel_loss_ignores_warm_or_sharp_ground(ground):
    near, none = build_landscape(0.6), torch.zeros(1, 1, 64, 64)
    near[:, :, 64:] += ground
    assert priors.compute_dark_channel_loss(none, near) < 0.1 * priors.compute_dark_channel_loss(
        none, build_landscape(0.6)
    )


def test_airlight_loss_applies_only_to_sky():
    def loss(above, below):
        airlight = torch.where(torch.arange(64)[:, None] < 32, above, below).expand(1, 3, 64, 64)
        return priors.compute_airlight_loss(airlight, build_landscape(0.3))

    assert loss(0.8, 0.1) == approx_float32(0)
    assert 0.045 < loss(0.9, 0.8) <= 0.05


@pytest.mark.parametrize("slope", [-0.5, 0.2, 1.0])
def test_texture_loss_equals_fraction_of_detail_lost(slope):
    gray, cells = torch.full((1, 3, 128, 128), 0.4), torch.ones(1, 1, 64, 64)
    estimate = (
        CompactGenerator(8)
        .estimate(torch.rand(1, 3, 256, 256))
        ._replace(
            excess_gain_map=0.3 * cells,
            offset=(0.3 - 3 * slope * 0.4) * cells,
            slopes=slope * cells.repeat(1, 3, 1, 1),
            airlight=0.7 * cells.repeat(1, 3, 1, 1),
        )
    )
    gain = (estimate.apply(gray + 0.01) - estimate.apply(gray - 0.01)).mean().item() / 0.02
    assert priors.compute_texture_loss(estimate, gray).item() == pytest.approx(max(1 - gain, 0), abs=1e-4)


def test_scattering_loss_penalizes_uneven_airlight_ridges_and_desaturation():
    ones, estimate = torch.ones(1, 3, 64, 64), CompactGenerator(8).estimate(torch.rand(1, 3, 256, 256))
    even = estimate._replace(
        airlight=ones,
        excess_gain_map=ones[:, :1],
        chroma_gain=build_uniform_image(1.0),
        desaturation=build_uniform_image(0.0),
    )

    def loss(cast_retention=1.0, **changes):
        return priors.compute_scattering_loss(even._replace(**changes), torch.tensor(cast_retention))

    assert [
        loss(),
        loss(airlight=ones * (torch.arange(64) % 2)),
        loss(chroma_gain=build_uniform_image(0.25)),
    ] == approx_float32([0, 0.5, 0.02])
    step, ridge = ((condition * ones[:, :1]) for condition in (torch.arange(64) < 32, torch.arange(64) // 4 == 8))
    far_shore = (torch.arange(64) // 8 == 4) * ones[:, :1]
    assert loss(excess_gain_map=far_shore) == 0
    assert loss(excess_gain_map=(torch.arange(64) != 0) * ones[:, :1]) == approx_float32(
        0.02 * math.log(2)
    )  # a stripe at the edge
    assert [loss(excess_gain_map=step), loss(excess_gain_map=ridge)] == approx_float32([0, 0.4 * math.log(2) / 16])
    assert [
        loss(desaturation=build_uniform_image(0.5)),
        loss(0.4, desaturation=build_uniform_image(0.5)),
    ] == approx_float32([0.05, 0])
