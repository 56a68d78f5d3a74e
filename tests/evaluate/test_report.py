import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers.commands import posix_only
from helpers.images import add_haze, load_clear_image, save_image
from playwright.sync_api import sync_playwright

from ucldehaze.evaluate.reference import psnr

HTML_FILE_NAME = '<img onerror=x src=y>"&.jpg'


@pytest.fixture
def report_path(run_evaluation):
    for name, transmission in (("good.jpg", 0.9), (HTML_FILE_NAME, 0.3)):
        save_image(Path("hazy", name), add_haze(load_clear_image(), transmission))
        save_image(Path("clear", name), load_clear_image())
    run_evaluation("--clear", "clear", "--results", "hazy", "--report", "report.html")
    return Path("report.html").absolute()


def test_report_names_model_and_describes_metrics(run_evaluation, dehazer):
    save_image(Path("hazy/a.png"), hazy := add_haze(load_clear_image()))
    save_image(Path("clear/a.png"), load_clear_image())
    assert run_evaluation("--clear", "clear", "--strength", 0.5, "--report", "report.html")["method"].startswith(
        "the bundled"
    )
    (scores,), page = json.loads(Path("scores.json").read_text())["images"], Path("report.html").read_text("utf-8")
    assert scores["psnr"] == psnr(dehazer.dehaze(hazy, strength=0.5), load_clear_image())
    expected = ["the bundled model at strength 0.5", 'alt="reference"', "<dt>NIQE</dt><dd>the distance"]
    assert all(
        expected_message in page for expected_message in [*expected, f"haze score {dehazer.estimate(hazy).score:.2f}"]
    )


def test_saved_results_score_like_the_model(run_evaluation, dehazer):
    hazy = add_haze(clear := load_clear_image(200, 300))
    save_image(Path("hazy/a.png"), hazy)
    save_image(Path("clear/a.png"), clear)
    save_image(Path("saved/a_dehazed.png"), dehazer.dehaze(hazy))
    scores = run_evaluation("--clear", "clear")
    assert scores["input"]["psnr"] == psnr(hazy, clear) < scores["mean"]["psnr"]
    assert f"input {psnr(hazy, clear):.2f}" in " ".join(run_evaluation.table.split())
    assert run_evaluation("--clear", "clear", "--results", "saved")["mean"] == pytest.approx(
        scores["mean"], rel=0.02, abs=0.02
    )
    for size in (["--resize", 64], ["--longest", 64]):
        assert run_evaluation("--clear", "clear", *size)["mean"]["niqe"] is None is not scores["mean"]["niqe"]


def test_report_never_overwrites_an_image(run_evaluation):
    assert run_evaluation("--report", save_image(Path("hazy/a.png")))[0] == 1


def test_missing_extra_is_reported(run_evaluation, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.color", None)
    for name in ("report", "scoring", "reference"):
        monkeypatch.delitem(sys.modules, f"ucldehaze.evaluate.{name}", raising=False)
        monkeypatch.delattr(f"ucldehaze.evaluate.{name}", raising=False)
    assert run_evaluation()[1][0].endswith("pip install 'ucldehaze[eval]'")


@posix_only
def test_file_name_is_escaped_in_html(report_path):
    assert "<img onerror" not in report_path.read_text()
    assert "&lt;img onerror=x src=y&gt;&quot;&amp;.jpg" in report_path.read_text()


@pytest.mark.slow
@posix_only
def test_slider_responds_to_mouse_touch_and_keyboard(report_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(has_touch=True, viewport={"width": 1200, "height": 1000}), []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: requests.append(str(error)))
        page.goto(report_path.as_uri())
        assert page.locator("figcaption b").all_inner_texts() == [HTML_FILE_NAME, "good.jpg"]
        assert page.locator("img").count() == 6  # before, after and the reference
        pair = page.locator(".pair").first
        box = pair.bounding_box()

        def get_hidden_percentage():
            return float(pair.locator(".before").evaluate("e => getComputedStyle(e).clipPath.match(/([0-9.]+)%/)[1]"))

        def get_position(fraction):
            return box["x"] + fraction * box["width"], box["y"] + 30

        page.keyboard.press("Tab")
        page.keyboard.press("ArrowLeft")
        assert get_hidden_percentage() == 51
        page.mouse.move(*get_position(0.5))
        page.mouse.down()
        page.mouse.move(*get_position(0.8))
        page.mouse.up()
        assert get_hidden_percentage() == pytest.approx(20, abs=3)
        page.touchscreen.tap(*get_position(0.1))
        assert get_hidden_percentage() == pytest.approx(90, abs=3)
        assert [url for url in requests if not url.startswith("data:")] == [report_path.as_uri()]
