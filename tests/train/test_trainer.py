import numpy as np
import torch
from helpers.images import load_clear_image

from ucldehaze.models import CompactGenerator
from ucldehaze.train.data.batches import generate_synthetic_batch
from ucldehaze.train.data.image_pool import ImagePool, append_sky_masks
from ucldehaze.train.muon import Muon
from ucldehaze.train.settings import Stage
from ucldehaze.train.trainer import Trainer


def test_muon_equalizes_singular_values():
    weight = torch.nn.Parameter(torch.ones(4, 9))
    weight.grad = torch.eye(4, 9) * torch.tensor([[1.0], [-0.3], [0.1], [0.03]])
    Muon([weight], lr=0.1, momentum=0.9, weight_decay=0.5).step()
    update = (0.95 - weight.detach()) / (0.1 * 0.2 * 9**0.5)
    assert torch.allclose(update, weight.grad.sign(), atol=0.33)
    assert update[weight.grad == 0].abs().max() < 1e-5


def test_saved_weights_are_exponential_moving_average():
    stage = Stage(losses={"restoration": 1.0}, synthetic_batch=1, learning_rate=0.1, average=0.75)
    trainer = Trainer(CompactGenerator(4), stage, None, torch.device("cpu"), use_amp=False)
    before = trainer.ema_model.haze_head.bias.clone()
    trainer.step(
        generate_synthetic_batch(
            ImagePool(append_sky_masks({"a": load_clear_image()}, {})), 4, np.random.default_rng(0)
        ),
        100,
        1000,
    )
    after = trainer.criterion.generator.haze_head.bias
    assert torch.allclose(trainer.ema_model.haze_head.bias, 0.75 * before + 0.25 * after)
    assert after.abs().max() > 0.05
