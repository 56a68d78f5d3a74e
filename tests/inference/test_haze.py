import dataclasses
import pickle

import numpy as np
import pytest
import torch
from helpers.images import (
    ROOT,
    add_haze,
    add_noise,
    build_disc_mask,
    build_paper_dehazer,
    compute_psnr,
    load_clear_image,
    load_hazy_image,
    to_tensor,
)
from PIL import Image

from ucldehaze import DehazeError, Haze


def test_estimate_describes_synthetic_haze(dehazer):
    haze = dehazer.estimate(add_haze(load_clear_image(240, 320), 0.6, 225))
    assert isinstance(haze, Haze)
    assert type(haze.score) is float
    assert 0.8 < haze.score < 1
    assert (haze.transmission.ndim, haze.transmission.dtype) == (2, np.float32)
    assert haze.transmission.mean() == pytest.approx(0.6, abs=0.15)
    assert type(haze.airlight) is tuple
    assert len(haze.airlight) == 3
    assert dehazer.estimate(load_clear_image(240, 320)).score < 0.5
    with pytest.raises(dataclasses.FrozenInstanceError):
        haze.score = 0


def test_airlight_is_rgb_for_bgr_input(dehazer):
    warm = (load_hazy_image() * np.array([1, 0.85, 0.7])).astype(np.uint8)
    red, _, blue = airlight = dehazer.estimate(warm).airlight
    assert red > blue
    assert dehazer.estimate(warm[..., ::-1], channels="bgr").airlight == airlight


@pytest.mark.parametrize("convert", [np.asarray, Image.fromarray, to_tensor])
@pytest.mark.parametrize("strength", [0.5, 1, 2])
def test_own_estimate_reproduces_result_without_network(dehazer, monkeypatch, convert, strength):
    image = convert(add_noise(load_hazy_image()))
    haze, expected = pickle.loads(pickle.dumps(dehazer.estimate(image))), dehazer.dehaze(image, strength=strength)
    monkeypatch.setattr(type(dehazer.generator), "estimate", None)
    assert np.array_equal(dehazer.dehaze(image, strength=strength, haze=haze), expected)


def test_preview_estimate_applies_to_full_size(dehazer):
    full = Image.fromarray(load_hazy_image(960, 1280))
    preview = full.reduce(4)
    assert compute_psnr(dehazer.dehaze(full, haze=dehazer.estimate(preview)).reduce(4), dehazer.dehaze(preview)) > 40


@pytest.mark.parametrize(
    ("use", "expected_message"),
    [
        (lambda model: model.dehaze(load_hazy_image(), mask=build_disc_mask().astype(np.uint8)), "boolean.*mask > 0"),
        (
            lambda model: model.dehaze(load_hazy_image(), mask=build_disc_mask(10, 10)),
            "mask must have the image's shape",
        ),
        (lambda model: model.dehaze(load_hazy_image(), haze=0.5), "haze must be a Haze"),
        (lambda model: Haze.even([]), "hazes must be"),
        (lambda model: Haze.even([0.5]), "hazes must be"),
        (lambda model: model.stream().update([]), "frame must contain an image"),
        (lambda model: model.as_module(strength="1"), "strength must be"),
        (lambda model: model.dehaze(load_hazy_image(), white_balance=2), "white_balance must be"),
        (lambda model: build_paper_dehazer().dehaze(load_hazy_image(), white_balance=1), "has no estimate"),
        (lambda model: build_paper_dehazer().estimate(load_hazy_image()), "has no estimate"),
        (lambda model: build_paper_dehazer().stream().haze, "has no estimate"),
        (
            lambda model: build_paper_dehazer().dehaze(load_hazy_image(), haze=model.estimate(load_hazy_image())),
            "has no estimate",
        ),
    ],
)
def test_invalid_use_raises(dehazer, use, expected_message):
    with pytest.raises(DehazeError, match=expected_message):
        use(dehazer)


@pytest.mark.parametrize("collate", [list, tuple, np.stack, lambda images: torch.stack([*map(to_tensor, images)])])
def test_estimate_of_batch_or_list_is_list(dehazer, collate):
    images = [load_hazy_image(), load_clear_image()]
    scores = [haze.score for haze in dehazer.estimate(collate(images))]
    assert scores == pytest.approx([dehazer.estimate(image).score for image in images], abs=1e-4)


def test_seamless_estimate_corrects_both_edges_equally(dehazer):
    scene = np.hstack([load_hazy_image(), add_haze(load_hazy_image()[:, ::-1], 0.6)])
    scene[:, -1] = scene[:, -2] = scene[:, 1] = scene[:, 0]
    result = dehazer.dehaze(scene, haze=dehazer.estimate(scene).seamless())
    assert compute_psnr(result[:, 0], result[:, -1]) > 55


def test_haze_pickled_by_version_2_reproduces_stored_result(dehazer):
    """Release 0.2.0 wrote both files. Only the chroma noise filter differs."""
    directory, image = ROOT / "tests" / "data" / "version2", load_hazy_image(48, 64)
    haze, expected = pickle.loads((directory / "haze.pickle").read_bytes()), Image.open(directory / "haze_result.png")
    assert compute_psnr(dehazer.dehaze(image, haze=haze), expected) > 45 > compute_psnr(image, expected) + 15
