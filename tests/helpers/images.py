from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps

from ucldehaze import Dehazer
from ucldehaze.models import PaperGenerator


def build_disc_mask(height=96, width=128):
    rows, columns = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    return rows**2 + columns**2 < 1


ROOT = Path(__file__).parents[2]


EXAMPLE_PATH = ROOT / "examples" / "aerial.jpg"


def load_hazy_image(height=96, width=128):
    """The hazy example, at any size."""
    return np.array(Image.open(EXAMPLE_PATH).resize((width, height), Image.Resampling.BILINEAR))


def load_clear_image(height=96, width=128):
    """The haze-free foreground of the other example, with its blacks set."""
    with Image.open(ROOT / "examples" / "mountain.jpg") as image:
        box = (0, image.height * 0.45, image.width, image.height)
        return np.array(ImageOps.autocontrast(image.resize((width, height), box=box), 1, preserve_tone=True))


def add_haze(clear, transmission=0.6, airlight=225):
    return np.rint(airlight + transmission * (clear - np.float32(airlight))).astype(np.uint8)


def add_noise(image, sigma=3, seed=0):
    return np.rint(image + np.random.default_rng(seed).normal(0, sigma, image.shape)).clip(0, 255).astype(np.uint8)


def compute_mean_difference(after, before):
    """The mean difference, in 8-bit levels."""
    return 255 * np.abs(to_unit_range(after) - to_unit_range(before)).mean()


def convert_channels(rgb, channels):
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    alpha = np.random.default_rng(0).integers(0, 256, gray.shape, np.uint8)
    return np.dstack([gray if channels < 3 else rgb, alpha])[..., :channels].copy()


def convert_dtype(image, dtype):
    return (image * (257.0 if dtype == np.uint16 else 1 if dtype == np.uint8 else 1 / 255)).astype(dtype)


def to_unit_range(image):
    image = np.asarray(image)
    return image / (1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max)


def compute_psnr(a, b):
    return -10 * np.log10(max(np.mean(np.square(to_unit_range(a) - to_unit_range(b), dtype=np.float64)), 1e-12))


def to_tensor(image):
    return torch.from_numpy(to_unit_range(image)).float().permute(2, 0, 1)


def to_array(tensor):
    return tensor.detach().permute(1, 2, 0).numpy()


def build_paper_dehazer(width=4):
    """Random weights, which change an image strongly."""
    torch.manual_seed(0)
    return Dehazer(PaperGenerator(width), device="cpu")


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(load_hazy_image() if pixels is None else pixels).save(path, **options)
    return path
