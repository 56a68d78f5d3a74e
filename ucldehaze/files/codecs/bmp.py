"""BMP: read by Pillow, and written by OpenCV, whose header declares alpha."""

import struct
from typing import BinaryIO

import cv2
from PIL import BmpImagePlugin

from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import DecodedImage, check_trailing_data, swap_red_and_blue

RESOLUTION_OFFSET = 38  # of the pixels per meter, in the header


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode any bit depth. A palette is expanded."""
    pil_image = BmpImagePlugin.BmpImageFile(file)
    pillow.validate_header(pil_image, max_megapixels)
    image = pillow.build_decoded_image(pil_image, "BMP", bit_depth=1 if pil_image.mode == "1" else 8)
    file.seek(0)
    header = file.read(6)
    file.seek(
        max(int.from_bytes(header[2:], "little"), len(header))
    )  # its stated length, which some writers leave at 0
    check_trailing_data(file.read(len(header)), header[:4].rstrip(b"\0"))
    return image


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode 8-bit grayscale, RGB or RGBA."""
    pixels = image.pixels[..., [0, 0, 0, 1]] if image.pixels.shape[2] == 2 else image.pixels
    data = bytearray(cv2.imencode(".bmp", swap_red_and_blue(pixels))[1])
    struct.pack_into(
        "<ii", data, RESOLUTION_OFFSET, *(round(resolution / 0.0254) for resolution in image.dpi or (0, 0))
    )
    return bytes(data)
