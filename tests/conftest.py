import os
import sys

os.environ.setdefault("OMP_NUM_THREADS", "1")  # two test processes share the cores

import pytest
import torch
from helpers.commands import run_python
from helpers.images import build_paper_dehazer
from hypothesis import HealthCheck, settings
from safetensors.torch import save_file

from ucldehaze import Dehazer
from ucldehaze.cli import dehaze
from ucldehaze.train.losses.perceptual import Vgg16

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("onnxruntime") and sys.version_info >= (3, 15):
        pytest.skip("onnxruntime has no build for this Python")


@pytest.fixture(scope="session")
def dehazer():
    return Dehazer.from_pretrained(device="cpu")


@pytest.fixture(scope="session")
def paper_dehazer():
    return build_paper_dehazer()


@pytest.fixture
def run_main(capfd):
    """Return a function that calls a command's `main`, and returns its exit status and stderr lines."""

    def run(main, *arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        run.stdout, stderr = capfd.readouterr()
        return status, stderr.splitlines()

    return run


@pytest.fixture
def run_cli(run_main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: run_main(dehaze.main, *arguments)


@pytest.fixture(scope="session")
def vgg_file(tmp_path_factory):
    """VGG-16's shape with random weights, which saves the download."""
    torch.manual_seed(0)
    weights = {name: (2.4 * tensor).half() for name, tensor in Vgg16().state_dict().items()}
    save_file(weights, path := tmp_path_factory.mktemp("vgg") / "vgg.safetensors")
    return path


@pytest.fixture(scope="session")
def onnx_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    process = run_python("-c", "from ucldehaze.cli.export import main; raise SystemExit(main())", path)
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    return path
