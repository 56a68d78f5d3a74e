"""JPEG, parsed by segment. Pillow reads and writes the header, and simplejpeg the pixels."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin

from ucldehaze.errors import DehazeError
from ucldehaze.files.codecs import photoshop, pillow
from ucldehaze.files.decoded_image import (
    CONTENT_CREDENTIALS,
    DecodedImage,
    MetadataBlock,
    check_trailing_data,
    decode_with_opencv,
    format_dropped_warning,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation
from ucldehaze.files.xmp import remove_properties

DEFAULT_QUALITY = 95
SUBSAMPLINGS = {1: "4:2:2", 2: "4:2:0"}
START, END = b"\xff\xd8", b"\xff\xd9"
END_OF_IMAGE, START_OF_SCAN, APP0, APP13, COMMENT = 0xD9, 0xDA, 0xE0, 0xED, 0xFE
START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # restart markers are part of a scan
MAX_BODY_SIZE = 65533
PHOTOSHOP = b"Photoshop 3.0\0"
# By marker and first bytes: what is regenerated from the image's fields, and what describes the old pixels.
REGENERATED = re.compile(rb"\xe0JF(IF|XX)\0|\xe2ICC_PROFILE\0|\xeeAdobe|\xed" + PHOTOSHOP)
REGENERATED_ONCE = (b"\xe1Exif\0\0", b"\xe1http://ns.adobe.com/xap/1.0/\0")
AUXILIARY_IMAGE_SEGMENTS = re.compile(rb"\xe2(MPF\0|FPXR\0|urn:iso:std:iso:ts:21496)")
EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/"
AUXILIARY_IMAGES_WARNING = "only the main image kept, not the previews, maps or clip stored with it"
DATA_LOSS_ERRORS = re.compile("premature end|bad (Huffman|arithmetic) code|instead of RST", re.IGNORECASE)


class Segment(NamedTuple):
    """A marker segment, with its offsets in the file."""

    marker: int
    body: bytes
    start: int
    end: int  # a scan includes its coded pixels

    @property
    def is_metadata(self) -> bool:
        """Whether it is an application or comment segment."""
        return self.marker >= APP0

    @property
    def label(self) -> bytes:
        """The marker and the first bytes of the body, which identify its content."""
        return bytes([self.marker]) + self.body[:64]


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the primary image and collect every unknown segment."""
    _validate_frame_header(file, max_megapixels)
    data = file.read()
    segments = list(_iterate_segments(data))
    pil_image, size = _parse_header(data, segments)
    validate_size(size, max_megapixels)  # again, for a frame header that follows stray bytes
    if segments[-1].marker != END_OF_IMAGE and "progressive" in pil_image.info:
        _validate_final_scans(segments, len(pil_image.getbands()))
    resources = b"".join(item.body[len(PHOTOSHOP) :] for item in segments if item.body.startswith(PHOTOSHOP))
    blocks, warnings = _collect_blocks(
        segments, photoshop.remove_resources(resources, photoshop.IPTC, *photoshop.THUMBNAILS)
    )
    if any(AUXILIARY_IMAGE_SEGMENTS.match(item.label) for item in segments) or b"Container:" in pil_image.info.get(
        "xmp", b""
    ):
        warnings += (AUXILIARY_IMAGES_WARNING,)
    else:
        trailer = data[segments[-1].end :]
        warnings += check_trailing_data(trailer, START if _has_same_size(trailer, size) else None)
    image = pillow.build_decoded_image(
        pil_image,
        "JPEG",
        _decode_pixels(_keep_required_segments(data, segments), pil_image.mode),
        subsampling=SUBSAMPLINGS.get(JpegImagePlugin.get_sampling(pil_image), "4:4:4"),
        is_progressive="progressive" in pil_image.info,
        iptc=photoshop.extract_iptc(resources),
        blocks=blocks,
        warnings=warnings,
    )
    if image.xmp and not any(block.name == "extended XMP" for block in image.blocks):
        image = replace(image, xmp=remove_properties(image.xmp, rb"\w+:HasExtendedXMP"))
    return normalize_orientation(image)


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode with the input's chroma subsampling and scan mode."""

    def encode_with_pillow(image: DecodedImage) -> bytes:
        settings = {"subsampling": image.subsampling, "progressive": image.is_progressive}
        return pillow.encode_image(
            pillow.convert_to_pil(image), "JPEG", image, quality=quality or DEFAULT_QUALITY, **settings
        )

    if image.is_cmyk or image.is_progressive:
        header_data = pixel_data = encode_with_pillow(image)
    else:  # three times as fast as Pillow with optimized Huffman tables, and 4% larger
        colors = "GRAY" if image.color_count == 1 else "RGB"
        subsampling = "Gray" if image.color_count == 1 else image.subsampling.replace(":", "")
        pixels = np.ascontiguousarray(image.pixels)
        pixel_data = simplejpeg.encode_jpeg(pixels, quality or DEFAULT_QUALITY, colors, subsampling, fastdct=False)
        header_data = encode_with_pillow(replace(image, pixels=image.pixels[:1, :1]))
    bodies = [(marker, body) for _, marker, body in image.blocks if marker != PHOTOSHOP]
    resources = photoshop.wrap_iptc(image.iptc) if image.iptc else b""
    resources += b"".join(body for _, marker, body in image.blocks if marker == PHOTOSHOP)
    chunk_size = MAX_BODY_SIZE - len(PHOTOSHOP)
    bodies += [
        (APP13, PHOTOSHOP + resources[start : start + chunk_size]) for start in range(0, len(resources), chunk_size)
    ]
    blocks = (struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in bodies)
    return b"".join(
        [header_data[: _find_metadata_end(header_data)], *blocks, pixel_data[_find_metadata_end(pixel_data) :]]
    )


