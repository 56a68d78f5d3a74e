"""Replay of a fixed-shape function as a CUDA graph, which replaces thousands of kernel launches by one."""

from collections.abc import Callable

import torch
from torch import Tensor

WARMUP_CALL_COUNT = 2  # lets libraries and optimizers allocate their state before the capture


class GraphedFunction[ResultT]:
    """Calls `function` eagerly at first, then captures it and replays the graph. Each call runs it exactly once.

    `function` must not synchronize with the host, and its arguments must keep their shapes. The tensors that a replay
    returns are overwritten by the next call.
    """

    def __init__(self, function: Callable[..., ResultT], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._call_count = 0
        self._inputs: list[Tensor] = []
        self._result: ResultT

    def __call__(self, *arguments: Tensor) -> ResultT:
        """Copy `arguments`, from any device, into the graph's inputs and run it."""
        self._inputs = self._inputs or [torch.empty_like(argument, device=self._device) for argument in arguments]
        for graph_input, argument in zip(self._inputs, arguments, strict=True):
            graph_input.copy_(argument, non_blocking=True)
        with torch.cuda.device(self._device):
            if self._call_count < WARMUP_CALL_COUNT:
                self._run_eagerly()
            else:
                if self._call_count == WARMUP_CALL_COUNT:
                    with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                        self._result = self._function(*self._inputs)
                self._graph.replay()
        self._call_count += 1
        return self._result

    def _run_eagerly(self) -> None:
        """Run on the capture stream, because cuBLAS keeps a workspace per stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._result = self._function(*self._inputs)
        self._stream.synchronize()
