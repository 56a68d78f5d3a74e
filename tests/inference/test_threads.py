import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers.commands import run_python
from helpers.images import compute_psnr, load_hazy_image


def test_concurrent_calls_match_serial_calls(dehazer):
    images = [load_hazy_image(100 + 30 * index, 200) for index in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(dehazer.dehaze, images), map(dehazer.dehaze, images), strict=True))


@pytest.mark.parametrize(
    "start_method", sorted({"fork", "forkserver", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_works_in_data_loader_workers(dehazer, start_method):
    image = load_hazy_image(1100, 1200)
    expected = dehazer.dehaze(image)  # first, so that the thread pools exist when the workers start
    loader = torch.utils.data.DataLoader(
        [image] * 2, None, num_workers=1, collate_fn=dehazer.dehaze, multiprocessing_context=start_method, timeout=120
    )
    assert [compute_psnr(result, expected) > 60 for result in loader] == [True, True]


def test_works_in_pool_forked_after_first_call():
    script = """
import multiprocessing, numpy, torch
from ucldehaze import Dehazer
torch.set_num_threads(2)
dehazer, image = Dehazer.from_pretrained(), numpy.random.default_rng(0).integers(120, 200, (700, 900, 3), "uint8")
def work(_):
    return dehazer.stream()(image).sum(), dehazer.dehaze(torch.from_numpy(image.T / 255)).shape
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, range(2)).get(30) == [expected] * 2
assert torch.get_num_threads() == 2
"""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    process = run_python("-c", script, text=True, env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert process.returncode == 0, process.stderr
