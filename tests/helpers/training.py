import json
from pathlib import Path

from ucldehaze.train.trainer import Trainer

SMALL_SETTINGS = """
crop = 32
save_every = 2
precision = "float32"
generator.width = 8
stages.real = { share = 1.0, critic_width = 4, critic_size = 0, perceptual_size = 0, synthetic_batch = %d }
"""


def read_log(directory="out"):
    return [row for row in map(json.loads, Path(directory, "log.jsonl").read_text().splitlines()) if "total" in row]


def read_weights(directory):
    return Path(directory, "model.safetensors").read_bytes()


def patch_step(monkeypatch, number, action):
    """Call `action(trainer)` just before the run's step of that number."""
    step, count = Trainer.step, iter(range(1, 100))

    def patched(trainer, *arguments):
        if next(count) == number:
            action(trainer)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", patched)
