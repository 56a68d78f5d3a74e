"""Errors that users can act on.

Messages name Python parameters as `name=value`. The commands rewrite those as their flags.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class DehazeError(ValueError):
    """Invalid input, an invalid setting or a missing dependency. The message is one line: the cause and a hint."""


class MissingExtraError(DehazeError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into a `MissingExtraError` that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"{error.name} is not installed: pip install 'ucldehaze[{extra}]'") from None


@contextmanager
def prefix_errors(name: object) -> Iterator[None]:
    """Prefix the message of a `DehazeError` from the block with `name`."""
    try:
        yield
    except DehazeError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__


def format_error(error: BaseException) -> str:
    """Return `error` as one line, without the errno."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)
