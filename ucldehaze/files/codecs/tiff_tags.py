"""The tags of a TIFF, other than those that describe how its pixels are stored."""

import io
import re
import struct
from typing import Any, BinaryIO

import tifffile
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD, Base

from ucldehaze.files.codecs import photoshop, pillow
from ucldehaze.files.decoded_image import CONTENT_CREDENTIALS, DecodedImage, MetadataBlock

ExtraTag = tuple[int, Any, int, Any, bool]  # as tifffile takes it: code, type, count, value, and only on the first page

GDAL_METADATA, GDAL_NODATA = 42112, 42113
GEOREFERENCING_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
TEXT_TAGS = (
    Base.ImageDescription,
    Base.Make,
    Base.Model,
    Base.Software,
    Base.DateTime,
    Base.Artist,
    Base.Copyright,
    Base.HostComputer,
    Base.DocumentName,
)
# Further tags of EXIF's first directory, with their TIFF types.
DESCRIPTIVE_TAGS: dict[Any, int] = {Base.Rating: 3, Base.RatingPercent: 3} | dict.fromkeys(
    range(Base.XPTitle, Base.XPSubject + 1), 1
)
METADATA_TAGS = {"icc": Base.InterColorProfile, "xmp": Base.XMLPacket, "iptc": Base.IPTCNAA}
DIRECTORY_TAGS = (IFD.Exif, IFD.GPSInfo)
# Tags that the writer regenerates from the pixels or from the fields of a `DecodedImage`, and pixel statistics.
REGENERATED = {
    *(*range(254, 260), 262, 266, 273, 274, *range(277, 285), 288, 289, 292, 293, 296, 317, 320, *range(322, 326), 330),
    *(*range(338, 342), 347, *range(512, 522), *range(529, 533), 32997, 32998, 50674, GDAL_NODATA),
    *(*TEXT_TAGS, *DESCRIPTIVE_TAGS, *METADATA_TAGS.values(), *DIRECTORY_TAGS),
}
STALE_TAGS = {37724: "Photoshop's layers", 52545: CONTENT_CREDENTIALS, 400: "tag 400", IFD.Interop: "tag 40965"}
RATIONAL_TYPES, POINTER_TYPES = (5, 10), (13, 18)
STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_[^<]*</Item>')


def read_tags(page: tifffile.TiffPage, file: BinaryIO) -> tuple[dict[str, Any], list[str]]:
    """Return the fields of a `DecodedImage` that come from tags, and the names of the tags that cannot be kept."""
    blocks, stale_names = [], []
    for tag in page.tags:
        if tag.code in REGENERATED:
            continue
        if tag.code in STALE_TAGS or tag.dtype in POINTER_TYPES:
            stale_names.append(STALE_TAGS.get(tag.code, f"tag {tag.code}"))
            continue
        data = read_raw_tag(page, file, tag.code) or b""
        if tag.code == Base.ImageResources:
            data = photoshop.remove_resources(data, *photoshop.THUMBNAILS)
        elif tag.code == GDAL_METADATA:
            data = STATISTICS.sub(b"", data)
        name = (
            "the georeferencing"
            if tag.code in GEOREFERENCING_TAGS
            else tag.name
            if tag.name[0].isalpha()
            else f"tag {tag.code}"
        )
        blocks += [MetadataBlock(name, (tag.code, int(tag.dtype)), data)] * bool(data)
    fields: dict[str, Any] = {name: read_raw_tag(page, file, code) for name, code in METADATA_TAGS.items()}
    if Base.XResolution in page.tags:
        fields["dpi"] = pillow.convert_to_dpi(page.resolution, page.resolutionunit)
    return fields | {"exif": read_exif(page, file), "blocks": tuple(blocks)}, stale_names


