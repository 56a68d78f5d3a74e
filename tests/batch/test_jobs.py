import errno
import io
import os
from dataclasses import fields
from inspect import signature
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.commands import format_summary, list_files, posix_only, run_python
from helpers.image_files import read_pixels, save_with_metadata
from helpers.images import add_haze, compute_mean_difference, load_clear_image, load_hazy_image, save_image
from helpers.videos import convert_to_rgb, decode_frames, encode_video
from PIL import Image

import ucldehaze
from ucldehaze import Dehazer, dehaze_file
from ucldehaze.inference.backends.numba_backend import NumbaBackend
from ucldehaze.models import CompactGenerator
from ucldehaze.options import FileOptions


def test_dehaze_file_writes_default_path_and_protects_input(dehazer, tmp_path):
    source = save_image(tmp_path / "in.png")
    assert ucldehaze.dehaze_file(str(source)) == tmp_path / "in_dehazed.png"
    assert np.array_equal(Image.open(tmp_path / "in_dehazed.png"), dehazer.dehaze(load_hazy_image()))
    with pytest.raises(ucldehaze.DehazeError, match="never overwritten"):
        dehazer.dehaze_file(source, source, overwrite=True)


@posix_only
def test_broken_image_is_reported_and_other_files_finish(run_cli):
    save_image(Path("in/a.jpg"))
    save_image(Path("in/z.jpg"))
    Path("in/bad\n\x1b.jpg").write_bytes(Path("in/a.jpg").read_bytes()[:2000])
    status, (broken, missing, last) = run_cli("in", "gone.jpg", "-o", "out")
    assert status == 1
    assert broken.startswith(r"error: in/bad\n\x1b.jpg: broken or truncated")
    assert (missing, last) == ("error: gone.jpg: No such file or directory", format_summary(2, failed=2))
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.jpg", "z.jpg"]


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), (1, ["error: out.png: No space left on device"])),
        (KeyboardInterrupt(), (130, ["interrupted"])),
    ],
)
def test_failed_write_keeps_previous_output(run_cli, monkeypatch, failure, outcome):
    save_image(Path("in.png"))
    Path("out.png").write_text("old")

    monkeypatch.setattr(os, "fsync", Mock(side_effect=failure))
    assert run_cli("in.png", "-o", "out.png", "--overwrite") == outcome
    assert list_files() == ["in.png", "out.png"]
    assert Path("out.png").read_text() == "old"


def test_killed_process_leaves_no_output(tmp_path):
    script = "import os; os.fsync = lambda _: os._exit(9); from ucldehaze.cli.dehaze import main; main()"
    assert run_python("-c", script, save_image(tmp_path / "in.png"), "-o", tmp_path / "out.png").returncode == 9
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
@posix_only
def test_output_permissions_do_not_exceed_input_permissions(run_cli, mode):
    save_image(Path("in.png")).chmod(mode)
    Path(encode_video("in.mp4")).chmod(mode)
    Path("new").touch()
    assert run_cli("in.png", "in.mp4", "-o", "out")[0] == 0
    assert {path.stat().st_mode & 0o777 for path in Path("out").iterdir()} == {mode & Path("new").stat().st_mode}


@pytest.mark.parametrize(("widths", "wraps"), [(b"", True), (b'GPano:CroppedAreaImageWidthPixels="256"', False)])
def test_full_panorama_has_no_seam(run_cli, widths, wraps):
    scene = np.hstack([load_hazy_image(), add_haze(load_hazy_image()[:, ::-1], 0.6)])
    scene[:, -1] = scene[:, -2] = scene[:, 1] = scene[:, 0]
    xmp = b'<a GPano:ProjectionType="equirectangular" GPano:FullPanoWidthPixels="900" ' + widths + b"/>"
    assert run_cli(save_image(Path("in.webp"), scene, xmp=xmp, lossless=True), "-o", "out.png") == (0, [])
    assert (compute_mean_difference(*read_pixels("out.png").transpose(1, 0, 2)[[0, -1]]) < 0.1) == wraps


def test_dehaze_file_keywords_match_file_options():
    for function in (dehaze_file, Dehazer.dehaze_file):
        keywords = [name for name, item in signature(function).parameters.items() if item.kind == item.KEYWORD_ONLY]
        assert keywords == [option.name for option in fields(FileOptions)]


