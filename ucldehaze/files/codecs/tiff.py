"""TIFF and GeoTIFF through tifffile and imagecodecs: the image with its further bands, mask and overviews."""

import io
import re
import struct
from dataclasses import replace
from typing import Any, BinaryIO

import cv2
import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from ucldehaze.files.codecs import tiff_tags
from ucldehaze.files.codecs.tiff_samples import BASE_SAMPLE_COUNTS, Layout, decode_samples, read_page
from ucldehaze.files.codecs.tiff_tags import GDAL_METADATA, GDAL_NODATA, GEOREFERENCING_TAGS
from ucldehaze.files.decoded_image import (
    DecodedImage,
    ValueRange,
    check_trailing_data,
    format_dropped_warning,
    validate_single_frame,
    validate_size,
)
from ucldehaze.files.metadata import normalize_orientation
from ucldehaze.files.transfer import get_max_pixel_value
from ucldehaze.ops.dtypes import quantize_to_dtype

PHOTOMETRICS = {count: photometric for photometric, count in BASE_SAMPLE_COUNTS.items()}
PRESERVED_COMPRESSIONS = (COMPRESSION.LZW, COMPRESSION.ZSTD)  # every other becomes deflate
SCALE_ITEM = re.compile(r'<Item [^<>]*?sample="(\d+)" role="(scale|offset)">([^<]+)</Item>')
MAX_SAMPLES_PER_PIXEL = 8  # with more, the pixel limit is reduced in proportion
MAX_CLASSIC_SIZE = 3 << 30  # bytes of pixels; with overviews, more would exceed the 4 GB of a classic TIFF


def read(file: BinaryIO, max_megapixels: float) -> DecodedImage:
    """Decode the first page. The other pages must be its masks or overviews."""
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        validate_size(
            (page.imagewidth, page.imagelength), max_megapixels / max(1, page.samplesperpixel / MAX_SAMPLES_PER_PIXEL)
        )
        other_pages = [other.aspage() for other in (*tiff.pages[1:], *(page.pages or ()))]
        _validate_directories([page, *other_pages], file)
        page_count = 1 + sum(not (other.is_reduced or other.is_mask) for other in other_pages)
        validate_single_frame(max(page_count, page.imagedepth), "a multi-page TIFF")
        image = _read_nodata(read_page(page), page, other_pages)
        # GIS software ignores the orientation, and applying it would invalidate the georeferencing.
        is_georeferenced = any(tag in page.tags for tag in GEOREFERENCING_TAGS)
        may_orient = image.bands is None and image.valid_mask is None and not is_georeferenced
        orientation = int(page.tags.valueof(Base.Orientation, 1))
        fields, stale_names = tiff_tags.read_tags(page, file)
        stale_names += ["the cloud-optimized order"] * (tiff.gdal_structural_metadata is not None)
        layout = image.layout._replace(
            byteorder=tiff.byteorder,
            compression=page.compression if page.compression in PRESERVED_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE,
            tile=page.tile and page.tile[-2:],
            overviews=tuple(page.imagewidth / other.imagewidth for other in other_pages if not other.is_mask),
            orientation=1 if may_orient else orientation,
        )
        warnings = image.warnings + format_dropped_warning(stale_names)
        image = replace(image, layout=layout, is_georeferenced=is_georeferenced, warnings=warnings, **fields)
        image = _read_scale_and_offset(_read_white_level(image, page), page)
        return normalize_orientation(image, orientation if may_orient else 1)


