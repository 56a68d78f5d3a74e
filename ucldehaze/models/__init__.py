"""The two generators. Both map (N, 3, H, W) RGB in [0, 1] to the same, and expose their encoder's features."""

from typing import Any

from ucldehaze.errors import DehazeError
from ucldehaze.models.compact import CompactGenerator
from ucldehaze.models.paper import PaperGenerator

type Generator = CompactGenerator | PaperGenerator
ARCHITECTURES: dict[str, type[Generator]] = {"compact": CompactGenerator, "paper": PaperGenerator}


def build_generator(architecture: str = "compact", **settings: Any) -> Generator:
    """Build an untrained generator from the entries of a `config`."""
    if architecture not in ARCHITECTURES:
        raise DehazeError(f"architecture must be 'compact' or 'paper', got {architecture!r}")
    try:
        return ARCHITECTURES[architecture](**settings)
    except TypeError as error:
        raise DehazeError(f"invalid setting for the {architecture} generator: {error}") from None
