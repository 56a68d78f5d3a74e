"""Numba compilation with a cache that never fails a call and never returns stale code."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching

FAST_MATH = {"nnan", "ninf", "nsz", "contract"}  # the other flags would tint gray pixels and vary between CPUs
VECTOR_FLOATS = 16  # the widest vector, and one cache line


def jit_compile[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile `function` at its first call, to run without the GIL, and cache the code for later processes."""
    dispatcher: Any = numba.njit(function, nogil=True, fastmath=FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # there is no usable cache directory
        dispatcher._cache = _FaultTolerantCache(function)
    return dispatcher


def jit_inline[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile `function` as part of each compiled caller, since a loop that contains a call is not vectorized."""
    dispatcher: Any = numba.njit(function, forceinline=True, fastmath=FAST_MATH, error_model="numpy")
    return dispatcher


@jit_inline
def allocate_aligned(count: int) -> np.ndarray:
    """Return `count` float32 zeros that start on a cache line. A vector that straddles two loads slowly."""
    buffer = np.zeros(count + VECTOR_FLOATS, np.float32)
    start = -np.int64(buffer.ctypes.data // buffer.itemsize) % VECTOR_FLOATS
    return buffer[start : start + count]


class _ReadOnlyLocator:
    """Accepts an existing cache directory that is not writable, as in a read-only container image."""

    get_cache_path: Callable[[], str]

    def ensure_cache_path(self) -> None:
        next(Path(self.get_cache_path()).iterdir(), None)


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes: list[Any] = [  # noqa: RUF012
        *caching.CacheImpl._locator_classes,
        type("ReadOnlyUserProvidedLocator", (_ReadOnlyLocator, caching.UserProvidedCacheLocator), {}),
        type("ReadOnlyInTreeLocator", (_ReadOnlyLocator, caching.InTreeCacheLocator), {}),
    ]


class _FaultTolerantCache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # a corrupt file can raise any type while it is deserialized
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):  # the disk is full or read-only, or the index is corrupt
            super().save_overload(signature, compile_result)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Add the module's constants: numba tracks only the function's own file, and some are imported."""
        constants = [(name, value) for name, value in self._py_func.__globals__.items() if name.isupper()]
        return *super()._index_key(signature, codegen), repr(constants)
