"""Send format test files through the command without a visible change: python benchmarks/formats.py DIRECTORY

Every image below DIRECTORY (PngSuite, say, or the eight EXIF orientations) must come back showing what it showed:
exactly, if it is a PNG. PNGs are decoded by pypng, which shares no code with the product. At strength 0
an image would only be copied, so `--compare` forces it through the codecs.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import png
from PIL import Image, ImageOps

from ucldehaze.cli.dehaze import main
from ucldehaze.files import find_pictures


def decode_png(path: Path) -> np.ndarray:
    """Return RGBA in 16 bits."""
    width, height, rows, info = png.Reader(bytes=path.read_bytes()).read()
    values = np.array(list(rows), int).reshape(height, width, -1)
    if "palette" in info and info["planes"] == 1:
        return 257 * np.array([(*color, 255)[:4] for color in info["palette"]])[values[..., 0]]
    max_value = 2 ** info["bitdepth"] - 1
    if not info["alpha"]:
        values = np.dstack([values, max_value * (values != info.get("transparent", -1)).any(2)])
    return values[..., [0, 0, 0, 1] if info["greyscale"] else [0, 1, 2, 3]] * (65535 // max_value)


def is_preserved(before: Path, after: Path) -> bool:
    """Return whether the right half of `after` shows what `before` does."""
    if before.suffix == ".png":
        return np.array_equal(decode_png(before), np.hsplit(decode_png(after), 2)[1])
    old, new = (np.asarray(ImageOps.exif_transpose(Image.open(path))) for path in (before, after))
    new = np.hsplit(new, 2)[1].copy()
    return old.shape == new.shape and cv2.PSNR(old, new) > 36


directory = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as output:
    status = main([str(directory), "--recursive", "--strength", "0", "--compare", "-o", f"{output}/0"])
    status |= main([str(directory), "--recursive", "-o", f"{output}/1"])
    paths = find_pictures(directory, recursive=True)
    changed = [path for path in paths if not is_preserved(path, Path(output, "0", path.relative_to(directory)))]
print(f"{len(paths) - len(changed)} of {len(paths)} came back the same", *changed, sep="\n")
sys.exit(status or bool(changed))
