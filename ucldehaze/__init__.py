"""Remove haze from images and video: `Dehazer.from_pretrained().dehaze(image)`."""

import importlib
from typing import TYPE_CHECKING

from ucldehaze.errors import DehazeError

if TYPE_CHECKING:
    from ucldehaze.dehazer import Dehazer, Haze, Stream, dehaze_file

__version__ = "0.3.0"
__all__ = ["DehazeError", "Dehazer", "Haze", "Stream", "dehaze_file"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the commands answer --help without loading torch.
    if name in __all__:
        return getattr(importlib.import_module("ucldehaze.dehazer"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
