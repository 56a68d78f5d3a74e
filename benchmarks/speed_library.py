"""The sections of `speed.py` that time the library in this process."""

import subprocess
import sys
import time
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import torch
from baselines import apply_aod_net, apply_clahe, apply_dark_channel_prior
from PIL import Image
from tables import print_header, print_row
from timing import SIZES, build_command, generate_pan, measure_interleaved, measure_seconds, resize_image

from ucldehaze import Dehazer

BATCH_SIZE = 16


def time_headline(photo: np.ndarray, directory: Path) -> None:
    """Compare single images and a stream with AOD-Net, and a batch with a loop."""
    dehazer = Dehazer.from_pretrained()

    def print_times(name: str, seconds: float, baseline_seconds: float) -> None:
        print_row(name, f"{1000 * seconds:.1f}", f"{1000 * baseline_seconds:.1f}", f"{baseline_seconds / seconds:.2f}")

    print_header([f"uint8 array, {dehazer.device}", "ucldehaze ms", "AOD-Net ms", "times as fast"])
    for name, size in SIZES.items():
        image = resize_image(photo, size)
        print_times(name, *measure_interleaved(partial(dehazer.dehaze, image), partial(apply_aod_net, image)))
    frames = list(generate_pan(photo, 40))
    times = measure_interleaved(lambda: deque(dehazer.dehaze_stream(frames), 0), partial(apply_aod_net, frames[0]))
    print_times("a frame of a 1920x1080 stream", times[0] / len(frames), times[1])

    batch = np.stack([resize_image(frame, SIZES["640x480"]) for frame in frames[:BATCH_SIZE]])
    times = measure_interleaved(partial(dehazer.dehaze, batch), lambda: [dehazer.dehaze(image) for image in batch])
    print_header(["per image", "batch ms", "loop ms", "times as fast"])
    print_times(f"{BATCH_SIZE} images of 640x480", *(seconds / BATCH_SIZE for seconds in times))


def time_under_load(photo: np.ndarray, directory: Path) -> None:
    """Measure the slowdown beside two busy processes."""
    dehazer = Dehazer.from_pretrained()
    functions = [partial(dehazer.dehaze, resize_image(photo, size)) for size in SIZES.values()]
    idle_times = measure_interleaved(*functions)
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        ratios = np.divide(measure_interleaved(*functions), idle_times)
    finally:
        for process in processes:
            process.kill()
    print_header(["", *SIZES])
    print_row("slowdown beside two busy processes", *(f"{ratio:.1f}" for ratio in ratios))


