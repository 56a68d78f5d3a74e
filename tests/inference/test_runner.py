import pickle
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.images import build_paper_dehazer, compute_psnr, load_clear_image, load_hazy_image
from PIL import Image

from ucldehaze.models import CompactGenerator


def test_preview_matches_full_size_result(dehazer):
    full = Image.fromarray(load_hazy_image(1440, 1920))
    assert compute_psnr(dehazer.dehaze(full.reduce(4)), dehazer.dehaze(full).reduce(4)) > 36


def test_result_is_independent_of_autocast(dehazer):
    with torch.autocast("cpu", torch.bfloat16):
        result = dehazer.dehaze(load_hazy_image())
    assert np.array_equal(result, dehazer.dehaze(load_hazy_image()))


@pytest.mark.parametrize("kind", ["compact", "paper"])
def test_pickled_dehazer_gives_same_result(dehazer, kind):
    model = dehazer if kind == "compact" else build_paper_dehazer()
    assert np.array_equal(pickle.loads(pickle.dumps(model)).dehaze(load_hazy_image()), model.dehaze(load_hazy_image()))


@pytest.mark.parametrize(("thread_count", "expected_sizes"), [(1, [6]), (2, [3, 3])])
def test_batch_runs_network_once_per_thread_and_matches_single_images(
    dehazer, monkeypatch, thread_count, expected_sizes
):
    images = np.stack([np.roll(load_hazy_image(), 20 * index, 1) for index in range(5)] + [load_clear_image()])
    images[0, :20] = images[0, -20:] = 0
    expected, estimate = np.stack(dehazer.dehaze(list(images))), Mock(side_effect=CompactGenerator.estimate)
    monkeypatch.setattr(CompactGenerator, "estimate", lambda *arguments: estimate(*arguments))
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    assert np.abs(dehazer.dehaze(images).astype(int) - expected).max() <= 1
    assert [len(call.args[1]) for call in estimate.call_args_list] == expected_sizes


def test_memory_beyond_output_is_independent_of_image_size(dehazer):
    dehazer.dehaze(load_hazy_image())
    image = load_hazy_image(4000, 6000)
    tracemalloc.start()
    dehazer.dehaze(image)
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_size - image.nbytes < 30 << 20