@pytest.mark.parametrize(
    "encode_mask",
    [
        lambda mask: mask * np.uint8(255),
        lambda mask: mask * np.uint8(1),
        lambda mask: mask * np.uint16(1),
        lambda mask: np.dstack([np.full((*mask.shape, 3), 255, np.uint8), mask * np.uint8(255)]),
    ],
    ids=["white", "0 and 1", "0 and 1 in 16 bits", "white on transparent"],
)
def test_mask_file_restricts_correction(run_cli, dehazer, encode_mask):
    save_image(Path("mask.png"), encode_mask(mask := np.tri(96, 128, 40, bool)))
    assert run_cli(save_image(Path("in.png")), "-o", "out.png", "--mask", "mask.png") == (0, [])
    assert np.array_equal(Image.open("out.png"), dehazer.dehaze(load_hazy_image(), mask=mask))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "is 128x96, but the image is 9x9"),
        (["--max-megapixels", 0.001], "128x96 is over the limit"),
        (["-o", "mask.png", "--overwrite"], "never overwritten"),
    ],
)
def test_invalid_mask_file_is_refused(run_cli, arguments, expected_message):
    original = save_image(Path("mask.png")).read_bytes()
    status, (line,) = run_cli(save_image(Path("in.png"), load_hazy_image(9, 9)), "--mask", "mask.png", *arguments)
    assert status == 1
    assert expected_message in line
    assert Path("mask.png").read_bytes() == original


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "png", "tif"])
@pytest.mark.parametrize(
    ("image", "strength"), [(load_clear_image(240, 320), 1), (load_hazy_image(), 0)], ids=["clear", "hazy"]
)
def test_unchanged_image_is_copied_exactly(run_cli, suffix, image, strength):
    source = save_image(Path(f"in.{suffix}"), image)
    assert run_cli(source, "--strength", strength)[0] == 0
    assert Path(f"in_dehazed.{suffix}").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_stripping_unchanged_image_keeps_its_pixels(run_cli, suffix):
    source = save_with_metadata(Path(f"in.{suffix}"))
    assert run_cli(source, "-o", f"out.{suffix}", "--strength", 0, "--strip-metadata") == (0, [])
    assert np.array_equal(Image.open(f"out.{suffix}"), Image.open(source))
    assert b"Maker" not in Path(f"out.{suffix}").read_bytes()


def test_image_is_preprocessed_once(dehazer, tmp_path, monkeypatch):
    resize = Mock(side_effect=NumbaBackend.resize)
    monkeypatch.setattr(NumbaBackend, "resize", lambda backend: resize(backend))
    dehazer.dehaze_file(save_image(tmp_path / "in.png"))
    assert resize.call_count == 1


def test_file_objects_give_same_bytes_as_paths(dehazer, tmp_path):
    source = save_with_metadata(tmp_path / "in.jpg")
    expected, output = dehazer.dehaze_file(source).read_bytes(), io.BytesIO()
    assert dehazer.dehaze_file(io.BytesIO(source.read_bytes())).read() == expected
    with source.open("rb") as file:
        assert dehazer.dehaze_file(file, output) is output
    assert output.getvalue() == expected


def test_video_file_object_is_dehazed(dehazer, tmp_path):
    data = Path(encode_video(str(tmp_path / "in.mp4"))).read_bytes()
    frames = decode_frames(dehazer.dehaze_file(io.BytesIO(data)))
    assert len(frames) == 8
    assert compute_mean_difference(convert_to_rgb(frames[0]), load_hazy_image()) > 10


def test_failure_leaves_output_file_object_empty(dehazer):
    with pytest.raises(ucldehaze.DehazeError, match="the input: not a supported image"):
        dehazer.dehaze_file(io.BytesIO(b"plain text"), output := io.BytesIO())
    assert output.getvalue() == b""


@pytest.mark.parametrize(
    "options",
    [
        {"source": 3},
        {"source": io.StringIO()},
        {"destination": 3},
        {"mask": np.ones((9, 9), bool)},
        {"input_range": (5, 1)},
        {"quality": "90"},
    ],
)
def test_invalid_argument_of_dehaze_file_is_named(dehazer, tmp_path, options):
    with pytest.raises(ucldehaze.DehazeError, match=f"^{next(iter(options))} must be"):
        dehazer.dehaze_file(**{"source": save_image(tmp_path / "in.png")} | options)


def test_weak_result_suggests_higher_strength(run_cli, monkeypatch):
    estimate = CompactGenerator.estimate

    def estimate_low_score(generator, model_input):
        return estimate(generator, model_input)._replace(logit=torch.full((1, 1, 1, 1), -0.7))

    monkeypatch.setattr(CompactGenerator, "estimate", estimate_low_score)
    source = save_image(Path("in/a.png"))
    assert run_cli(source, "-o", "a.png")[1] == [
        f"{source}: its haze score is low, so the effect is weak: try --strength 1.5"
    ]
    assert run_cli("in", "-o", "out")[1][0].startswith("1 dehazed (1 only weakly: try --strength 1.5)")
    assert run_cli(source, "-o", "b.png", "--strength", 1.5) == (0, [])
