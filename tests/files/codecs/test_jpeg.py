import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers.image_files import build_segment
from helpers.images import compute_psnr, load_hazy_image, save_image
from PIL import Image, JpegImagePlugin


def test_iptc_and_comments_are_kept(run_cli):
    iptc = b"\x1c\x02\x78\x00\x07Caption"
    body = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(iptc)) + iptc
    save_image(Path("in.jpg"), extra=b"\xff\xed" + struct.pack(">H", len(body) + 2) + body, comment=b"hello")
    assert run_cli("in.jpg", "-o", "out.tif") == (0, ["out.tif: comment dropped"])
    assert run_cli("in.jpg", "-o", "out.jpg") == run_cli("out.tif", "-o", "back.jpg", "--strength", 0) == (0, [])
    assert Image.open("back.jpg").info["photoshop"][0x404] == iptc
    assert Image.open("out.jpg").info["comment"] == b"hello"


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_subsampling_is_kept_and_default_quality_is_visually_lossless(run_cli, subsampling, progressive):
    save_image(Path("in.jpg"), load_hazy_image(480, 640), subsampling=subsampling, progressive=progressive, quality=92)
    assert (
        run_cli("in.jpg", "-o", "out.jpg", "--strength", 0)
        == run_cli("in.jpg", "-o", "low.jpg", "--quality", 30)
        == (0, [])
    )
    result = Image.open("out.jpg")
    assert (JpegImagePlugin.get_sampling(result), "progressive" in result.info) == (subsampling, progressive)
    assert compute_psnr(result, Image.open("in.jpg")) > 44
    assert Path("low.jpg").stat().st_size < Path("out.jpg").stat().st_size / 2


def test_mpo_keeps_primary_image_with_warning(run_cli):
    save_image(Path("in.jpg"), format="MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    status, (warning,) = run_cli("in.jpg", "-o", "out.jpg")
    assert status == 0
    assert "only the main image" in warning
    assert Image.open("out.jpg").size == (128, 96)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_missing_scan_data_is_refused(run_cli, options):
    data = save_image(path := Path("in.jpg"), load_hazy_image(300, 400), **options).read_bytes()
    path.write_bytes(data[:-6000] + data[-2000:])
    status, (line,) = run_cli(path, "-o", "out.png")
    assert status == 1
    assert line.startswith("error: in.jpg: ")
    assert not Path("out.png").exists()


@pytest.mark.parametrize(("offset", "padding"), [(20, 2), (-2, 30)])
def test_stray_bytes_do_not_change_result(run_cli, offset, padding):
    data = save_image(Path("clean.jpg")).read_bytes()
    Path("padded.jpg").write_bytes(data[:offset] + bytes(padding) + data[offset:])
    assert run_cli("clean.jpg", "padded.jpg", "-o", "out")[0] == 0
    assert Path("out/padded.jpg").read_bytes() == Path("out/clean.jpg").read_bytes()


def test_unknown_segments_are_kept_and_thumbnails_removed(run_cli):
    flag, thumbnail = b"8BIM\x04\x0a\0\0\0\0\0\1\1\0", b"8BIM\x04\x0c\0\0\0\0\0\4hazy"
    others = [
        build_segment(0xE1, b"FLIR\0thermal"),
        build_segment(0xE3, b"scanner"),
        build_segment(0xFE, b"one"),
        build_segment(0xFE, b"two"),
    ]
    save_image(Path("in.jpg"), extra=b"".join(others) + build_segment(0xED, b"Photoshop 3.0\0" + thumbnail + flag))
    assert run_cli("in.jpg", "-o", "out.jpg") == run_cli("in.jpg", "-o", "bare.jpg", "--strip-metadata") == (0, [])
    kept, bare = Path("out.jpg").read_bytes(), Path("bare.jpg").read_bytes()
    assert all(part in kept and part not in bare for part in (*others, flag))
    assert thumbnail not in kept
    assert "APP3 segment" in run_cli("in.jpg", "-o", "out.png")[1][0]


@pytest.mark.parametrize(
    "pointer",
    [
        b' GCamera:MicroVideo="1" GCamera:MicroVideoOffset="208">',
        b' GCamera:MotionPhoto="1"><Container:Directory><rdf:Seq Item:Length="208"/></Container:Directory>',
    ],
)
def test_motion_photo_pointer_is_removed_from_xmp(run_cli, pointer):
    save_image(Path("in.jpg"), xmp=b'<rdf:Description dc:title="Fog"' + pointer + b"</rdf:Description>")
    Path("in.jpg").write_bytes(Path("in.jpg").read_bytes() + b"\0\0\0\x18ftyp" + b"clip" * 50)
    status, (_,) = run_cli("in.jpg", "-o", "out.jpg")
    assert status == 0
    assert Image.open("out.jpg").info["xmp"] == b'<rdf:Description dc:title="Fog"></rdf:Description>'


@pytest.mark.parametrize("progressive", [False, True])
def test_missing_end_marker_is_accepted_and_missing_scan_is_refused(run_cli, progressive):
    data = save_image(Path("whole.jpg"), progressive=progressive).read_bytes()
    Path("open.jpg").write_bytes(data[:-2])
    Path("cut.jpg").write_bytes(data[: data.rindex(b"\xff\xc4")])
    assert run_cli(".", "-o", "out")[0] == 1
    assert not Path("out/cut.jpg").exists()
    assert Path("out/open.jpg").read_bytes() == Path("out/whole.jpg").read_bytes()


@pytest.mark.parametrize(("mode", "stray"), [("RGB", b"\0\0"), ("CMYK", b"")])
def test_missing_scan_data_is_refused_despite_other_decoder_warnings(run_cli, mode, stray):
    Image.fromarray(load_hazy_image(300, 400)).convert(mode).save("in.jpg")
    data = Path("in.jpg").read_bytes().replace(b"\xff\xdb", stray + b"\xff\xdb", 1)
    Path("in.jpg").write_bytes(data[:-6000] + data[-2000:])
    status, (line,) = run_cli("in.jpg")
    assert status == 1
    assert "broken" in line


def test_12_bit_jpeg_is_refused_by_name(run_cli):
    Path("in.jpg").write_bytes(imagecodecs.jpeg8_encode(load_hazy_image() * np.uint16(16), 90, bitspersample=12))
    status, (line,) = run_cli("in.jpg")
    assert status == 1
    assert "12" in line
    assert "broken" not in line
