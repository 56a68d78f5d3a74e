"""HEIC, through pillow-heif (the `heic` extra)."""

import io
from typing import BinaryIO

import numpy as np

from ucldehaze.errors import require_extra
from ucldehaze.files.codecs import pillow
from ucldehaze.files.decoded_image import (
    LINEAR,
    DecodedImage,
    MetadataBlock,
    parse_cicp_tags,
    unpremultiply_alpha,
    validate_single_frame,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation

with require_extra("heic"):
    import pillow_heif

DEFAULT_QUALITY, LOSSLESS = 70, -1
ENCODER_SETTINGS = {"preset": "ultrafast"}  # the default takes nine times as long, for files of much the same size


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the primary image."""
    heif = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    validate_size(heif.size, max_megapixels)
    validate_single_frame(len(heif), "a HEIC with several images")
    info, tags = heif.info, heif.info.get("nclx_profile", {})
    has_auxiliary_images = info.get("depth_images") or info.get("aux")
    color_tags = parse_cicp_tags(tags.get("color_primaries", 2), tags.get("transfer_characteristics", 2))
    pixels = np.atleast_3d(np.array(heif))
    image = DecodedImage(
        unpremultiply_alpha(pixels) if heif.premultiplied_alpha else pixels,
        "HEIC",
        bit_depth=info["bit_depth"],
        subsampling=":".join(str(info.get("chroma", 444))),
        icc=info.get("icc_profile"),
        exif=info.get("exif"),
        xmp=info.get("xmp"),
        dpi=pillow.read_exif_resolution(info.get("exif")),
        gamma=1.0 if tags.get("transfer_characteristics") == LINEAR else None,
        blocks=tuple(
            MetadataBlock(f"{item['type']} metadata", item, item["data"]) for item in info.get("metadata", ())
        ),
        color_tags=color_tags,
        needs_color_tags=bool(color_tags),
        warnings=("only the main image kept, not the depth or gain maps with it",) if has_auxiliary_images else (),
    )
    return normalize_orientation(image, 1)  # the decoder has already applied the orientation


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode with x265, losslessly if there is alpha and no `quality`."""
    height, width, channels = image.pixels.shape
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1] + (";16" if image.pixels.dtype == np.uint16 else "")
    heif = pillow_heif.from_bytes(mode, (width, height), image.pixels.tobytes())
    metadata = {"icc_profile": image.icc, "exif": pillow.add_exif_resolution(image), "xmp": image.xmp}
    heif.info.update({name: block for name, block in metadata.items() if block})
    heif.info["metadata"] = [block.code for block in image.blocks]
    encoded = io.BytesIO()
    quality = quality or (LOSSLESS if image.has_alpha else DEFAULT_QUALITY)  # the encoder treats alpha as it does color
    chroma = int(image.subsampling.replace(":", ""))
    heif.save(encoded, quality=quality, chroma=chroma, enc_params=dict(ENCODER_SETTINGS), **image.color_tags)
    return encoded.getvalue()
