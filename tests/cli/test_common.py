import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from helpers.commands import run_python
from helpers.images import save_image

import ucldehaze
from ucldehaze.cli import dehaze, export
from ucldehaze.files import codecs


@pytest.mark.parametrize("name", ["dehaze", "train", "evaluate", "export"])
@pytest.mark.parametrize(
    ("option", "expected_message"), [("--help", "usage: ucldehaze-"), ("--version", ucldehaze.__version__)]
)
def test_help_and_version_do_not_import_torch(name, option, expected_message):
    script = f"import sys; sys.modules['torch'] = None; from ucldehaze.cli.{name} import main; main()"
    process = run_python("-c", script, option, text=True)
    assert process.returncode == 0
    assert expected_message in process.stdout


@pytest.mark.parametrize(
    ("package", "module", "extra", "main", "arguments"),
    [
        ("av", "batch.video_job", "video", dehaze.main, ["in.mp4"]),
        ("rawpy", "files.codecs.raw", "raw", dehaze.main, ["in.nef"]),
        ("pillow_heif", "files.codecs.heic", "heic", dehaze.main, ["in.png", "-o", "out.heic"]),
        ("onnxscript", "export", "onnx", export.main, ["out.onnx"]),
    ],
)
def test_missing_extra_names_install_command(run_cli, run_main, monkeypatch, package, module, extra, main, arguments):
    save_image(Path("in.png"))
    Path("in.mp4").touch()
    Path("in.nef").touch()
    monkeypatch.delattr(codecs, "raw", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"ucldehaze.{module}", raising=False)
    status, (line,) = run_main(main, *arguments)
    assert status == 1
    assert line.endswith(f"{package} is not installed: pip install 'ucldehaze[{extra}]'")


@pytest.mark.parametrize(
    "name", ["ucldehaze", "ucldehaze-cli", "ucldehaze-eval", "ucldehaze-export", "ucldehaze-train"]
)
def test_entry_point_is_installed(name):
    program = shutil.which(name, path=sysconfig.get_path("scripts"))
    usage = subprocess.run([program, "--help"], capture_output=True, check=True, text=True).stdout
    assert usage.startswith(f"usage: {name}")
