import io
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import pytest
from helpers.commands import posix_only
from helpers.images import compute_mean_difference, load_hazy_image
from helpers.servers import serve_http, serve_rtsp
from helpers.videos import convert_to_rgb, decode_frames, encode_with_ffmpeg

LOW_LATENCY_OPTIONS = ("-c:v", "libx264", "-tune", "zerolatency", "-an")


def start_command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "ucldehaze", *arguments], stderr=subprocess.PIPE, **options)


def test_http_video_is_dehazed(run_cli):
    with serve_http(Path(encode_with_ffmpeg("in.ts", *LOW_LATENCY_OPTIONS)).read_bytes()) as url:
        assert run_cli(url, "-o", "out.mp4") == (0, [])
    frames = decode_frames("out.mp4")
    assert len(frames) == 10
    assert compute_mean_difference(convert_to_rgb(frames[-1]), load_hazy_image()) > 10


def test_error_omits_password(run_cli):
    with serve_http(b"") as url:
        status, (line,) = run_cli(url, "-o", "out.mp4")
    assert status == 1
    assert "404" in line
    assert "secret" not in line


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_silent_server_times_out(run_cli, monkeypatch, scheme):
    monkeypatch.setattr("ucldehaze.files.video.reader.NETWORK_TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}/live"
        result = run_cli(f"{scheme}://user:secret@{address}", "-o", "out.mp4")
    assert result == (1, [f"error: {scheme}://{address}: cannot be opened (no answer within 0.3 s)"])


@posix_only
def test_interrupt_ends_live_recording_as_playable_file(run_cli):
    data = Path(encode_with_ffmpeg("in.ts", *LOW_LATENCY_OPTIONS)).read_bytes()
    with serve_http(data, is_endless=True) as url, start_command(url, "-o", "out.mp4") as process:
        while process.poll() is None and not any(path.stat().st_size > 5000 for path in Path().glob(".*.partial")):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert len(decode_frames("out.mp4")) > 1


@posix_only
@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_pipe_is_at_most_three_frames_behind(run_cli, suffix):
    """The input stays open after its 50 frames, so a frame that is held back never arrives."""
    data = Path(encode_with_ffmpeg(f"in.{suffix}", *LOW_LATENCY_OPTIONS, seconds=2)).read_bytes()
    with start_command("-", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(data)
        process.stdin.flush()
        output, timeout = b"", 120
        while select.select([process.stdout], [], [], timeout)[0] and (chunk := process.stdout.read1(1 << 20)):
            output += chunk
            with suppress(av.FFmpegError, IndexError):
                if len(decode_frames(io.BytesIO(output))) >= 47:
                    break
        process.kill()
    assert len(decode_frames(io.BytesIO(output))) >= 47


def test_rtsp_video_is_dehazed(run_cli):
    with serve_rtsp(Path(encode_with_ffmpeg("in.ts", *LOW_LATENCY_OPTIONS, seconds=2)).read_bytes()) as url:
        assert run_cli(url, "-o", "out.mp4") == (0, [])
    frames = decode_frames("out.mp4")
    assert len(frames) >= 48  # the demuxer cannot tell that the last frame is complete
    assert compute_mean_difference(convert_to_rgb(frames[-1]), load_hazy_image()) > 10