def strip_encoded(data: bytes, image: DecodedImage) -> bytes:
    """Return `data` with only the metadata of the stripped `image` and the orientation, without re-encoding."""
    thumbnail = replace(image, pixels=image.pixels[:1, :1], exif=pillow.build_orientation_exif(image))
    header = pillow.encode_image(pillow.convert_to_pil(thumbnail), "JPEG", thumbnail)
    kept = (header[item.start : item.end] for item in _iterate_segments(header) if item.marker in (APP0 + 1, APP0 + 2))
    required = _keep_required_segments(data, list(_iterate_segments(data)))
    position = _find_metadata_end(required)
    return b"".join([required[:position], *kept, required[position:]])


def _validate_frame_header(file: BinaryIO, max_megapixels: float) -> None:
    """Seek from segment to segment, so that an oversized file is refused before it is read, and then rewind."""
    offset = file.seek(len(START))
    while len(header := file.read(9)) == 9 and header[0] == 0xFF and header[1] != START_OF_SCAN:
        if header[1] in START_OF_FRAME:
            precision, height, width = struct.unpack(">BHH", header[4:])
            validate_size((width, height), max_megapixels)
            if precision != 8:
                raise DehazeError(f"a {precision}-bit JPEG is not supported: convert it to a 16-bit PNG or TIFF")
            break
        offset = file.seek(offset + (1 if header[1] == 0xFF else 2 + int.from_bytes(header[2:4])))
    file.seek(0)


def _iterate_segments(data: bytes) -> Iterator[Segment]:
    match = MARKER.search(data, len(START))
    while match:
        start, marker = match.start(), match[0][1]
        if marker == END_OF_IMAGE:
            yield Segment(marker, b"", start, match.end())
            return
        end = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        body, match = data[start + 4 : end], MARKER.search(data, end)
        yield Segment(marker, body, start, end if marker != START_OF_SCAN else match.start() if match else len(data))


