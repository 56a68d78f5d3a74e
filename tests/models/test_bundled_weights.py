import cv2
import numpy as np
import pytest
from helpers.images import ROOT, add_haze, compute_psnr, load_clear_image, load_hazy_image
from PIL import Image


def test_synthetic_haze_is_removed(dehazer):
    clear = load_clear_image(240, 320)
    hazy = add_haze(clear)
    assert compute_psnr(dehazer.dehaze(hazy), clear) > compute_psnr(hazy, clear) + 7


def test_clear_image_is_unchanged(dehazer):
    clear = load_clear_image(240, 320)
    assert compute_psnr(dehazer.dehaze(clear), clear) > 38


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (200, 210, 230), (220, 40, 40)])
def test_uniform_color_is_unchanged(dehazer, color):
    flat = np.full((60, 80, 3), color, np.uint8)
    assert np.abs(dehazer.dehaze(flat).astype(int) - flat).max() <= 2


@pytest.mark.parametrize("level", [100, 150, 210])
def test_textured_wall_is_unchanged(dehazer, level):
    rng = np.random.default_rng(0)
    plaster = sum(cv2.resize(rng.normal(0, 5, (side, side)), (400, 300)) for side in (6, 30, 150))
    plaster[::25] += 25
    wall = np.dstack([level + plaster] * 3).clip(0, 255).astype(np.uint8)
    assert compute_psnr(dehazer.dehaze(wall), wall) > 38


def test_distant_hills_gain_contrast(dehazer):
    image = np.array(Image.open(ROOT / "examples" / "mountain.jpg").resize((600, 400)))
    hills = np.s_[80:140, 200:500, 1]
    assert dehazer.dehaze(image)[hills].std() > 1.7 * image[hills].std()


def test_foreground_trees_keep_texture(dehazer):
    image = np.array(Image.open(ROOT / "examples" / "mountain.jpg"))
    greens = (np.float32(item[..., 1]) for item in (image, dehazer.dehaze(image)))
    before, after = (green - cv2.GaussianBlur(green, (0, 0), 2) for green in greens)
    fir, larches = np.s_[530:620, 1165:1225], np.s_[560:600, 740:860]
    assert after[fir].std() > 0.95 * before[fir].std()
    assert after[larches].std() > 0.95 * before[larches].std()


def test_transmission_has_no_stripe_at_edges(dehazer):
    soft = cv2.blur(np.array(Image.open(ROOT / "examples" / "mountain.jpg").resize((320, 213))), (5, 5))
    columns = dehazer.estimate(add_haze(soft, 0.4)).transmission.mean(0)
    assert np.abs(np.diff([columns[:6], columns[-6:]], 2)).max() < 0.01


@pytest.mark.parametrize("level", [0, 255])
def test_caption_barely_affects_other_pixels(dehazer, level):
    image = load_hazy_image(360, 480)
    captioned = cv2.putText(image.copy(), "Gate 2  06:30", (10, 345), cv2.FONT_HERSHEY_SIMPLEX, 0.7, [level] * 3, 2)
    assert compute_psnr(dehazer.dehaze(captioned)[:300], dehazer.dehaze(image)[:300]) > 33


def test_border_barely_affects_other_pixels(dehazer):
    image = load_hazy_image(360, 480)
    framed = np.pad(image, ((20, 20), (20, 20), (0, 0)))
    assert compute_psnr(dehazer.dehaze(framed)[20:-20, 20:-20], dehazer.dehaze(image)) > 28
