"""Updates of metadata to match the new pixels: display orientation, and no previews of the old ones."""

import struct
from contextlib import suppress
from dataclasses import replace

import imagecodecs
from PIL.ExifTags import IFD, Base

from ucldehaze.files import xmp as xmp_editor
from ucldehaze.files.codecs.pillow import parse_exif
from ucldehaze.files.decoded_image import DecodedImage
from ucldehaze.ops.orientation import apply_exif_orientation

ADOBE_RGB_INDEX = "R03"  # in EXIF's interoperability directory
TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


def normalize_orientation(image: DecodedImage, orientation: int | None = None) -> DecodedImage:
    """Transform the pixels by `orientation` (1 to 8; default: the EXIF tag), and set the EXIF and XMP tags to 1.

    Embedded thumbnails are removed.
    """
    exif, xmp = image.exif, image.xmp
    if exif:
        editor = _ExifEditor(exif.removeprefix(b"Exif\0\0"))
        with suppress(struct.error):  # like viewers, read a damaged block as far as possible
            entries = editor.list_entries(editor.first_directory)
            if Base.Orientation in entries:
                orientation = orientation or editor.get_value(entries[Base.Orientation])
                editor.set_value(entries[Base.Orientation], 1)
            editor.drop_thumbnail()
            if orientation in TRANSPOSING_ORIENTATIONS and IFD.Exif in entries:
                entries = editor.list_entries(editor.get_value(entries[IFD.Exif]))
                for tag, size in zip((Base.ExifImageWidth, Base.ExifImageHeight), image.pixels.shape, strict=False):
                    if tag in entries:
                        editor.set_value(entries[tag], size)
        exif = bytes(editor.data)
    orientation = orientation if orientation in range(1, 9) else None
    if xmp:
        xmp = xmp_editor.remove_properties(xmp.rstrip(b"\0"), xmp_editor.STALE_PROPERTIES)
        xmp = xmp_editor.apply_orientation(xmp, orientation) if orientation else xmp
    pixels = apply_exif_orientation(image.pixels, orientation)
    image = replace(image, pixels=pixels, exif=exif, xmp=xmp, stored_orientation=orientation or 1)
    if orientation in TRANSPOSING_ORIENTATIONS:
        # Transposed 4:2:2 is 4:4:0, which the encoders do not support.
        subsampling = "4:2:0" if image.subsampling == "4:2:0" else "4:4:4"
        return replace(image, subsampling=subsampling, dpi=image.dpi and image.dpi[::-1])
    return image


def strip_metadata(image: DecodedImage) -> DecodedImage:
    """Keep only what display needs: the color space, the value range and the no-data mask."""
    return replace(infer_icc_profile(image), exif=None, xmp=None, iptc=None, dpi=None, blocks=())


def infer_icc_profile(image: DecodedImage) -> DecodedImage:
    """Add an Adobe RGB profile if only EXIF states that color space, as cameras do."""
    if image.icc or image.color_count != 3 or not image.exif:
        return image
    exif = parse_exif(image.exif)
    if IFD.Interop in exif.get_ifd(IFD.Exif) and exif.get_ifd(IFD.Interop).get(1) == ADOBE_RGB_INDEX:
        return replace(image, icc=imagecodecs.cms_profile("adobergb"))
    return image


class _ExifEditor:
    """Edits in place, because maker notes contain absolute offsets that break when a library rewrites the block."""

    def __init__(self, data: bytes) -> None:
        self.data, self.byte_order = bytearray(data), "<" if data[:2] == b"II" else ">"

    @property
    def first_directory(self) -> int:
        return self._unpack("I", 4)

    def list_entries(self, directory: int) -> dict[int, int]:
        """Return the offset of each tag's entry."""
        return {self._unpack("H", offset): offset for offset in range(directory + 2, self._find_end(directory), 12)}

    def get_value(self, entry: int) -> int:
        return self._unpack(self._get_value_format(entry), entry + 8)

    def set_value(self, entry: int, value: int) -> None:
        struct.pack_into(self.byte_order + self._get_value_format(entry), self.data, entry + 8, value)

    def drop_thumbnail(self) -> None:
        link_offset = self._find_end(self.first_directory)
        if not (directory := self._unpack("I", link_offset)):
            return
        self.data[link_offset : link_offset + 4] = bytes(4)
        entries = self.list_entries(directory)
        for offset_tag, size_tag in (
            (Base.JpegIFOffset, Base.JpegIFByteCount),
            (Base.StripOffsets, Base.StripByteCounts),
        ):
            if offset_tag in entries and size_tag in entries and self._unpack("I", entries[offset_tag] + 4) == 1:
                start = self.get_value(entries[offset_tag])
                end = start + self.get_value(entries[size_tag])
                self.data[start:end] = bytes(end - start if end < len(self.data) else 0)

    def _find_end(self, directory: int) -> int:
        return directory + 2 + 12 * self._unpack("H", directory)

    def _get_value_format(self, entry: int) -> str:
        return "H" if self._unpack("H", entry + 2) == 3 else "I"

    def _unpack(self, value_format: str, offset: int) -> int:
        return struct.unpack_from(self.byte_order + value_format, self.data, offset)[0]
