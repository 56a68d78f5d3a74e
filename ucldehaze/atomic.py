"""Atomic writes, which either complete or leave the previous file unchanged."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_SUFFIX = ".partial"


@contextmanager
def atomic_path(destination: Path, permissions_source: Path | None = None) -> Iterator[Path]:
    """Yield a hidden temporary path that is renamed to `destination` if the block succeeds.

    The file is readable only by those who can read `permissions_source`.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = destination.with_name(f".ucldehaze-{secrets.token_hex(6)}{TEMPORARY_SUFFIX}")
    try:
        _create_empty_file(temporary_path, permissions_source)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(destination)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(destination: Path, content: bytes, permissions_source: Path | None = None) -> None:
    """Write `content` through `atomic_path`."""
    with atomic_path(destination, permissions_source) as path:
        path.write_bytes(content)


def _create_empty_file(path: Path, permissions_source: Path | None) -> None:
    path.touch(exist_ok=False)
    if permissions_source:
        status, source_status = path.stat(), permissions_source.stat()
        allowed_mode = source_status.st_mode | 0o600
        if status.st_gid != source_status.st_gid:  # for the source, the new file's group counts as "others"
            allowed_mode &= ~0o070 | allowed_mode << 3
        if status.st_mode & ~allowed_mode & 0o777:
            path.unlink()  # not chmod: a process that has already opened it must not see the content
            path.touch(status.st_mode & allowed_mode & 0o777, exist_ok=False)
