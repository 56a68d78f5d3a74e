"""PNG, parsed by chunk. The pixels go through imagecodecs, which supports every bit depth and has no size limit."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import (
    CONTENT_CREDENTIALS,
    LINEAR,
    PALETTE_WARNING,
    DecodedImage,
    MetadataBlock,
    check_trailing_data,
    format_dropped_warning,
    parse_cicp_tags,
    validate_single_frame,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation
from ucldehaze.files.transfer import get_max_pixel_value

type Chunk = tuple[bytes, bytes]  # its type and its body

SIGNATURE = b"\x89PNG\r\n\x1a\n"
PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
COLOR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
LAYOUT_CHUNKS = (b"bKGD", b"sBIT")  # valid only for the original bit depth and color type
STALE_CHUNKS = (b"hIST", b"iDOT", b"dSIG", b"acTL", b"fcTL")  # they count, point at or sign the old pixels
HEADER_SIZE = 26
PALETTE = 3
SRGB = (45455, 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)  # gamma; x and y of white, red, green and blue
XMP_KEY, OLD_EXIF_KEY = b"XML:com.adobe.xmp\0", b"Raw profile type exif\0"
INCHES_PER_METER = 1 / 0.0254
COMPRESSION = 3  # on photos, the usual 6 takes three times as long to save a few per cent
MAX_DECOMPRESSED_SIZE = 1 << 27  # bytes of one profile or text


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the pixels and collect every ancillary chunk."""
    header = file.read(HEADER_SIZE)
    width, height, bit_depth, color_type = struct.unpack_from(">IIBB", header, 16)
    validate_size((width, height), max_megapixels)
    file.seek(0)
    data = file.read()
    chunks = list(_iterate_chunks(data))
    validate_single_frame(sum(kind == b"fcTL" for kind, _ in chunks), "an animation")
    pixels = np.atleast_3d(
        imagecodecs.png_decode(_join_chunks([chunk for chunk in chunks if chunk[0] in PIXEL_CHUNKS]))
    )
    first = dict(reversed(chunks))
    is_expanded = color_type == PALETTE or bit_depth in (2, 4) or b"tRNS" in first
    end = len(SIGNATURE) + sum(12 + len(body) for _, body in chunks)
    image = DecodedImage(
        pixels,
        "PNG",
        bit_depth=8 if color_type == PALETTE else bit_depth,
        warnings=(PALETTE_WARNING,) * (color_type == PALETTE) + check_trailing_data(data[end:], SIGNATURE),
    )
    for kind, body in chunks:
        if kind not in (*PIXEL_CHUNKS, *STALE_CHUNKS) and not (is_expanded and kind in LAYOUT_CHUNKS):
            image = _apply_chunk(image, kind, body)
    return normalize_orientation(_resolve_color_space(image))


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode losslessly, with the ancillary chunks before the pixel data."""
    chunks = [*image.color_tags.items(), *((kind, body) for _, kind, body in image.blocks)]
    if image.icc:
        chunks.insert(0, (b"iCCP", b"ICC profile\0\0" + zlib.compress(image.icc)))
    if image.dpi:
        chunks.append(
            (b"pHYs", struct.pack(">IIB", *(round(resolution * INCHES_PER_METER) for resolution in image.dpi), 1))
        )
    if image.exif:
        chunks.append((b"eXIf", image.exif))
    if image.xmp:
        chunks.append((b"iTXt", XMP_KEY + bytes(4) + image.xmp))
    if image.bit_depth == 1 and image.pixels.shape[2] == 1:  # imagecodecs writes no fewer than 8 bits
        pil_image = pillow.convert_to_pil(image).convert("1", dither=Image.Dither.NONE)
        pixel_data = pillow.encode_image(pil_image, "PNG", DecodedImage(image.pixels, "PNG"))
    else:
        pixel_data = bytes(imagecodecs.png_encode(np.ascontiguousarray(image.pixels), level=COMPRESSION))
    header, *pixel_chunks = _iterate_chunks(pixel_data)
    return _join_chunks([header, *chunks, *pixel_chunks])


def _apply_chunk(image: DecodedImage, kind: bytes, body: bytes) -> DecodedImage:
    if kind in COLOR_CHUNKS:
        return replace(image, color_tags=image.color_tags | {kind: body})
    if kind == b"iCCP":
        return replace(image, icc=_decompress(body.partition(b"\0")[2][1:]))
    if kind == b"eXIf":
        return replace(image, exif=body)
    if kind == b"pHYs" and body[8:] == b"\1":
        return replace(image, dpi=pillow.convert_to_dpi(np.frombuffer(body, ">u4", 2) / INCHES_PER_METER))
    if kind == b"caBX":
        return replace(image, warnings=image.warnings + format_dropped_warning([CONTENT_CREDENTIALS]))
    if kind in TEXT_CHUNKS and body.startswith(XMP_KEY):
        return replace(image, xmp=_decode_text(kind, body))
    if kind in TEXT_CHUNKS and body.startswith(OLD_EXIF_KEY):  # as ImageMagick writes it
        return replace(
            image, exif=image.exif or bytes.fromhex(b"".join(_decode_text(kind, body).split(b"\n")[3:]).decode())
        )
    if kind == b"sBIT" and image.bit_depth == 16 and get_max_pixel_value(image) < 1 << max(body[:3]) < 1 << 16:
        # The standard requires scaling such values to the full range, but cameras do not.
        white_level = (1 << max(body[:3])) - 1
        return replace(image, white_level=white_level, color_tags=image.color_tags | {kind: body})
    name = "text" if kind in TEXT_CHUNKS else f"{kind.decode('latin-1')} chunk"
    return replace(image, blocks=(*image.blocks, MetadataBlock(name, kind, body)))


def _resolve_color_space(image: DecodedImage) -> DecodedImage:
    """Apply the precedence of the color chunks: cICP, then iCCP, then sRGB, then gAMA and cHRM."""
    tags = image.color_tags
    if b"cICP" in tags:
        primaries, transfer = tags[b"cICP"][:2]
        is_non_srgb = bool(parse_cicp_tags(primaries, transfer))
        return replace(image, needs_color_tags=is_non_srgb, gamma=1.0 if transfer == LINEAR else None)
    if image.icc or b"sRGB" in tags:
        return image
    gamma = int.from_bytes(tags.get(b"gAMA", b"")) or SRGB[0]
    stated = (gamma, *(struct.unpack(">8I", tags[b"cHRM"]) if b"cHRM" in tags else SRGB[1:]))
    return replace(image, needs_color_tags=not np.allclose(stated, SRGB, atol=1000), gamma=100_000 / gamma)


def _decode_text(kind: bytes, body: bytes) -> bytes:
    content = body.partition(b"\0")[2]
    if kind == b"iTXt":
        text = content[2:].split(b"\0", 2)[2]  # after the language and the translated key
        return _decompress(text) if content[0] else text
    return _decompress(content[1:]) if kind == b"zTXt" else content


def _decompress(compressed: bytes) -> bytes:
    stream = zlib.decompressobj()
    decompressed = stream.decompress(compressed, MAX_DECOMPRESSED_SIZE)
    if stream.unconsumed_tail:
        raise ValueError(f"a profile or text is over {MAX_DECOMPRESSED_SIZE >> 20} MiB")
    return decompressed


def _iterate_chunks(data: bytes) -> Iterator[Chunk]:
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        body = data[start + 8 : start + 8 + length]
        if kind in PIXEL_CHUNKS and _compute_checksum(kind, body) != data[start + 8 + length : start + 12 + length]:
            raise ValueError(f"the checksum of its {kind.decode()} chunk is wrong")
        yield kind, body
        start += length + 12


def _join_chunks(chunks: list[Chunk]) -> bytes:
    parts = (
        part for kind, body in chunks for part in (len(body).to_bytes(4), kind, body, _compute_checksum(kind, body))
    )
    return b"".join([SIGNATURE, *parts])


def _compute_checksum(kind: bytes, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)
