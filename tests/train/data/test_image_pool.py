import multiprocessing
from functools import partial

import numpy as np
import pytest
from helpers.images import load_hazy_image
from torch.utils.data import DataLoader

from ucldehaze.train.data.image_pool import ImagePool, split_holdout


@pytest.mark.parametrize(("sampling_exponent", "fraction"), [(0, 1 / 17), (0.5, 1 / 5), (1, 1 / 2)])
def test_sampling_exponent_balances_subdirectories(sampling_exponent, fraction):
    images = {f"large/{index}": np.zeros((4, 4, 3), np.uint8) for index in range(16)}
    pool = ImagePool(images | {"small/0": np.ones((4, 4, 3), np.uint8)}, sampling_exponent)
    rng = np.random.default_rng(0)
    assert np.mean([pool.sample_resized_crop(rng, 1) for _ in range(2000)]) == pytest.approx(fraction, abs=0.03)


def test_holdout_is_disjoint_from_training_images():
    training, holdout = split_holdout({str(index): load_hazy_image(2, 2) for index in range(100)}, 0.05)
    assert (len(training), len(holdout)) == (95, 5)
    assert not training.keys() & holdout.keys()


@pytest.mark.parametrize("start_method", sorted({"forkserver", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def test_workers_share_pixels_with_parent(start_method):
    pool = ImagePool({"a": np.zeros((4, 4, 3), np.uint8)})
    options = {"num_workers": 1, "multiprocessing_context": start_method, "persistent_workers": True}
    loader = DataLoader([np.random.default_rng(0)], None, collate_fn=partial(pool.sample_crop, size=2), **options)
    assert [int(crop.max()) for crop in loader] == [0]
    pool._get_image(0)[:] = 7  # a worker with its own copy would not see this write
    assert [int(crop.max()) for crop in loader] == [7]
