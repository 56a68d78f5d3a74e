import io
import sys
from pathlib import Path

from helpers.commands import run_python
from helpers.images import build_paper_dehazer, compute_psnr, load_hazy_image
from helpers.videos import TIMESTAMPS_MS, convert_to_rgb, decode_frames, encode_video, encode_with_ffmpeg, measure_audio


def test_paper_generator_writes_webm(run_cli):
    build_paper_dehazer().save_pretrained("model")
    assert run_cli(encode_video("in.mp4", audio_codec=None), "-o", "out.webm", "--model", "model") == (0, [])
    assert len(decode_frames("out.webm")) == len(TIMESTAMPS_MS)


def test_reads_and_writes_pipes(run_cli, monkeypatch):
    data = Path(encode_with_ffmpeg("in.ts", "-c:v", "libx264")).read_bytes()
    process = run_python("-m", "ucldehaze", "-", "-o", "-", input=data)
    Path("piped.ts").write_bytes(process.stdout)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert (process.returncode, process.stderr) == (0, b"")
    assert run_cli("-", "-o", "out.mp4") == (0, [])
    for name in ("piped.ts", "out.mp4"):
        assert len(decode_frames(name)) == 10
        assert compute_psnr(convert_to_rgb(decode_frames(name)[0]), load_hazy_image()) < 28
        assert measure_audio(name)[1] > 0.05
