import os
import zipfile

from helpers.commands import run_python, run_script
from helpers.images import EXAMPLE_PATH, ROOT


def test_wheel_is_small_and_works_without_network_or_home(tmp_path):
    built = run_python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT, text=True)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 5e6
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    for data in (
        "py.typed",
        "weights/README.md",
        "train/recipes/paper.toml",
        "evaluate/pristine.json",
        "evaluate/brisque.safetensors",
    ):
        assert (tmp_path / "site" / "ucldehaze" / data).exists()
    script = f"""
import pathlib, socket, ucldehaze
socket.socket.connect = None
assert "site" in pathlib.Path(ucldehaze.__file__).parts
ucldehaze.dehaze_file({str(EXAMPLE_PATH)!r}, "out.jpg")
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HOME": os.devnull}
    assert run_script(script, cwd=tmp_path, env=environment) == "completed"
    assert (tmp_path / "out.jpg").exists()


def test_inference_changes_no_global_setting_and_imports_no_extra():
    script = """
import sys, cv2, numpy, torch, PIL.Image
def state():
    return (torch.get_num_threads(), cv2.getNumThreads(), torch.is_grad_enabled(), torch.get_default_dtype(),
            torch.random.get_rng_state().tolist(), PIL.Image.MAX_IMAGE_PIXELS)
before = state()
from ucldehaze import Dehazer
from ucldehaze.inference.backends import correction_kernel
assert not correction_kernel.apply_correction.signatures  # importing compiles nothing
Dehazer.from_pretrained().dehaze(numpy.zeros((9, 9, 3), "uint8"))
assert state() == before
assert not {"ucldehaze.train", "ucldehaze.files", "huggingface_hub"} & set(sys.modules)
assert not {"av", "onnx", "skimage", "torchvision"} & set(sys.modules)
"""
    assert run_script(script) == "completed"
