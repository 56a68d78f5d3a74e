"""Photoshop's block of image resources, which JPEG and TIFF both carry."""

import struct
from collections.abc import Iterator

IPTC = 0x0404
THUMBNAILS = (0x0409, 0x040C)


def remove_resources(block: bytes, *codes: int) -> bytes:
    """Return `block` without the resources that have `codes`."""
    return b"".join(raw_bytes for code, _, raw_bytes in _iterate_resources(block) if code not in codes)


def extract_iptc(block: bytes) -> bytes | None:
    """Return the IPTC resource of `block`, if any."""
    return next((body for code, body, _ in _iterate_resources(block) if code == IPTC), None)


def wrap_iptc(iptc: bytes) -> bytes:
    """Return `iptc` as a resource."""
    return struct.pack(">4sHHI", b"8BIM", IPTC, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)


def _iterate_resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each resource's code, body and complete bytes."""
    start = 0
    while start + 12 <= len(block):
        size_offset = start + 6 + (block[start + 6] + 2) // 2 * 2  # after its name, which is padded to an even length
        size = int.from_bytes(block[size_offset : size_offset + 4])
        end = size_offset + 4 + size
        yield (
            int.from_bytes(block[start + 4 : start + 6]),
            block[size_offset + 4 : end],
            block[start:end] + bytes(size % 2),
        )
        start = end + size % 2
