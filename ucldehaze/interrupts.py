"""Deferred handling of Ctrl-C, for work that must end in a consistent state."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def defer_interrupts(*, enabled: bool = True) -> Iterator[threading.Event]:
    """Make SIGINT and SIGTERM set the yielded event instead of interrupting the block. Only the main thread can."""
    interrupted = threading.Event()
    signals = (
        (signal.SIGINT, signal.SIGTERM) if enabled and threading.current_thread() is threading.main_thread() else ()
    )
    previous_handlers: dict[int, Any] = {
        number: signal.signal(number, lambda *_: interrupted.set()) for number in signals
    }
    try:
        yield interrupted
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
