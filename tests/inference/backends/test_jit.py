import os
from pathlib import Path

import pytest
from helpers.commands import run_script

KERNEL_SOURCE = """
from constants import FACTOR
from ucldehaze.inference.backends.jit import jit_compile

@jit_compile
def multiply(value):
    return FACTOR * value
"""


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Return a function that calls a cached kernel in a new process, and returns its result and the cache hit count."""
    monkeypatch.chdir(tmp_path)
    Path("constants.py").write_text("FACTOR = 2")
    Path("kernel.py").write_text(KERNEL_SOURCE)

    def call(setup=""):
        script = f"{setup}\nfrom kernel import multiply\nprint(multiply(3), len(multiply.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"}
        return run_script(script, env=environment).removesuffix("\ncompleted")

    return call


def test_changed_constant_in_other_module_invalidates_cache(call_kernel):
    assert [call_kernel(), call_kernel()] == ["6 0", "6 1"]
    Path("constants.py").write_text("FACTOR = 5")
    assert call_kernel() == "15 0"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_corrupt_cache_is_rebuilt(call_kernel, pattern):
    call_kernel()
    (path,) = Path("cache").rglob(pattern)
    path.write_bytes(b"")
    assert [call_kernel(), call_kernel()] == ["6 0", "6 1"]


def test_full_disk_does_not_fail_call(call_kernel):
    assert call_kernel("import os; os.replace = lambda *_: os.write(-1, b'')") == "6 0"


def test_read_only_cache_is_used(call_kernel):
    call_kernel()
    assert call_kernel("import os, tempfile; tempfile.TemporaryFile = lambda **_: os.write(-1, b'')") == "6 1"
