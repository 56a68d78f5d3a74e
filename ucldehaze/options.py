"""The options that users pass, validated before any work starts."""

import math
import os
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from ucldehaze.errors import DehazeError

type StrPath = str | os.PathLike[str]
type Channels = Literal["rgb", "bgr"]
MAX_STRENGTH = 2.0
MAX_MEGAPIXELS = 500


@dataclass(frozen=True)
class Correction:
    """How an estimate is applied."""

    strength: float = 1.0
    white_balance: float = 0.0

    def __post_init__(self) -> None:
        _validate_number("strength", self.strength, 0, MAX_STRENGTH)
        _validate_number("white_balance", self.white_balance, 0, 1)

    @property
    def is_identity(self) -> bool:
        """Whether it changes no pixel, whatever the estimate."""
        return not (self.strength or self.white_balance)


@dataclass(frozen=True)
class FileOptions:
    """How a file is read, dehazed and written. `Dehazer.dehaze_file` documents the fields."""

    strength: float = 1.0
    quality: int | None = None
    compare: bool = False
    strip_metadata: bool = False
    overwrite: bool = False
    max_megapixels: float = MAX_MEGAPIXELS
    mask: StrPath | None = None
    white_balance: float = 0.0
    input_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        Correction(self.strength, self.white_balance)
        if self.quality is not None and self.quality not in range(1, 101):
            raise DehazeError(f"quality must be an integer from 1 to 100, got {self.quality!r}")
        if not (isinstance(self.max_megapixels, Real) and self.max_megapixels > 0):
            raise DehazeError(f"max_megapixels must be above 0, got {self.max_megapixels!r}")
        if self.mask is not None and not isinstance(self.mask, str | os.PathLike):
            raise DehazeError(f"mask must be the path of an image, got {type(self.mask).__name__}")
        if self.input_range is not None and not _is_range(self.input_range):
            raise DehazeError(f"input_range must be two finite numbers, the lower first, got {self.input_range!r}")

    @property
    def correction(self) -> Correction:
        """The fields that apply to pixels."""
        return Correction(self.strength, self.white_balance)


def validate_channels(channels: str) -> None:
    """Raise `DehazeError` unless `channels` is "rgb" or "bgr"."""
    if channels not in ("rgb", "bgr"):
        raise DehazeError(f"channels must be 'rgb' or 'bgr', got {channels!r}")


def _validate_number(name: str, value: Any, minimum: float, maximum: float) -> None:
    try:
        is_valid = minimum <= value <= maximum
    except TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise DehazeError(f"{name} must be from {minimum:g} to {maximum:g}, got {value!r}")


def _is_range(value: Any) -> bool:
    try:
        minimum, maximum = value
        return bool(-math.inf < minimum < maximum < math.inf)
    except TypeError, ValueError:
        return False
