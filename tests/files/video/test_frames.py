import re
from pathlib import Path

import numpy as np
import pytest
from helpers.images import compute_psnr, convert_channels, load_hazy_image, save_image
from helpers.videos import convert_to_rgb, decode_frames, encode_video, encode_with_ffmpeg, run_ffmpeg, run_showinfo


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p", "yuv420p10le"])
@pytest.mark.parametrize(("color_range", "colorspace"), [(1, 1), (2, 1), (1, 6), (2, 5), (1, 9)])
def test_color_range_matrix_and_bit_depth_are_kept(run_cli, pix_fmt, color_range, colorspace):
    colourful = np.tile(np.uint8([[200, 40, 60], [30, 180, 90], [5, 5, 5], [250, 250, 250]]).repeat(32, 0), (64, 1, 1))
    tags = {"color_range": color_range, "colorspace": colorspace, "color_primaries": 1, "color_trc": 1}
    assert run_cli(encode_video("in.mp4", colourful, pix_fmt, **tags), "-o", "out.mp4", "--strength", 0) == (0, [])
    before, after = decode_frames("in.mp4")[0], decode_frames("out.mp4")[0]
    assert {name: getattr(after, name) for name in tags} == tags
    assert after.format.name == before.format.name
    for old, new in zip(before.planes, after.planes, strict=True):
        old, new = (
            np.frombuffer(p, "u2" if "10" in pix_fmt else "u1").reshape(p.height, -1)[:, : p.width] for p in (old, new)
        )
        assert np.abs(new.astype(int) - old).mean() < (2.5 if "10" in pix_fmt else 0.6)


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le", "gray"])
@pytest.mark.parametrize(("color_range", "colorspace"), [(1, 1), (2, 6)])
def test_yuv_result_matches_rgb_result(run_cli, dehazer, pix_fmt, color_range, colorspace):
    encode_video("in.mp4", load_hazy_image(192, 256), pix_fmt, color_range=color_range, colorspace=colorspace)
    assert run_cli("in.mp4", "-o", "out.mp4", "--quality", 100) == (0, [])
    assert (
        compute_psnr(
            convert_to_rgb(decode_frames("out.mp4")[0]), dehazer.dehaze(convert_to_rgb(decode_frames("in.mp4")[0]))
        )
        > 33
    )


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotated_video_is_dehazed_in_display_orientation(run_cli, dehazer, rotation):
    turns = rotation // 90
    assert run_cli(encode_video("in.mp4", np.rot90(load_hazy_image(), -turns), rotation=rotation), "-o", "out.mp4") == (
        0,
        [],
    )
    before, after = decode_frames("in.mp4")[0], decode_frames("out.mp4")[0]
    assert after.rotation == before.rotation != 0
    assert (
        compute_psnr(np.rot90(convert_to_rgb(after), turns), dehazer.dehaze(np.rot90(convert_to_rgb(before), turns)))
        > 31
    )


def test_odd_size_is_kept_with_compare_and_strip_metadata(run_cli):
    encode_video("in.mp4", load_hazy_image(45, 67), "yuv444p")
    assert run_cli("in.mp4") == run_cli("in.mp4", "-o", "both.mp4", "--compare", "--strip-metadata") == (0, [])
    assert [convert_to_rgb(decode_frames(name)[0]).shape for name in ("in_dehazed.mp4", "both.mp4")] == [
        (45, 67, 3),
        (45, 134, 3),
    ]
    assert b"Fog" not in Path("both.mp4").read_bytes()


@pytest.mark.parametrize("order", ["top", "bottom"])
def test_interlaced_fields_keep_order_and_stay_separate(run_cli, order):
    combed = load_hazy_image(192, 128)
    combed[::2], combed[1::2] = load_hazy_image(), load_hazy_image()[:, ::-1] * np.array([1, 0.9, 0.8])
    settings = ["-vf", f"setfield={order[0]}ff,scale=interl=1", "-flags", "+ildct+ilme", "-c:v", "libx264", "-crf", 4]
    run_ffmpeg(
        "-loop", 1, "-i", save_image(Path("still.png"), combed), *settings, "-t", 0.2, "-pix_fmt", "yuv420p", "in.mts"
    )
    assert run_cli("in.mts", "-o", "out.mts", "--quality", 100) == (0, [])
    assert set(re.findall(r"i:(\w) ", run_showinfo("out.mts"))) == {order[0].upper()}
    before, after = (decode_frames(name)[0].to_ndarray()[192:240].astype(int) - 128 for name in ("in.mts", "out.mts"))
    gaps = [np.abs(blue.reshape(96, 64)[::2] - blue.reshape(96, 64)[1::2]).mean() for blue in (before, after)]
    assert gaps[1] > 0.7 * gaps[0] > 3


