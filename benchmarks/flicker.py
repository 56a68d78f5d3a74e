"""Flicker of dehaze_stream against frame-by-frame dehazing: python benchmarks/flicker.py [VIDEO ...] [--model M]

Flicker is how unevenly the correction changes. Take what dehazing added to each frame, averaged over a 4x4 grid;
the figure is the mean size of its second difference in time, in 8-bit levels. Steady motion does not count.
Lag is the cost: the PSNR of the smoothed frames against the frame-by-frame ones.
"""

import argparse
from pathlib import Path

import av
import cv2
import numpy as np
from tables import print_header, print_row

from ucldehaze import Dehazer
from ucldehaze.evaluate.psnr import psnr
from ucldehaze.files import read_rgb


def compute_flicker(frames: list[np.ndarray], results: list[np.ndarray], order: int) -> float:
    """Return the mean magnitude of the temporal difference of `order`."""
    differences = [cv2.subtract(result, frame, dtype=cv2.CV_32F) for frame, result in zip(frames, results, strict=True)]
    grids = [cv2.resize(difference, (4, 4), interpolation=cv2.INTER_AREA) for difference in differences]
    return float(np.abs(np.diff(grids, order, axis=0)).mean())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("videos", nargs="*")
parser.add_argument("--model")
args = parser.parse_args()
still, rng = read_rgb(Path(__file__).parents[1] / "examples" / "aerial.jpg"), np.random.default_rng(0)
clips = {"a still scene with noise": [cv2.convertScaleAbs(still + rng.normal(0, 4, still.shape)) for _ in range(60)]}
for path in args.videos:
    with av.open(path) as source:
        clips[Path(path).name] = [frame.to_ndarray(format="rgb24") for frame in source.decode(video=0)]

dehazer = Dehazer.from_pretrained(args.model)
print_header(["clip", "flicker, frame by frame", "smoothed", "first difference, frame by frame", "smoothed", "lag dB"])
for name, frames in clips.items():
    independent, smoothed = dehazer.dehaze(frames), list(dehazer.dehaze_stream(frames))
    figures = (
        f"{compute_flicker(frames, results, order):.3f}" for order in (2, 1) for results in (independent, smoothed)
    )
    print_row(name, *figures, f"{psnr(np.vstack(independent), np.vstack(smoothed)):.1f}")
