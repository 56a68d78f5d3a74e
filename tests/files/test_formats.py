import io
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.image_files import METADATA_SUFFIXES, write_png
from helpers.images import convert_channels, convert_dtype, load_hazy_image, save_image
from PIL import Image

from ucldehaze import DehazeError


def test_input_format_is_detected_by_content(run_cli):
    save_image(Path("photo.JPG"), convert_channels(load_hazy_image(), 4), format="PNG")
    assert run_cli("photo.JPG") == (0, [])
    assert run_cli("photo.JPG", "-o", "named.JPEG")[0] == 0
    assert (Image.open("photo_dehazed.JPG").format, Image.open("named.JPEG").format) == ("PNG", "JPEG")


@pytest.mark.parametrize(
    ("suffix", "expected_message"),
    [
        ("png", "animation"),
        ("webp", "animation"),
        ("avif", "animation"),
        ("gif", "GIF"),
        ("tif", "multi-page"),
        ("heic", "several"),
    ],
)
def test_multiple_frames_are_refused(run_cli, suffix, expected_message):
    save_image(Path(f"in.{suffix}"), save_all=True, append_images=[Image.fromarray(255 - load_hazy_image())])
    status, (line,) = run_cli(f"in.{suffix}", "-o", "out.png")
    assert status == 1
    assert expected_message in line
    assert f"in.{suffix}" in line
    assert not Path("out.png").exists()


def test_hdr_is_refused(run_cli):
    write_png("in.png", convert_dtype(load_hazy_image(), np.uint16), b"cICP\x09\x10\x00\x01")
    save_image(Path("in.heic"), color_primaries=9, transfer_characteristics=18)
    for name in ("in.png", "in.heic"):
        status, (line,) = run_cli(name)
        assert status == 1
        assert "HDR" in line


@pytest.mark.parametrize("fraction", [0, 0.02, 0.5, 0.9])
@pytest.mark.parametrize("suffix", [*METADATA_SUFFIXES, "bmp", "lzw.tif"])
def test_truncated_file_prints_one_line(run_cli, suffix, fraction):
    data = save_image(
        path := Path(f"in.{suffix}"), **{"compression": "tiff_lzw"} if "lzw" in suffix else {}
    ).read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])
    status, (line,) = run_cli(path, "-o", "out.png")
    assert status == 1
    assert line.startswith(f"error: {path}: ")
    assert not Path("out.png").exists()


@pytest.mark.parametrize("suffix", [*METADATA_SUFFIXES, "bmp", "lzw.tif"])
def test_max_megapixels_is_the_only_size_limit(dehazer, tmp_path, monkeypatch, recwarn, suffix):
    source = save_image(tmp_path / f"in.{suffix}", **{"compression": "tiff_lzw"} if "lzw" in suffix else {})
    with pytest.raises(DehazeError, match=r"128x96 is over the limit of 0\.01 megapixels"):
        dehazer.dehaze_file(source, max_megapixels=0.01)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert dehazer.dehaze_file(source).exists()
    assert not recwarn


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif"])
def test_concatenated_images_on_stdin_are_refused(run_cli, monkeypatch, suffix):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(2 * save_image(Path(f"in.{suffix}")).read_bytes())))
    status, (line,) = run_cli("-", "-o", "out.png")
    assert status == 1
    assert "several images" in line


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_oversized_image_is_refused_from_its_header(dehazer, tmp_path, suffix):
    data = save_image(tmp_path / f"in.{suffix}").read_bytes()
    sizes = []

    class RecordingFile(io.BytesIO):
        def read(self, size=-1):
            sizes.append(len(content := super().read(size)))
            return content

    with pytest.raises(DehazeError, match="over the limit"):
        dehazer.dehaze_file(RecordingFile(data + bytes(1 << 24)), max_megapixels=0.001)
    assert sum(sizes) < 1 << 20
