"""The metadata boxes of MP4 and QuickTime that FFmpeg ignores or rewrites, copied from the input to the output."""

import re
from collections.abc import Collection
from typing import BinaryIO

from ucldehaze.files.boxes import Box, find_descendant, join_boxes, locate_boxes, parse_boxes

METADATA_BOXES = (b"meta", b"udta", b"uuid")
DISPLAY_BOXES = (b"sv3d", b"st3d", b"clap", b"amve", b"clli", b"mdcv")  # in the sample entry
SPHERICAL_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")  # of the first 360 standard, whose body is XML
SPHERICAL_PRIVATE_ELEMENTS = re.compile(
    rb"<(\w+:(?!SphericalVideo|Spherical|Stitched|ProjectionType|StereoMode|Initial|FullPano|CroppedArea)\w+)>[^<]*</\1>"
)
SAMPLE_TABLE_PATH = (b"mdia", b"minf", b"stbl", b"stsd")
ENTRY_LIST_OFFSET, VIDEO_ENTRY_OFFSET = 8, 78  # bytes of fixed fields before the child boxes


def copy_metadata_boxes(source: BinaryIO, output: BinaryIO, *, display_only: bool, excluded: Collection[bytes]) -> None:
    """Copy the boxes, except `excluded` display boxes. `moov` is last in `output`, so it can grow in place."""

    def select(boxes: list[Box]) -> list[Box]:
        if display_only:
            return [_anonymize(box) for box in boxes if box.type == b"uuid" and box.body.startswith(SPHERICAL_UUID)]
        return [box for box in boxes if box.type in METADATA_BOXES]

    def merge(output_boxes: list[Box], added_boxes: list[Box]) -> list[Box]:
        added_types = {box.type for box in added_boxes}
        return [box for box in output_boxes if box.type not in added_types] + added_boxes

    top_boxes = read_top_boxes(source)
    source_boxes = parse_boxes(find_descendant(join_boxes(top_boxes), b"moov"))
    if not (
        source_track := find_video_track(source_boxes)
    ):  # a header that only FFmpeg reads, such as a compressed one
        return
    display_boxes = [
        box for box in get_entry_boxes(source_track) if box.type in DISPLAY_BOXES and box.type not in excluded
    ]
    display_boxes = [_anonymize(box) for box in display_boxes] if display_only else display_boxes
    location = list(locate_boxes(output))[-1]
    boxes = parse_boxes(location.read(output).body)
    if location.type != b"moov" or not (track := find_video_track(boxes)):
        return
    children = _replace_entry_boxes(track.body, SAMPLE_TABLE_PATH, merge(get_entry_boxes(track), display_boxes))
    boxes[boxes.index(track)] = Box(
        b"trak", join_boxes(merge(parse_boxes(children), select(parse_boxes(source_track.body))))
    )
    output.seek(location.start - 8)
    output.write(join_boxes([Box(b"moov", join_boxes(merge(boxes, select(source_boxes)))), *select(top_boxes)]))
    output.truncate()


def read_top_boxes(file: BinaryIO) -> list[Box]:
    """Return the top-level `moov` and metadata boxes."""
    return [box.read(file) for box in list(locate_boxes(file)) if box.type in (b"moov", *METADATA_BOXES)]


def find_video_track(boxes: list[Box]) -> Box | None:
    """Return the first video track among the children of `moov`."""
    return next(
        (box for box in boxes if box.type == b"trak" and find_descendant(box.body, b"mdia", b"hdlr")[8:12] == b"vide"),
        None,
    )


def get_entry_boxes(track: Box) -> list[Box]:
    """Return the children of the first sample entry of the video `track`."""
    entries = parse_boxes(find_descendant(track.body, *SAMPLE_TABLE_PATH)[ENTRY_LIST_OFFSET:])
    return parse_boxes(entries[0].body[VIDEO_ENTRY_OFFSET:]) if entries else []


def _replace_entry_boxes(data: bytes, path: tuple[bytes, ...], entry_boxes: list[Box]) -> bytes:
    if not path:
        entry_type, entry = parse_boxes(data[ENTRY_LIST_OFFSET:])[0]
        return data[:ENTRY_LIST_OFFSET] + bytes(Box(entry_type, entry[:VIDEO_ENTRY_OFFSET] + join_boxes(entry_boxes)))
    return join_boxes(
        Box(box.type, _replace_entry_boxes(box.body, path[1:], entry_boxes)) if box.type == path[0] else box
        for box in parse_boxes(data)
    )


def _anonymize(box: Box) -> Box:
    """Remove the software name and the capture time from 360 metadata. Players require the name's element."""
    if box.type == b"sv3d":
        return Box(
            box.type,
            join_boxes(Box(b"svhd", bytes(5)) if child.type == b"svhd" else child for child in parse_boxes(box.body)),
        )

    def replace_element(match: re.Match[bytes]) -> bytes:
        return b"<%s>unknown</%s>" % (match[1], match[1]) if match[1].endswith(b"StitchingSoftware") else b""

    return Box(box.type, SPHERICAL_PRIVATE_ELEMENTS.sub(replace_element, box.body)) if box.type == b"uuid" else box
