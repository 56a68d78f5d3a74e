import json
import multiprocessing
import os
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.commands import posix_only, run_python
from helpers.images import add_haze, compute_psnr, load_clear_image, load_hazy_image, save_image
from helpers.training import patch_step, read_log, read_weights
from PIL import Image

from ucldehaze import Dehazer
from ucldehaze.cli.train import main

PAPER_LOSSES = ["adversarial", "patch_contrast_hazy", "identity", "patch_contrast_clear", "self_contrast"]


@pytest.mark.parametrize(("index", "variant"), list(enumerate(["base", "v1", "v2", "v3", "v4", "v5"])))
def test_each_ablation_trains_with_its_losses(run_training, index, variant):
    assert run_training("--ablation", variant, "--steps", 3, recipe="paper") == (0, ["saved out at step 3 of 3"])
    assert read_log()[-1].keys() - {"step", "stage", "total", "gradient", "discriminator"} == set(
        PAPER_LOSSES[: index + 2]
    )
    config = Dehazer.from_pretrained("out").generator.config
    assert (config["spectral_norm"], config["self_calibrated"]) == (index >= 4, index == 5)


def test_default_recipe_runs_and_records_both_stages(run_training):
    save_image(Path("pairs/hazy/a.png"), add_haze(load_clear_image()))
    save_image(Path("pairs/clear/a.png"), load_clear_image())
    save_image(Path("sky/set0/0.png"), np.zeros((9, 9), np.uint8))
    assert run_training("--steps", 4, "--validation", "pairs", "--sky", "sky")[0] == 0
    assert [row["stage"] for row in read_log()] == ["synthetic", "synthetic", "real", "real"]
    assert {*PAPER_LOSSES[:-1], "restoration", "score"} <= read_log()[2].keys()
    assert "validation_db" in Path("out/log.jsonl").read_text()
    record = json.loads(Path("out/training.json").read_text())
    assert (record["files"]["hazy"], record["recipe"]["crop"]) == (["0.png", "1.png", "2.png"], 32)
    assert sorted(path.name for path in Path("out/sheets").iterdir()) == ["0000002.jpg", "0000004.jpg"]


def test_synthetic_stage_improves_psnr(run_training):
    """The identity function cannot pass this test."""
    Path("default.toml").write_text("generator.width = 16\nstages.synthetic = { synthetic_batch = 4, warmup = 5 }")
    assert run_training("--steps", 1, hazy=False, out="start")[0] == run_training("--steps", 70, hazy=False)[0] == 0
    assert {row["stage"] for row in read_log()} == {"synthetic"}
    clear, start, trained = load_clear_image(), Dehazer.from_pretrained("start"), Dehazer.from_pretrained("out")
    assert (
        compute_psnr(trained(add_haze(clear)), clear)
        > max(compute_psnr(start(add_haze(clear)), clear), compute_psnr(add_haze(clear), clear)) + 1
    )


def test_foreign_config_is_not_overwritten(run_training):
    Path("config.json").write_text("{}")
    status, (line,) = run_training("--steps", 1, out=".")
    assert status == 1
    assert "config.json is not a ucldehaze model's" in line
    assert Path("config.json").read_text() == "{}"


@posix_only
def test_interrupt_saves_with_spawned_workers(run_training):
    Path("default.toml").write_text("workers = 1\n" + Path("default.toml").read_text())
    script = """
import multiprocessing, os, signal, sys, time
from ucldehaze.cli.train import main
from ucldehaze.train.trainer import Trainer
multiprocessing.set_start_method("spawn")
step = Trainer.step
def interrupted(*arguments):
    os.killpg(0, signal.SIGINT)
    time.sleep(0.5)
    assert multiprocessing.active_children()
    return step(*arguments)
Trainer.step = interrupted
sys.exit(main())
"""
    process = run_python("-c", script, *run_training.build_arguments("--steps", 99), text=True, start_new_session=True)
    assert process.returncode == 130 and "saved out at step 1 of 99" in process.stderr, process.stderr


