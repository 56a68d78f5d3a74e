"""Matching of hazy images with their references, by the naming schemes of the public datasets."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ucldehaze.errors import DehazeError
from ucldehaze.files import find_pictures, read_rgb

ROLE_SUFFIX = re.compile(r"([_-](hazy|haze|gt|clear|clean|dehazed))+$")
RESIDE_PARAMETERS = re.compile(r"(_\d+(\.\d+)?){1,2}$")  # 0001_0.8_0.2, 1400_1
HAZY_DIRECTORY_NAMES, REFERENCE_DIRECTORY_NAMES = ("hazy", "haze", "synthetic"), ("gt", "clear", "original")
SOTS_INDOOR_MARGIN = 10  # its references are this much larger on each side


def list_images(directory: Path) -> list[Path]:
    """Return the images below `directory`, or raise `DehazeError` if there are none."""
    if paths := find_pictures(directory, recursive=True):
        return paths
    raise DehazeError(f"there are no images in {directory}")


def find_paired_directories(directory: Path) -> tuple[Path, Path] | None:
    """Return the hazy and the reference subdirectory, if `directory` has RESIDE's layout.

    Raises:
        DehazeError: That layout is found only further down, where the references would be taken for hazy images.
    """
    for parent, names, _ in directory.walk():
        hazy, references = (
            [parent / name for name in sorted(names) if name.lower() in group]
            for group in (HAZY_DIRECTORY_NAMES, REFERENCE_DIRECTORY_NAMES)
        )
        if hazy and references:
            if parent != directory:
                raise DehazeError(f"{parent} contains hazy images and their references: name that directory instead")
            return hazy[0], references[0]
    return None


def match_pairs(hazy_directory: Path, reference_directory: Path) -> dict[Path, Path]:
    """Map each hazy image to its reference or saved result. The error names every image with none, or several."""
    hazy_parents, parents = _map_to_subdirectories(hazy_directory), _map_to_subdirectories(reference_directory)
    shared_parents, paths_by_key = set(hazy_parents.values()) & set(parents.values()), defaultdict(list)
    for path in parents:
        stem = _normalize_stem(path)
        paths_by_key["exact", stem].append(path)
        paths_by_key["bare", ROLE_SUFFIX.sub("", stem)].append(path)
    pairs, problems = {}, []
    for hazy_path, parent in hazy_parents.items():
        # A subdirectory that both trees have pairs only with itself: day2/0001.png does not match day1/0001.png.
        candidate_lists = (
            [
                path
                for path in paths_by_key[key]
                if parents[path] == parent or not {parent, parents[path]} & shared_parents
            ]
            for key in _iterate_keys(_normalize_stem(hazy_path))
        )
        matches: list[Path] = next(filter(None, candidate_lists), [])
        if len(matches) == 1:
            pairs[hazy_path] = matches[0]
        else:
            problems.append(
                f"{hazy_path} matches {' and '.join(map(str, matches)) or f'nothing in {reference_directory}'}"
            )
    if problems:
        raise DehazeError(f"each hazy image needs exactly one counterpart: {'; '.join(problems)}")
    return pairs


class ReferenceReader:
    """Reads the counterparts of hazy images. It crops SOTS indoor's margin, and logs that once."""

    def __init__(self) -> None:
        self._cropped_paths: list[Path] = []

    def read(self, path: Path, hazy_path: Path, hazy: np.ndarray, resized: np.ndarray | None = None) -> np.ndarray:
        """Return the image at `path`, which must have the shape of `hazy` or of its `resized` copy."""
        image, margin = read_rgb(path), SOTS_INDOOR_MARGIN
        if image.shape == hazy.shape or (resized is not None and image.shape == resized.shape):
            return image
        if (cropped := image[margin:-margin, margin:-margin]).shape != hazy.shape:
            sizes = [f"{array.shape[1]}x{array.shape[0]}" for array in (image, hazy)]
            raise DehazeError(f"{path} is {sizes[0]} but {hazy_path} is {sizes[1]}: they must be the same size")
        self._cropped_paths.append(path)
        if self._cropped_paths[0] is path and self._cropped_paths.count(path) == 1:
            logging.getLogger(__name__).warning(
                "references such as %s are %d pixels larger on each side, as in SOTS indoor: cropped", path, margin
            )
        return np.ascontiguousarray(cropped)


def _map_to_subdirectories(directory: Path) -> dict[Path, Path]:
    return {path: path.relative_to(directory).parent for path in list_images(directory)}


def _normalize_stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).casefold()


def _iterate_keys(stem: str) -> Iterator[tuple[str, str]]:
    """Yield the lookup keys of `stem`, from the strictest to the loosest."""
    bare_stem = ROLE_SUFFIX.sub("", stem)
    yield from (("exact", stem), ("bare", bare_stem))
    if (scene_id := RESIDE_PARAMETERS.sub("", bare_stem)).isdigit():
        yield "bare", scene_id