def build_extra_tags(image: DecodedImage) -> list[ExtraTag]:
    """Return the tags to write. Tifffile rejects EXIF's directory tags, so the preceding codes are placeholders."""
    exif = pillow.parse_exif(image.exif)
    # Pillow reads EXIF text as Latin-1, so this gives back the same bytes.
    blocks: list[tuple[int, int, bytes | None]] = [
        (tag, 2, exif[tag].encode("latin-1")) for tag in TEXT_TAGS if isinstance(exif.get(tag), str)
    ]
    blocks += [(Base.XMLPacket, 1, image.xmp), (Base.IPTCNAA, 7, image.iptc)]
    blocks += [(code, kind, data) for _, (code, kind), data in image.blocks]
    blocks += [(tag - 1, 4, bytes(4)) for tag in DIRECTORY_TAGS if exif.get_ifd(tag)]
    order = image.layout.byteorder if image.layout else "<"
    for tag, kind in DESCRIPTIVE_TAGS.items():
        if isinstance(value := exif.get(tag), bytes if kind == 1 else int):
            blocks.append((tag, kind, value if isinstance(value, bytes) else struct.pack(f"{order}H", value & 0xFFFF)))
    return [_build_extra_tag(code, kind, data, order) for code, kind, data in blocks if data]


def _build_extra_tag(code: int, kind: int, data: bytes, order: str) -> ExtraTag:
    layout = order + tifffile.TIFF.DATA_FORMATS[kind]
    count = len(data) // struct.calcsize(layout)
    # tifffile miscounts rationals that are passed as bytes.
    values = (
        [number for item in struct.iter_unpack(layout, data) for number in item] if kind in RATIONAL_TYPES else data
    )
    return code, kind, count, values, True


def append_directories(encoded: io.BytesIO, image: DecodedImage) -> None:
    """Append the EXIF and GPS directories to `encoded`, and point the placeholder tags at them."""
    exif = pillow.parse_exif(image.exif)
    for tag in (tag for tag in DIRECTORY_TAGS if exif.get_ifd(tag)):
        encoded.seek(0)
        with tifffile.TiffFile(encoded) as tiff:
            entry_offset, order, is_big = tiff.pages.first.tags[tag - 1].offset, tiff.byteorder, tiff.is_bigtiff
        encoded.seek(0)
        directory = TiffImagePlugin.ImageFileDirectory_v2(encoded.read(16 if is_big else 8), group=tag)
        directory.update({key: value for key, value in exif.get_ifd(tag).items() if key != IFD.Interop})
        end = encoded.seek(0, io.SEEK_END)
        start = end + end % 2
        encoded.write(bytes(start - end) + directory.tobytes(start))
        encoded.seek(entry_offset)
        encoded.write(struct.pack(order + ("HHQQ" if is_big else "HHII"), tag, 16 if is_big else 4, 1, start))


def read_raw_tag(page: tifffile.TiffPage, file: BinaryIO, code: int) -> bytes | None:
    """Return the undecoded value of tag `code`, or None if `page` lacks it."""
    if not (tag := page.tags.get(code)):
        return None
    file.seek(tag.valueoffset)
    return file.read(tag.valuebytecount)


def read_exif(page: tifffile.TiffPage, file: BinaryIO) -> bytes | None:
    """Return, as an EXIF block, the tags that other formats store there."""
    exif, stored = Image.Exif(), Image.Exif()
    for tag in TEXT_TAGS:
        is_shape_description = (
            tag == Base.ImageDescription and page.is_shaped
        )  # tifffile's, which a rotation would invalidate
        if (text := read_raw_tag(page, file, tag)) and not is_shape_description:
            exif[tag] = text.rstrip(b"\0")
    for tag, kind in DESCRIPTIVE_TAGS.items():
        if tag in page.tags:
            exif[tag] = read_raw_tag(page, file, tag) if kind == 1 else page.tags[tag].value
    if directories := [tag for tag in DIRECTORY_TAGS if tag in page.tags]:
        file.seek(0)
        stored.load_from_fp(file)
        exif.update({tag: dict(stored.get_ifd(tag)) for tag in directories})
        if IFD.Interop in exif.get(IFD.Exif, ()):
            exif[IFD.Exif][IFD.Interop] = dict(stored.get_ifd(IFD.Interop))
    return exif.tobytes() if len(exif) else None