def _parse_header(data: bytes, segments: list[Segment]) -> tuple[JpegImagePlugin.JpegImageFile, tuple[int, int]]:
    """Return the header as Pillow reads it, and the size. Pillow sees a size of 1x1, which bypasses its own limit."""
    frame = next((item for item in segments if item.marker in START_OF_FRAME), None)
    scan = next((item for item in segments if item.marker == START_OF_SCAN), None)
    if not (frame and scan):
        raise ValueError("it ends before its pixels")
    height, width = struct.unpack_from(">HH", frame.body, 1)
    header = data[: frame.start + 5] + b"\0\1\0\1" + data[frame.start + 9 : scan.start + 4 + len(scan.body)]
    return JpegImagePlugin.JpegImageFile(io.BytesIO(header)), (width, height)


def _collect_blocks(segments: list[Segment], resources: bytes) -> tuple[tuple[MetadataBlock, ...], tuple[str, ...]]:
    """Return the metadata that no field of a `DecodedImage` holds, and the warning for what dehazing invalidates."""
    blocks, stale_names, pending_labels = (
        [MetadataBlock("Photoshop's settings", PHOTOSHOP, resources)] * bool(resources),
        [],
        [*REGENERATED_ONCE],
    )
    has_original_copy = any(item.body.startswith(EXTENDED_XMP) and b"GImage:Data" in item.body for item in segments)
    is_signed = any(item.label.startswith(b"\xebJP") and b"c2pa" in item.label for item in segments)
    for segment in (item for item in segments if item.is_metadata):
        if first := next(filter(segment.label.startswith, pending_labels), None):
            pending_labels.remove(first)
        elif is_signed and segment.label.startswith(b"\xebJP"):
            stale_names.append(CONTENT_CREDENTIALS)
        elif has_original_copy and segment.body.startswith(EXTENDED_XMP):
            stale_names.append("the unedited copy and depth map in its extended XMP")
        elif not (REGENERATED.match(segment.label) or AUXILIARY_IMAGE_SEGMENTS.match(segment.label)):
            name = "comment" if segment.marker == COMMENT else f"APP{segment.marker - APP0} segment"
            blocks.append(
                MetadataBlock("extended XMP" if segment.body.startswith(EXTENDED_XMP) else name, *segment[:2])
            )
    return tuple(blocks), format_dropped_warning(stale_names)


def _has_same_size(trailer: bytes, size: tuple[int, int]) -> bool:
    """Return whether an image of `size` follows. A smaller one is a camera's preview."""
    return struct.pack(">BHH", 8, size[1], size[0]) in trailer[: 1 << 17]


def _validate_final_scans(segments: list[Segment], components: int) -> None:
    """A progressive file that is truncated between two scans decodes without an error, but blurred."""
    scans = (item.body for item in segments if item.marker == START_OF_SCAN)
    finished = {scan[1] for scan in scans if scan[-2] == 63 and not scan[-1] & 0xF}  # the last coefficient's last bit
    if len(finished) < components:
        raise ValueError("its last scans are missing")


def _keep_required_segments(data: bytes, segments: list[Segment]) -> bytes:
    """Drop metadata and stray bytes: the decoder reports only its first warning, which must be a relevant one."""
    needed = (item for item in segments if not item.is_metadata or item.label.startswith((b"\xeeAdobe", b"\xe0JFIF")))
    raw_bytes = memoryview(data)
    return b"".join([START, *(raw_bytes[item.start : item.end] for item in needed if item.marker != END_OF_IMAGE), END])


def _decode_pixels(data: bytes, mode: str) -> np.ndarray:
    """Decode with simplejpeg. Other decoders fill missing data with gray and report success."""
    try:
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode)
    except ValueError as error:
        if DATA_LOSS_ERRORS.search(str(error)):
            raise
        # Padding or unusual sampling: cameras write both, and the pixels are intact.
        pixels = simplejpeg.decode_jpeg(data, mode, strict=False) if mode == "CMYK" else decode_with_opencv(data)
    return 255 - pixels if mode == "CMYK" else pixels  # Adobe stores CMYK inverted, and other writers follow


def _find_metadata_end(data: bytes) -> int:
    return next(segment.start for segment in _iterate_segments(data) if not segment.is_metadata)
