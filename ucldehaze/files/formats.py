"""The image and video formats: how each is recognized, and what it can store."""

import importlib
import re
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import BinaryIO, Protocol, cast

from ucldehaze.errors import DehazeError, format_error, prefix_errors
from ucldehaze.files.decoded_image import DecodedImage
from ucldehaze.files.icc import validate_not_hdr
from ucldehaze.options import MAX_MEGAPIXELS

HEADER_SIZE = 512  # bytes that identify any format


class Codec(Protocol):
    """A module in `ucldehaze.files.codecs`.

    A lossy one may also have `strip_encoded(data, image)`, which strips metadata without re-encoding the pixels.
    """

    def read(self, file: BinaryIO, max_megapixels: float) -> DecodedImage:
        """Decode `file`, checking its size against `max_megapixels` before the pixels are read."""

    def write(self, image: DecodedImage, quality: int | None) -> bytes:
        """Encode `image`, which has only what the format can store. `quality` is None unless the user chose one."""


class Capability(Flag):
    """What a format can store beyond 8-bit RGB."""

    GRAY = auto()
    ALPHA = auto()
    CMYK = auto()
    UINT16 = auto()
    FLOAT = auto()
    ICC = auto()
    EXIF = auto()
    XMP = auto()
    IPTC = auto()
    BANDS = auto()
    METADATA = ICC | EXIF | XMP
    COMMON = GRAY | ALPHA | UINT16 | METADATA


@dataclass(frozen=True)
class Format:
    """An image format that can be read and written."""

    name: str
    suffixes: tuple[str, ...]
    signature: bytes  # a regular expression for the first bytes
    capabilities: Capability
    max_dimension: int = 2**31 - 1
    max_metadata_size: int = 2**31 - 1  # bytes of EXIF, XMP or IPTC
    max_bit_depth: int = 64  # if uint16 pixels are stored in fewer bits
    is_lossy: bool = False  # by default or with a `quality`

    @property
    def codec(self) -> Codec:
        """The format's module, imported on first use."""
        return cast(Codec, importlib.import_module(f"ucldehaze.files.codecs.{self.name.lower().replace(' ', '_')}"))


