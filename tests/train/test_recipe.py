from pathlib import Path

import pytest

from ucldehaze.train.recipe import load_recipe
from ucldehaze.train.trainer import compute_learning_rate


def test_paper_recipe_matches_published_settings():
    recipe = load_recipe("paper")
    (stage,) = recipe.stages.values()
    assert {name: weight for name, weight in stage.losses.items() if weight} == {
        "adversarial": 1,
        "patch_contrast_hazy": 1,
        "patch_contrast_clear": 1,
        "self_contrast": 0.0002,
        "identity": 5,
    }
    assert (stage.optimizer, stage.betas) == ("adam", (0.5, 0.999))
    assert stage.weight_decay == stage.clip == stage.average == 0
    assert (recipe.epochs, recipe.crop, stage.unpaired_batch, stage.synthetic_batch) == (100, 256, 1, 0)
    for is_critic in (False, True):
        rates = [compute_learning_rate(stage, epoch, 100, is_critic=is_critic) for epoch in (0, 50, 75, 100)]
        assert rates == pytest.approx([2e-4, 2e-4, 1e-4, 0])


@pytest.mark.parametrize(
    ("toml", "expected_message"),
    [
        ("stpes = 3", "unknown setting stpes"),
        ("stages.real.losses.gan = 1", "unknown setting stages.real.losses.gan"),
        ("generator.depth = 3", "depth"),
        ("steps = 'many'", "steps: Input should be a valid integer"),
        ("precision = 'half'", "'auto', 'float32' or 'bfloat16'"),
        ("stages.synthetic.betas = [0.5]", "stages.synthetic.betas"),
        ("stages.Synthetic.synthetic_batch = 2", "unknown setting stages.Synthetic"),
        ("steps = ", "not valid"),
    ],
)
def test_invalid_setting_prints_one_line(run_training, toml, expected_message):
    Path("default.toml").write_text(toml)
    status, (line,) = run_training()
    assert status == 1
    assert expected_message in line
