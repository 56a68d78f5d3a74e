"""Helpers for the codecs that use Pillow.

They open files through each format's own class, because `Image.open` enforces a process-wide size limit.
"""

import io
import struct
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from ucldehaze.files.decoded_image import PALETTE_WARNING, DecodedImage, validate_single_frame, validate_size
from ucldehaze.ops.color_modes import expand_palette

INCH, CENTIMETER = 2, 3  # as EXIF and TIFF number their units


def validate_header(pil_image: Image.Image, max_megapixels: float) -> None:
    """Raise `DehazeError` if `pil_image` is too large or animated."""
    validate_size(pil_image.size, max_megapixels)
    validate_single_frame(getattr(pil_image, "n_frames", 1), "an animation")


def extract_pixels(pil_image: Image.Image) -> np.ndarray:
    """Return the (H, W, C) pixels, with any palette expanded."""
    return np.atleast_3d(np.asarray(pil_image.convert("L") if pil_image.mode == "1" else expand_palette(pil_image)))


def build_decoded_image(
    pil_image: Image.Image, format: str, pixels: np.ndarray | None = None, **fields: Any
) -> DecodedImage:
    """Combine the metadata of `pil_image` with `pixels` (default: its own). `fields` take precedence."""
    pixels, info = extract_pixels(pil_image) if pixels is None else pixels, pil_image.info
    metadata: dict[str, Any] = {
        "is_cmyk": pil_image.mode == "CMYK",
        "icc": info.get("icc_profile"),
        "exif": info.get("exif"),
        "xmp": info.get("xmp"),
        "dpi": convert_to_dpi(info.get("dpi", (0, 0))),
        "warnings": (PALETTE_WARNING,) if pil_image.mode in ("P", "PA") else (),
    }
    return DecodedImage(pixels, format, **metadata | fields)


def convert_to_pil(image: DecodedImage) -> Image.Image:
    """Return the pixels of `image` as a PIL image."""
    pixels = image.pixels[..., 0] if image.pixels.shape[2] == 1 else image.pixels
    return Image.fromarray(pixels, "CMYK" if image.is_cmyk else None)


def encode_image(pil_image: Image.Image, format: str, image: DecodedImage, **options: Any) -> bytes:
    """Encode `pil_image` with the metadata of `image`. `options` take precedence."""
    exif = image.exif and b"Exif\0\0" + image.exif
    metadata = {"icc_profile": image.icc, "exif": exif, "xmp": image.xmp, "dpi": image.dpi}
    encoded = io.BytesIO()
    pil_image.save(
        encoded, format, **{name: value for name, value in (metadata | options).items() if value is not None}
    )
    return encoded.getvalue()


def parse_exif(block: bytes | None) -> Image.Exif:
    """Parse `block`. A damaged block gives no tags, since it is no reason to refuse an image."""
    exif = Image.Exif()
    try:
        exif.load(block or b"")
    except SyntaxError, struct.error:
        return Image.Exif()
    return exif


def add_exif_resolution(image: DecodedImage) -> bytes | None:
    """Return the EXIF block with its prefix and the resolution, for formats that store that nowhere else."""
    if not image.dpi or read_exif_resolution(image.exif):
        return image.exif and b"Exif\0\0" + image.exif
    exif = parse_exif(image.exif)
    exif[Base.XResolution], exif[Base.YResolution], exif[Base.ResolutionUnit] = *image.dpi, INCH
    return exif.tobytes()


def build_orientation_exif(image: DecodedImage) -> bytes | None:
    """Return an EXIF block with only the orientation of the stored pixels, or None if that is 1."""
    exif = Image.Exif()
    exif[Base.Orientation] = image.stored_orientation
    return exif.tobytes().removeprefix(b"Exif\0\0") if image.stored_orientation != 1 else None


def read_exif_resolution(block: bytes | None) -> tuple[float, float] | None:
    """Return the DPI that the EXIF `block` states, if any."""
    exif = parse_exif(block)
    return convert_to_dpi([exif.get(Base.XResolution), exif.get(Base.YResolution)], exif.get(Base.ResolutionUnit, INCH))


def convert_to_dpi(resolution: Sequence[Any], unit: int = INCH) -> tuple[float, float] | None:
    """Convert an (x, y) `resolution` in `unit` to DPI, or return None if it is invalid."""
    scale = {INCH: 1.0, CENTIMETER: 2.54}.get(unit, 0)
    x_dpi, y_dpi = (scale * float(item) if isinstance(item, Real) else 0 for item in resolution)
    return (x_dpi, y_dpi) if 0 < x_dpi < 65536 and 0 < y_dpi < 65536 else None
