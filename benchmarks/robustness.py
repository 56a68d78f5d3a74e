"""Count and measure the failures of a model: python benchmarks/robustness.py DATA_DIR [--model M]

DATA_DIR/test has the hazy directories hazy/, traffic/, night/ and dust/, and the haze-free clear/ and ordinary/.
DATA_DIR/validation has hazy/, and the haze-free clear/ and pale/. DATA_DIR/faults has bright_clouds.jpg.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tables import print_header, print_row

from ucldehaze import Dehazer
from ucldehaze.evaluate.effects import effects
from ucldehaze.evaluate.pairing import list_images
from ucldehaze.evaluate.reference import psnr
from ucldehaze.evaluate.scoring import ResizePolicy
from ucldehaze.files import read_rgb

type Dehaze = Callable[[np.ndarray], np.ndarray]

# The scene's pixels, by their distances from the center as fractions of each axis; and the value of the others.
BORDERS = {
    "a fisheye's corners": (lambda y, x: np.hypot(y, x) < 0.5, 0),
    "an orthophoto's collar": (lambda y, x: y + x < 0.62, 0),
    "white corners": (lambda y, x: y + x < 0.75, 255),
    "a gray letterbox": (lambda y, x: y < 0.36, 114),
    "a slide mount": (lambda y, x: np.maximum(y, x) < 0.45, 12),
}
EDITS = (partial(cv2.convertScaleAbs, alpha=0.9), np.fliplr, lambda image: image[len(image) // 10 :])
RESIZE = ResizePolicy(longest=512)


def load_images(parent: Path, *names: str) -> list[np.ndarray]:
    """Read the images of the subdirectories `names`, reduced to 512 pixels."""
    return [RESIZE(read_rgb(path)) for name in names for path in list_images(parent / name)]


def compute_change(after: np.ndarray, before: np.ndarray) -> float:
    """Return the mean absolute difference, in 8-bit levels."""
    return float(np.abs(after.astype(np.int16) - before).mean())


def is_missed(dehaze: Dehaze, image: np.ndarray) -> bool:
    """Return whether the contrast rises by less than 15%."""
    return effects(dehaze(image), image)["contrast_x"] < 1.15


def is_changed(dehaze: Dehaze, image: np.ndarray) -> bool:
    """Return whether the image changes by over 8 levels."""
    return compute_change(dehaze(image), image) > 8


def is_unstable(dehaze: Dehaze, image: np.ndarray) -> bool:
    """Return whether any of EDITS moves the size of the effect by over 6 levels."""
    result = dehaze(image)
    return any(
        abs(compute_change(dehaze(edit(image)), edit(image)) - compute_change(edit(result), edit(image))) > 6
        for edit in EDITS
    )


def is_crop_inconsistent(dehaze: Dehaze, image: np.ndarray) -> bool:
    """Return whether the result for the central 75% is below 30 dB from that part of the whole result."""
    window = tuple(slice(size // 8, -size // 8) for size in image.shape[:2])
    return psnr(dehaze(image[window]), dehaze(image)[window].copy()) < 30


def measure_border(dehaze: Dehaze, image: np.ndarray, is_scene: Callable, value: int) -> tuple[bool, float]:
    """Return whether a border halves the effect, and the PSNR between the scene's results with and without it."""
    scene = is_scene(*np.meshgrid(*(abs(np.linspace(-0.5, 0.5, size)) for size in image.shape[:2]), indexing="ij"))
    plain, bordered = dehaze(image)[scene], dehaze(np.where(scene[..., None], image, np.uint8(value)))[scene]
    return compute_change(bordered, image[scene]) < compute_change(plain, image[scene]) / 2 - 1, psnr(bordered, plain)


def measure_halo(dehaze: Dehaze, image: np.ndarray, rng: np.random.Generator) -> float:
    """Return the levels of haze that remain beside a pasted ridge of foliage, relative to further from it."""
    height, width = image.shape[:2]
    outline, texture = (cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), sigma) for sigma in (3, 1))
    rows, columns = np.mgrid[:height, :width]
    ridge = rows / height - 0.35 * columns / width + 0.012 * outline / outline.std() > 0.55
    distance = cv2.distanceTransform((~ridge).view(np.uint8), cv2.DIST_L2, 5) / max(height, width)
    near, far = (distance > 0.002) & (distance < 0.02), (distance > 0.07) & (distance < 0.12)
    foliage = np.multiply.outer(image[near].mean() * (1 + 0.3 * texture / texture.std()), (1.55, 1.1, 0.35))
    composite = np.where(ridge[..., None], foliage.clip(0, 255), image).astype(np.uint8)
    residual = dehaze(composite).mean(2) - dehaze(image).mean(2)
    return abs(residual[near].mean() - residual[far].mean())


def measure_noise_gain(dehaze: Dehaze, image: np.ndarray, rng: np.random.Generator) -> float:
    """Return the gain of white noise of 2 levels."""
    clean = cv2.GaussianBlur(image, (0, 0), 0.8)
    return _compute_gain(dehaze, clean, rng.normal(0, 2, clean.shape), _extract_detail)


def measure_chroma_noise_gain(dehaze: Dehaze, image: np.ndarray, rng: np.random.Generator) -> float:
    """Return the gain of chroma noise of 1 level that is correlated over 2 pixels."""
    noise = _extract_chroma(cv2.GaussianBlur(rng.normal(size=image.shape), (0, 0), 2))
    return _compute_gain(dehaze, image, noise / noise.std(), _extract_chroma)


