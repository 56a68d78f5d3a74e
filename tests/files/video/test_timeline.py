from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import compute_psnr, load_hazy_image
from helpers.videos import (
    TIMESTAMPS_MS,
    convert_to_rgb,
    decode_frames,
    encode_video,
    encode_with_ffmpeg,
    measure_audio,
    read_audio_packets,
)


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_timestamps_audio_and_title_are_kept(run_cli, dehazer, suffix):
    source, output = encode_video(f"in.{suffix}"), f"out.{suffix}"
    assert run_cli(source, "-o", output) == (0, [])
    before, after = decode_frames(source), decode_frames(output)
    assert [frame.time for frame in after] == pytest.approx([frame.time for frame in before], abs=1e-4)
    assert len(after) == len(TIMESTAMPS_MS)
    assert read_audio_packets(output) == read_audio_packets(source) != []
    with av.open(source) as old, av.open(output) as new:
        assert new.metadata["title"] == "Fog"
        assert abs(new.duration - old.duration) < 40_000
    assert (
        compute_psnr(convert_to_rgb(after[0]), dehazer.dehaze(convert_to_rgb(before[0])))
        > 31
        > compute_psnr(convert_to_rgb(after[0]), convert_to_rgb(before[0])) + 5
    )


@pytest.mark.parametrize("suffix", ["avi", "ts"])
def test_avi_and_mpeg_ts_keep_frame_rate(run_cli, suffix):
    with av.open(f"in.{suffix}", "w") as output:
        video = output.add_stream("libx264", 25, width=128, height=96)
        for index in range(12):
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.roll(load_hazy_image(), index, 1), "rgb24")))
        output.mux(video.encode())
    assert run_cli(f"in.{suffix}") == (0, [])
    assert np.diff([frame.time for frame in decode_frames(f"in_dehazed.{suffix}")]) == pytest.approx([0.04] * 11)
    assert run_cli(encode_video("in.mp4"), "-o", f"out.{suffix}")[0] == 0
    assert len(decode_frames(f"out.{suffix}")) == len(TIMESTAMPS_MS)
    priming_count = suffix == "avi"  # which AVI cannot hide
    assert len(read_audio_packets(f"out.{suffix}")) == len(read_audio_packets("in.mp4")) - priming_count


def test_offset_and_restarting_timestamps_are_repaired(run_cli):
    part = Path(encode_with_ffmpeg("part.ts", "-c:v", "libx264", "-c:a", "aac", "-output_ts_offset", 3600)).read_bytes()
    Path("in.ts").write_bytes(3 * part)
    assert run_cli("in.ts", "-o", "out.mp4") == (0, [])
    times = [frame.time for frame in decode_frames("out.mp4")]
    assert len(times) == 30
    assert times[0] < 0.1
    assert 0.039 < np.diff(times).min() <= np.diff(times).max() < 0.2
    assert measure_audio("out.mp4")[0] == pytest.approx(times[-1], abs=0.15)


def test_repeated_timestamps_lose_no_frame(run_cli):
    encode_with_ffmpeg("in.mkv", "-an", "-c:v", "mjpeg", "-strict", -1, "-bsf:v", "setts=ts=floor(N/2)*80")
    assert run_cli("in.mkv", "-o", "out.mp4") == (0, [])
    assert len(decode_frames("out.mp4")) == 10


@pytest.mark.parametrize("suffix", ["h264", "mjpeg"])
def test_raw_bitstream_becomes_mp4(run_cli, suffix):
    assert run_cli(encode_with_ffmpeg(f"in.{suffix}", "-an", "-strict", -1)) == (0, [])
    assert np.diff([frame.time for frame in decode_frames("in_dehazed.mp4")]) == pytest.approx([0.04] * 9, abs=1e-4)
