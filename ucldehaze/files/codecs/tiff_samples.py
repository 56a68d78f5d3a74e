"""The samples of a TIFF page: decoding, and their division into color, alpha and further bands."""

import re
from itertools import product
from typing import Any, BinaryIO, NamedTuple

import cv2
import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ucldehaze.errors import DehazeError
from ucldehaze.files.codecs.tiff_tags import GDAL_METADATA
from ucldehaze.files.decoded_image import PALETTE_WARNING, DecodedImage, unpremultiply_alpha
from ucldehaze.ops.dtypes import get_max_value

BASE_SAMPLE_COUNTS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
SUPPORTED_PHOTOMETRICS = (*BASE_SAMPLE_COUNTS, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR)
JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
BAND_COLOR = re.compile(r'sample="(\d+)" role="colorinterp">(Red|Green|Blue)<')
LERC_PARAMETERS = 50674
LERC_DECOMPRESSORS: dict[int, Any] = {0: bytes, 1: imagecodecs.zlib_decode, 2: imagecodecs.zstd_decode}


class Layout(NamedTuple):
    """How a TIFF stores its samples. The output reproduces it."""

    byteorder: str = "<"
    compression: int = COMPRESSION.ADOBE_DEFLATE
    tile: tuple[int, int] | None = None
    is_gray_with_bands: bool = False  # how GDAL marks color of more than 8 bits
    order: tuple[int, ...] = ()  # the sample indices of the image's channels, and then of its bands
    mask: np.ndarray | None = None
    overviews: tuple[float, ...] = ()  # the reduction factor of each
    orientation: int = 1  # the tag, if it was not applied to the pixels
    scale_items: bytes = b""  # GDAL's scale and offset, which must survive `strip_metadata`


def contains_raw_data(file: BinaryIO) -> bool:
    """Return whether the TIFF `file` is a camera raw file, whose first page may be only a preview."""
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        is_mosaic = page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
        return bool(page.is_dng or is_mosaic or (page.is_reduced and page.subifds))


def read_page(page: tifffile.TiffPage) -> DecodedImage:
    """Decode `page`, without its metadata."""
    photometric, is_cmyk = page.photometric, page.photometric == PHOTOMETRIC.SEPARATED
    dtypes = ("u1",) if is_cmyk else ("b1", "u1", "u2", "f2", "f4", "f8")
    if photometric not in SUPPORTED_PHOTOMETRICS or page.dtype is None or page.dtype.str[1:] not in dtypes:
        layout = f"{getattr(photometric, 'name', '')} in {page.samplesperpixel} channels of {page.dtype}"
        raise DehazeError(f"this TIFF's layout ({layout}) is not supported: save it as unsigned or float gray or RGB")
    samples = _expand_samples(page, photometric, decode_samples(page))

    kinds = [EXTRASAMPLE.UNSPECIFIED] * (samples.shape[2] - len(page.extrasamples)) + list(page.extrasamples)
    candidates = [index for index, kind in enumerate(kinds) if not kind]
    colors = candidates[: 4 if is_cmyk else 3 if len(candidates) >= 3 else 1]
    labeled = {name: int(index) for index, name in BAND_COLOR.findall(page.tags.valueof(GDAL_METADATA, ""))}
    colors = [labeled[name] for name in ("Red", "Green", "Blue")] if len(labeled) == 3 and not is_cmyk else colors
    alpha = [index for index, kind in enumerate(kinds) if kind and not is_cmyk][:1]
    bands = [index for index in range(len(kinds)) if index not in colors + alpha]
    order = (*colors, *alpha, *bands)
    is_in_order = order == tuple(range(len(kinds)))
    pixels = samples if is_in_order and not bands else samples.take(colors + alpha, 2)
    return DecodedImage(
        unpremultiply_alpha(pixels) if alpha and kinds[alpha[0]] == EXTRASAMPLE.ASSOCALPHA else pixels,
        "TIFF",
        is_cmyk=is_cmyk,
        bit_depth=1 if page.bitspersample == 1 and photometric != PHOTOMETRIC.PALETTE else 8 * pixels.itemsize,
        bands=samples.take(bands, 2) if bands else None,
        layout=Layout(is_gray_with_bands=photometric == PHOTOMETRIC.MINISBLACK, order=() if is_in_order else order),
        warnings=(PALETTE_WARNING,) * (photometric == PHOTOMETRIC.PALETTE),
    )


