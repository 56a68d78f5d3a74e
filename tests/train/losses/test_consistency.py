import torch
from helpers.losses import approx_float32, build_uniform_image

from ucldehaze.train.losses import consistency


def test_crop_loss_compares_aligned_corrections_and_logits():
    delta, logit = torch.rand(1, 3, 64, 64, generator=torch.manual_seed(0)), torch.zeros(1)
    aligned = consistency.crop_and_flip(delta)
    assert consistency.compute_crop_loss(delta, aligned + 0.1, logit, logit + 2) == approx_float32(0.1 + 0.02)
    assert consistency.compute_crop_loss(delta, delta, logit, logit) > 0.2


def test_occlusion_loss_ignores_overlay_and_weights_its_surroundings():
    output, opacity = torch.zeros(1, 3, 64, 64), torch.zeros(1, 1, 64, 64)
    opacity[..., :16] = 1
    covered, near, far = (
        consistency.compute_occlusion_loss(output + (torch.arange(64) == column), output, opacity)
        for column in (8, 16, 60)
    )
    assert [covered, far] == approx_float32([0, 1 / 64])
    assert near > 3 * far


def test_distillation_loss_allows_luma_changes_only_in_texture():
    flat, textured = build_uniform_image(0.5), (0.2 * (torch.arange(8) // 2 % 2)).expand(1, 3, 8, 8)
    assert consistency.compute_distillation_loss(flat + 0.1, flat, flat) == approx_float32(0.1)
    assert consistency.compute_distillation_loss(textured + 0.1, textured, textured) < 0.001