@pytest.mark.parametrize("suffix", ["avi", "ts"])
def test_pixels_are_rotated_if_container_has_no_display_matrix(run_cli, dehazer, suffix):
    assert run_cli(encode_video("in.mp4", np.rot90(load_hazy_image(), -1), rotation=90), "-o", f"out.{suffix}")[0] == 0
    assert (
        compute_psnr(
            convert_to_rgb(decode_frames(f"out.{suffix}")[0]),
            dehazer.dehaze(np.rot90(convert_to_rgb(decode_frames("in.mp4")[0]))),
        )
        > 31
    )


def test_dropped_alpha_is_reported(run_cli):
    run_ffmpeg(
        "-i", save_image(Path("in.png"), convert_channels(load_hazy_image(), 4)), "-pix_fmt", "yuva420p", "in.webm"
    )
    assert run_cli("in.webm", "-o", "out.webm") == (0, ["out.webm: alpha dropped"])


def test_hlg_is_dehazed_and_keeps_its_tags(run_cli):
    tags = {"color_trc": 18, "color_primaries": 9, "colorspace": 9}
    assert run_cli(encode_video("in.mov", pix_fmt="yuv420p10le", **tags), "-o", "out.mov") == (0, [])
    before, after = decode_frames("in.mov")[0], decode_frames("out.mov")[0]
    assert {name: getattr(after, name) for name in tags} == tags
    assert after.format.name == "yuv420p10le"
    assert after.to_ndarray(format="gray").std() > 1.2 * before.to_ndarray(format="gray").std()


def test_values_outside_limited_range_are_kept(run_cli):
    ramp = "nullsrc=s=256x64:r=10:d=0.3,format=yuv420p,geq=X:128:128"
    run_ffmpeg("-f", "lavfi", "-i", ramp, "-color_range", "tv", "-c:v", "libx264", "-qp", 0, "in.mp4")
    assert run_cli("in.mp4", "-o", "out.mkv", "--strength", 1e-6, "--quality", 100)[0] == 0
    assert decode_frames("out.mkv")[0].to_ndarray()[30, [4, 240, 250]].tolist() == pytest.approx([4, 240, 250], abs=1)


@pytest.mark.parametrize("location", ["topleft", "center"])
def test_chroma_location_is_kept(run_cli, location):
    assert run_cli(encode_with_ffmpeg("in.mp4", "-chroma_sample_location", location), "-o", "out.mp4") == (0, [])
    assert decode_frames("out.mp4")[0].chroma_location == decode_frames("in.mp4")[0].chroma_location != 1


def concatenate_streams(*options):
    first = Path(encode_with_ffmpeg("first.ts", "-c:v", "libx264", "-an")).read_bytes()
    Path("in.ts").write_bytes(
        first + Path(encode_with_ffmpeg("last.ts", "-c:v", "libx264", "-an", *options)).read_bytes()
    )
    return "in.ts"


def test_size_change_keeps_aspect_ratio_and_is_named(run_cli):
    status, (line,) = run_cli(concatenate_streams("-s", "96x192"), "-o", "out.mp4")
    assert (status, line) == (0, "out.mp4: its 96x192 frames were resized to fit 128x96")
    assert (convert_to_rgb(decode_frames("out.mp4")[-1]).mean((0, 2)) > 20).sum() == 48


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [(["-s", "640x480"], "over the limit"), (["-vf", "setparams=color_trc=smpte2084"], "PQ")],
)
def test_later_frames_obey_limits(run_cli, options, expected_message):
    status, (line,) = run_cli(concatenate_streams(*options), "-o", "out.mp4", "--max-megapixels", 0.1)
    assert status == 1
    assert expected_message in line
    assert not Path("out.mp4").exists()