def decode_samples(page: tifffile.TiffPage) -> np.ndarray:
    """Return the (H, W, samples) values of `page`, correcting the cases that tifffile decodes wrongly."""
    segment_ends = (offset + size for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True))
    if (end := max(segment_ends)) > page.parent.filehandle.size:  # tifffile would pad the missing pixels
        raise ValueError(f"it has {page.parent.filehandle.size} bytes of {end}")
    is_planar = page.axes[0] == "S"
    if page.compression == COMPRESSION.LERC:
        return _decode_lerc(page, is_planar=is_planar)
    if page.compression in JPEG_COMPRESSIONS and is_planar:  # each plane is a grayscale JPEG
        page.photometric = PHOTOMETRIC.MINISBLACK
    elif page.compression in JPEG_COMPRESSIONS and page.photometric == PHOTOMETRIC.MINISBLACK:
        page.photometric = PHOTOMETRIC.RGB if page.samplesperpixel == 3 else page.photometric  # that is, not YCbCr
        page.extrasamples = () if page.samplesperpixel == 3 else page.extrasamples
    samples = np.atleast_3d(page.asarray())
    return np.moveaxis(samples, 0, 2) if is_planar else samples


def _decode_lerc(page: tifffile.TiffPage, *, is_planar: bool) -> np.ndarray:
    """Apply LERC's validity mask, which tifffile ignores. It marks NaN, or stands for the alpha channel."""
    decompress = LERC_DECOMPRESSORS[page.tags.valueof(LERC_PARAMETERS, (0, 0))[1]]
    height, width, count = page.imagelength, page.imagewidth, page.samplesperpixel
    tile_height, tile_width = page.tile[-2:] if page.tile else (page.rowsperstrip, width)
    samples = np.full((height, width, count), page.nodata, page.dtype)
    origins = product(range(count) if is_planar else [0], range(0, height, tile_height), range(0, width, tile_width))
    segments = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    for (plane, top, left), (data, _) in zip(origins, segments, strict=True):
        if data is None:
            continue
        values, masks = imagecodecs.lerc_decode(decompress(data), masks=True)
        is_band_sequential = masks is not None and masks.ndim == 3
        values = np.atleast_3d(
            np.moveaxis(values, 0, -1) if is_band_sequential else values.reshape(-1, tile_width, *values.shape[2:])
        )
        is_valid = np.ones(values.shape[:2], bool) if masks is None else masks
        is_valid = np.moveaxis(is_valid, 0, -1) if is_band_sequential else is_valid.reshape(*values.shape[:2], 1)
        values = np.where(is_valid, values, np.nan if values.dtype.kind == "f" else 0)
        if not is_planar and values.shape[2] == count - 1:
            values = np.dstack([values, is_valid * np.uint8(255)])
        target = samples[top : top + tile_height, left : left + tile_width, plane : plane + 1 if is_planar else count]
        target[:] = values[: target.shape[0], : target.shape[1]]
    return samples


def _expand_samples(page: tifffile.TiffPage, photometric: int, samples: np.ndarray) -> np.ndarray:
    """Convert palettes, depths below 8 bits, inverted gray and YCbCr to plain gray or RGB."""
    if photometric == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        samples = np.dstack([palette.take(samples[..., 0], 0), samples[..., 1:]])
    elif page.bitspersample < 8:
        samples = samples * np.uint8(255 // (2**page.bitspersample - 1))
    if photometric == PHOTOMETRIC.MINISWHITE:
        samples[..., 0] = get_max_value(samples.dtype) - samples[..., 0]
    elif photometric == PHOTOMETRIC.YCBCR and page.compression not in JPEG_COMPRESSIONS:  # that decoder returns RGB
        samples = cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    return samples
