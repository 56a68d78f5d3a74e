"""The parts of a video file, for the comparison of input and output after writing."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, BinaryIO

import av

from ucldehaze.files.boxes import Box, locate_boxes, parse_boxes
from ucldehaze.files.decoded_image import MAX_PADDING_SIZE
from ucldehaze.files.inventory import STRUCTURAL_BOXES, Part, describe_box
from ucldehaze.files.video import mp4_metadata
from ucldehaze.files.video.truncation import FIRST_BOXES

SIDE_DATA_NAMES = {
    "spherical": "the 360 metadata",
    "stereo3d": "the 3D metadata",
    "doviconf": "Dolby Vision",
    "dovimetadata": "Dolby Vision",
    "dovirpubuffer": "Dolby Vision",
    "iccprofile": "the ICC profile",
    "a53cc": "closed captions",
    "framecropping": "the clean aperture (crop)",
    "viewid": "the second stereo view",
}
# These describe the encoding, or are applied to the frames.
STRUCTURAL_SIDE_DATA = (
    "displaymatrix",
    "cpbproperties",
    "seiunregistered",
    "panscan",
    "goptimecode",
    "palette",
    "afd",
    "s12mtimecode",
)
STRUCTURAL_KEYS = ("major_brand", "minor_version", "compatible_brands", "encoder", "software", "duration")


def list_video_parts(container: Any, first_frame: av.VideoFrame | None, file: BinaryIO | None) -> list[Part]:
    """Return the metadata keys, chapters and side data of open `container`, and the boxes of its `file`."""
    parts = [
        Part(f"the tag {key.lower()}", value.encode())
        for key, value in container.metadata.items()
        if key.lower() not in STRUCTURAL_KEYS
    ]
    parts += [Part("chapters")] * bool(container.chapters())
    names = [*container.streams.best("video").codec_context.coded_side_data]
    names += [side_data.type.name for side_data in first_frame.side_data.values()] if first_frame else []
    for name in names:
        key = name.lower().replace("_", "")  # streams and frames spell the same type differently
        if key not in STRUCTURAL_SIDE_DATA:
            parts.append(Part(SIDE_DATA_NAMES.get(key, f"the side data {name.lower()}")))
    return parts + (list(_list_boxes(file)) if file else [])


def _list_boxes(file: BinaryIO) -> Iterator[Part]:
    locations = list(locate_boxes(file))
    if not locations or locations[0].type not in FIRST_BOXES:
        return
    size = file.seek(0, 2)

    def is_box(box: Any) -> bool:
        return box.type in FIRST_BOXES or (box.end <= size and box.type.isascii() and box.type.decode().isprintable())

    locations = list(takewhile(is_box, locations))
    if (trailer_size := size - locations[-1].end) > MAX_PADDING_SIZE:  # some cameras put sensor data there
        yield Part(f"{trailer_size} bytes after the video")
    boxes = [Box(box.type, b"") for box in locations if box.type not in (b"moov", *mp4_metadata.METADATA_BOXES)]
    for box in _flatten_boxes(boxes + mp4_metadata.read_top_boxes(file)):
        # FFmpeg reports the content of the display boxes as side data.
        if (
            box.type not in STRUCTURAL_BOXES
            and box.type not in mp4_metadata.DISPLAY_BOXES
            and not box.body.startswith(mp4_metadata.SPHERICAL_UUID)
        ):
            yield describe_box(box)


def _flatten_boxes(boxes: list[Box]) -> Iterator[Box]:
    """Replace each container by its children. The items of `meta` are left out, since FFmpeg reports them as tags."""
    if track := mp4_metadata.find_video_track(boxes):
        yield from _flatten_boxes(parse_boxes(track.body) + mp4_metadata.get_entry_boxes(track))
    for box in boxes:
        if box.type in (b"moov", b"udta"):
            yield from _flatten_boxes(parse_boxes(box.body))
        elif box.type not in (b"trak", b"meta"):
            yield box
