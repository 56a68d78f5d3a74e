import math

import pytest
import torch
from helpers.losses import approx_float32, build_landscape, build_uniform_image

from ucldehaze.train.losses import regularizers


def test_lifted_shadows_do_not_offset_dimming():
    def loss(sky, shadow):
        above = torch.arange(128)[:, None].expand(1, 3, 128, 128) < 64
        return regularizers.compute_residual_haze_loss(
            torch.where(above, sky, shadow), torch.where(above, 0.8, 0.03), (0.97, 0.87)
        )

    lift = (0.09**0.5 - 0.04**0.5) / 2
    assert loss(0.3, 0.08) - loss(0.3, 0.03) == approx_float32(2 * 0.2 * lift)


def test_halo_loss_allows_uniform_gain_and_penalizes_halo():
    hazy = build_landscape(0.7)
    cleared = 0.8 + 4.5 * (hazy - 0.8)
    assert regularizers.compute_halo_loss(cleared, hazy) == approx_float32(0)
    assert regularizers.compute_halo_loss(0.8 + 5.5 * (hazy - 0.8), hazy) > 0.003
    cleared[:, :, 62:64] -= 0.1
    assert regularizers.compute_halo_loss(cleared, hazy) == approx_float32(0.1 * 2 / 128)


@pytest.mark.parametrize(("gain", "expected"), [(1.0, math.log(1.5)), (1.5, 0), (3.0, 0)])
def test_contrast_loss_is_hinge_on_log_gain(gain, expected):
    hazy = 0.5 + 0.1 * (torch.arange(128) // 2 % 2).expand(1, 3, 128, 128)
    assert regularizers.compute_contrast_loss(gain * hazy, hazy, 1.5).item() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(0.2, 0.15, 0), (0.2, 0.1, 0.05), (0.4, 0.1, 0.1), (0.8, 0.3, 0.06)]
)
def test_shadow_loss_is_hinge_on_block_luma(before, after, expected):
    loss = regularizers.compute_shadow_loss(build_uniform_image(after), build_uniform_image(before))
    assert loss == approx_float32(expected)


def test_tint_loss_penalizes_only_remaining_haze_color():
    tinted, gray = build_uniform_image(0.7, 0.6, 0.5), build_uniform_image(0.6)
    assert regularizers.compute_tint_loss(tinted, tinted) == approx_float32(0.2 * 0.02**0.5 / 0.7)
    assert regularizers.compute_tint_loss(gray, tinted) == approx_float32(0)
    assert regularizers.compute_tint_loss(tinted, gray) == approx_float32(0)


@pytest.mark.parametrize(("cast_retention", "expected_fraction"), [(1.0, 0.65), (0.4, 0.26)])
def test_hue_loss_penalizes_reversed_block_that_tint_loss_rewards(cast_retention, expected_fraction):
    hazy, retention = build_uniform_image(0.5, 0.6, 0.7), torch.tensor(cast_retention)
    faded, output = build_uniform_image(0.53, 0.6, 0.67), hazy.clone()
    output[:, :, 4:, 4:] = hazy.flip(1)[:, :, 4:, 4:]
    assert regularizers.compute_tint_loss(output, hazy) == regularizers.compute_tint_loss(faded, hazy) == 0
    assert regularizers.compute_hue_loss(faded, hazy, retention) == 0
    expected = (1 + expected_fraction) * 0.02**0.5 / 0.7 / 4
    assert regularizers.compute_hue_loss(output, hazy, retention) == approx_float32(expected)


def test_color_cast_loss_is_zero_at_retained_chroma():
    hazy, output = build_uniform_image(0.7, 0.6, 0.5), build_uniform_image(0.55, 0.5, 0.45)
    assert regularizers.compute_color_cast_loss(output, hazy, torch.tensor(0.5)) == approx_float32(0)
    assert regularizers.compute_color_cast_loss(output, hazy, torch.tensor(1.0)) == approx_float32(1.1 * 0.1 / 3)


def test_smoothness_loss_applies_only_to_flat_regions():
    stripes = 0.1 * (torch.arange(128) // 2 % 2).expand(1, 3, 128, 128)
    assert regularizers.compute_smoothness_loss(stripes, 0 * stripes) > 0.02
    assert regularizers.compute_smoothness_loss(2 * stripes, stripes) < 0.002


@pytest.mark.parametrize(
    ("before", "after", "expected"), [(0.5, 0.0, 0.05), (0.5, 1.0, 0.07), (1.0, 1.0, 0), (0.0, 0.0, 0)]
)
def test_clipping_loss_penalizes_only_new_clipping(before, after, expected):
    loss = regularizers.compute_clipping_loss(build_uniform_image(after), build_uniform_image(before))
    assert loss == approx_float32(expected)


@pytest.mark.parametrize(("background", "expected"), [(0.1, 0.1 * (7 / 32) ** 2), (0.45, 0)])
def test_light_source_loss_applies_around_lamps_at_night(background, expected):
    hazy = torch.full((1, 3, 128, 128), background)
    hazy[:, :, 64:68, 64:68] = 1
    assert regularizers.compute_light_source_loss(hazy - 0.1, hazy) == approx_float32(expected)


@pytest.mark.parametrize(("after", "opacity", "expected"), [(0.46, 1, 0), (0.25, 1, 0.2), (0.25, 0, 0)])
def test_clear_sky_loss_tolerates_ten_percent(after, opacity, expected):
    loss = regularizers.compute_clear_sky_loss(
        build_uniform_image(after), build_uniform_image(0.5), torch.tensor(opacity)
    )
    assert loss == approx_float32(expected)
