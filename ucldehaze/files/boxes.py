"""The box structure of ISO base media files: MP4, QuickTime, HEIC, AVIF and JPEG XL."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

MAX_BOX_SIZE = 1 << 28  # of a box that is read into memory


class Box(NamedTuple):
    """A box in memory."""

    type: bytes
    body: bytes

    def __bytes__(self) -> bytes:
        return struct.pack(">I4s", 8 + len(self.body), self.type) + self.body


class BoxLocation(NamedTuple):
    """A top-level box in a file, by the offsets of its body."""

    type: bytes
    start: int
    end: int

    def read(self, file: BinaryIO) -> Box:
        """Read the box from `file`."""
        file.seek(self.start)
        return Box(self.type, file.read(min(self.end - self.start, MAX_BOX_SIZE)))


def locate_boxes(file: BinaryIO) -> Iterator[BoxLocation]:
    """Yield the top-level boxes of `file`. The last one's stated end may lie beyond the file's."""
    start, file_size = 0, file.seek(0, 2)
    while start + 8 <= file_size:
        file.seek(start)
        size, box_type = struct.unpack(">I4s", file.read(8))
        size = int.from_bytes(file.read(8)) if size == 1 else size or file_size - start
        if size < 8:
            return
        yield BoxLocation(box_type, file.tell(), start + size)
        start += size


def parse_boxes(data: bytes) -> list[Box]:
    """Split `data` into consecutive boxes."""
    boxes, start = [], 0
    while (size := int.from_bytes(data[start : start + 4])) >= 8:
        boxes.append(Box(data[start + 4 : start + 8], data[start + 8 : start + size]))
        start += size
    return boxes


def join_boxes(boxes: Iterable[Box]) -> bytes:
    """Serialize `boxes`."""
    return b"".join(map(bytes, boxes))


def find_descendant(data: bytes, *path: bytes) -> bytes:
    """Return the body of the box at `path` within `data`, or no bytes if there is none."""
    for box_type in path:
        data = next((box.body for box in parse_boxes(data) if box.type == box_type), b"")
    return data
