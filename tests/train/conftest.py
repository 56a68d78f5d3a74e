from pathlib import Path

import numpy as np
import pytest
from helpers.images import load_clear_image, load_hazy_image, save_image
from helpers.training import SMALL_SETTINGS

from ucldehaze.cli.train import main


@pytest.fixture
def run_training(run_main, tmp_path, monkeypatch, vgg_file):
    """Return a function that trains on a few small images, and returns the exit status and the messages."""
    monkeypatch.chdir(tmp_path)
    for index in range(3):
        save_image(Path(f"clear/set{index % 2}/{index}.jpg"), np.rot90(load_clear_image(), index))
        save_image(Path(f"hazy/{index}.png"), load_hazy_image(40 + index, 50))
    Path("paper.toml").write_text(f"vgg = '{vgg_file}'" + SMALL_SETTINGS % 0)
    Path("default.toml").write_text(
        f"vgg = '{vgg_file}'" + SMALL_SETTINGS % 1 + "stages.synthetic = { share = 1.0, synthetic_batch = 2 }"
    )

    def build_arguments(*extra, recipe="default", out="out", hazy=True):
        directories = ["--clear", "clear", "--out", out, *(["--hazy", "hazy"] if hazy else [])]
        return [*directories, "--recipe", recipe, "--config", f"{recipe}.toml", "--device", "cpu", *map(str, extra)]

    def run(*extra, **options):
        status, lines = run_main(main, *build_arguments(*extra, **options))
        return status, [line for line in lines if line.strip() and "%|" not in line]

    run.build_arguments = build_arguments
    return run
