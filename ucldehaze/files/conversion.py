"""Conversion of an image to what a format can store, with a warning for each loss."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ImageCms

from ucldehaze.errors import DehazeError
from ucldehaze.files.codecs.pillow import convert_to_pil
from ucldehaze.files.decoded_image import DecodedImage, format_dropped_warning
from ucldehaze.files.formats import Capability, Format, read_image
from ucldehaze.files.metadata import infer_icc_profile
from ucldehaze.files.transfer import encode_for_display, is_linear, resolve_value_range, scale_to_full_range
from ucldehaze.files.xmp import remove_properties
from ucldehaze.ops.color_modes import convert_cmyk_to_rgb
from ucldehaze.ops.dtypes import get_max_value, quantize_to_dtype
from ucldehaze.options import MAX_MEGAPIXELS


def read_rgb(path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> np.ndarray:
    """Read any supported image as (H, W, 3) uint8 RGB, oriented and encoded for display.

    Raises:
        DehazeError: The file is damaged, has an unsupported format or exceeds `max_megapixels`.
        OSError: The file cannot be read.
    """
    with path.open("rb") as file:
        image = resolve_value_range(read_image(file, path, max_megapixels))
    return _convert_pixels(encode_for_display(image), Capability.ICC).pixels


def read_mask(path: Path, max_megapixels: float = MAX_MEGAPIXELS) -> np.ndarray:
    """Read an (H, W) mask that is true where the image is opaque and above half of its own maximum."""
    with path.open("rb") as file:
        image = read_image(file, path, max_megapixels)
    colors = convert_cmyk_to_rgb(image.pixels) if image.is_cmyk else image.pixels[..., : image.color_count]
    values = np.nan_to_num(colors.max(2))
    if image.has_alpha and (alpha := image.pixels[..., -1]).any():
        values = np.where(alpha > alpha.max() / 2, values, 0)
    if not values.max() > 0:
        raise DehazeError(f"the mask {path} is all black, which leaves no scene: paint the scene white")
    return values > values.max() / 2


def convert_for_format(image: DecodedImage, target: Format) -> DecodedImage:
    """Return `image` with only what `target` can store."""
    if max(image.pixels.shape[:2]) > target.max_dimension:
        raise DehazeError(f"{target.name} allows at most {target.max_dimension} pixels per side: write a PNG or a TIFF")
    if image.format != target.name:
        image = _drop_format_metadata(image, target)
    if image.format != target.name or target.name == "TIFF":  # TIFF loses EXIF's interoperability directory
        image = infer_icc_profile(image)
    image = _convert_pixels(image, target.capabilities)
    if image.bit_depth > target.max_bit_depth:
        image = image.add_warning(f"stored in {target.max_bit_depth} bits")
    if image.bands is not None and Capability.BANDS not in target.capabilities:
        image = image.add_warning("bands beyond the colors dropped", bands=None)
    for name in ("EXIF", "XMP", "IPTC"):
        block = getattr(image, name.lower())
        if block and (Capability[name] not in target.capabilities or len(block) > target.max_metadata_size):
            image = image.add_warning(f"{name} dropped", **{name.lower(): None})
    return image


def _drop_format_metadata(image: DecodedImage, target: Format) -> DecodedImage:
    """Drop what only the source codec interprets, and re-encode pixels whose meaning depended on it."""
    if origin := image.value_range and image.value_range.origin:
        keeps_values = _can_store_dtype(image, target.capabilities) and image.bit_depth <= target.max_bit_depth
        if origin == "guess" or (origin == "option" and keeps_values and not image.gamma):
            image = replace(image, value_range=None, white_level=None)
    if image.gamma and is_linear(image):
        image = encode_for_display(image).add_warning("linear light encoded for display")
    elif image.needs_color_tags and not image.icc:
        image = image.add_warning(f"{image.format} color tags dropped, so colors may shift")
    names = [block.name for block in image.blocks] + ["the no-data mask"] * (image.valid_mask is not None)
    return replace(
        scale_to_full_range(image),
        valid_mask=None,
        nodata=None,
        color_tags={},
        blocks=(),
        layout=None,
        is_progressive=False,
        xmp=image.xmp and remove_properties(image.xmp, rb"\w+:HasExtendedXMP"),
        warnings=image.warnings + format_dropped_warning(names),
    )


def _can_store_dtype(image: DecodedImage, capabilities: Capability) -> bool:
    dtype = image.pixels.dtype
    return dtype == np.uint8 or (Capability.FLOAT if dtype.kind == "f" else Capability.UINT16) in capabilities


def _convert_pixels(image: DecodedImage, capabilities: Capability) -> DecodedImage:
    if not _can_store_dtype(image, capabilities):
        dtype = np.dtype(np.uint16 if Capability.UINT16 in capabilities else np.uint8)
        values = image.pixels * np.float32(get_max_value(dtype) / get_max_value(image.pixels.dtype))
        pixels, bit_depth = quantize_to_dtype(np.nan_to_num(values, copy=False), dtype), 8 * dtype.itemsize
        image = image.add_warning(f"reduced to {bit_depth} bits", pixels=pixels, bit_depth=bit_depth)
    if image.has_alpha and Capability.ALPHA not in capabilities:
        colors, alpha = image.pixels[..., :-1], image.pixels[..., -1:] / np.float32(255)
        pixels = quantize_to_dtype(255 - (255 - colors) * alpha, colors.dtype)
        image = image.add_warning("alpha flattened onto white", pixels=pixels)
    if image.is_cmyk and Capability.CMYK not in capabilities:
        image = _convert_to_srgb(image).add_warning("CMYK converted to sRGB")
    if image.color_count == 1 and Capability.GRAY not in capabilities:
        image = _convert_to_srgb(image).add_warning("grayscale stored as RGB")
    if image.icc and Capability.ICC not in capabilities:
        image = _convert_to_srgb(image).add_warning("ICC profile applied and dropped")
    return image


def _convert_to_srgb(image: DecodedImage) -> DecodedImage:
    """Convert 8-bit pixels to sRGB, and drop the profile that described them."""
    colors = convert_to_pil(replace(image, pixels=image.pixels[..., : image.color_count]))
    rgb, warnings = colors.convert("RGB"), image.warnings
    if image.icc:
        try:
            profile = io.BytesIO(image.icc)
            rgb = ImageCms.profileToProfile(colors, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or rgb
        except ImageCms.PyCMSError:
            warnings += ("damaged ICC profile ignored",)
    pixels = np.dstack([np.asarray(rgb), image.pixels[..., image.color_count :]])
    return replace(image, pixels=pixels, is_cmyk=False, icc=None, warnings=warnings)
