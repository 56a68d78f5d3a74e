"""AVIF. Pillow handles the header and 8-bit encoding, imagecodecs decoding, and OpenCV high bit depths."""

import re
import struct
from typing import BinaryIO

import cv2
import imagecodecs
import numpy as np
from PIL import AvifImagePlugin

from ucldehaze.errors import DehazeError
from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import (
    LINEAR,
    DecodedImage,
    expand_to_16_bits,
    parse_cicp_tags,
    swap_red_and_blue,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation

DEFAULT_QUALITY = 90
MAX_HEADER_SIZE = 1 << 20
SIZE_BOX, CODEC_BOX, COLOR_BOX = rb"\0\0\0\x14ispe\0{4}(.{8})", rb"av1C\x81.(.)", rb"colrnclx(....)"


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode 8, 10 or 12 bits, scaled to the full range of uint8 or uint16."""
    header = file.read(MAX_HEADER_SIZE).partition(b"mdat")[0]
    for size in re.findall(SIZE_BOX, header, re.DOTALL):
        validate_size(struct.unpack(">II", size), max_megapixels)
    file.seek(0)
    pil_image = AvifImagePlugin.AvifImageFile(file)
    pillow.validate_header(pil_image, max_megapixels)
    (flags,), *_ = re.findall(CODEC_BOX, header, re.DOTALL)
    tags = re.search(COLOR_BOX, header, re.DOTALL)
    bit_depth = 12 if flags & 0x20 else 10 if flags & 0x40 else 8
    file.seek(0)
    pixels = np.atleast_3d(imagecodecs.avif_decode(file.read()))
    if bit_depth > 8:
        pixels = expand_to_16_bits(pixels, bit_depth)
    color_tags = parse_cicp_tags(*struct.unpack(">HH", tags[1])) if tags else {}
    image = pillow.build_decoded_image(
        pil_image,
        "AVIF",
        pixels,
        bit_depth=bit_depth,
        subsampling={0x0C: "4:2:0", 0x08: "4:2:2"}.get(flags & 0x0C, "4:4:4"),
        dpi=pillow.read_exif_resolution(pil_image.info.get("exif")),
        gamma=1.0 if color_tags.get("transfer_characteristics") == LINEAR else None,
        color_tags=color_tags,
        needs_color_tags=bool(color_tags),
    )
    return normalize_orientation(image)


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode with the bit depth and the chroma subsampling of `image`."""
    exif = pillow.add_exif_resolution(image)
    if image.pixels.dtype == np.uint8:
        subsampling = "4:0:0" if image.color_count == 1 else image.subsampling
        # The encoder treats alpha as it does color, and only its top quality leaves alpha exact.
        quality = quality or (100 if image.has_alpha else DEFAULT_QUALITY)
        data = pillow.encode_image(
            pillow.convert_to_pil(image), "AVIF", image, exif=exif, quality=quality, subsampling=subsampling, speed=8
        )
    else:
        data = _write_high_bit_depth(
            image, quality or (DEFAULT_QUALITY if image.subsampling == "4:2:0" and not image.has_alpha else 100), exif
        )
    if image.color_tags:  # neither encoder takes them
        tags = b"colrnclx" + struct.pack(">HH", *image.color_tags.values())
        data = re.sub(COLOR_BOX, lambda _: tags, data, count=1, flags=re.DOTALL)
    return data


def _write_high_bit_depth(image: DecodedImage, quality: int, exif: bytes | None) -> bytes:
    """OpenCV subsamples chroma at every quality below 100."""
    bit_depth = 10 if image.bit_depth == 10 else 12
    pixels = image.pixels[..., [0, 0, 0, 1]] if image.pixels.shape[2] == 2 else image.pixels
    blocks = {
        cv2.IMAGE_METADATA_EXIF: exif and exif[6:],
        cv2.IMAGE_METADATA_XMP: image.xmp,
        cv2.IMAGE_METADATA_ICCP: image.icc,
    }
    present = {kind: np.frombuffer(block, np.uint8) for kind, block in blocks.items() if block}
    settings = [cv2.IMWRITE_AVIF_DEPTH, bit_depth, cv2.IMWRITE_AVIF_QUALITY, quality]
    values = swap_red_and_blue(pixels >> (16 - bit_depth))
    succeeded, data = cv2.imencodeWithMetadata(".avif", values, list(present), list(present.values()), settings)
    if not succeeded:
        raise DehazeError("this image cannot be encoded as AVIF: write a PNG or a TIFF")
    return data.tobytes()
