"""Camera raw files, developed through rawpy (the `raw` extra) with the camera's white balance."""

import io
from contextlib import suppress
from typing import BinaryIO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from ucldehaze.errors import DehazeError, require_extra
from ucldehaze.files.codecs import tiff_tags
from ucldehaze.files.decoded_image import DecodedImage, validate_size
from ucldehaze.files.metadata import normalize_orientation
from ucldehaze.files.transfer import SRGB_EXPONENT, SRGB_SLOPE

with require_extra("raw"):
    import rawpy

EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's flip code
CLIPPED_FRACTION = 1e-4  # of the pixels, by the automatic exposure. LibRaw's 1% would clip a hazy sky


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Develop to 16-bit sRGB. The format is reported as TIFF, in which the result is written by default."""
    data = file.read()
    try:
        with rawpy.RawPy() as raw:
            raw.open_buffer(io.BytesIO(data))
            validate_size((raw.sizes.width, raw.sizes.height), max_megapixels)
            orientation = EXIF_ORIENTATIONS[raw.sizes.flip]
            exif = _read_exif(data, raw)
            pixels = raw.postprocess(
                use_camera_wb=True,
                output_bps=16,
                user_flip=0,
                gamma=(SRGB_EXPONENT, SRGB_SLOPE),
                auto_bright_thr=CLIPPED_FRACTION,
            )
    except rawpy.LibRawError as error:
        raise DehazeError(
            f"this raw file is broken, or its camera is not supported ({type(error).__name__})"
        ) from error
    pixels = np.atleast_3d(pixels)
    icc = imagecodecs.cms_profile("srgb") if pixels.shape[2] == 3 else None
    warnings = () if exif else ("its EXIF cannot be read",)
    image = DecodedImage(pixels, "TIFF", bit_depth=16, white_level=65535, icc=icc, exif=exif, warnings=warnings)
    return normalize_orientation(image, orientation)


def _read_exif(data: bytes, raw: rawpy.RawPy) -> bytes | None:
    """Read it from the TIFF structure that most raw formats have, or else from the embedded JPEG preview."""
    with suppress(ValueError, SyntaxError, OSError):
        # Olympus and Panasonic differ from TIFF only in the magic number.
        file = io.BytesIO(b"II*\0" + data[4:] if data[:2] == b"II" else data)
        with tifffile.TiffFile(file) as tiff:
            if exif := tiff_tags.read_exif(tiff.pages.first, file):
                return exif
    with suppress(rawpy.LibRawError, OSError):
        if (preview := raw.extract_thumb()).format == rawpy.ThumbFormat.JPEG:
            return Image.open(io.BytesIO(preview.data)).info.get("exif")
    return None
