"""The files that GDAL reads beside an image: georeferencing, projection and mask."""

import os
import re
from itertools import product
from pathlib import Path

import numpy as np

from ucldehaze.atomic import write_atomically
from ucldehaze.errors import DehazeError
from ucldehaze.files.decoded_image import DecodedImage, format_dropped_warning
from ucldehaze.files.formats import read_image
from ucldehaze.ops.orientation import apply_exif_orientation

MASK_SUFFIX, AUXILIARY_SUFFIX, OVERVIEW_SUFFIX = ".msk", ".aux.xml", ".ovr"
STATISTICS = re.compile(rb'\s*(<Histograms>.*?</Histograms>|<MDI key="STATISTICS_[^<]*</MDI>)', re.DOTALL)
NODATA_VALUE = re.compile(rb"<NoDataValue[^>]*>\s*([-+.\deE]+|nan)\s*<")


def read_sidecar_mask(path: Path, image: DecodedImage, max_megapixels: float) -> np.ndarray | None:
    """Return the (H, W) valid mask that the `.msk` and `.aux.xml` files of `path` define, if any."""
    valid_mask = None
    if mask_path := _find_in_any_case(path, path.name, MASK_SUFFIX):
        with mask_path.open("rb") as file:
            stored_mask = read_image(file, mask_path, max_megapixels).pixels.any(2)
        valid_mask = apply_exif_orientation(stored_mask, image.stored_orientation)
        if valid_mask.shape != image.pixels.shape[:2]:
            raise DehazeError(f"its mask {mask_path.name} has another size than the image: move or rebuild it")
    auxiliary_path = _find_in_any_case(path, path.name, AUXILIARY_SUFFIX)
    if auxiliary_path and (match := NODATA_VALUE.search(auxiliary_path.read_bytes())):
        colors = image.pixels[..., : image.color_count]
        has_data = (colors != float(match[1])).any(2) & ~np.isnan(colors).any(2)
        valid_mask = has_data if valid_mask is None else has_data & valid_mask
    return valid_mask


def copy_sidecars(
    source: Path, destination: Path, *, is_aligned: bool, mask_only: bool, overwrite: bool
) -> tuple[str, ...]:
    """Copy the sidecars of `source` under the name of `destination`, and return a message for each.

    `is_aligned` states that the output has the pixel grid of the stored input, without which none stays valid.
    """
    copied_names, dropped_names = [], []
    for (prefix, suffix), new_name in zip(_list_names(source), _list_names(destination), strict=True):
        if (mask_only and suffix != MASK_SUFFIX) or not (sidecar := _find_in_any_case(source, prefix, suffix)):
            continue
        target, content = destination.with_name("".join(new_name)), sidecar.read_bytes()
        content = STATISTICS.sub(b"", content) if suffix == AUXILIARY_SUFFIX else content
        if target.exists() and target.samefile(sidecar):
            continue
        is_blocked = not overwrite and target.exists() and target.read_bytes() != content
        if not is_aligned or suffix == OVERVIEW_SUFFIX or is_blocked:
            dropped_names.append(sidecar.name)
        else:
            write_atomically(target, content, sidecar)
            copied_names.append(f"{sidecar.name} copied as {target.name}")
    return (*copied_names, *format_dropped_warning(dropped_names))


def _list_names(path: Path) -> list[tuple[str, str]]:
    """Return each possible sidecar's name, as a prefix and a lowercase suffix."""
    extension = path.suffix.lower()[1:6] or "img"
    replacing_suffixes = (f".{extension[0]}{extension[-1]}w", f".{extension}w", ".wld", ".prj", ".tab")
    appended_suffixes = (AUXILIARY_SUFFIX, MASK_SUFFIX, OVERVIEW_SUFFIX)
    return [(path.stem, suffix) for suffix in replacing_suffixes] + [
        (path.name, suffix) for suffix in appended_suffixes
    ]


def _find_in_any_case(path: Path, prefix: str, suffix: str) -> Path | None:
    """Try each spelling of `suffix`, since listing a directory for each of its files would take quadratic time."""
    stem = os.path.join(path.parent, prefix)  # noqa: PTH118  (a `Path` per spelling is several times slower)
    spellings = product(*(dict.fromkeys((letter, letter.upper())) for letter in suffix))
    return next((Path(name) for letters in spellings if os.path.isfile(name := stem + "".join(letters))), None)  # noqa: PTH113
