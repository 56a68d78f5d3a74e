import csv
from pathlib import Path

import numpy as np
import pytest
from helpers.images import compute_psnr, load_clear_image, load_hazy_image, save_image
from helpers.videos import convert_to_rgb, decode_frames, encode_with_ffmpeg


def test_measure_prints_csv_and_writes_no_image(run_cli, run_main, dehazer):
    names = ["=cmd(), a.png", "clear.png"]
    save_image(Path(names[0]))
    save_image(Path(names[1]), load_clear_image())
    Path("bad.png").touch()
    status, (line,) = run_cli(".", "--measure")
    hazy, clear = csv.DictReader(run_main.stdout.splitlines())
    assert status == 1
    assert "bad.png" in line
    assert len(list(Path().iterdir())) == 3
    haze = dehazer.estimate(load_hazy_image())
    assert (hazy["name"], clear["name"]) == ("./=cmd(), a.png", "clear.png")
    assert [float(hazy[key]) for key in ("score", "transmission")] == pytest.approx(
        [haze.score, haze.transmission.mean()], abs=1e-3
    )


def test_video_is_measured_once_per_second(run_cli, run_main):
    assert run_cli(encode_with_ffmpeg("in.mp4", "-r", 4, seconds=2.5), "--measure") == (0, [])
    assert [line.split(",")[::3] for line in run_main.stdout.splitlines()[1:]] == [["in.mp4", str(n)] for n in range(3)]
    assert run_cli("in.mp4", "-o", "out.mp4", "--mask", save_image(Path("mask.png"), np.tri(96, 128, dtype=bool))) == (
        0,
        [],
    )
    before, after = convert_to_rgb(decode_frames("in.mp4")[0]), convert_to_rgb(decode_frames("out.mp4")[0])
    assert compute_psnr(after[:30, 64:], before[:30, 64:]) > 35 > compute_psnr(after[64:, :30], before[64:, :30]) + 5
