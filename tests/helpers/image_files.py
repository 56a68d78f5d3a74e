import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from helpers.images import load_hazy_image, save_image
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import IFD, Base

pillow_heif.register_heif_opener()

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:title>Fog</dc:title></x:xmpmeta>'


METADATA_SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]


def build_exif(orientation=1):
    tags = Image.Exif()
    tags.update({Base.Make: "Maker", Base.Orientation: orientation})
    tags.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    tags[IFD.Exif] = {Base.ISOSpeedRatings: 200, Base.ExifImageWidth: 128, Base.ExifImageHeight: 96}
    tags[IFD.GPSInfo] = {1: "N", 2: (48.0, 8.0, 30.0)}
    return tags


def save_with_metadata(path, orientation=1):
    tags, text = build_exif(orientation), PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    if path.suffix == ".tif":
        tags[Base.XMLPacket] = XMP
    return save_image(path, exif=tags.tobytes(), icc_profile=ICC, xmp=XMP, pnginfo=text, dpi=(300, 300), quality=95)


def write_png(path, pixels, *chunks):
    """A 16-bit PNG, written without any library that the product uses."""
    height, width, channels = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 16, (0, 4, 2, 6)[channels - 1])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    parts = [b"IHDR" + header, *chunks, b"IDAT" + rows, b"IEND"]
    body = b"".join(struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + body)


def write_tiff(path, pixels, **options):
    channels = pixels.shape[2]
    layout = {"photometric": "rgb" if channels > 2 else "minisblack", "extrasamples": None if channels % 2 else [2]}
    tifffile.imwrite(path, pixels if channels > 1 else pixels[..., 0], **layout | options)


PRIMARIES = {"whitepoint": (0.3127, 0.329), "primaries": (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)}


LINEAR_PROFILE = imagecodecs.cms_profile("rgb", gamma=1.0, **PRIMARIES)


def decode_srgb(image):
    unit = image / 255
    return np.where(unit < 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)


def read_pixels(name):
    return cv2.imread(name, cv2.IMREAD_UNCHANGED)[..., ::-1]


def build_segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def write_dng(name, orientation=1):
    """The hazy example as a Bayer mosaic, with sRGB primaries, and white balance gains of 2, 1 and 1.5."""
    light = decode_srgb(load_hazy_image(192, 256)) / [2, 1, 1.5]
    channels = np.tile([[0, 1], [1, 2]], (96, 128))
    mosaic = np.rint(16383 * np.take_along_axis(light, channels[..., None], 2)[..., 0]).astype(np.uint16)
    xyz_to_srgb = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])
    matrix = [part for value in (xyz_to_srgb / [[2], [1], [1.5]]).ravel() for part in (round(1e4 * value), 10000)]
    tags = [
        (Base.Make, "s", 0, "Maker"),
        (Base.Orientation, "H", 1, orientation),
        (Base.CFARepeatPatternDim, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Base.WhiteLevel, "H", 1, 16383),
        (Base.ColorMatrix1, "2i", 9, matrix),
        (Base.AsShotNeutral, "2I", 3, (1, 2, 1, 1, 2, 3)),
    ]
    tifffile.imwrite(name, mosaic, photometric="cfa", extratags=[(*tag, True) for tag in tags])
    return name
