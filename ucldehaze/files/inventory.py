"""The check after writing: list the parts of the input and of the output, and name those that the output lacks.

A part that nobody anticipated is therefore named too. `video/inventory.py` adds the parts that only videos have.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image
from PIL.ExifTags import IFD

from ucldehaze.files.boxes import Box, locate_boxes
from ucldehaze.files.codecs.pillow import parse_exif

# Boxes that only structure, index or encode the content.
STRUCTURAL_BOXES = frozenset(
    b"ftyp free skip wide mdat moof mfra sidx styp prft pdin mvhd mvex iods tkhd edts tref mdia hdlr keys load tapt "
    b"avcC hvcC vpcC av1C esds glbl d263 btrt pasp colr fiel gama chrm sgpd sbgp"
    b" jxlc jxlp jxll jxli jbrd \xa9too \xa9swr".split()
) | {b"JXL ", b"SMI "}
BOX_NAMES = {
    b"mpvd": "the motion clip",
    b"gps ": "the GPS track",
    b"lhvC": "the second stereo view",
    b"vexu": "the 3D metadata",
    b"XMP_": "XMP",
    b"chpl": "chapters",
    b"jumb": "content credentials",
}
XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
# EXIF tags that describe how the pixels are stored, or point to other tags.
STRUCTURAL_TAGS = frozenset((*range(254, 267), 273, 274, *range(277, 285), 296, *range(512, 533), *IFD))


class Part(NamedTuple):
    """A part of a file, as it is named in a warning."""

    name: str
    content: bytes = b""  # if given, the part also counts as kept when the output stores it under another name


def find_missing_parts(input_parts: list[Part], output_parts: list[Part]) -> list[str]:
    """Return the names of the `input_parts` that are in `output_parts` neither by name nor by content."""
    names = {part.name for part in output_parts}
    contents = [part.content for part in output_parts if len(part.content) > 1]
    return [
        part.name
        for part in input_parts
        if part.name not in names and not any(part.content.rstrip(b"\0").endswith(content) for content in contents)
    ]


def find_missing_image_parts(source: BinaryIO, exif: bytes | None, encoded: bytes) -> list[str]:
    """Return the names of the boxes of `source`, and of the tags of `exif`, that `encoded` lacks."""
    input_parts, output_parts = _list_image_boxes(source), _list_image_boxes(output := io.BytesIO(encoded))
    if exif and encoded[:2] in (b"II", b"MM"):  # TIFF is the one format that does not store the block verbatim
        output.seek(0)
        (written_exif := Image.Exif()).load_from_fp(output)
        input_parts += _list_exif_tags(parse_exif(exif))
        output_parts += _list_exif_tags(written_exif)
    return find_missing_parts(input_parts, output_parts)


def describe_box(box: Box) -> Part:
    """Return `box` as a part, under a descriptive name if it has one."""
    name = "XMP" if box.body.startswith(XMP_UUID) else BOX_NAMES.get(box.type)
    return Part(name or f"the {box.type.decode('latin-1').strip()!r} box", box.body)


def _list_image_boxes(file: BinaryIO) -> list[Part]:
    file.seek(4)
    if file.read(4) not in (b"ftyp", b"JXL "):
        return []
    ignored_types = STRUCTURAL_BOXES | {b"meta", b"Exif", b"xml ", b"brob"}  # the codecs account for their content
    return [describe_box(Box(box.type, b"")) for box in locate_boxes(file) if box.type not in ignored_types]


def _list_exif_tags(exif: Image.Exif) -> Iterator[Part]:
    for directory, names in (
        (exif, ExifTags.TAGS),
        (exif.get_ifd(IFD.Exif), ExifTags.TAGS),
        (exif.get_ifd(IFD.GPSInfo), ExifTags.GPSTAGS),
    ):
        yield from (Part(f"EXIF {names.get(tag, tag)}") for tag in directory if tag not in STRUCTURAL_TAGS)
