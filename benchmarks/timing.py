"""Timing, and the inputs that the speed benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"
EXAMPLE_PATH = EXAMPLE_DIRECTORY / "aerial.jpg"
SIZES = {"640x480": (640, 480), "1920x1080": (1920, 1080), "4000x3000": (4000, 3000)}
RUN_COUNT = 5


def measure_seconds(function: Callable[[], object], duration: float = 0.3) -> float:
    """Return the median time of the calls that fit in `duration`. The first is a warm-up, unless it takes over 1 s."""
    times = []
    while sum(times[1:]) < duration and (not times or times[0] < 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times[1:] or times)


def measure_interleaved(*functions: Callable[[], object], run_count: int = RUN_COUNT) -> list[float]:
    """Return each function's median over `run_count` runs. They alternate, so that other load affects all alike."""
    runs = [[measure_seconds(function) for function in functions] for _ in range(run_count)]
    return [median(times) for times in zip(*runs, strict=True)]


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize `image` to (width, height) `size`."""
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC)


def generate_pan(image: np.ndarray, frame_count: int) -> Iterator[np.ndarray]:
    """Yield noisy 1080p frames that move diagonally over `image`."""
    scene, rng = resize_image(image, (2700, 1500)), np.random.default_rng(0)
    noise = [rng.normal(0, 2, (1080, 1920, 1)).repeat(3, 2).astype(np.float32) for _ in range(7)]
    for index in range(frame_count):
        yield cv2.add(scene[index:, 2 * index :][:1080, :1920], noise[index % len(noise)], dtype=cv2.CV_8U)


def build_command(name: str, *arguments: object) -> Callable[[], object]:
    """Return a function that runs the program `name` of this environment."""
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)
