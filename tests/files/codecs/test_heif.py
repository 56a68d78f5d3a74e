import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers.image_files import ICC, write_png
from helpers.images import compute_psnr, load_hazy_image, save_image
from PIL import Image


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_high_bit_depth_is_kept(run_cli, suffix):
    ramp = np.broadcast_to(np.linspace(20000, 30000, 512)[:, None], (64, 512, 3)).astype(np.uint16)
    write_png("0.png", ramp, b"iCCPx\0\0" + zlib.compress(ICC))
    for source, destination in (("0.png", f"1.{suffix}"), (f"1.{suffix}", f"2.{suffix}"), (f"2.{suffix}", "3.tif")):
        assert run_cli(source, "-o", destination, "--strength", 0)[0] == 0
    result = tifffile.imread("3.tif")
    assert compute_psnr(result, ramp) > 55
    assert len(np.unique(result[32, :, 1])) > 80
    assert Image.open("3.tif").info["icc_profile"] == ICC


@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_wide_gamut_tags_are_kept(run_cli, suffix):
    data = save_image(Path(f"in.{suffix}"), color_primaries=1, transfer_characteristics=13).read_bytes()
    start = data.index(b"colrnclx") + 8
    Path(f"in.{suffix}").write_bytes(data[:start] + b"\0\x0c" + data[start + 2 :])
    assert run_cli(f"in.{suffix}", "-o", f"out.{suffix}") == (0, [])
    assert b"colrnclx\0\x0c" in Path(f"out.{suffix}").read_bytes()


def test_premultiplied_alpha_is_converted(run_cli):
    half = np.dstack([load_hazy_image() // 2, np.full((96, 128), 128, np.uint8)])
    pillow_heif.from_bytes("RGBa", (128, 96), half.tobytes()).save("in.heic", quality=-1, chroma=444)
    assert run_cli("in.heic", "-o", "out.png", "--strength", 0)[0] == 0
    assert compute_psnr(np.asarray(Image.open("out.png"))[..., :3], load_hazy_image()) > 38
