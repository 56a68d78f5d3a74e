from pathlib import Path

import av
import pytest
from helpers.videos import decode_frames, encode_video, encode_with_ffmpeg


@pytest.mark.parametrize(
    ("settings", "output", "expected_message"),
    [
        ({"color_trc": 16, "pix_fmt": "yuv420p10le"}, "out.mp4", "HDR"),
        ({}, "out.jpg", "is a video"),
    ],
)
def test_unsupported_video_is_refused_without_output(run_cli, settings, output, expected_message):
    status, (line,) = run_cli(encode_video("in.mp4", **settings), "-o", output)
    assert status == 1
    assert expected_message in line
    assert list(Path().iterdir()) == [Path("in.mp4")]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.avi", []),
        ("in.mkv", []),
        ("in.mp4", ["-movflags", "faststart"]),
        ("in.mov", ["-movflags", "frag_keyframe"]),
    ],
)
def test_truncated_video_gives_decodable_frames_and_fails(run_cli, name, options):
    data = Path(encode_with_ffmpeg(name, "-c:v", "libx264", "-g", 1, "-an", *options)).read_bytes()
    Path(name).write_bytes(data[: len(data) * 3 // 4])
    status, (line,) = run_cli(name, "-o", "out.mkv")
    assert status == 1
    assert "truncated" in line
    assert 6 <= len(decode_frames("out.mkv")) <= 8


def test_undecodable_frame_is_counted_and_fails(run_cli):
    with av.open(encode_with_ffmpeg("in.mp4", "-g", 1)) as container:
        position = list(container.demux(video=0))[5].pos
    with Path("in.mp4").open("rb+") as file:
        file.seek(position)
        file.write(b"\xff" * 8)
    status, (line,) = run_cli("in.mp4", "-o", "out.mp4")
    assert status == 1
    assert "1 of 10 frames cannot be decoded" in line
    assert len(decode_frames("out.mp4")) == 9


@pytest.mark.parametrize("container", ["vob", "mpegts", "flv", "h264", "mp4", "matroska", "avi", "asf"])
def test_video_is_recognized_by_content(run_cli, container):
    Path("in").mkdir()
    encode_with_ffmpeg("in/clip.XYZ", "-an", "-f", container)
    assert run_cli("in", "--videos", "-o", "out")[0] == 0
    assert len(decode_frames("out/clip.mp4")) == 10