_JPEG_CAPABILITIES = Capability.GRAY | Capability.CMYK | Capability.METADATA | Capability.IPTC
FORMATS = (
    Format(
        "JPEG",
        (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
        rb"\xff\xd8\xff",
        _JPEG_CAPABILITIES,
        65500,
        65500,
        is_lossy=True,
    ),
    Format("PNG", (".png",), rb"\x89PNG", Capability.COMMON),
    Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", ~Capability(0)),
    Format("WebP", (".webp",), rb"RIFF....WEBP", Capability.ALPHA | Capability.METADATA, 16383, is_lossy=True),
    Format(
        "AVIF", (".avif",), rb"....ftyp(....){0,13}?avi[fs]", Capability.COMMON, 32768, max_bit_depth=12, is_lossy=True
    ),
    Format(
        "HEIC",
        (".heic", ".heif", ".hif"),
        rb"....ftyp(hei.|hev.|m[is]f1)",
        Capability.COMMON,
        max_bit_depth=10,
        is_lossy=True,
    ),
    Format("JPEG XL", (".jxl",), rb"\xff\x0a|\0\0\0\x0cJXL ", Capability.COMMON | Capability.FLOAT, is_lossy=True),
    Format("BMP", (".bmp",), rb"BM....\0\0\0\0", Capability.GRAY | Capability.ALPHA),
)
RAW_SUFFIXES = ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .srw .x3f".split()  # noqa: SIM905
RAW_SIGNATURE = rb"II\*\0....CR|....ftypcrx|FUJIFILM|IIR[OS]|IIU\0"
IMAGE_SUFFIXES = (*(suffix for image_format in FORMATS for suffix in image_format.suffixes), *RAW_SUFFIXES, ".gif")
# These hold an image or a video by content, but are a sidecar or an audio file.
IGNORED_SUFFIXES = (".thm", ".msk", ".ovr", ".m4a", ".m4b", ".mka", ".wma", ".weba")

CONTAINERS = {  # the video containers that can be written, with FFmpeg's names
    **dict.fromkeys((".mp4", ".m4v"), "mp4"),
    **dict.fromkeys((".ts", ".mts", ".m2ts"), "mpegts"),
    **{".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"},
}
BITSTREAM_SUFFIXES = (".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".y4m")
VIDEO_SUFFIXES = (*CONTAINERS, *BITSTREAM_SUFFIXES, *".mpg .mpeg .vob .wmv .asf .flv .3gp .mxf .ogv".split())  # noqa: SIM905
VIDEO_SIGNATURE = (
    rb"....(ftyp(?!M4[AB]|crx|jp)|moov|mdat|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |\0\0\x01[\xba\xb3]"
    rb"|\0\0\0\x01[\x09\x27\x40\x46\x67]"
    rb"|G.{187}G.{187}G|.{4}G.{191}G.{191}G|\x30\x26\xb2\x75|FLV\x01|\x06\x0e\x2b\x34|YUV4MPEG2|DKIF|OggS.{24}\x80theora"
    rb"|\x1f\x07\0[\x3f\xbf]"
)


def get_format(name: str) -> Format:
    """Return the format with `name`."""
    return next(image_format for image_format in FORMATS if image_format.name == name)


def get_output_format(destination: Path) -> Format:
    """Return the format that the suffix of `destination` names, or raise `DehazeError`."""
    for image_format in FORMATS:
        if destination.suffix.lower() in image_format.suffixes:
            return image_format
    suffixes = ", ".join(image_format.suffixes[0] for image_format in FORMATS)
    raise DehazeError(f"{destination} names no image format: end it in one of {suffixes}, or in / for a directory")


def detect_format(header: bytes) -> Format | None:
    """Return the image format of a file that starts with `header`."""
    return next((candidate for candidate in FORMATS if re.match(candidate.signature, header, re.DOTALL)), None)


def read_image(file: BinaryIO, name: str | Path, max_megapixels: float = MAX_MEGAPIXELS) -> DecodedImage:
    """Decode seekable `file` by its content. Raise `DehazeError`, prefixed with `name`, if that fails."""
    with prefix_errors(name):
        header = file.read(HEADER_SIZE)
        try:
            file.seek(0)
            if is_raw(file, Path(name).suffix):
                from ucldehaze.files.codecs import raw  # an extra

                return raw.read(file, max_megapixels)
            image = _get_input_format(header).codec.read(file, max_megapixels)
        except DehazeError, MemoryError:
            raise
        except Exception as error:  # decoders raise almost any type for a damaged file
            reason = format_error(error).strip().partition("\n")[0]
            raise DehazeError(f"broken or truncated ({reason})") from error
        validate_not_hdr(image.icc)
        return image


def is_raw(file: BinaryIO, suffix: str) -> bool:
    """Return whether `file` is a camera raw file, by its content or else by `suffix`, and rewind it."""
    header = file.read(HEADER_SIZE)
    image_format = detect_format(header)
    result = bool(re.match(RAW_SIGNATURE, header, re.DOTALL)) or (not image_format and suffix.lower() in RAW_SUFFIXES)
    if not result and image_format and image_format.name == "TIFF":
        from ucldehaze.files.codecs.tiff_samples import contains_raw_data  # tifffile is slow to import

        file.seek(0)
        result = suffix.lower() in RAW_SUFFIXES or contains_raw_data(file)
    file.seek(0)
    return result


def is_video_header(header: bytes) -> bool:
    """Return whether `header` starts a video container or bitstream."""
    return not detect_format(header) and bool(re.match(VIDEO_SIGNATURE, header, re.DOTALL))


def is_video(path: Path) -> bool:
    """Return whether `path` is a video: by its content, or by its suffix unless the content is an image."""
    suffix, header = path.suffix.lower(), _read_header(path)
    return (
        suffix in BITSTREAM_SUFFIXES
        or is_video_header(header)
        or (suffix in VIDEO_SUFFIXES and not detect_format(header))
    )


def is_image(path: Path) -> bool:
    """Return whether `path` is an image, by its suffix or its content. Test `is_video` first."""
    return path.suffix.lower() in IMAGE_SUFFIXES or detect_format(_read_header(path)) is not None


def _get_input_format(header: bytes) -> Format:
    if image_format := detect_format(header):
        return image_format
    subject = "GIF, still or animated, is not" if header.startswith(b"GIF8") else "not" if header else "empty, not"
    raise DehazeError(f"{subject} a supported image ({', '.join(candidate.name for candidate in FORMATS)})")


def _read_header(path: Path) -> bytes:
    """Return no bytes for an ignored suffix, and for anything but a readable regular file."""
    try:
        if path.suffix.lower() in IGNORED_SUFFIXES or not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(HEADER_SIZE)
    except OSError:
        return b""
