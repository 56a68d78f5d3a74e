import re
import struct
from pathlib import Path

import pytest
from helpers.videos import SPHERICAL_V1, decode_frames, encode_video, encode_with_ffmpeg, run_ffmpeg, run_ffprobe


def write_video_with_box(box_type, body, path=(b"moov", b"trak")):
    """Append a box to the last container of `path`. The movie box must follow the media data."""
    data = bytearray(Path(encode_with_ffmpeg("in.mp4")).read_bytes())
    box, start = (len(body) + 8).to_bytes(4) + box_type + body, data.rindex(b"moov") - 4
    for container_type in path:
        start = data.index(container_type, start + 4) - 4
        size = int.from_bytes(data[start : start + 4])
        data[start : start + 4] = (size + len(box)).to_bytes(4)
    Path("in.mp4").write_bytes(data[: start + size] + box + data[start + size :])


SAMPLE_ENTRY_PATH = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")


def test_spherical_metadata_is_kept_or_reported(run_cli):
    write_video_with_box(b"uuid", SPHERICAL_V1)
    for source, output in (("in.mp4", "1.mp4"), ("1.mp4", "2.mkv"), ("2.mkv", "3.mp4"), ("3.mp4", "4.mov")):
        assert run_cli(source, "-o", output, "--strength", 0.1, "--strip-metadata") == (0, [])
        assert "equirectangular" in run_ffprobe(output)
        assert len(decode_frames(output)) == 10
        assert run_ffmpeg("-i", output, "-f", "md5", "-")
    assert run_cli("in.mp4", "-o", "out.ts") == (0, ["out.ts: the 360 metadata dropped"])


def test_stripping_removes_date_and_software_from_spherical_xml(run_cli):
    write_video_with_box(
        b"uuid",
        SPHERICAL_V1.replace(b">x<", b">Secret<").replace(
            b"</rdf", b"<GSpherical:Timestamp>1577934245</GSpherical:Timestamp></rdf"
        ),
    )
    assert run_cli("in.mp4", "-o", "out.mp4", "--strip-metadata") == (0, [])
    assert not re.search(b"Secret|1577934245", Path("out.mp4").read_bytes())


@pytest.mark.parametrize(
    ("box_type", "body"),
    [(b"clap", struct.pack(">8i", 120, 1, 90, 1, 0, 1, 0, 1)), (b"amve", struct.pack(">IHH", 3140000, 15635, 16450))],
)
def test_display_box_is_kept(run_cli, box_type, body):
    write_video_with_box(box_type, body, SAMPLE_ENTRY_PATH)
    assert run_cli("in.mp4", "-o", "out.mp4") == (0, [])
    assert box_type + body in Path("out.mp4").read_bytes()


@pytest.mark.parametrize(
    ("box_type", "path", "output", "name"),
    [
        (b"gps ", (b"moov",), "out.mp4", "the GPS track"),
        (b"lhvC", SAMPLE_ENTRY_PATH, "out.mp4", "the second stereo view"),
        (b"XMP_", (b"moov", b"udta"), "out.mkv", "XMP"),
        (b"zzzz", (b"moov",), "out.mkv", "the 'zzzz' box"),
    ],
)
def test_box_that_output_lacks_is_named(run_cli, box_type, path, output, name):
    write_video_with_box(box_type, bytes(range(1, 17)), path)
    assert run_cli("in.mp4", "-o", output) == (0, [f"{output}: {name} dropped"])


def test_trailing_data_is_reported(run_cli):
    Path("in.mp4").write_bytes(Path(encode_video("in.mp4")).read_bytes() + b"gyro" * 50)
    assert run_cli("in.mp4", "-o", "out.mp4") == (0, ["out.mp4: 200 bytes after the video dropped"])
