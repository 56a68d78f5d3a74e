import math

import torch
from helpers.losses import approx_float32, build_uniform_image

from ucldehaze.train.losses import supervised


def test_identity_loss_uses_range_of_two():
    assert supervised.compute_identity_loss(build_uniform_image(0.5), build_uniform_image(0.4)) == approx_float32(0.2)


def test_reconstruction_loss_is_logarithmic_in_error():
    magnitude = (0.1 + math.sqrt(0.01 + 1e-6)) / 2
    loss = supervised.compute_reconstruction_loss(build_uniform_image(0.5), build_uniform_image(0.4))
    assert loss == approx_float32(0.055 * math.log1p(magnitude / 0.02))


def test_luminance_loss_weights_shadows_more():
    dark, bright = (
        supervised.compute_luminance_loss(build_uniform_image(value + 0.1), build_uniform_image(value))
        for value in (0.0, 0.7)
    )
    assert [dark, bright] == approx_float32([0.01 / 0.0109, 0.01 / 1.1309])


def test_transmission_loss_compares_inverse_gain():
    assert supervised.compute_transmission_loss(torch.tensor(3.0), torch.tensor(0.5)) == approx_float32(0.25)


def test_classification_loss_weights_clear_images_twice():
    hazy, clear = (
        supervised.compute_classification_loss(torch.zeros(1), torch.tensor([label])) for label in (1.0, 0.0)
    )
    assert [hazy, clear] == approx_float32([math.log(2), 2 * math.log(2)])
