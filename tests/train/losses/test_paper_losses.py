import math

import pytest
import torch
from helpers.images import add_haze, load_clear_image, to_tensor
from helpers.losses import build_uniform_image

from ucldehaze.train.losses.adversarial import PatchDiscriminator, compute_discriminator_loss, compute_generator_loss
from ucldehaze.train.losses.patch_nce import PatchNCELoss, compute_info_nce
from ucldehaze.train.losses.perceptual import Vgg16, compute_contrastive_perceptual_loss


def test_lsgan_losses_match_their_formulas():
    real, generated, discriminator = torch.tensor([1.0, 0.5]), torch.tensor([0.0, 0.4]), torch.nn.Identity()
    assert compute_generator_loss(discriminator, generated) == pytest.approx((1 + 0.36) / 2)
    assert compute_discriminator_loss(discriminator, generated, real) == pytest.approx((0.25 / 2 + 0.16 / 2) / 2)


def test_generator_loss_updates_only_generator():
    discriminator, generated = PatchDiscriminator(4), torch.rand(1, 3, 32, 32, requires_grad=True)
    compute_generator_loss(discriminator, generated).backward()
    assert generated.grad.any()
    assert all(weight.grad is None for weight in discriminator.parameters())


def test_discriminator_loss_updates_only_discriminator():
    discriminator, generated = PatchDiscriminator(4), torch.rand(1, 3, 32, 32, requires_grad=True)
    compute_discriminator_loss(discriminator, generated, torch.rand(1, 3, 32, 32)).backward()
    assert generated.grad is None
    assert all(weight.grad is not None for weight in discriminator.parameters())


def test_discriminator_has_70_pixel_receptive_field():
    discriminator = PatchDiscriminator()
    assert sum(weight.numel() for weight in discriminator.parameters()) == 2_764_737
    for index, layer in enumerate(discriminator.layers):
        if isinstance(layer, torch.nn.InstanceNorm2d):  # its statistics reach every pixel
            discriminator.layers[index] = torch.nn.Identity()
    image = torch.rand(1, 3, 128, 128, requires_grad=True)
    discriminator(image)[0, 0, 7, 7].backward()
    assert image.grad[0, 0].bool().sum() == 70 * 70


def test_info_nce_matches_its_formula():
    anchors, keys = torch.tensor([[[2.0, 0], [3, 4]]]), torch.tensor([[[1.0, 0], [0, 5]]])
    first, second = math.log(1 + math.exp((0 - 1) / 0.07)), math.log(1 + math.exp((0.6 - 0.8) / 0.07))
    assert compute_info_nce(anchors, keys) == pytest.approx((first + second) / 2, rel=1e-4)
    assert compute_info_nce(torch.ones(2, 256, 4), torch.ones(2, 256, 4)) == pytest.approx(math.log(256))


def test_patch_nce_samples_256_positions_and_detaches_input():
    loss = PatchNCELoss([400])
    assert loss([torch.ones(1, 400, 20, 20)], [torch.ones(1, 400, 20, 20)]).item() == pytest.approx(math.log(256))
    loss.heads[0] = torch.nn.Identity()
    result, source = (torch.eye(400).view(1, 400, 20, 20).requires_grad_() for _ in range(2))
    value = loss([result], [source])
    assert value.item() == pytest.approx(math.log(1 + 255 * math.exp(-1 / 0.07)), rel=0.05)
    value.backward()
    assert result.grad is not None
    assert source.grad is None


def test_perceptual_loss_matches_its_formula():
    def features(image):
        return [1 * image, image**2, image**3]

    result, clear, hazy = (build_uniform_image(level).requires_grad_() for level in (2.0, 1.0, 4.0))
    loss = compute_contrastive_perceptual_loss(features, result, clear, hazy)
    assert loss.item() == pytest.approx(0.4 * 1 / 2 + 0.6 * 3 / 12 + 7 / 56)
    loss.backward()
    assert result.grad is not None
    assert clear.grad is None
    assert hazy.grad is None
    assert compute_contrastive_perceptual_loss(features, hazy, clear, hazy).isfinite()


def test_info_nce_ignores_autocast():
    anchors, keys = torch.randn(2, 1, 16, 32, generator=torch.manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = compute_info_nce(anchors, keys)
    assert mixed == compute_info_nce(anchors, keys)


@pytest.mark.slow
def test_pretrained_vgg_ranks_haze_density():
    vgg, clear = Vgg16.from_pretrained(), load_clear_image(64, 64)
    truth, thin, thick, densest = (to_tensor(add_haze(clear, t))[None] for t in (1, 0.9, 0.4, 0.2))
    assert [tuple(maps.shape[1:]) for maps in vgg(truth)] == [(128, 16, 16), (256, 8, 8), (512, 2, 2)]
    assert vgg.features[0].weight.std() > 0.15  # an untrained layer has 0.11
    assert (
        0
        < 3 * compute_contrastive_perceptual_loss(vgg, thin, truth, densest)
        < compute_contrastive_perceptual_loss(vgg, thick, truth, densest)
    )
