import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import posix_only, run_python
from helpers.image_files import save_with_metadata, write_dng
from helpers.images import ROOT, add_haze, load_clear_image, load_hazy_image, save_image
from helpers.servers import serve_http
from helpers.training import SMALL_SETTINGS
from helpers.videos import decode_frames, encode_video
from scipy.io import savemat

from ucldehaze.evaluate.niqe import NiqeModel

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md", ROOT / "weights" / "README.md"]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Return a function that runs a page's shell blocks, except installation, and then its Python blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), os.pathsep)
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")

    def run(name, shell_setup=""):
        text = (ROOT / "docs" / name).read_text("utf-8")
        shell, python = (
            "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)) for language in ("sh", "python")
        )
        script = shell_setup + re.sub(r"pip install .*", "", shell)
        process = subprocess.run([shutil.which("bash"), "-ec", script], capture_output=True, check=False, text=True)
        assert process.returncode == 0, process.stderr
        process = run_python("-c", python, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


def write_sots():
    for name, margin in (("outdoor", 0), ("indoor", 10)):
        save_image(Path("SOTS", name, "hazy", "0001_1.png"), add_haze(load_clear_image()))
        save_image(Path("SOTS", name, "gt", "0001.png"), np.pad(load_clear_image(), ((margin,), (margin,), (0,))))


@pytest.mark.slow
@posix_only
def test_pipeline_page_runs(run_page, monkeypatch):
    save_image(Path("frame.jpg"))
    encode_video("drive.mp4")
    with serve_http(Path(encode_video("camera.mkv")).read_bytes()) as url:
        monkeypatch.setenv("CAMERA", url)
        run_page("pipelines.md")
    assert len(decode_frames("recording.mp4")) == 8


@pytest.mark.slow
@posix_only
def test_photography_page_runs(run_page):
    save_with_metadata(Path("shoot/pier.jpg"))
    write_dng("shoot/ridge.dng")
    run_page("photography.md")
    assert sorted(path.name for path in Path("clear").iterdir()) == ["pier.jpg", "ridge.tif"]
    assert b"Maker" not in Path("public.jpg").read_bytes()


@pytest.mark.slow
@posix_only
def test_research_page_runs(run_page):
    write_sots()
    save_image(Path("RTTS/JPEGImages/a.png"), load_hazy_image(300, 400))
    mean, covariance, _ = NiqeModel.load()
    savemat("modelparameters.mat", {"mu_prisparam": mean, "cov_prisparam": covariance})
    run_page("research.md")
    assert "brisque" in Path("outdoor.csv").read_text()


@pytest.mark.slow
@posix_only
def test_paper_page_prints_ablation_table(run_page, vgg_file):
    write_sots()
    save_image(Path("train/hazy/a.png"))
    save_image(Path("train/clear/a.png"), load_clear_image())
    Path("small.toml").write_text(f"vgg = '{vgg_file}'" + SMALL_SETTINGS % 0)
    table = run_page("paper.md", 'ucldehaze-train() { command ucldehaze-train "$@" --config small.toml --steps 1; }\n')
    assert re.findall(r"^\| (\w+) \| [\d.]+ \| [-\d.]+ \|$", table, re.MULTILINE) == [
        "base",
        "v1",
        "v2",
        "v3",
        "v4",
        "v5",
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
