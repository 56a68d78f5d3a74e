"""A decoded image with all the metadata that must be preserved, and helpers that the codecs share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np

from ucldehaze.errors import DehazeError
from ucldehaze.ops.dtypes import count_color_channels, get_max_value, quantize_to_dtype

LINEAR, PQ, HLG = 8, 16, 18  # transfer characteristics, as numbered in ITU-T H.273
HDR_MESSAGE = "HDR (PQ or HLG) is not supported: convert it to standard dynamic range first"
MULTIPLE_IMAGES_MESSAGE = "it contains several images, one after another: split them, or name a video as the output"
CONTENT_CREDENTIALS = "content credentials (they sign the old pixels)"
PALETTE_WARNING = "palette expanded to full color"
MAX_PADDING_SIZE = 64  # bytes after the end of an image, which some writers leave


class MetadataBlock(NamedTuple):
    """An uninterpreted part of a file. It is copied within its format, and otherwise named in a warning."""

    name: str  # for the warning
    code: Any  # its marker, chunk type or tag
    data: bytes


class ValueRange(NamedTuple):
    """The pixel values of black and white, one per color channel, where they are not the limits of the dtype."""

    minima: tuple[float, ...]
    maxima: tuple[float, ...]
    origin: Literal["file", "option", "guess"] = "file"


@dataclass(frozen=True)
class DecodedImage:
    """Pixels in display orientation, and what is needed to interpret and rewrite them."""

    pixels: np.ndarray  # (H, W, C) uint8, uint16 or float: grayscale or RGB, either with alpha, or CMYK
    format: str
    is_cmyk: bool = False
    bit_depth: int = 8  # per channel, as stored
    white_level: int | None = None  # as the file states it
    value_range: ValueRange | None = None
    gamma: float | None = None  # light = value ** gamma, if the file states that other than by its ICC profile
    subsampling: str = "4:4:4"
    icc: bytes | None = None
    exif: bytes | None = None  # starting at its TIFF header
    xmp: bytes | None = None
    iptc: bytes | None = None
    dpi: tuple[float, float] | None = None
    bands: np.ndarray | None = None  # (H, W, N): channels other than color and alpha, such as near infrared
    valid_mask: np.ndarray | None = None  # (H, W): false where the file marks no-data
    nodata: float | None = None  # the pixel value that marks it
    is_georeferenced: bool = False
    stored_orientation: int = 1  # the EXIF orientation that was applied to the pixels
    # Only the codec of `format` interprets these four.
    color_tags: dict[Any, Any] = field(default_factory=dict)  # define the color space, as an ICC profile does
    blocks: tuple[MetadataBlock, ...] = ()
    layout: Any = None
    is_progressive: bool = False
    needs_color_tags: bool = False  # they define a color space other than sRGB
    warnings: tuple[str, ...] = ()  # what cannot be preserved

    @property
    def color_count(self) -> int:
        """The number of channels before alpha."""
        return 4 if self.is_cmyk else count_color_channels(self.pixels.shape[2])

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is alpha."""
        return self.pixels.shape[2] > self.color_count

    def add_warning(self, warning: str, **changes: Any) -> Self:
        """Return a copy with the fields in `changes` replaced, and `warning` appended."""
        return replace(self, warnings=(*self.warnings, warning), **changes)


def format_dropped_warning(names: Iterable[str]) -> tuple[str, ...]:
    """Return the warning for the parts with `names`, or no warning if there are none."""
    joined_names = ", ".join(dict.fromkeys(names))
    return (f"{joined_names} dropped",) if joined_names else ()


def check_trailing_data(trailer: bytes, signature: bytes | None) -> tuple[str, ...]:
    """Return the warning for the bytes after an image. Raise `DehazeError` if they start with `signature`."""
    trailer = trailer.strip(b"\0\r\n")
    if signature and trailer.startswith(signature):
        raise DehazeError(MULTIPLE_IMAGES_MESSAGE)
    is_significant = len(trailer) > MAX_PADDING_SIZE and trailer.strip(b"\xff")
    return format_dropped_warning([f"{len(trailer)} bytes after the image"] if is_significant else [])


def unpremultiply_alpha(pixels: np.ndarray) -> np.ndarray:
    """Divide the color channels by the alpha channel that follows them."""
    colors = pixels[..., :-1] / np.maximum(pixels[..., -1:] / np.float32(get_max_value(pixels.dtype)), 1e-6)
    return np.dstack([quantize_to_dtype(colors, pixels.dtype), pixels[..., -1]])


def expand_to_16_bits(pixels: np.ndarray, bit_depth: int) -> np.ndarray:
    """Scale uint16 `pixels` of 9 to 16 bits to the full range, so that a right shift restores them."""
    return pixels << (16 - bit_depth) | pixels >> (2 * bit_depth - 16) if bit_depth < 16 else pixels


def validate_size(size: Sequence[int], max_megapixels: float) -> None:
    """Raise `DehazeError` if the (width, height) `size` exceeds `max_megapixels`."""
    width, height = size
    if width * height > max_megapixels * 1e6:
        raise DehazeError(
            f"{width}x{height} is over the limit of {max_megapixels:g} megapixels: raise it with max_megapixels=N"
        )


def validate_single_frame(frame_count: int, description: str) -> None:
    """Raise `DehazeError`, naming the file's kind by `description`, if `frame_count` exceeds 1."""
    if frame_count > 1:
        raise DehazeError(f"{description} is not supported: split its {frame_count} images into separate files first")


def decode_with_opencv(data: bytes) -> np.ndarray:
    """Return the (H, W, C) pixels as stored, in RGB order."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return swap_red_and_blue(np.atleast_3d(pixels))


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """Convert between RGB(A) and OpenCV's BGR(A). Grayscale is unchanged."""
    count = pixels.shape[2]
    return pixels if count < 3 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if count == 3 else cv2.COLOR_BGRA2RGBA)


def parse_cicp_tags(primaries: int, transfer: int) -> dict[str, int]:
    """Return the `color_tags` for two ITU-T H.273 codes, empty for sRGB or unspecified. Raise `DehazeError` for HDR."""
    if transfer in (PQ, HLG):
        raise DehazeError(HDR_MESSAGE)
    is_srgb = primaries in (1, 2) and transfer in (1, 2, 6, 13)
    return {} if is_srgb else {"color_primaries": primaries, "transfer_characteristics": transfer}
