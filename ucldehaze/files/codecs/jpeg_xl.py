"""JPEG XL through imagecodecs. EXIF and XMP are boxes of its container."""

import io
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from ucldehaze.errors import DehazeError
from ucldehaze.files.boxes import Box, join_boxes, locate_boxes
from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import DecodedImage, validate_single_frame, validate_size
from ucldehaze.files.metadata import normalize_orientation
from ucldehaze.ops.dtypes import get_max_value, quantize_to_dtype

DEFAULT_QUALITY, EFFORT = 95, 3
MAX_METADATA_SIZE = 1 << 26  # after decompression
SRGB = (imagecodecs.JPEGXL.PRIMARIES.SRGB, imagecodecs.JPEGXL.TRANSFER_FUNCTION.SRGB)


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the first frame's color and alpha."""
    data = file.read()
    info: dict[str, Any] = imagecodecs.jpegxl_info(data, keeporientation=True)
    validate_single_frame(info["frames"], "an animation")
    validate_size(info["shape"][1::-1], max_megapixels)
    if info["extrachannels"] not in ((), (imagecodecs.JPEGXL.CHANNEL.ALPHA,)):
        raise DehazeError("a JPEG XL with channels other than color and alpha is not supported: convert it to a TIFF")
    pixels = np.atleast_3d(imagecodecs.jpegxl_decode(data, keeporientation=True))
    if pixels.dtype.kind != "f" and info["bitspersample"] < 8 * pixels.itemsize:
        pixels = quantize_to_dtype(
            pixels * np.float32(get_max_value(pixels.dtype) / (2 ** info["bitspersample"] - 1)), pixels.dtype
        )
    boxes = _read_metadata_boxes(io.BytesIO(data)) if info["usecontainer"] else {}
    exif = (body := boxes.get(b"Exif")) and body[4 + int.from_bytes(body[:4]) :]
    image = DecodedImage(
        pixels,
        "JPEG XL",
        bit_depth=8 * pixels.itemsize,
        subsampling="4:2:0" if info["xyb"] or b"jbrd" in boxes else "4:4:4",  # stands for lossy, as in WebP
        icc=None if (info["primaries"], info["transfer"]) == SRGB else info["iccprofile"],
        exif=exif,
        xmp=boxes.get(b"xml "),
        dpi=pillow.read_exif_resolution(exif),
    )
    return normalize_orientation(image, info["orientation"])


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode losslessly, unless the input was lossy or `quality` is given."""
    is_lossless = quality is None and image.subsampling == "4:4:4" and image.format != "JPEG"
    pixels = np.ascontiguousarray(image.pixels, np.float32 if image.pixels.dtype == np.float64 else None)
    settings: dict[str, Any] = (
        {"lossless": True} if is_lossless else {"level": quality or DEFAULT_QUALITY, "extradistance": 0}
    )
    # Without a profile, the encoder would mark floats as linear.
    settings |= {"iccprofile": image.icc} if image.icc else {"transfer": SRGB[1]}
    data: Any = imagecodecs.jpegxl_encode(
        pixels[..., 0] if pixels.shape[2] == 1 else pixels,
        effort=EFFORT,
        photometric="gray" if image.color_count == 1 else "rgb",
        hasalpha=image.has_alpha,
        planar=False,
        usecontainer=True,
        **settings,
    )
    exif = pillow.add_exif_resolution(image)
    boxes = {b"Exif": exif and bytes(4) + exif.removeprefix(b"Exif\0\0"), b"xml ": image.xmp}
    last = list(locate_boxes(io.BytesIO(data)))[-1]  # its size may be 0, "to the end", so nothing can follow it
    start = data.rindex(last.type, 0, last.start) - 4
    return b"".join([data[:start], join_boxes(Box(name, body) for name, body in boxes.items() if body), data[start:]])


def _read_metadata_boxes(file: BinaryIO) -> dict[bytes, bytes]:
    boxes = {}
    for location in list(locate_boxes(file)):
        if location.type in (b"Exif", b"xml ", b"brob", b"jbrd"):
            box_type, body = location.read(file)
            if box_type == b"brob":
                box_type, body = body[:4], bytes(imagecodecs.brotli_decode(body[4:], out=MAX_METADATA_SIZE))
            boxes[box_type] = body
    return boxes
