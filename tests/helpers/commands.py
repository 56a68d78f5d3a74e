import os
import subprocess
import sys
from pathlib import Path

import pytest


def list_files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def format_summary(dehazed, skipped=0, failed=0, ignored=0, earlier=0):
    counts = {"hidden, or not a supported image or video": ignored, "earlier outputs": earlier}
    others = "".join(f"{count} skipped ({reason}), " for reason, count in counts.items() if count)
    return f"{dehazed} dehazed, {skipped} skipped (already there), {others}{failed} failed"


posix_only = pytest.mark.skipif(os.name == "nt", reason="it needs links, modes, signals or names that Windows lacks")


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=False, **options)


def run_script(script, **options):
    """Return "completed" if `script` runs to its end without a warning, and otherwise its output."""
    process = run_python("-c", f"{script}\nprint('completed')", text=True, **options)
    return f"{process.stdout}{process.stderr}{process.returncode or ''}".strip()
