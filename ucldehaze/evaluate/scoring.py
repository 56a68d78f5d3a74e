"""The metrics of a directory of images, for the results and for the unprocessed inputs."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ucldehaze.errors import DehazeError, format_error
from ucldehaze.evaluate.brisque import brisque
from ucldehaze.evaluate.effects import effects
from ucldehaze.evaluate.metric_names import EFFECT_METRICS, METRICS
from ucldehaze.evaluate.niqe import NiqeModel, niqe
from ucldehaze.evaluate.pairing import ReferenceReader, list_images, match_pairs
from ucldehaze.evaluate.reference import ciede2000, psnr, ssim
from ucldehaze.evaluate.visibility import contrast_gain, gradient_ratio, new_edges, newly_saturated
from ucldehaze.files import read_rgb

type Scores = dict[str, float | None]  # by metric; None where it is undefined
PREVIEW_SIZE = 720
THREAD_COUNT = 2  # SSIM alone needs over 1 GB at 12 MP


@dataclass(frozen=True)
class ResizePolicy:
    """The size at which images are dehazed and scored: their own, unless one of the fields is set."""

    square: int | None = None
    longest: int | None = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` bicubically to `square`, or reduce it by area to `longest`."""
        if self.square:
            return np.array(Image.fromarray(image).resize((self.square, self.square), Image.Resampling.BICUBIC))
        if (scale := (self.longest or np.inf) / max(image.shape[:2])) >= 1:
            return image
        size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


class ImageMetrics(NamedTuple):
    """The scores of one image."""

    name: str
    result: Scores
    input: Scores
    previews: list[bytes]  # JPEGs of the input, the result and any reference, if requested
    haze_score: float | None = None


def score(
    result: np.ndarray,
    hazy: np.ndarray,
    clear: np.ndarray | None = None,
    pristine: NiqeModel | None = None,
    metrics: Collection[str] = tuple(METRICS),
) -> Scores:
    """Compute `metrics` (default: all) for uint8 RGB images of one size. Some need the reference `clear`."""
    functions: dict[str, Callable[[], float | None]] = {
        "contrast_gain": lambda: contrast_gain(result, hazy),
        "e": lambda: new_edges(result, hazy),
        "r_bar": lambda: gradient_ratio(result, hazy),
        "sigma": lambda: newly_saturated(result, hazy),
        "niqe": lambda: niqe(result, pristine),
        "brisque": lambda: brisque(result),
    }
    if clear is not None:
        functions |= {metric.__name__: partial(metric, result, clear) for metric in (psnr, ssim, ciede2000)}
    scores = {name: function() for name, function in functions.items() if name in metrics}
    scores |= effects(result, hazy) if set(metrics) & set(EFFECT_METRICS) else {}
    return {name: scores[name] for name in METRICS if name in metrics and name in scores}


def score_directory(
    directory: Path,
    method: Callable[[np.ndarray], np.ndarray] | Path,
    *,
    reference_directory: Path | None = None,
    resize: ResizePolicy = ResizePolicy(),
    metrics: Collection[str] = tuple(METRICS),
    niqe_model: NiqeModel | None = None,
    with_previews: bool = False,
    estimate_score: Callable[[np.ndarray], float] | None = None,
) -> list[ImageMetrics]:
    """Score `method`, a dehazing function or a directory of saved results. The error names every failed image."""
    reference_paths = match_pairs(directory, reference_directory) if reference_directory else {}
    result_paths = match_pairs(directory, method) if isinstance(method, Path) else {}
    niqe_model, reader = niqe_model or NiqeModel.load(), ReferenceReader()

    def score_image(path: Path) -> ImageMetrics | str:
        try:
            original = read_rgb(path)
            hazy = resize(original)
            reference = resize(reader.read(reference_paths[path], path, original)) if reference_paths else None
            result = (
                resize(reader.read(result_paths[path], path, original, hazy))
                if isinstance(method, Path)
                else method(hazy)
            )
        except (DehazeError, OSError) as error:
            return format_error(error)
        result_scores, input_scores = (score(image, hazy, reference, niqe_model, metrics) for image in (result, hazy))
        previews = [
            _encode_preview(image) for image in (hazy, result, reference) if with_previews and image is not None
        ]
        name = path.relative_to(directory).as_posix()
        return ImageMetrics(
            name, result_scores, input_scores, previews, estimate_score(hazy) if estimate_score else None
        )

    paths = list_images(directory)
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        results = list(tqdm(executor.map(score_image, paths), total=len(paths), unit="image", disable=None))
    if errors := [result for result in results if isinstance(result, str)]:
        raise DehazeError("; ".join(errors))
    return [result for result in results if isinstance(result, ImageMetrics)]


def average_metrics(rows: list[Scores]) -> Scores:
    """Return each metric's mean over the images for which it is defined."""
    defined = {name: [value for row in rows if (value := row[name]) is not None] for name in rows[0]}
    return {name: fmean(values) if values else None for name, values in defined.items()}


def _encode_preview(image: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(ResizePolicy(longest=PREVIEW_SIZE)(image), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
