"""Threading for CPU inference: torch is limited to one thread, and independent work is shared among our own.

OpenMP threads gain little on a network this small. They spin while waiting, which stalls every call on a busy machine,
and they deadlock a process that is forked after their first use.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController

MAX_THREAD_COUNT = 8  # more would only contend for the GIL

_OPENMP = ThreadpoolController().select(user_api="openmp")
# After `torch.set_num_threads`, the MKL in x86 builds of torch has its own count. This returns the previous value.
_set_mkl_threads = getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", lambda count: count)


def get_thread_count() -> int:
    """Return how many threads the caller allows. Call it outside `run_single_threaded`."""
    return min(torch.get_num_threads(), MAX_THREAD_COUNT)


@contextmanager
def run_single_threaded() -> Iterator[None]:
    """Within the block, run torch on this thread alone, in inference mode and without autocast."""
    torch.get_num_threads()  # a new thread's first use of torch would reset the limit
    previous_count = _set_mkl_threads(1)
    try:
        with _OPENMP.limit(limits=1), torch.inference_mode(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        _set_mkl_threads(previous_count)


def map_in_threads[ItemT, ResultT](
    function: Callable[[ItemT], ResultT], items: Sequence[ItemT], thread_count: int
) -> list[ResultT]:
    """Map `function` over `items` in this thread, which must be in `run_single_threaded`, and in further ones.

    Each thread takes the next item when it is free, so a descheduled thread delays no other.
    """
    worker_count = min(thread_count, len(items)) - 1
    if worker_count < 1:
        return [function(item) for item in items]
    queue, results = enumerate(items), dict[int, ResultT]()

    def drain_queue() -> None:
        for index, item in queue:
            results[index] = function(item)

    with ThreadPoolExecutor(worker_count) as executor:  # a persistent pool would not survive a fork
        futures = [executor.submit(run_single_threaded()(drain_queue)) for _ in range(worker_count)]
        drain_queue()
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]
