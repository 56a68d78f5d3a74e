"""Edits of XMP packets by regular expression, which leave all other bytes unchanged."""

import re

VALUE_START = rb"""(?:\s*=\s*["']|>)\s*"""  # between a property's name and its value, as an attribute or an element
ORIENTATION = re.compile(rb"(tiff:Orientation%s)\d" % VALUE_START)
# Previews, and pointers to the clips and gain maps that follow a phone's image.
STALE_PROPERTIES = (
    rb"(?:xmp|xap):Thumbnails|\w+:(?:MicroVideo|MotionPhoto)\w*|G?Container:Directory|(?:hdrgm|GImage):\w+"
)
PANORAMA_WIDTHS = re.compile(rb"GPano:(?:CroppedAreaImage|FullPano)WidthPixels%s(\d+)" % VALUE_START)
PANORAMA_PROJECTION = re.compile(rb"GPano:ProjectionType%s(?:equirectangular|cylindrical)" % VALUE_START)
REGION_FIELD = re.compile(rb"(?<![/\w])(stArea|stDim):([xywh])(%s)([-+.\deE]+)" % VALUE_START)
REGION_END_TAG = re.compile(rb"</(stArea|stDim):([xywh])>")
MICROSOFT_RECTANGLE = re.compile(rb"(MPReg:Rectangle%s)([\d.]+), *([\d.]+), *([\d.]+), *([\d.]+)" % VALUE_START)
TRANSPOSED_FIELDS = {b"x": b"y", b"y": b"x", b"w": b"h", b"h": b"w"}
MIRRORED_AXES = {2: b"x", 3: b"xy", 4: b"y", 6: b"x", 7: b"xy", 8: b"y"}  # by orientation, after any transposition


def remove_properties(xmp: bytes, name_pattern: bytes) -> bytes:
    """Remove the attributes and elements whose names match `name_pattern`."""
    xmp = re.sub(rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % name_pattern, b"", xmp)
    return re.sub(rb"<(%s)(?:\s[^<>]*?)?(?:/>|>.*?(?:</\1>|\Z))" % name_pattern, b"", xmp, flags=re.DOTALL)


def apply_orientation(xmp: bytes, orientation: int) -> bytes:
    """Set the orientation to 1, and transform the normalized face and focus regions by `orientation`."""
    is_transposed, mirrored_axes = orientation > 4, MIRRORED_AXES.get(orientation, b"")

    def rename_field(name: bytes) -> bytes:
        return TRANSPOSED_FIELDS[name] if is_transposed else name

    def transform_field(match: re.Match[bytes]) -> bytes:
        prefix, name, separator, value = match[1], rename_field(match[2]), match[3], match[4]
        is_mirrored = prefix == b"stArea" and name in mirrored_axes
        return b"%s:%s%s%s" % (prefix, name, separator, b"%.6g" % (1 - float(value)) if is_mirrored else value)

    def transform_rectangle(match: re.Match[bytes]) -> bytes:
        x, y, width, height = map(float, match.groups()[1:])
        x, y, width, height = (y, x, height, width) if is_transposed else (x, y, width, height)
        x, y = 1 - x - width if b"x" in mirrored_axes else x, 1 - y - height if b"y" in mirrored_axes else y
        return match[1] + b"%.6g, %.6g, %.6g, %.6g" % (x, y, width, height)

    def transform_regions(match: re.Match[bytes]) -> bytes:
        regions = REGION_FIELD.sub(transform_field, match[0])
        return REGION_END_TAG.sub(lambda tag: b"</%s:%s>" % (tag[1], rename_field(tag[2])), regions)

    if orientation > 1:
        xmp = re.sub(rb"<mwg-rs:Regions.*?(?:</mwg-rs:Regions>|\Z)", transform_regions, xmp, flags=re.DOTALL)
        xmp = MICROSOFT_RECTANGLE.sub(transform_rectangle, xmp)
    return ORIENTATION.sub(rb"\g<1>1", xmp)


def is_full_panorama(xmp: bytes | None) -> bool:
    """Return whether `xmp` states that the image's left and right edges meet."""
    return bool(xmp and PANORAMA_PROJECTION.search(xmp) and len(set(PANORAMA_WIDTHS.findall(xmp))) <= 1)
