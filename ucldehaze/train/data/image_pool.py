"""Training images, held in shared memory at a reduced size."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from multiprocessing.sharedctypes import RawArray
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator as Rng

from ucldehaze.errors import DehazeError
from ucldehaze.files import find_pictures, read_rgb
from ucldehaze.train.data.synthetic.scene import estimate_sky_mask

logger = logging.getLogger(__name__)

CROP_MARGIN = 1.125  # images are kept this much larger than a crop, so that crops differ
MAX_ASPECT_RATIO = 4

type NamedImages = dict[str, np.ndarray]  # uint8 (H, W, C) by relative path


class ImagePool:
    """Samples uint8 images at random. Data loader workers map the pixels instead of copying them.

    A subdirectory is sampled in proportion to its size to the power of 1 - `sampling_exponent`.
    """

    def __init__(self, images: NamedImages, sampling_exponent: float = 0.0) -> None:
        self.names, self._shapes = list(images), [image.shape for image in images.values()]
        self._offsets = list(accumulate((image.size for image in images.values()), initial=0))
        self._buffer = RawArray("B", self._offsets[-1])
        for index, image in enumerate(images.values()):
            self._get_image(index)[:] = image
        subdirectories = [Path(name).parent for name in images]
        sizes = Counter(subdirectories)
        self._cumulative_weights = np.cumsum([sizes[name] ** -sampling_exponent for name in subdirectories])

    def __len__(self) -> int:
        return len(self.names)

    def sample_resized_crop(self, rng: Rng, size: int) -> np.ndarray:
        """Return at least 65% of each axis of a random image, resized to a square like the generator's input."""
        image = self._sample_image(rng)
        height, width = (max(1, round(length * min(1, rng.uniform(0.65, 1.1)))) for length in image.shape[:2])
        return cv2.resize(_crop_randomly(image, height, width, rng), (size, size))

    def sample_crop(self, rng: Rng, size: int) -> np.ndarray:
        """Return a square crop of a random image whose short side was resized to CROP_MARGIN times `size`."""
        return _crop_randomly(_resize_short_side(self._sample_image(rng), round(size * CROP_MARGIN)), size, size, rng)

    def _sample_image(self, rng: Rng) -> np.ndarray:
        weights = self._cumulative_weights
        return self._get_image(int(np.searchsorted(weights, rng.uniform(0, weights[-1]))))

    def _get_image(self, index: int) -> np.ndarray:
        return np.ndarray(self._shapes[index], np.uint8, self._buffer, self._offsets[index])


def load_images(directory: Path, crop_size: int, *, excluded: Path) -> NamedImages:
    """Read the images below `directory`, except those in `excluded`, reduced for crops of `crop_size`."""

    def load_image(path: Path) -> np.ndarray | None:
        try:
            image = read_rgb(path)
        except (DehazeError, OSError) as error:
            logger.warning("skipped %s", error)
            return None
        return _resize_short_side(image, min(*image.shape[:2], round(crop_size * CROP_MARGIN)))

    paths = [path for path in find_pictures(directory, recursive=True) if path.parent.resolve() != excluded.resolve()]
    with ThreadPoolExecutor(4) as executor:
        loaded = zip(paths, executor.map(load_image, paths), strict=True)
        images = {path.relative_to(directory).as_posix(): image for path, image in loaded if image is not None}
    if not images:
        raise DehazeError(f"there are no readable images in {directory}")
    return images


def append_sky_masks(images: NamedImages, masks: NamedImages) -> NamedImages:
    """Append to each image, as a fourth channel, the mask with the same path and stem, or else an estimated one."""
    masks_by_stem = {Path(name).with_suffix(""): mask for name, mask in masks.items()}
    if masks and not any(Path(name).with_suffix("") in masks_by_stem for name in images):
        raise DehazeError("no sky mask matches a clear image: give each the subdirectory and stem of its image")

    def get_sky_mask(name: str, image: np.ndarray) -> np.ndarray:
        mask = masks_by_stem.get(Path(name).with_suffix(""))
        return estimate_sky_mask(image) if mask is None else cv2.resize(mask[..., 0], image.shape[1::-1])

    return {name: np.dstack([image, get_sky_mask(name, image)]) for name, image in images.items()}


def split_holdout(images: NamedImages, fraction: float) -> tuple[NamedImages, NamedImages]:
    """Return the images to train on, and an evenly spaced `fraction` to hold out."""
    holdout_names = set(list(images)[round(0.5 / fraction) :: round(1 / fraction)] if fraction else ())
    training_images = {name: image for name, image in images.items() if name not in holdout_names}
    return training_images, {name: images[name] for name in sorted(holdout_names)}


def _resize_short_side(image: np.ndarray, short_side: int) -> np.ndarray:
    scale = short_side / min(image.shape[:2])
    size = [min(round(length * scale), MAX_ASPECT_RATIO * short_side) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def _crop_randomly(image: np.ndarray, height: int, width: int, rng: Rng) -> np.ndarray:
    """Crop at a random position, and mirror half of the crops."""
    top, left = rng.integers(image.shape[0] - height + 1), rng.integers(image.shape[1] - width + 1)
    crop = image[top : top + height, left : left + width]
    return cv2.flip(crop, 1) if rng.random() < 0.5 else crop
