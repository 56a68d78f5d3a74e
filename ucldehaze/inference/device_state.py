"""A generator on one device in one process, with the lock and the CUDA graphs that belong to it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from ucldehaze.errors import DehazeError
from ucldehaze.inference.devices import Device, resolve_device
from ucldehaze.ops.cuda_graph import GraphedFunction

MAX_GRAPH_COUNT = 12  # each batch size needs two


class DeviceState[GeneratorT: nn.Module]:
    """Valid only in the process that created it, since a forked process cannot use its parent's GPU."""

    def __init__(self, cpu_generator: GeneratorT, requested_device: Device, *, use_graphs: bool = False) -> None:
        self._use_graphs = use_graphs
        self.process_id, self.device = os.getpid(), resolve_device(requested_device)
        self.generator = cpu_generator if self.device.type == "cpu" else deepcopy(cpu_generator).to(self.device)
        self._lock = threading.RLock()
        self._last_use = torch.cuda.Event() if use_graphs and self.device.type == "cuda" else None
        device = self.device
        self._get_graph = lru_cache(MAX_GRAPH_COUNT)(lambda function, shapes: GraphedFunction(function, device))

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Reserve an accelerator for the block. That bounds its memory, and MPS crashes under concurrent calls."""
        if self.device.type == "cpu":
            yield
            return
        # Float32 whatever the caller's autocast: the network is too small to gain from less, and skies would band.
        with self._lock, torch.autocast(self.device.type, enabled=False), self._order_streams():
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise DehazeError("the GPU is out of memory: free some of it, or use the device 'cpu'") from error

    def run_fixed_size[ResultT](self, function: Callable[..., ResultT], *arguments: Tensor) -> ResultT:
        """Call `function` within `acquire`. With `use_graphs`, the next call overwrites the result."""
        is_on_device = arguments[0].is_cuda and arguments[0].device.index == self._get_index()
        if not (self._use_graphs and is_on_device) or _is_capturing():
            return function(*arguments)
        graph: Any = self._get_graph(function, tuple(argument.shape for argument in arguments))
        return graph(*arguments)

    def _get_index(self) -> int | None:
        return next(self.generator.parameters()).device.index if self.device.type == "cuda" else None

    @contextmanager
    def _order_streams(self) -> Iterator[None]:
        """Make the caller's CUDA stream wait for the previous call, which may have used the graphs on another."""
        if not self._last_use or _is_capturing():
            yield
            return
        stream = torch.cuda.current_stream(self._get_index())
        stream.wait_event(self._last_use)
        try:
            yield
        finally:
            self._last_use.record(stream)


def _is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()
