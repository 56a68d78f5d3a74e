import io
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import format_summary, list_files, run_python
from helpers.images import EXAMPLE_PATH, compute_psnr, load_clear_image, load_hazy_image, save_image
from PIL import Image


def test_dehazes_example_jpeg(run_cli, dehazer):
    assert run_cli(EXAMPLE_PATH, "-o", "out.jpg") == (0, [])
    assert compute_psnr(Image.open("out.jpg"), dehazer.dehaze(Image.open(EXAMPLE_PATH))) > 36


def test_refuses_oversized_image_without_importing_torch(tmp_path):
    header = bytearray(save_image(tmp_path / "in.bmp").read_bytes())
    struct.pack_into("<ii", header, 18, 30000, 20000)
    (tmp_path / "in.bmp").write_bytes(header)
    script = "import sys; sys.modules['torch'] = None; from ucldehaze.cli.dehaze import main; sys.exit(main())"
    process = run_python("-c", script, tmp_path / "in.bmp", text=True)
    assert process.returncode == 1
    assert process.stderr.endswith(
        "30000x20000 is over the limit of 500 megapixels: raise it with --max-megapixels N\n"
    )


def test_reads_stdin_and_writes_stdout(dehazer, tmp_path):
    process = run_python("-m", "ucldehaze.cli.dehaze", "-", input=save_image(tmp_path / "in.png").read_bytes())
    assert (process.returncode, process.stderr) == (0, b"")
    assert compute_psnr(Image.open(io.BytesIO(process.stdout)), dehazer.dehaze(load_hazy_image())) > 60


def test_compare_writes_input_and_result_side_by_side(run_cli, dehazer):
    assert run_cli(save_image(Path("in.png")), "-o", "out.png", "--compare", "--strength", 0.5) == (0, [])
    assert np.array_equal(
        Image.open("out.png"), np.hstack([load_hazy_image(), dehazer.dehaze(load_hazy_image(), strength=0.5)])
    )


def test_shows_progress_bar_on_terminal(run_cli, monkeypatch):
    save_image(Path("in/a.png"))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    assert any("1/1" in line for line in run_cli("in")[1])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["gone.jpg"], "gone.jpg: No such file"),
        (["in/a.png", "-o", "out.txt"], "names no image format"),
        (["in/a.png", "--strength", "3"], "strength must be from 0 to 2"),
        (["in/a.png", "--quality", "0"], "quality must be"),
        (["in/a.png", "--model", "nowhere"], "no model at nowhere: expected a directory"),
        (["in/a.png", "--model", "in/typo"], "no model at in/typo"),
        (["in", "--model", "in"], "no model at in"),
        (["in", "--device", "cuda:7"], "no device 'cuda:7'"),
        (["in", "-o", "-"], "one image or video"),
        (["."], "--recursive"),
    ],
)
def test_invalid_arguments_print_one_line_and_write_nothing(run_cli, arguments, expected_message):
    save_image(Path("in/a.png"))
    save_image(Path("in/b.png"))
    status, (line,) = run_cli(*arguments)
    assert status == 1
    assert expected_message in line
    assert list_files() == ["in/a.png", "in/b.png"]


def test_expands_glob_patterns(run_cli):
    save_image(Path("a.png"))
    save_image(Path("b.png"))
    save_image(Path("[a].jpg"))
    assert run_cli("*.png", "[a].jpg", "-o", "out") == (0, [format_summary(3)])


def test_reports_and_counts_images_without_haze(run_cli):
    save_image(Path("in/hazy.png"))
    save_image(Path("in/clear.png"), load_clear_image(240, 320))
    status, (line,) = run_cli("in/clear.png", "-o", "out.png")
    assert status == 0
    assert "no haze found" in line
    assert "--strength 2" in line
    assert run_cli("in", "-o", "out")[1][0].startswith("1 dehazed, 1 with no haze found (--strength 2")
    assert run_cli("in", "-o", "forced", "--strength", 2) == (0, [format_summary(2)])
