import re
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import save_image
from helpers.videos import decode_frames, encode_with_ffmpeg, measure_audio, run_ffmpeg, run_ffprobe


@pytest.mark.parametrize(
    ("source", "codec", "output", "converted"),
    [
        ("in.mkv", "pcm_alaw -ar 8000", "out.mp4", True),
        ("in.mkv", "pcm_alaw -ar 8000", "out.ts", True),
        ("in.avi", "adpcm_ima_wav", "out.avi", False),
        ("in.avi", "adpcm_ima_wav", "out.mp4", True),
        ("in.m2ts", "pcm_bluray", "out.m2ts", False),
        ("in.m2ts", "pcm_bluray", "out.mkv", True),
        ("in.mp4", "aac", "out.webm", True),
        ("in.wmv", "wmav2", "out.mkv", True),
        ("in.mov", "pcm_s16le", "out.ts", True),
    ],
)
def test_audio_is_copied_or_transcoded(run_cli, source, codec, output, converted):
    status, lines = run_cli(encode_with_ffmpeg(source, "-c:a", *codec.split()), "-o", output)
    assert status == 0
    assert ["audio converted" in line for line in lines] == [True] * converted
    (length, loudness), (old_length, old_loudness) = measure_audio(output), measure_audio(source)
    assert old_length - 0.02 < length < old_length + 0.3
    assert loudness > 0.7 * old_loudness


@pytest.mark.parametrize("output", ["out.mov", "out.mp4", "out.mkv"])
def test_keys_and_subtitles_are_kept_unless_stripped(run_cli, output):
    Path("gps.srt").write_text("1\n00:00:00,000 --> 00:00:00,300\nGPS 20.5\n")
    key = ["-metadata", "com.apple.quicktime.model=Phone9", "-movflags", "use_metadata_tags"]
    assert run_cli(encode_with_ffmpeg("in.mov", "-i", "gps.srt", "-c:s", "mov_text", *key), "-o", output) == (0, [])
    assert re.search(r"(?i)quicktime\.model\s*: Phone9", run_ffprobe(output))
    assert b"GPS 20.5" in run_ffmpeg("-i", output, "-f", "srt", "-")
    assert run_cli("in.mov", "-o", output, "--strip-metadata", "--overwrite") == (0, [])
    assert not re.search(b"GPS 20|Phone9", Path(output).read_bytes())
    assert measure_audio(output)[1] > 0.05


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "out.ts", "out.avi"])
def test_edit_list_hides_only_trimmed_audio(run_cli, output):
    """The original has a loud tone before the cut at 2 s, and a quiet one after it."""
    tone = "aevalsrc='(between(t,1.2,1.8)+0.2*gte(t,2))*sin(2*PI*440*t)':d=4"
    inputs = ["-loop", 1, "-r", 10, "-i", save_image(Path("still.png")), "-f", "lavfi", "-i", tone]
    run_ffmpeg(*inputs, "-t", 4, "-g", 100, "-pix_fmt", "yuv420p", "full.mp4")
    run_ffmpeg("-ss", 2, "-i", "full.mp4", "-c", "copy", "in.mp4")
    assert run_cli("in.mp4", "-o", output)[0] == 0
    with av.open(output) as container:
        frames = list(container.decode(audio=0))
    samples = np.hstack([frame.to_ndarray()[0] for frame in frames])
    assert len(samples) / 44100 == pytest.approx(2, abs=0.06)
    assert np.abs(samples).max() == pytest.approx(0.2, abs=0.05)
    assert frames[0].time == pytest.approx(decode_frames(output)[0].time, abs=0.11)
