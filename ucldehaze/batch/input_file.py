"""A job's input, which may be a path, a pipe, a file object or a URL, and the mask that belongs to it."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ucldehaze.batch.job import STDIO_PATH, Job, Url
from ucldehaze.errors import DehazeError
from ucldehaze.files.conversion import read_mask
from ucldehaze.files.formats import CONTAINERS, HEADER_SIZE, detect_format, is_video, is_video_header
from ucldehaze.options import FileOptions

MAX_RECORDED_SIZE = 1 << 24  # the first bytes of a pipe, which hold its container's metadata


class InputFile:
    """Opens the source of `job`. The header of a pipe is read at once, since it distinguishes image and video."""

    def __init__(self, job: Job, options: FileOptions) -> None:
        self.job, self.options = job, options
        self._file: Any = None
        self._header = b""
        if not (job.source_path or isinstance(job.source, Url)):
            self._file = sys.stdin.buffer if job.source == STDIO_PATH else job.source
            if job.source != STDIO_PATH and not (getattr(self._file, "seekable", bool)() and self._file.tell() == 0):
                self._file = io.BytesIO(self._file.read())
            self._header = self._file.read(HEADER_SIZE)
        self._unread_header, self._recorded = self._header, bytearray()

    @property
    def is_live(self) -> bool:
        """Whether the input arrives in real time and cannot be read twice."""
        return self.job.source == STDIO_PATH or isinstance(self.job.source, Url)

    @property
    def is_video(self) -> bool:
        """Whether the input is a video: by its content, or for an unknown pipe by the destination."""
        if self.job.source_path:
            return is_video(self.job.source_path)
        if isinstance(self.job.source, Url) or is_video_header(self._header):
            return True
        if self.job.destination_path:
            return self.job.destination_path.suffix.lower() in CONTAINERS
        return self.is_live and bool(self._header) and not detect_format(self._header) and self._header[:4] != b"GIF8"

    @contextmanager
    def open_seekable(self) -> Iterator[BinaryIO]:
        """Yield the content from its start. Of a live video, that is only the beginning of what has been read."""
        if self.job.source_path:
            with self.job.source_path.open("rb") as file:
                yield file
        elif self.is_live and self.is_video:
            yield io.BytesIO(self._recorded)
        else:
            if self.is_live and not isinstance(self._file, io.BytesIO):
                self._file = io.BytesIO(self._header + self._file.read())
            position = self._file.tell()  # a demuxer may be reading the same object
            self._file.seek(0)
            yield self._file
            self._file.seek(position)

    def get_demuxer_input(self) -> Any:
        """Return what `open_video` takes."""
        if isinstance(self.job.source, Url):
            return self.job.source.address
        if self.job.source_path or self.is_live:
            return self.job.source_path or self
        self._file.seek(0)
        return self._file

    def read(self, size: int) -> bytes:
        """Return the next bytes of stdin, as soon as any are available."""
        data, self._unread_header = self._unread_header[:size], self._unread_header[size:]
        data = data or self._file.read1(size)
        self._recorded += data[: MAX_RECORDED_SIZE - len(self._recorded)]
        return data

    def read_user_mask(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the mask of `options`, if any, which must have the (height, width) `shape`."""
        if self.options.mask is None:
            return None
        path = Path(self.options.mask)
        mask = _read_cached_mask(path.absolute(), path.stat().st_mtime_ns, self.options.max_megapixels)
        if mask.shape != shape:
            sizes = [f"{width}x{height}" for height, width in (mask.shape, shape)]
            raise DehazeError(f"the mask {path} is {sizes[0]}, but the image is {sizes[1]}: resize it")
        return mask


@lru_cache(maxsize=1)
def _read_cached_mask(path: Path, modification_time: int, max_megapixels: float) -> np.ndarray:
    return read_mask(path, max_megapixels)
