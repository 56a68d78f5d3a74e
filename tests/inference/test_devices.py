import os
import pickle

import numpy as np
import pytest
import torch
from helpers.images import compute_psnr, load_hazy_image

from ucldehaze import DehazeError, Dehazer


@pytest.fixture
def fake_gpu(monkeypatch):
    """A GPU that torch lists. It computes on the CPU, unless `card.fault` is set."""
    ones, to = torch.ones, torch.nn.Module.to

    def create_ones(*size, device=None, **options):
        if str(device) not in ("cuda", "mps"):
            return ones(*size, device=device, **options)
        if create_ones.failure:
            raise RuntimeError(create_ones.failure)
        return ones(*size)

    create_ones.failure = None
    monkeypatch.setattr(torch, "ones", create_ones)
    monkeypatch.setattr(torch.nn.Module, "to", lambda self, *device, **options: self if device else to(self, **options))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for backend in (torch.cuda, torch.mps):
        monkeypatch.setattr(backend, "device_count", lambda: 1)
    return create_ones


@pytest.mark.parametrize("device", ["cuda:99", "tpu", "cpu:x"])
def test_missing_device_raises(device):
    with pytest.raises(DehazeError, match=f"no device '{device}'.*use 'cpu'"):
        Dehazer.from_pretrained(device=device)


def test_default_device_falls_back_to_cpu_if_cuda_fails(fake_gpu):
    assert Dehazer.from_pretrained().device.type == "cuda"
    fake_gpu.failure = "no kernel image is available\nand advice"
    assert Dehazer.from_pretrained().device.type == "cpu"
    with pytest.raises(DehazeError, match=r"'cuda' does not work \(no kernel image is available\)"):
        Dehazer.from_pretrained(device="cuda")


def test_forked_worker_falls_back_to_cpu(dehazer, fake_gpu, monkeypatch):
    default, named = Dehazer.from_pretrained(), Dehazer.from_pretrained(device="cuda")
    fake_gpu.failure = "Cannot re-initialize CUDA in forked subprocess"
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert np.array_equal(default.dehaze(load_hazy_image()), dehazer.dehaze(load_hazy_image()))
    with pytest.raises(DehazeError, match="forked subprocess"):
        named.dehaze(load_hazy_image())


def test_pickle_loads_without_its_device(fake_gpu, monkeypatch):
    pickled = pickle.dumps(Dehazer.from_pretrained(device="mps"))
    assert pickle.loads(pickled).device.type == "mps"
    monkeypatch.undo()
    assert (
        compute_psnr(
            pickle.loads(pickled).dehaze(load_hazy_image()), Dehazer.from_pretrained().dehaze(load_hazy_image())
        )
        > 60
    )
