import errno
import os
from pathlib import Path

import pytest
from helpers.commands import format_summary, list_files, posix_only
from helpers.images import save_image
from helpers.videos import encode_video
from PIL import Image

import ucldehaze


def test_directory_is_mirrored_and_other_files_are_counted(run_cli, monkeypatch):
    images = ["a b.jpg", "brouillard é.PNG", "no extension", "sub/霧.webp"]
    for name in (*images, "._a.jpg", ".cache/x.jpg", "@eaDir/x.jpg", "clip.THM"):
        save_image(Path("in", name), format="PNG")
    for name in (".DS_Store", "a b.xmp", "notes.txt", "Thumbs.db"):
        Path("in", name).write_text("BMW notes")
    loads, load = [], ucldehaze.Dehazer.from_pretrained
    monkeypatch.setattr(ucldehaze.Dehazer, "from_pretrained", lambda *_, **__: loads.append(1) or load())
    assert run_cli("in", "-o", "new/out") == (0, [format_summary(3, ignored=6)])
    assert len(loads) == 1
    assert run_cli("in", "-o", "new/out", "--recursive") == (0, [format_summary(1, skipped=3, ignored=6)])
    assert [name for name in list_files() if name.startswith("new/")] == [f"new/out/{name}" for name in images]
    assert run_cli("in", "-o", "new/out", "--recursive", "--overwrite") == (0, [format_summary(4, ignored=6)])


def test_second_run_skips_earlier_outputs(run_cli):
    save_image(Path("in/a.jpg"))
    save_image(Path("in/b.png"))
    assert run_cli("in") == (0, [format_summary(2)])
    assert run_cli("in") == run_cli(*Path("in").iterdir()) == (0, [format_summary(0, skipped=2, earlier=2)])
    assert list_files() == ["in/a.jpg", "in/a_dehazed.jpg", "in/b.png", "in/b_dehazed.png"]
    assert run_cli("in", "-r", "-o", "in/out", "--strength", 2) == (0, [format_summary(4)])
    assert run_cli("in", "-r", "-o", "in/out") == (0, [format_summary(0, skipped=4)])


def test_single_file_keeps_its_name_in_output_directory(run_cli):
    assert run_cli(save_image(Path("a.png")), "-o", "out/") == (0, [])
    assert list_files() == ["a.png", "out/a.png"]


@pytest.mark.parametrize(
    "output", ["in/a.png", "in/../in/a.png", "soft.png", "hard.png", "linked/a.png", "in", "linked"]
)
@pytest.mark.parametrize("source", ["in/a.png", "in"])
@posix_only
def test_input_is_never_overwritten(run_cli, source, output):
    original = save_image(Path("in/a.png")).read_bytes()
    Path("soft.png").symlink_to("in/a.png")
    Path("hard.png").hardlink_to("in/a.png")
    Path("linked").symlink_to("in")
    status, (line,) = run_cli(source, "-o", output, "--overwrite")
    assert status == 1
    assert "never overwritten" in line or "need an output directory" in line
    assert Path("in/a.png").read_bytes() == original


@posix_only
def test_existing_output_requires_overwrite(run_cli):
    Path("out.png").write_text("mine")
    assert run_cli(save_image(Path("in.png")), "-o", "out.png") == (
        1,
        ["error: out.png exists: pass --overwrite to replace it"],
    )
    assert Path("out.png").read_text() == "mine"
    assert run_cli("in.png", "-o", "out.png", "--overwrite") == (0, [])
    assert Image.open("out.png").size == (128, 96)
    os.mkfifo("pipe.png")
    assert "not a regular file" in run_cli("in.png", "-o", "pipe.png", "--overwrite")[1][0]


@pytest.mark.parametrize("other", ["b/é.png", "b/É.PNG", "b/e\u0301.png"])
def test_conflicting_output_names_abort_run(run_cli, other):
    status, (line,) = run_cli(
        save_image(Path("a/first.png")), save_image(Path("a/é.png")), save_image(Path(other)), "-o", "out"
    )
    assert status == 1
    assert "would both be written" in line
    assert not Path("out").exists()


def test_skipped_videos_and_raw_files_are_counted(run_cli):
    save_image(Path("in/a.JPG"))
    Path("in/a.CR2").write_text("raw")
    encode_video("in/clip.mp4")
    status, (line,) = run_cli("in", "-o", "out")
    assert status == 0
    assert "1 skipped (videos: add --videos), 1 skipped (raw" in line
    assert run_cli("in", "-o", "out", "--videos")[0] == 0
    assert Path("out/clip.mp4").exists()


@posix_only
def test_unreadable_entries_are_reported_and_other_files_finish(run_cli, monkeypatch):
    save_image(Path("in/z.png"))
    save_image(Path("in/locked/a.png"))
    save_image(Path("in", "n" * 250 + ".png"))
    Path("in/loop").symlink_to("loop")
    Path("in/up").symlink_to(".")
    scandir = os.scandir

    def scan_or_refuse(path):
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_or_refuse)
    status, lines = run_cli("in", "-r")
    assert status == 1
    assert lines[-1] == format_summary(1, failed=3)
    assert Path("in/z_dehazed.png").exists()
    assert all(any(name in line for line in lines) for name in ("locked", "loop", "in/up", "nnn"))