def time_interfaces(photo: np.ndarray, directory: Path) -> None:
    """Time each kind of input and each option."""
    dehazer = Dehazer.from_pretrained()
    dehaze, module = dehazer.dehaze, torch.no_grad()(dehazer.as_module())

    def to_tensor(image: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(image).permute(2, 0, 1)[None].contiguous().to(dehazer.device)

    def synchronize(result: torch.Tensor) -> float:
        return result[0, 0, 0, 0].item()

    def add_letterbox(image: np.ndarray) -> np.ndarray:
        return np.where((abs(np.linspace(-1, 1, len(image))) < 0.75)[:, None, None], image, 0)

    def add_mask(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image, np.tri(*image.shape[:2], image.shape[1] // 2, bool)

    cases = {  # the function that builds the input, and the function to time
        "uint8 RGB": (np.asarray, dehaze),
        "BGR": (np.asarray, partial(dehaze, channels="bgr")),
        "gray": (lambda image: image[..., 1].copy(), dehaze),
        "RGBA": (lambda image: cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), dehaze),
        "uint16": (lambda image: image * np.uint16(257), dehaze),
        "float16": (lambda image: (image / np.float32(255)).astype(np.float16), dehaze),
        "float32": (lambda image: image / np.float32(255), dehaze),
        "float64": (lambda image: image / 255, dehaze),
        "PIL": (Image.fromarray, dehaze),
        "uint8 tensor": (to_tensor, lambda batch: synchronize(dehaze(batch))),
        "float32 tensor": (lambda image: to_tensor(image) / 255, lambda batch: synchronize(dehaze(batch))),
        "`dehazer(tensor, target)`": (to_tensor, lambda batch: synchronize(dehazer(batch, {"labels": [1]})[0])),
        "with a mask": (add_mask, lambda pair: dehaze(pair[0], mask=pair[1])),
        "with a letterbox": (add_letterbox, dehaze),
        "`white_balance=0.6`": (np.asarray, partial(dehaze, white_balance=0.6)),
        "`estimate`": (np.asarray, dehazer.estimate),
        "`estimate`, a batch of 4": (lambda image: np.stack([image] * 4), dehazer.estimate),
        "`haze=`": (lambda image: (image, dehazer.estimate(image)), lambda pair: dehaze(pair[0], haze=pair[1])),
        "`as_module()`": (lambda image: to_tensor(image) / 255, lambda batch: synchronize(module(batch))),
        "CLAHE": (np.asarray, apply_clahe),
        "dark channel prior": (np.asarray, apply_dark_channel_prior),
    }
    print_header(["ms", *SIZES])
    images = [resize_image(photo, size) for size in SIZES.values()]
    for name, (build_input, function) in cases.items():
        print_row(
            name, *(f"{1000 * measure_seconds(partial(function, build_input(image)), 0.6):.1f}" for image in images)
        )


def time_onnx(photo: np.ndarray, directory: Path) -> None:
    """Time the default graph in three runtimes."""
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO would send telemetry
    import onnxruntime
    import openvino

    build_command("ucldehaze-export", path := directory / "model.onnx")()
    session, network = onnxruntime.InferenceSession(path), cv2.dnn.readNetFromONNX(str(path))
    runtimes = {
        "onnxruntime": lambda batch: session.run(None, {"hazy": batch}),
        "OpenVINO": openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}),
        "OpenCV's `dnn`": lambda batch: (network.setInput(batch), network.forward()),
    }
    print_header(["ONNX, ms", *SIZES])
    batches = [cv2.dnn.blobFromImage(resize_image(photo, size), 1 / 255) for size in SIZES.values()]
    for name, run in runtimes.items():
        print_row(name, *(f"{1000 * measure_interleaved(partial(run, batch))[0]:.0f}" for batch in batches))


def measure_memory(photo: np.ndarray, directory: Path) -> None:
    """Measure the growth over many calls, and the peak for large images."""
    dehaze, process = Dehazer.from_pretrained().dehaze, psutil.Process()
    rng, image, resident_sizes = np.random.default_rng(0), resize_image(photo, (1500, 1500)), []
    for _ in range(4):
        for height, width in rng.integers(1, 1500, (250, 2)):
            dehaze(image[:height, :width])
        resident_sizes.append(f"{process.memory_info().rss / 2**20:.0f}")
    print(f"\nResident MiB after each 250 of 1,000 calls at mixed sizes: {', '.join(resident_sizes)}")
    print_header(["megapixels", "ms per megapixel", "MiB beyond input and output"])
    for width, height in ((4000, 3000), (8000, 6000), (12000, 8400), (50000, 2000)):
        image = resize_image(photo, (width, height))
        seconds, initial_size, peak_size = measure_seconds(partial(dehaze, image)), process.memory_info().rss, 0
        tracemalloc.start()  # the resident size misses what the allocator has kept from earlier calls
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(dehaze, image)
            while not future.done():
                peak_size = max(peak_size, process.memory_info().rss - initial_size)
                time.sleep(0.001)
        extra_size = max(peak_size, tracemalloc.get_traced_memory()[1]) - image.nbytes
        tracemalloc.stop()
        megapixels = width * height / 1e6
        print_row(
            f"{megapixels:.0f} ({width}x{height})", f"{1000 * seconds / megapixels:.1f}", f"{extra_size / 2**20:.0f}"
        )
