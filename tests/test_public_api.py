"""The names that the user documentation of release 0.2.0 shows. Programs depend on them, so they must remain."""

import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest
from helpers.images import add_haze, load_clear_image, load_hazy_image, save_image

import ucldehaze
from ucldehaze.cli import evaluate
from ucldehaze.train.losses.table import LOSSES
from ucldehaze.train.settings import Recipe, Stage

FILE_KEYWORDS = "strength quality compare strip_metadata overwrite max_megapixels mask"
# The positional parameters in order, then "*", then the keywords.
SIGNATURES = {
    "ucldehaze:Dehazer.from_pretrained": "source * device revision",
    "ucldehaze:Dehazer.dehaze": "self image * strength channels mask haze",
    "ucldehaze:Dehazer.estimate": "self image * mask channels",
    "ucldehaze:Dehazer.stream": "self * strength channels mask",
    "ucldehaze:Dehazer.dehaze_stream": "self frames * strength channels mask",
    "ucldehaze:Dehazer.dehaze_file": f"self source destination * {FILE_KEYWORDS}",
    "ucldehaze:Dehazer.as_module": "self * strength",
    "ucldehaze:Dehazer.save_pretrained": "self folder *",
    "ucldehaze:Dehazer.push_to_hub": "self repo_id * private",
    "ucldehaze:dehaze_file": f"source destination * {FILE_KEYWORDS}",
    "ucldehaze:Haze.even": "hazes *",
    "ucldehaze:Haze.seamless": "self *",
    "ucldehaze:Stream.update": "self frame *",
    "ucldehaze.export:export_onnx": "dehazer destination * strength size uint8 score",
    "ucldehaze.files:find_pictures": "* recursive",
    "ucldehaze.evaluate.scoring:score": "result hazy clear *",
}
METRIC_FUNCTIONS = """reference.psnr reference.ssim reference.ciede2000 visibility.contrast_gain visibility.new_edges
visibility.gradient_ratio visibility.newly_saturated niqe.niqe effects.effects"""
FLAGS = {
    "dehaze": """-o -r --recursive --videos --strength --mask --series timelapse survey --measure --quality --compare
        --strip-metadata --overwrite --max-megapixels --model --device""",
    "evaluate": "--clear --results --model --strength --json --report --resize --longest --niqe-model --fit-niqe",
    "export": "--size --uint8 --score --strength --model --overwrite",
    "train": """--clear --hazy --sky --validation --out --recipe default finetune paper --ablation base v1 v5 --config
        --init --steps --minutes --seed --device""",
}
RECIPE_KEYS = "generator stages steps epochs seed framing crop balance held_out save_every precision workers vgg"
STAGE_KEYS = """losses share synthetic_batch unpaired_batch augment optimizer learning_rate critic_learning_rate betas
weight_decay warmup decay clip average critic_every critic_width critic_size critic_sees_colour perceptual_size"""
LOSS_KEYS = """restoration luminance transmission calm calm_hazy score adversarial patch_contrast_hazy
patch_contrast_clear identity self_contrast opacity dark_channel sky contrast veil cast scattering rims texture lamps
overflow steady hold"""
METRIC_KEYS = """psnr ssim ciede2000 contrast_gain e r_bar sigma niqe veil_removed contrast_x clipped_pct lightness_x
cast_added sky_noise_x"""


@pytest.mark.parametrize("name", SIGNATURES)
def test_function_keeps_its_parameters(name):
    positional_names, keyword_names = map(str.split, SIGNATURES[name].split("*"))
    parameter_names = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
    assert parameter_names[: len(positional_names)] == positional_names
    assert set(keyword_names) <= set(parameter_names)


def test_objects_keep_their_attributes(dehazer):
    assert {"device", "has_estimate", "__call__"} <= set(dir(dehazer))
    assert {"score", "transmission", "airlight"} <= set(dir(dehazer.estimate(load_hazy_image())))
    assert {"haze", "__call__"} <= set(dir(dehazer.stream()))
    assert issubclass(ucldehaze.DehazeError, ValueError)


@pytest.mark.parametrize("name", METRIC_FUNCTIONS.split())
def test_metric_function_exists(name):
    assert callable(pkgutil.resolve_name(f"ucldehaze.evaluate.{name}"))


@pytest.mark.parametrize("command", FLAGS)
def test_command_keeps_its_flags(command, capsys):
    with pytest.raises(SystemExit):
        importlib.import_module(f"ucldehaze.cli.{command}").main(["--help"])
    assert set(FLAGS[command].split()) <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


@pytest.mark.parametrize(
    ("keys", "table"),
    [(RECIPE_KEYS, Recipe.model_fields), (STAGE_KEYS, Stage.model_fields), (LOSS_KEYS, LOSSES)],
    ids=["recipe", "stage", "losses"],
)
def test_recipe_keeps_its_keys(keys, table):
    assert set(keys.split()) <= table.keys()


def test_evaluation_json_keeps_its_keys(run_main, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(Path("hazy/a.png"), add_haze(load_clear_image()))
    save_image(Path("clear/a.png"), load_clear_image())
    assert run_main(evaluate.main, "hazy", "--clear", "clear", "--json", "scores.json") == (0, [])
    scores = json.loads(Path("scores.json").read_text())
    assert {"method", "mean", "input", "images"} <= scores.keys()
    assert set(METRIC_KEYS.split()) <= scores["mean"].keys() & scores["input"].keys()
    assert {"name", "haze_score", "input", *METRIC_KEYS.split()} <= scores["images"][0].keys()
