"""Directory scans for images and videos."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from ucldehaze.files.formats import is_image, is_video

logger = logging.getLogger(__name__)


class ScanResult(NamedTuple):
    """Every file that a scan saw, in one of three sorted lists."""

    images: list[Path]
    videos: list[Path]
    other_files: list[Path]  # including hidden ones
    errors: list[OSError]  # for each entry that could not be examined


def scan_directory(directory: Path, *, recursive: bool) -> ScanResult:
    """Classify the files in `directory`. Hidden subdirectories are skipped, and each link target is visited once."""
    result, visited = ScanResult([], [], [], []), {os.path.realpath(directory)}
    for parent, subdirectory_names, file_names in os.walk(directory, onerror=result.errors.append, followlinks=True):
        subdirectories = [Path(parent, name) for name in subdirectory_names if recursive and name[0] not in ".@"]
        subdirectory_names.clear()
        for path in sorted(subdirectories, key=lambda path: (path.is_symlink(), path)):
            if (real_path := os.path.realpath(path)) in visited:
                logger.warning("%s: skipped, since it links to a directory that is already included", path)
            else:
                visited.add(real_path)
                subdirectory_names.append(path.name)
        for path in (Path(parent, name) for name in file_names):
            is_visible = not path.name.startswith(".")
            if is_visible and is_video(path):
                result.videos.append(path)
            elif is_visible and is_image(path):
                result.images.append(path)
            else:
                try:
                    if recursive and is_visible:  # a dangling link may have pointed to a directory
                        path.stat()
                    result.other_files.append(path)
                except OSError as error:
                    result.errors.append(error)
    return ScanResult(sorted(result.images), sorted(result.videos), sorted(result.other_files), result.errors)


def find_pictures(folder: Path, *, recursive: bool) -> list[Path]:
    """Return the sorted paths of the images in the directory `folder`.

    Raises:
        OSError: Part of `folder` cannot be read, so the list would be incomplete.
    """
    result = scan_directory(folder, recursive=recursive)
    if result.errors:
        raise result.errors[0]
    return result.images
