"""The processes of a run: one, or several under `torchrun`, which decide together when to stop."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import torch
from torch import distributed

from ucldehaze.inference.devices import Device, resolve_device


class DistributedContext(NamedTuple):
    """This process's device and its position among the run's processes."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    def all_reduce_any(self, *flags: bool) -> list[bool]:
        """Return for each of `flags` whether it is set in any process."""
        if self.world_size == 1:
            return list(flags)
        counts = torch.tensor(flags, dtype=torch.int32, device=self.device)
        distributed.all_reduce(counts)
        return counts.bool().tolist()


@contextmanager
def init_distributed(requested_device: Device) -> Iterator[DistributedContext]:
    """Join the process group for the duration of the block, if `torchrun` started this process."""
    device = resolve_device(requested_device)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = resolve_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def init_worker(worker_index: int) -> None:
    """Set up a data loader worker. It ignores Ctrl-C, because the run needs it until the checkpoint is saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(0)
