"""A job, which maps one input to one output, and its result."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from ucldehaze.atomic import atomic_path
from ucldehaze.errors import DehazeError
from ucldehaze.options import Correction

if TYPE_CHECKING:
    from ucldehaze.inference.haze import Haze
    from ucldehaze.inference.runner import Runner

STDIO_PATH = Path("-")  # stdin as a source, stdout as a destination
# Called only after an input has been read, so that a bad file is refused without waiting for torch.
type RunnerLoader = Callable[[], Runner[Any]]


class Url(NamedTuple):
    """The address of a network video. It prints without credentials."""

    address: str

    def __repr__(self) -> str:
        # Cameras also take the password as a query or path parameter.
        return re.sub(r"(?<=://).*@|\?.*|(?i:[&/_;]?(?:password|pwd|pass)=).*", "", self.address)


class Job(NamedTuple):
    """The source and the destination. Each is a path, STDIO_PATH or a file object, and the source may be a `Url`."""

    source: Any
    destination: Any
    keeps_format: bool  # false if the user named the destination, whose suffix then selects the format
    is_done: bool = False  # its output exists; a series still takes it into account

    @property
    def name(self) -> str:
        """The source, for messages."""
        return _describe(self.source, "stdin", "the input")

    @property
    def output_name(self) -> str:
        """The destination, for messages."""
        return _describe(self.destination, "stdout", "the output")

    @property
    def source_path(self) -> Path | None:
        """The source, if it is a file on disk."""
        return self.source if isinstance(self.source, Path) and self.source != STDIO_PATH else None

    @property
    def destination_path(self) -> Path | None:
        """The destination, if it is a file on disk."""
        return self.destination if isinstance(self.destination, Path) and self.destination != STDIO_PATH else None


class Effect(IntEnum):
    """How much a job changed its input, in increasing order."""

    NONE = auto()
    WEAK = auto()  # the score held back more than half of the correction
    FULL = auto()

    @classmethod
    def classify(cls, haze: Haze | None, correction: Correction) -> Effect:
        """Return the effect of applying `haze`. Without an estimate, or at strength 0, there is nothing to report."""
        if not haze or correction.is_identity:
            return cls.FULL
        if not haze.has_effect(correction.strength):
            return cls.NONE
        return cls.WEAK if haze.is_attenuated(correction.strength) else cls.FULL


class JobResult(NamedTuple):
    """The outcome of a job."""

    job: Job
    effect: Effect = Effect.FULL
    warnings: tuple[str, ...] = ()
    is_reencoded: bool = True
    failure: str | None = None


@contextmanager
def open_output(job: Job, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a seekable file. The destination gets its whole content if the block succeeds, and otherwise nothing."""
    if path := job.destination_path:
        with atomic_path(path, job.source_path) as temporary_path:
            with temporary_path.open("rb+") as file:
                yield file
            validate_replaceable(path, overwrite=overwrite)  # it may have appeared since the plan
    else:
        yield (buffer := io.BytesIO())
        target = sys.stdout.buffer if job.destination == STDIO_PATH else job.destination
        target.write(buffer.getbuffer())
        if job.destination == STDIO_PATH:
            target.flush()


def validate_replaceable(destination: Path, *, overwrite: bool) -> None:
    """Raise `DehazeError` if `destination` exists, unless it is a regular file and `overwrite` is set."""
    if destination.exists() and not destination.is_file():
        raise DehazeError(f"{destination} is not a regular file: name another output")
    if os.path.lexists(destination) and not overwrite:
        raise DehazeError(f"{destination} exists: pass overwrite=True to replace it")


def _describe(location: Any, stdio_name: str, default_name: str) -> str:
    return stdio_name if location == STDIO_PATH else str(location) if isinstance(location, Path | Url) else default_name
