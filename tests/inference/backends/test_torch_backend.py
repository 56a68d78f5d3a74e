import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.images import (
    add_noise,
    build_disc_mask,
    compute_psnr,
    convert_channels,
    load_clear_image,
    load_hazy_image,
    to_tensor,
)

from ucldehaze import DehazeError, Dehazer
from ucldehaze.inference import runner
from ucldehaze.inference.backends import torch_backend
from ucldehaze.inference.device_state import DeviceState
from ucldehaze.options import Correction


@pytest.fixture
def use_torch_backend(monkeypatch):
    """Return a function that makes the CPU take the path of a GPU, and returns a spy on that path."""

    def activate():
        apply = Mock(side_effect=torch_backend.TorchBackend.apply)
        monkeypatch.setattr(torch_backend.TorchBackend, "apply", lambda *arguments: apply(*arguments))
        monkeypatch.setattr(runner, "NUMBA_DEVICE_TYPES", ())
        return apply

    return activate


def run_device_pipeline(generator, images):
    """Everything that a GPU runs for a batch."""
    valid_mask = torch_backend.compute_valid_mask(images, None)
    preprocessed = runner._preprocess_on_device(*torch_backend.resize_images(images, valid_mask))
    parameters = generator.estimate(preprocessed.model_input).resolve(Correction(1.5, 0.5))
    return torch_backend.correct_images(images, valid_mask, False, *parameters, preprocessed)


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "options", [{}, {"channels": "bgr", "strength": 2, "white_balance": 1}, {"mask": build_disc_mask()}]
)
def test_matches_numba_backend_on_batch(dehazer, use_torch_backend, channel_count, options):
    images = np.stack(
        [convert_channels(image, channel_count) for image in (add_noise(load_hazy_image()), load_clear_image())]
    )
    expected, apply = dehazer.dehaze(images, **options), use_torch_backend()
    assert compute_psnr(dehazer.dehaze(images, **options), expected) > 55
    assert apply.call_count == 1


def test_stream_matches_numba_backend(dehazer, use_torch_backend):
    frames = [add_noise(load_hazy_image(), 4, seed) for seed in range(7)]
    expected, apply = list(dehazer.dehaze_stream(frames)), use_torch_backend()
    assert compute_psnr(list(dehazer.dehaze_stream(frames)), expected) > 55
    assert apply.call_count == 7


@pytest.mark.parametrize(("dtype", "channel_count"), [(torch.uint8, 4), (torch.float16, 3)])
def test_runs_on_meta_tensors(dtype, channel_count):
    """A meta tensor has no values, so a synchronization, a branch on data or a host-built constant would raise."""
    images = torch.empty(2, channel_count, 90, 120, dtype=dtype, device="meta")
    result = run_device_pipeline(Dehazer.from_pretrained(device="cpu").generator.to("meta"), images)
    assert (result.shape, result.dtype, result.is_meta) == (images.shape, dtype, True)


@pytest.mark.slow
@torch.no_grad()
def test_traces_as_one_graph(dehazer):
    images = to_tensor(load_hazy_image())[None]
    result = torch.compile(run_device_pipeline, fullgraph=True, backend="eager")(dehazer.generator, images)
    assert compute_psnr(result, dehazer.dehaze(images, strength=1.5, white_balance=0.5)) > 80


@pytest.mark.parametrize("should_compile", [False, True])
def test_compile_option_wraps_same_correction_and_enables_graphs(monkeypatch, should_compile):
    monkeypatch.setattr(torch, "compile", Mock())
    dehazer = Dehazer.from_pretrained(device="cpu", compile=should_compile)
    assert [call.args for call in torch.compile.call_args_list] == [(torch_backend.correct_images,)] * should_compile
    assert dehazer.runner.state._use_graphs == should_compile


def test_graph_cache_is_bounded(monkeypatch):
    graph_class = Mock()
    monkeypatch.setattr("ucldehaze.inference.device_state.GraphedFunction", graph_class)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", bool)
    state = DeviceState(torch.nn.Identity(), "cpu", use_graphs=True)
    for size in [0, 0, *range(1, 50), 0]:
        state.run_fixed_size(abs, Mock(is_cuda=True, shape=(size,), device=Mock(index=None)))
    assert graph_class.call_count == 51  # size 0 was reused once, and later evicted


@pytest.fixture
def accelerator_state():
    state = DeviceState(torch.nn.Identity(), "cpu")
    state.device = torch.device("mps")
    return state


def test_out_of_memory_names_remedy(accelerator_state):
    with pytest.raises(DehazeError, match=r"out of memory.*'cpu'"), accelerator_state.acquire():
        raise torch.OutOfMemoryError


def test_accelerator_serves_one_thread_at_a_time(accelerator_state):
    has_entered = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        with accelerator_state.acquire():
            future = executor.submit(accelerator_state.acquire()(has_entered.set))
            assert not has_entered.wait(0.2)
        future.result()
    assert has_entered.is_set()
