"""The length that a container states. FFmpeg treats a truncated file as one that has ended normally."""

from typing import BinaryIO

from ucldehaze.files.boxes import locate_boxes

MATROSKA_SIGNATURE = b"\x1a\x45\xdf\xa3"
MEDIA_BOXES = (b"moov", b"mdat", b"moof")
FIRST_BOXES = (b"ftyp", b"wide", b"free", b"skip", *MEDIA_BOXES)


def detect_truncation(file: BinaryIO) -> str | None:
    """Return a description of the truncation, if seekable `file` is shorter than its container states."""
    size = file.seek(0, 2)
    file.seek(0)
    header, stated_size = file.read(64), 0
    if header.startswith(b"RIFF"):
        stated_size = _read_riff_size(file)
    elif header.startswith(MATROSKA_SIGNATURE):
        stated_size = _read_matroska_size(header)
    elif header[4:8] in FIRST_BOXES:
        stated_size = max((box.end for box in locate_boxes(file) if box.type in MEDIA_BOXES), default=0)
    return f"truncated: it has {size} bytes of {stated_size}" if size < stated_size else None


def _read_riff_size(file: BinaryIO) -> int:
    """A long AVI has several RIFF chunks. One that was written to a pipe states no size."""
    end = file.seek(0)
    while (header := file.read(8)).startswith(b"RIFF") and 0 < (
        size := int.from_bytes(header[4:], "little")
    ) < 0xFFFFFFFF:
        end += 8 + size
        file.seek(end + end % 2)
    return end


def _read_matroska_size(header: bytes) -> int:
    """The file is a short header element and one segment, whose size a live recording leaves unknown."""
    end = 0
    for _ in range(2):
        first_byte = header[end + 4 : end + 5]
        width = 9 - int.from_bytes(first_byte).bit_length()
        unknown_size = (1 << 7 * width) - 1
        size = int.from_bytes(header[end + 4 : end + 4 + width]) & unknown_size
        if not first_byte or size == unknown_size:
            return 0
        end += 4 + width + size
    return end
