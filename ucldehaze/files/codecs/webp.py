"""WebP: written by Pillow, and decoded by OpenCV, since Pillow's decoder enforces its own size limit."""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import (
    CONTENT_CREDENTIALS,
    DecodedImage,
    MetadataBlock,
    check_trailing_data,
    decode_with_opencv,
    format_dropped_warning,
    validate_single_frame,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation

DEFAULT_QUALITY = 95
LOSSLESS_EFFORT = 25
HEADER_SIZE = 30
EXIF_FLAG, XMP_FLAG = 0x08, 0x04
DIMENSION_MASK = 0x3FFF
KNOWN_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ", b"C2PA")


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the pixels and collect every unknown chunk."""
    validate_size(_read_size(*next(_iterate_chunks(file.read(HEADER_SIZE)))), max_megapixels)
    file.seek(0)
    data = file.read()
    chunk_list = list(_iterate_chunks(data))
    validate_single_frame(sum(kind == b"ANMF" for kind, _ in chunk_list), "an animation")
    chunks = dict(chunk_list)
    image = DecodedImage(
        decode_with_opencv(data),
        "WebP",
        subsampling="4:2:0" if b"VP8 " in chunks else "4:4:4",
        icc=chunks.get(b"ICCP"),
        exif=chunks.get(b"EXIF"),
        xmp=chunks.get(b"XMP "),
        dpi=pillow.read_exif_resolution(chunks.get(b"EXIF")),
        blocks=tuple(
            MetadataBlock(f"{kind.decode('latin-1')} chunk", kind, body)
            for kind, body in chunk_list
            if kind not in KNOWN_CHUNKS
        ),
        warnings=format_dropped_warning([CONTENT_CREDENTIALS] * (b"C2PA" in chunks))
        + check_trailing_data(data[_read_file_size(data) :], b"RIFF"),
    )
    return normalize_orientation(image)


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode losslessly, unless the input was 4:2:0 or `quality` is given."""
    lossless = quality is None and image.subsampling != "4:2:0"  # lossy WebP is always 4:2:0
    options = {
        "lossless": lossless,
        "quality": LOSSLESS_EFFORT if lossless else quality or DEFAULT_QUALITY,
        "exact": True,
    }
    data = pillow.encode_image(
        pillow.convert_to_pil(image), "WEBP", image, exif=pillow.add_exif_resolution(image), **options
    )
    return _build_file(data[8:], ((kind, body) for _, kind, body in image.blocks))


def strip_encoded(data: bytes, image: DecodedImage) -> bytes:
    """Return `data` with only its pixels, profile and orientation, without re-encoding."""
    chunks = {
        kind: body for kind, body in _iterate_chunks(data) if kind in (b"VP8X", b"ICCP", b"ALPH", b"VP8 ", b"VP8L")
    }
    if header := chunks.get(b"VP8X"):
        exif = pillow.build_orientation_exif(image)
        chunks[b"VP8X"] = bytes([header[0] & ~(EXIF_FLAG | XMP_FLAG) | (EXIF_FLAG if exif else 0)]) + header[1:]
        chunks |= {b"EXIF": exif} if exif else {}
    return _build_file(b"WEBP", chunks.items())


def _build_file(content: bytes, chunks: Iterable[tuple[bytes, bytes]]) -> bytes:
    content += b"".join(struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2) for kind, body in chunks)
    return struct.pack("<4sI", b"RIFF", len(content)) + content


def _read_size(kind: bytes, body: bytes) -> tuple[int, int]:
    """Return the width and height from the first chunk."""
    if kind == b"VP8X":
        return 1 + int.from_bytes(body[4:7], "little"), 1 + int.from_bytes(body[7:10], "little")
    if kind == b"VP8L":
        bits = int.from_bytes(body[1:5], "little")
        return 1 + (bits & DIMENSION_MASK), 1 + (bits >> 14 & DIMENSION_MASK)
    width, height = struct.unpack_from("<HH", body, 6)
    return width & DIMENSION_MASK, height & DIMENSION_MASK


def _read_file_size(data: bytes) -> int:
    return 8 + int.from_bytes(data[4:8], "little")


def _iterate_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 12
    while start < _read_file_size(data):
        kind, length = struct.unpack_from("<4sI", data, start)
        yield kind, data[start + 8 : start + 8 + length]
        start += 8 + length + length % 2