def write(image: DecodedImage, quality: int | None) -> bytes:
    """Encode losslessly, and rebuild the overviews from the new pixels."""
    layout: Layout = image.layout or Layout()
    samples = image.pixels if image.bands is None else np.dstack([image.pixels, image.bands])
    kinds = [EXTRASAMPLE.UNSPECIFIED] * samples.shape[2]
    kinds[image.color_count : image.pixels.shape[2]] = [EXTRASAMPLE.UNASSALPHA] * image.has_alpha
    tags = tiff_tags.build_extra_tags(image)
    if layout.scale_items and not any(tag[0] == GDAL_METADATA for tag in tags):
        tags.append((GDAL_METADATA, "s", 0, b"<GDALMetadata>%s</GDALMetadata>" % layout.scale_items, True))
    if layout.order and (layout.order[:3] == (0, 1, 2) or any(tag[0] == GDAL_METADATA for tag in tags)):
        samples, kinds = samples[..., np.argsort(layout.order)], [kinds[index] for index in np.argsort(layout.order)]
    if image.white_level not in (None, 65535):
        tags.append((Base.MaxSampleValue, "H", samples.shape[2], [image.white_level] * samples.shape[2], True))
    if layout.orientation != 1:
        tags.append((Base.Orientation, "H", 1, layout.orientation, True))
    nodata_tags = [] if image.nodata is None else [(GDAL_NODATA, "s", 0, f"{image.nodata:.17g}", True)]
    photometric = PHOTOMETRIC.MINISBLACK if layout.is_gray_with_bands else PHOTOMETRICS[image.color_count]
    encoded = io.BytesIO()
    with tifffile.TiffWriter(encoded, byteorder=layout.byteorder, bigtiff=samples.nbytes > MAX_CLASSIC_SIZE) as tiff:  # type: ignore[arg-type]
        for index, factor in enumerate((1, *layout.overviews)):
            size = [max(1, round(length / factor)) for length in samples.shape[1::-1]]
            values = _build_overview(samples, image.valid_mask, size, image.nodata) if index else samples
            values = values > 127 if image.bit_depth == 1 and values.shape[2] == 1 else values
            page_type = FILETYPE.REDUCEDIMAGE if index else FILETYPE.UNDEFINED
            options: dict[str, Any] = {} if index else {"iccprofile": image.icc, "resolution": image.dpi}
            options["extratags"] = nodata_tags if index else tags + nodata_tags
            options["extrasamples"] = kinds[BASE_SAMPLE_COUNTS[photometric] :] or None
            _write_page(tiff, values, layout, subfiletype=page_type, photometric=photometric, **options)
            if layout.mask is not None:
                mask = np.tile(layout.mask, samples.shape[1] // layout.mask.shape[1])  # twice for `compare`
                mask = cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
                mask_layout = layout._replace(compression=COMPRESSION.ADOBE_DEFLATE)
                _write_page(
                    tiff, mask[..., None], mask_layout, subfiletype=page_type | FILETYPE.MASK, photometric="mask"
                )
    tiff_tags.append_directories(encoded, image)
    return encoded.getvalue()


def _read_nodata(image: DecodedImage, page: tifffile.TiffPage, other_pages: list[tifffile.TiffPage]) -> DecodedImage:
    size = image.pixels.shape[:2]
    mask = next(
        (decode_samples(other)[..., 0] > 0 for other in other_pages if other.is_mask and other.shape == size), None
    )
    valid_mask, nodata = mask, page.tags.valueof(GDAL_NODATA)
    if nodata is not None and page.photometric == PHOTOMETRIC.PALETTE:  # an index, which no color can represent
        valid_mask = mask = (decode_samples(page)[..., 0] != float(nodata)) & (True if mask is None else mask)
        nodata = None
    elif nodata is not None:
        colors = image.pixels[..., : image.color_count]
        has_data = (colors != float(nodata)).any(2) & ~np.isnan(colors).any(2)
        valid_mask = has_data if mask is None else has_data & mask
    nodata = None if nodata is None else float(nodata)
    return replace(image, valid_mask=valid_mask, nodata=nodata, layout=image.layout._replace(mask=mask))


def _read_white_level(image: DecodedImage, page: tifffile.TiffPage) -> DecodedImage:
    """Some writers store the largest value that occurs in MaxSampleValue, which is not the white level."""
    if image.pixels.dtype != np.uint16 or (Base.MaxSampleValue not in page.tags and page.bitspersample == 16):
        return image
    white_level = int(np.max(page.tags.valueof(Base.MaxSampleValue, 2**page.bitspersample - 1)))
    is_all_ones = not white_level & (white_level + 1)
    return replace(image, white_level=white_level) if white_level + is_all_ones > get_max_pixel_value(image) else image


def _read_scale_and_offset(image: DecodedImage, page: tifffile.TiffPage) -> DecodedImage:
    """Treat GDAL's `value * scale + offset` as linear reflectance, if it puts most of the image within [0, 1]."""
    matches = list(SCALE_ITEM.finditer(page.tags.valueof(GDAL_METADATA, "")))
    items = {(int(match[1]), match[2]): float(match[3]) for match in matches}
    indices = (image.layout.order or range(image.color_count))[: image.color_count]
    scales, offsets = (
        np.array([items.get((index, role), default) for index in indices])
        for role, default in (("scale", 1), ("offset", 0))
    )
    image = replace(image, layout=image.layout._replace(scale_items="".join(match[0] for match in matches).encode()))
    if image.is_cmyk or ((scales == 1).all() and not offsets.any()):
        return image
    colors = image.pixels[::8, ::8, : image.color_count]
    reflectance = (colors if image.valid_mask is None else colors[image.valid_mask[::8, ::8]]) * scales + offsets
    if scales.min() <= 0 or 2 * np.count_nonzero((reflectance > 1) | (reflectance < 0)) > reflectance.size:
        return image.add_warning(
            "its scale and offset do not give reflectance: state its range with input_range=(MIN, MAX)"
        )
    value_range = ValueRange(tuple((-offsets / scales).tolist()), tuple(((1 - offsets) / scales).tolist()))
    return replace(image, value_range=value_range, gamma=1.0)


def _validate_directories(pages: list[tifffile.TiffPage], file: BinaryIO) -> None:
    """Raise if a tag or a further page was cut off, which tifffile only logs, or if another TIFF follows."""
    tiff, file_size = pages[0].parent.tiff, file.seek(0, io.SEEK_END)
    for page in pages:
        file.seek(page.offset)
        (tag_count,) = struct.unpack(tiff.tagnoformat, file.read(tiff.tagnosize))
        file.seek(tag_count * tiff.tagsize, io.SEEK_CUR)
        (next_offset,) = struct.unpack(tiff.offsetformat, file.read(tiff.offsetsize))
        if next_offset >= file_size or (
            len(page.tags) < tag_count and _has_tag_beyond(page, file, tag_count, file_size)
        ):
            raise ValueError("a tag or a further page lies beyond the end of the file")
    ends = [start + size for page in pages for start, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
    ends += [max(tag.offset + 16, tag.valueoffset + tag.valuebytecount) for page in pages for tag in page.tags]
    file.seek(0)
    signature = file.read(3)
    file.seek(max(ends))
    check_trailing_data(file.read(16), signature)


def _has_tag_beyond(page: tifffile.TiffPage, file: BinaryIO, tag_count: int, file_size: int) -> bool:
    """Return whether a tag that tifffile skipped has a value that extends beyond `file_size`."""
    tiff = page.parent.tiff
    file.seek(page.offset + tiff.tagnosize)
    entry_format = tiff.byteorder + ("HHQQ" if tiff.is_bigtiff else "HHII")
    entries = struct.iter_unpack(entry_format, file.read(tag_count * tiff.tagsize))
    sizes = (
        (count * struct.calcsize(tifffile.TIFF.DATA_FORMATS.get(dtype, "0s")), offset)
        for _, dtype, count, offset in entries
    )
    return any(size > tiff.offsetsize and offset + size > file_size for size, offset in sizes)


def _build_overview(
    samples: np.ndarray, valid_mask: np.ndarray | None, size: list[int], nodata: float | None
) -> np.ndarray:
    """Downsample to the (width, height) `size`, excluding no-data from the averages."""

    def downsample(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane.astype(np.float32), size, interpolation=cv2.INTER_AREA)

    planes = samples.transpose(2, 0, 1)
    if valid_mask is None:
        return quantize_to_dtype(np.dstack([downsample(plane) for plane in planes]), samples.dtype)
    valid_fraction = downsample(valid_mask)[..., None]
    means = np.dstack([downsample(np.where(valid_mask, plane, 0)) for plane in planes]) / np.maximum(
        valid_fraction, 1e-9
    )
    return quantize_to_dtype(np.where(valid_fraction > 0, means, nodata or 0), samples.dtype)


def _write_page(tiff: tifffile.TiffWriter, samples: np.ndarray, layout: Layout, **options: Any) -> None:
    tiff.write(
        samples[..., 0] if samples.shape[2] == 1 else samples,
        planarconfig="contig" if samples.shape[2] > 1 else None,
        tile=layout.tile,
        compression=layout.compression,
        compressionargs={} if layout.compression == COMPRESSION.LZW else {"level": 3},
        predictor=samples.dtype.kind == "u",
        metadata=None,
        software=False,
        **options,
    )
