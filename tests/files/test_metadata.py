import io
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers.image_files import ICC, METADATA_SUFFIXES, XMP, save_with_metadata
from helpers.images import compute_psnr, save_image
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import IFD, Base


@pytest.mark.parametrize("target", METADATA_SUFFIXES)
@pytest.mark.parametrize("source", METADATA_SUFFIXES)
def test_metadata_is_kept_between_formats(run_cli, dehazer, tmp_path, source, target):
    assert run_cli(save_with_metadata(tmp_path / f"in.{source}"), "-o", f"out.{target}") == (0, [])
    result = Image.open(f"out.{target}")
    tags = result.getexif()
    assert (tags[Base.Make], tags.get_ifd(IFD.Exif)[Base.ISOSpeedRatings]) == ("Maker", 200)
    assert tags.get_ifd(IFD.GPSInfo)[2] == (48, 8, 30)
    assert (result.info["icc_profile"], result.info["xmp"]) == (ICC, XMP)
    assert round(result.info["dpi"][0] if "dpi" in result.info else tags[Base.XResolution]) == 300
    assert compute_psnr(result, dehazer.dehaze(Image.open(tmp_path / f"in.{source}"))) > 33


@pytest.mark.parametrize("suffix", [*METADATA_SUFFIXES, "bmp"])
def test_resolution_is_kept_without_exif(run_cli, suffix):
    assert run_cli(save_image(Path("in.png"), dpi=(240, 240)), "-o", f"out.{suffix}") == (0, [])
    assert run_cli(f"out.{suffix}", "-o", "back.png", "--strength", 0) == (0, [])
    assert round(Image.open("back.png").info["dpi"][0]) == 240


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [*METADATA_SUFFIXES, "lzw.tif"])
def test_exif_orientation_is_applied_once(run_cli, dehazer, tmp_path, suffix, orientation):
    source = tmp_path / f"in.{suffix}"
    save_image(source, tiffinfo={274: orientation}, compression="tiff_lzw") if "lzw" in suffix else save_with_metadata(
        source, orientation
    )
    # At strength 2, the outcome does not depend on the haze score of a scene that is upside down.
    assert run_cli(source, "-o", "out.png", "--strength", 2) == (0, [])
    expected = dehazer.dehaze(ImageOps.exif_transpose(Image.open(io.BytesIO(source.read_bytes()))), strength=2)
    assert expected.size == ((96, 128) if orientation > 4 else (128, 96))
    assert np.array_equal(ImageOps.exif_transpose(Image.open("out.png")), expected)


def test_thumbnails_are_removed_and_maker_notes_keep_their_offset(run_cli):
    thumbnail, warning = b"\xff\xd8 old thumbnail \xff\xd9", b"maker's own bytes"
    entry = struct.Struct("<HHII").pack
    first = struct.pack("<H", 2) + entry(274, 3, 1, 6) + entry(37500, 7, len(warning), 68 + len(thumbnail))
    second = struct.pack("<H", 2) + entry(513, 4, 1, 68) + entry(514, 4, 1, len(thumbnail))
    block = b"II*\0\x08\0\0\0" + first + struct.pack("<I", 38) + second + bytes(4) + thumbnail + warning
    xmp = b'<a tiff:Orientation="6"><xmp:Thumbnails>old thumbnail</xmp:Thumbnails></a>'
    assert run_cli(save_image(Path("in.jpg"), exif=b"Exif\0\0" + block, xmp=xmp), "-o", "out.jpg") == (0, [])
    result = Image.open("out.jpg")
    assert b"old thumbnail" not in Path("out.jpg").read_bytes()
    assert not result.getexif().get_ifd(IFD.IFD1)
    assert result.info["exif"][6:].index(warning) == block.index(warning)
    assert result.info["xmp"] == b'<a tiff:Orientation="1"></a>'


def test_damaged_exif_does_not_fail_conversion(run_cli):
    save_image(Path("in.jpg"), exif=b"Exif\0\0II*\0\xff\xff\0\0junk")
    for suffix in METADATA_SUFFIXES:
        status, lines = run_cli("in.jpg", "-o", f"out.{suffix}")
        assert status == 0
        assert len(lines) <= 1


@pytest.mark.parametrize("suffix", METADATA_SUFFIXES)
def test_strip_metadata_keeps_only_profile_and_orientation(run_cli, tmp_path, suffix):
    assert run_cli(save_with_metadata(tmp_path / f"in.{suffix}", 6), "-o", f"out.{suffix}", "--strip-metadata") == (
        0,
        [],
    )
    result, data = Image.open(f"out.{suffix}"), Path(f"out.{suffix}").read_bytes()
    assert b"Maker" not in data
    assert b"xmpmeta" not in data
    assert not result.getexif().get_ifd(IFD.GPSInfo)
    assert (result.size, result.info["icc_profile"]) == ((96, 128), ICC)


@pytest.mark.parametrize("arguments", [["-o", "out.tif"], ["-o", "out.jpg", "--strip-metadata"]])
def test_adobe_rgb_in_exif_becomes_icc_profile(run_cli, arguments):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {1: "R03"}}
    assert run_cli(save_image(Path("in.jpg"), exif=exif.tobytes()), *arguments) == (0, [])
    profile = ImageCms.ImageCmsProfile(io.BytesIO(Image.open(arguments[1]).info["icc_profile"])).profile
    assert profile.green_primary[1][:2] == pytest.approx((0.23, 0.70), abs=0.02)  # sRGB's is at 0.32, 0.60
