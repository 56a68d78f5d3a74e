import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers.images import ROOT, load_clear_image, save_image
from helpers.training import patch_step, read_log, read_weights
from safetensors.torch import load_file

from ucldehaze.cli.train import main
from ucldehaze.train import recipe as recipes


def test_run_resumes_inside_its_image_directory(run_training):
    assert run_training("--steps", 2, "--minutes", 0, out="clear/run")[0] == 0
    assert run_training("--steps", 2, out="clear/run") == (0, [f"saved {Path('clear/run')} at step 2 of 2"])


def test_version_1_checkpoint_resumes(run_main, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests" / "data" / "version1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    save_image(Path("clear/a.png"), load_clear_image())
    save_image(Path("hazy/a.png"))
    before = load_file("checkpoint.safetensors")["networks/objective.generator.stem.weight"]
    assert run_main(main, "--clear", "clear", "--hazy", "hazy", "--out", ".", "--config", "settings.toml")[0] == 0
    after = load_file("checkpoint.safetensors")["networks/objective.generator.stem.weight"]
    assert [row["step"] for row in read_log(".")] == [32, 33, 34]
    assert 0 < (after - before).abs().max() < 0.01


@pytest.mark.parametrize(("recipe", "killed_at"), [("default", 4), ("default", 6), ("paper", 4)])
def test_killed_run_resumes_to_identical_weights(run_training, monkeypatch, recipe, killed_at):
    assert run_training("--steps", 7, recipe=recipe, out="unbroken")[0] == 0
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch_step(patch, killed_at, lambda _: sys.exit(9))
        run_training("--steps", 7, recipe=recipe)
    assert read_weights("out") != read_weights("unbroken")
    for _ in range(2):  # the second time there is nothing left to do
        assert run_training("--steps", 7, recipe=recipe) == (0, ["saved out at step 7 of 7"])
        assert read_weights("out") == read_weights("unbroken")
        assert read_log() == read_log("unbroken")


def test_resumed_run_ignores_changed_recipe(run_training, monkeypatch):
    assert run_training("--steps", 4, out="unbroken")[0] == run_training("--steps", 4, "--minutes", 0)[0] == 0
    tuned = (recipes.RECIPE_DIRECTORY / "default.toml").read_text().replace("calm = ", "calm = 1")
    (directory := Path("upgrade")).mkdir()
    (directory / "default.toml").write_text(tuned)
    monkeypatch.setattr(recipes, "RECIPE_DIRECTORY", directory)
    assert run_training("--steps", 4)[0] == run_training("--steps", 4, out="new")[0] == 0
    assert read_weights("out") == read_weights("unbroken") != read_weights("new")


def test_non_finite_loss_keeps_last_valid_checkpoint(run_training, monkeypatch):
    patch_step(monkeypatch, 4, lambda trainer: trainer.criterion.generator.stem.bias.data.fill_(torch.nan))
    status, (line,) = run_training("--steps", 9, hazy=False)
    assert status == 1
    assert "not finite at step 4" in line
    assert all(tensor.isfinite().all() for tensor in load_file("out/checkpoint.safetensors").values())


def test_other_run_is_never_overwritten(run_training, dehazer):
    run_training("--steps", 1)
    assert "steps" in run_training("--steps", 2)[1][0]
    dehazer.save_pretrained("mine")
    assert "contains a model without a checkpoint" in run_training("--steps", 1, out="mine")[1][0]
    Path("out/checkpoint.safetensors").write_bytes(b"\x80\x04 a pickle")
    assert "is damaged" in run_training("--steps", 1)[1][0]


def test_version_2_checkpoint_resumes_with_its_original_losses(run_main, tmp_path, monkeypatch):
    """Release 0.2.0 wrote the checkpoint at step 1, and the log of the uninterrupted run."""
    shutil.copytree(ROOT / "tests" / "data" / "version2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    save_image(Path("clear/a.png"), load_clear_image())
    save_image(Path("hazy/a.png"))
    arguments = ["--clear", "clear", "--hazy", "hazy", "--out", ".", "--config", "settings.toml", "--device", "cpu"]
    assert run_main(main, *arguments)[0] == 0
    _, *expected_rows = map(json.loads, Path("expected_log.jsonl").read_text().splitlines())
    for row, expected_row in zip(read_log("."), expected_rows, strict=True):
        assert row.pop("stage") == expected_row.pop("stage")
        assert row == pytest.approx(expected_row, rel=0.01, abs=1e-4)
