import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.image_files import ICC, write_png
from helpers.images import convert_channels, convert_dtype, load_hazy_image, save_image
from PIL import Image


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_bit_depth_and_chunks(run_cli, dehazer, channels):
    pixels = convert_dtype(convert_channels(load_hazy_image(), channels), np.uint16)
    write_png(
        "in.png",
        pixels,
        b"gAMA" + struct.pack(">I", 50000),
        b"iCCPx\0\0" + zlib.compress(ICC) if channels > 2 else b"tEXta\0b",
    )
    assert run_cli("in.png", "-o", "out.png") == (0, [])
    assert Path("out.png").read_bytes()[16:26] == Path("in.png").read_bytes()[16:26]  # size, depth and color type
    assert Image.open("out.png").info == Image.open("in.png").info
    stored = np.atleast_3d(cv2.imread("out.png", cv2.IMREAD_UNCHANGED))
    assert np.array_equal(stored[..., [[0], [0, 3], [2, 1, 0], [2, 1, 0, 3]][channels - 1]], dehazer.dehaze(pixels))


@pytest.mark.parametrize("channels", [1, 3])
def test_transparent_color_key_becomes_alpha(run_cli, channels):
    pixels = convert_channels(load_hazy_image(), channels)
    opaque = (pixels != pixels[0, 0]).any(2)
    save_image(
        Path("8.png"),
        pixels.squeeze(),
        transparency=tuple(pixels[0, 0].tolist()) if channels == 3 else int(pixels[0, 0, 0]),
    )
    write_png(
        "16.png",
        pixels_16_bit := convert_dtype(pixels, np.uint16),
        b"tRNS" + pixels_16_bit[0, 0].astype(">u2").tobytes(),
    )
    for name in ("8", "16"):
        assert run_cli(f"{name}.png") == (0, [])
        assert np.array_equal(np.asarray(Image.open(f"{name}_dehazed.png"))[..., -1] > 0, opaque)


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_palette_is_expanded_with_transparency(run_cli, bits):
    Image.fromarray(load_hazy_image()).quantize(2**bits).save("in.png", bits=bits, transparency=0)
    assert run_cli("in.png", "-o", "out.png", "--strength", 0, "--compare") == (
        0,
        ["out.png: palette expanded to full color"],
    )
    assert np.array_equal(np.asarray(Image.open("out.png"))[:, 128:], Image.open("in.png").convert("RGBA"))


@pytest.mark.parametrize(("gamma", "warning_count"), [(45455, 0), (55556, 1)])
def test_png_to_tiff_warns_when_non_srgb_gamma_is_dropped(run_cli, gamma, warning_count):
    write_png("in.png", convert_dtype(load_hazy_image(), np.uint16), b"gAMA" + struct.pack(">I", gamma))
    assert run_cli("in.png", "-o", "out.tif") == (
        0,
        ["out.tif: PNG color tags dropped, so colors may shift"] * warning_count,
    )
    assert run_cli("in.png", "-o", "out.avif")[1][0].endswith("stored in 12 bits")


def test_large_text_and_unknown_chunks_are_kept(run_cli):
    chunks = [b"zTXtworkflow\0\0" + zlib.compress(b"x" * 3_000_000), b"prVtours", b"tIME" + bytes(7)]
    write_png(
        "in.png", convert_dtype(load_hazy_image(), np.uint16), *chunks, b"iCCPx\0\0" + zlib.compress(bytes(2_000_000))
    )
    assert run_cli("in.png", "-o", "out.png") == run_cli("in.png", "-o", "bare.png", "--strip-metadata") == (0, [])
    assert [(chunk in Path("out.png").read_bytes(), chunk in Path("bare.png").read_bytes()) for chunk in chunks] == [
        (True, False)
    ] * 3
    assert run_cli("in.png", "-o", "out.tif") == (0, ["out.tif: text, prVt chunk, tIME chunk dropped"])
