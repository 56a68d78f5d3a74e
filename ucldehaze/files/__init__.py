"""Decoding and encoding of images and video, with their metadata. This package knows nothing of models or torch."""

from ucldehaze.files.conversion import read_rgb
from ucldehaze.files.scan import find_pictures

__all__ = ["find_pictures", "read_rgb"]
