from pathlib import Path

import numpy as np
import pytest
from helpers.images import (
    add_haze,
    compute_psnr,
    convert_channels,
    load_clear_image,
    load_hazy_image,
    save_image,
    to_array,
    to_tensor,
)
from PIL import Image


def load_tinted_image(airlight=(170, 190, 235)):
    """A scene that fades into the airlight towards the top."""
    transmission = np.linspace(-0.3, 0.7, 192).clip(0.02)[:, None, None]
    return add_haze(load_clear_image(192, 256), transmission, np.array(airlight))


def compute_cast(image):
    """Return the spread between the sky's channel means."""
    return np.ptp(image[:50].mean((0, 1)))


@pytest.mark.parametrize("airlight", [(170, 190, 235), (225, 190, 220), (230, 195, 140)])
def test_cast_falls_with_white_balance(dehazer, airlight):
    none, half, full = (
        compute_cast(dehazer.dehaze(load_tinted_image(airlight), white_balance=amount)) for amount in (0, 0.5, 1)
    )
    assert full < half < 0.7 * none


def test_clipped_lamp_stays_white(dehazer):
    image = load_tinted_image((230, 150, 200))
    image[40:46, 40:46] = 255
    assert np.ptp(dehazer.dehaze(image, white_balance=1)[43, 43]) <= 2


@pytest.mark.parametrize(
    "image", [convert_channels(load_hazy_image(), 1).repeat(3, 2), load_clear_image(240, 320)], ids=["gray", "clear"]
)
def test_gray_or_clear_image_is_unaffected(dehazer, image):
    assert np.array_equal(dehazer.dehaze(image, white_balance=1), dehazer.dehaze(image))


def test_every_interface_gives_same_result(dehazer, run_cli):
    image = load_tinted_image()
    expected = dehazer.dehaze(image, white_balance=0.6)
    assert run_cli(save_image(Path("in.png"), image), "-o", "out.png", "--white-balance", 0.6) == (0, [])
    assert np.array_equal(Image.open("out.png"), expected)
    assert np.array_equal(dehazer.stream(white_balance=0.6)(image), expected)
    assert np.array_equal(dehazer.dehaze(image, haze=dehazer.estimate(image), white_balance=0.6), expected)
    assert compute_psnr(to_array(dehazer.as_module(white_balance=0.6)(to_tensor(image)[None])[0]), expected) > 48