def measure_darkened_area(dehaze: Dehaze, image: np.ndarray) -> float:
    """Return the percentage of a 32x32 grid that ends below level 30, and below 60% of its input."""
    before, after = (
        cv2.resize(pixels.mean(2), (32, 32), interpolation=cv2.INTER_AREA) for pixels in (image, dehaze(image))
    )
    return 100 * (after < np.minimum(30, 0.6 * before)).mean()


def measure_lost_shadows(dehaze: Dehaze, image: np.ndarray) -> float:
    """Return the percentage of pixels that were above level 40 and end below 15."""
    return 100 * ((image.max(2) > 40) & (dehaze(image).max(2) < 15)).mean()


def print_score_table(dehazer: Dehazer, hazy: list[np.ndarray], clear: list[np.ndarray]) -> None:
    """Print the area under the haze score's ROC curve, and the counts at three thresholds."""
    hazy_scores, clear_scores = (
        np.array([haze.score for haze in dehazer.estimate(images)]) for images in (hazy, clear)
    )
    print(f"\nThe score's area under the curve: {(hazy_scores[:, None] > clear_scores).mean():.3f}")
    print_header(["score above", f"of {len(hazy)} hazy photos", f"of {len(clear)} clear photos"])
    for threshold in (0.2, 0.5, 0.8):
        print_row(threshold, (hazy_scores > threshold).sum(), (clear_scores > threshold).sum())


def print_tables(dehazer: Dehazer, data: Path) -> None:
    """Print every measure."""
    hazy, roads, night, dust, clear, ordinary = (
        load_images(data / "test", name) for name in ("hazy", "traffic", "night", "dust", "clear", "ordinary")
    )
    other_hazy, other_clear, pale = (load_images(data / "validation", name) for name in ("hazy", "clear", "pale"))
    all_hazy, forced = hazy + roads + night + dust, partial(dehazer.dehaze, strength=2)

    def print_count(name: str, predicate: Callable, images: list[np.ndarray], dehaze: Dehaze = dehazer) -> None:
        print_row(name, f"{sum(predicate(dehaze, image) for image in images)} of {len(images)}")

    print_header(["measure", "result"])
    print_count("hazy photos that gain under 15% in contrast", is_missed, all_hazy)
    print_count("the same at strength 2", is_missed, all_hazy, forced)
    print_count("haze-free photos that change by over 8 levels: test", is_changed, clear + ordinary)
    print_count("the same: validation `clear`", is_changed, other_clear)
    print_count("the same: validation `pale`", is_changed, pale)
    print_count("effects that move by over 6 levels after a small edit", is_unstable, hazy + roads + clear)
    print_count("results below 30 dB from that of a crop", is_crop_inconsistent, hazy)
    areas = [measure_darkened_area(dehazer, image) for image in hazy]
    print_row("darkened area, %: mean; worst", f"{np.mean(areas):.2f}; {max(areas):.1f}")
    print_row(
        "shadows lost at strength 2, mean %", f"{np.mean([measure_lost_shadows(forced, image) for image in hazy]):.2f}"
    )
    clouds = RESIZE(read_rgb(data / "faults" / "bright_clouds.jpg"))
    before, after = (np.percentile(image[: len(image) // 3].mean(2), 1) for image in (clouds, dehazer(clouds)))
    print_row("blue sky between clouds, 1st percentile: before; after", f"{before:.0f}; {after:.0f}")
    measures = {
        "halo, levels": measure_halo,
        "noise gain": measure_noise_gain,
        "chroma noise gain": measure_chroma_noise_gain,
    }
    for name, measure in measures.items():
        rng = np.random.default_rng(0)
        print_row(f"{name}, median", f"{np.median([measure(dehazer, image, rng) for image in hazy]):.2f}")
    for name, border in BORDERS.items():
        is_halved, decibels = zip(*(measure_border(dehazer, image, *border) for image in hazy), strict=True)
        print_row(
            f"with {name}: effects halved; median dB", f"{sum(is_halved)} of {len(hazy)}; {np.median(decibels):.1f}"
        )
    print_score_table(dehazer, all_hazy, clear + ordinary)
    print_score_table(dehazer, other_hazy, other_clear)


def _compute_gain(dehaze: Dehaze, image: np.ndarray, noise: np.ndarray, extract: Callable) -> float:
    """Return the gain of the component of `noise` that `extract` selects, in the smoother half of `image`."""
    noisy = np.rint(image + noise).clip(0, 255).astype(np.uint8)
    texture = cv2.blur(np.abs(_extract_detail(np.float32(image))).mean(2), (7, 7))
    is_smooth = texture <= np.median(texture)
    after, before = np.float32(dehaze(noisy)) - dehaze(image), np.float32(noisy) - image
    return extract(after)[is_smooth].std() / extract(before)[is_smooth].std()


def _extract_detail(image: np.ndarray) -> np.ndarray:
    return image - cv2.GaussianBlur(image, (0, 0), 1.5)


def _extract_chroma(image: np.ndarray) -> np.ndarray:
    return image - image.mean(2, keepdims=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    print_tables(Dehazer.from_pretrained(args.model), args.data)
