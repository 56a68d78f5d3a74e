import numpy as np
import torch
import torch.nn.functional as F
from helpers.images import load_clear_image
from hypothesis import given
from hypothesis import strategies as st

from ucldehaze.train.data.batches import generate_synthetic_batch
from ucldehaze.train.data.image_pool import ImagePool, append_sky_masks
from ucldehaze.train.data.synthetic.clear_sky import add_clear_sky


@given(st.integers(0, 10**6), st.sampled_from([0, 255, None]))
def test_synthetic_pairs_have_valid_shapes_and_ranges(seed, level):
    image = load_clear_image() if level is None else np.full((5, 7, 3), level, np.uint8)
    batch = generate_synthetic_batch(ImagePool(append_sky_masks({"a": image}, {})), 3, np.random.default_rng(seed))
    assert [tuple(part.shape[1:]) for part in batch.values()] == [(3, 256, 256), (3, 128, 128), (1, 128, 128)]
    assert all(part.dtype == torch.float32 and -0.01 <= part.min() <= part.max() <= 1.06 for part in batch.values())


def test_night_fraction_generates_dark_pairs_whose_target_has_more_contrast():
    pool = ImagePool(append_sky_masks({"a": load_clear_image()}, {}))
    day, night = (generate_synthetic_batch(pool, 16, np.random.default_rng(0), fraction) for fraction in (0, 1))
    assert night["synthetic"].mean() < 0.7 * day["synthetic"].mean()
    is_hazy = night["transmission"].amin((1, 2, 3)) < 1
    assert 0 < is_hazy.sum() < 16
    image, target = F.avg_pool2d(night["synthetic"], 2)[is_hazy], night["target"][is_hazy]
    assert target.mean() < image.mean()
    assert target.diff().abs().mean() > 1.1 * image.diff().abs().mean()


def test_clear_sky_is_composited_above_hazy_land():
    clear = np.full((64, 64, 4), (40, 90, 200, 255), np.uint8)
    image, opacity = add_clear_sky(np.full((64, 64, 3), 0.6, np.float32), lambda: clear, np.random.default_rng(0))
    assert (opacity[0].min(), opacity[-1].max()) == (1, 0)
    assert image[0, 0, 2] > image[0, 0, 0] + 0.3
    assert np.allclose(image[-1], 0.6)