def test_weights_depend_on_seed(run_training):
    for seed in (1, 2):
        run_training("--steps", 1, "--seed", seed, hazy=False, out=f"seed{seed}")
    assert read_weights("seed1") != read_weights("seed2")


@posix_only
def test_interrupt_and_time_limit_save_checkpoint(run_training, monkeypatch):
    assert run_training("--steps", 9, "--minutes", 0) == (0, ["saved out at step 1 of 9; the same command resumes"])
    patch_step(monkeypatch, 2, lambda _: os.kill(os.getpid(), signal.SIGINT))
    assert run_training("--steps", 9) == (130, ["saved out at step 3 of 9; the same command resumes"])


def test_finetune_stays_close_to_initial_model(run_training, run_main, dehazer):
    arguments = ["--clear", "clear", "--hazy", "hazy", "--out", "out", "--config", "paper.toml", "--steps", 2]
    assert run_main(main, *arguments, "--init", "bundled")[0] == 0
    assert {row["stage"] for row in read_log()} == {"real"}
    assert (
        35
        < compute_psnr(Dehazer.from_pretrained("out").dehaze(load_hazy_image()), dehazer.dehaze(load_hazy_image()))
        < 120
    )


def test_any_image_mode_trains_and_unreadable_file_is_reported(run_training):
    Image.new("P", (1, 1)).save("clear/dot.png")
    Image.new("I;16", (3000, 20), 30000).save("clear/strip.tif")
    Image.new("CMYK", (50, 700)).save("hazy/tall.jpg")
    Path("clear/bad.jpg").write_text("no")
    status, (skipped, _) = run_training("--steps", 4, recipe="paper")
    assert status == 0
    assert skipped.startswith(f"skipped {Path('clear/bad.jpg')}")


def test_missing_images_print_one_line(run_training):
    Path("empty").mkdir()
    assert run_training("--clear", "empty") == (1, ["error: there are no readable images in empty"])
    assert run_training("--clear", "gone") == (1, ["error: gone: No such file or directory"])
    assert "pass --hazy" in run_training(recipe="paper", hazy=False)[1][0]


@pytest.mark.slow
@posix_only
def test_two_processes_average_their_gradients(run_training):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    process = run_python(
        *launch,
        "-m",
        "ucldehaze.cli.train",
        *run_training.build_arguments("--steps", 4),
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert process.returncode == 0, process.stderr
    run_training("--steps", 4, out="alone")
    (together, *_), (alone, *_) = read_log(), read_log("alone")
    assert len(read_log()) == 4
    assert json.loads(Path("out/training.json").read_text())["processes"] == 2
    assert together["total"] == pytest.approx(alone["total"], rel=1e-4)  # the first process sees the same images
    assert together["gradient"] != pytest.approx(alone["gradient"], rel=1e-2)  # but averages both gradients


def test_bfloat16_precision_enables_autocast(run_training, monkeypatch):
    dtypes = []

    def record_dtypes(trainer):
        trainer.criterion.generator.stem.register_forward_hook(lambda *arguments: dtypes.append(arguments[2].dtype))

    Path("default.toml").write_text(Path("default.toml").read_text().replace("float32", "bfloat16"))
    patch_step(monkeypatch, 1, record_dtypes)
    assert run_training("--steps", 1, hazy=False)[0] == 0
    assert dtypes == [torch.bfloat16]


def test_workers_load_batches_without_changing_weights(run_training, monkeypatch):
    assert run_training("--steps", 3, hazy=False, out="serial")[0] == 0
    Path("default.toml").write_text("workers = 1\n" + Path("default.toml").read_text())
    worker_counts = []
    patch_step(monkeypatch, 1, lambda _: worker_counts.append(len(multiprocessing.active_children())))
    assert run_training("--steps", 3, hazy=False)[0] == 0
    assert worker_counts[0] >= 1
    assert read_weights("out") == read_weights("serial")
