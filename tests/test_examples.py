import contextlib
import io
import runpy
import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers.commands import run_python
from helpers.image_files import save_with_metadata
from helpers.images import EXAMPLE_PATH, ROOT, compute_psnr, load_hazy_image, save_image
from PIL import Image
from playwright.sync_api import expect, sync_playwright


def run_example(name, *arguments):
    process = run_python(ROOT / "examples" / name, *arguments, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_photo_example_writes_result(dehazer, tmp_path):
    run_example("photo.py", EXAMPLE_PATH, tmp_path / "out.png")
    assert compute_psnr(Image.open(tmp_path / "out.png"), dehazer.dehaze(Image.open(EXAMPLE_PATH))) > 50


def test_camera_example_records_dehazed_frames(dehazer, tmp_path):
    for index in range(3):
        save_image(tmp_path / f"{index}.png")
    stdout = run_example("camera.py", tmp_path / "%d.png", tmp_path / "out.mp4")
    assert f"haze score {dehazer.estimate(load_hazy_image()).score:.2f}" in stdout
    recording = cv2.VideoCapture(tmp_path / "out.mp4")
    assert recording.get(cv2.CAP_PROP_FRAME_COUNT) == 3
    frame = recording.read()[1][..., ::-1]
    assert compute_psnr(frame, dehazer.dehaze(load_hazy_image())) > compute_psnr(frame, load_hazy_image()) + 5


def test_torch_pipeline_example_propagates_gradients():
    assert float(run_example("torch_pipeline.py", EXAMPLE_PATH).split()[-1]) > 0


@pytest.mark.onnxruntime
def test_onnx_example_runs_without_torch(dehazer, onnx_file, tmp_path):
    script = "import sys, runpy; sys.modules['torch'] = None; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    arguments = [ROOT / "examples" / "onnx_without_torch.py", onnx_file, EXAMPLE_PATH, tmp_path / "out.png"]
    assert run_python("-c", script, *arguments).returncode == 0
    assert compute_psnr(Image.open(tmp_path / "out.png"), dehazer.dehaze(Image.open(EXAMPLE_PATH))) > 42


@pytest.mark.slow
def test_cluster_example_processes_directory(dehazer, tmp_path):
    for name in ("a.png", "sub/b.png"):
        save_image(tmp_path / "hazy" / name)
    run_example("cluster.py", tmp_path / "hazy", tmp_path / "out")
    results = [np.asarray(Image.open(tmp_path / "out" / name)) for name in ("a.png", "sub/b.png")]
    assert compute_psnr(results, [dehazer.dehaze(load_hazy_image())] * 2) > 60


@pytest.fixture(scope="module")
def service():
    return TestClient(runpy.run_path(ROOT / "examples" / "http_service.py")["app"])


def test_http_service_returns_dehazed_file(service, dehazer):
    response = service.post("/dehaze?strength=0.5", content=EXAMPLE_PATH.read_bytes())
    assert response.content == dehazer.dehaze_file(io.BytesIO(EXAMPLE_PATH.read_bytes()), strength=0.5).read()


@pytest.mark.parametrize(
    ("query", "size", "status"), [("", 9, 422), ("?strength=3", 9, 422), ("", 1 + (64 << 20), 413)]
)
def test_http_service_refuses_invalid_request(service, query, size, status):
    assert service.post(f"/dehaze{query}", content=bytes(size)).status_code == status


@pytest.mark.slow
def test_gradio_app_estimates_once_and_exports_with_metadata(dehazer, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("GRADIO_SERVER_NAME", raising=False)
    app = runpy.run_path(ROOT / "examples" / "gradio_app.py")
    app["dehazer"].estimate = Mock(wraps=app["dehazer"].estimate)
    source = save_with_metadata(tmp_path / "in.jpg")
    _, url, _ = app["demo"].launch(prevent_thread_lock=True, quiet=True)
    with contextlib.closing(app["demo"]), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.goto(url)
        page.locator("input[type=file]").first.set_input_files(source)
        expect(page.get_by_label("Haze score")).to_have_value(
            f"{dehazer.estimate(Image.open(source)).score:.2g}", timeout=60000
        )
        result = page.get_by_test_id("imageslider-image").last
        first_address = result.get_attribute("src")
        page.get_by_label("number input for Strength").fill("1.5")
        expect(result).not_to_have_attribute("src", first_address, timeout=60000)
        page.get_by_role("button", name="Export at full size").click()
        with page.expect_download() as download:
            page.locator("a[download='in_dehazed.jpg']").click()
        exported = download.value.path().read_bytes()
    assert url.startswith("http://127.0.0.1:")
    assert not app["demo"].analytics_enabled
    assert app["dehazer"].estimate.call_count == 1
    assert exported == dehazer.dehaze_file(source, strength=1.5).read_bytes()
