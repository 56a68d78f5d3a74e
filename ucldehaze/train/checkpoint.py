"""The checkpoint: one safetensors file with a run's whole state. It needs no RNG state, since each step is seeded."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from torch import Tensor

from ucldehaze.atomic import write_atomically
from ucldehaze.errors import DehazeError
from ucldehaze.models.migration import migrate_version_1

FORMAT_VERSION = 2
CHECKPOINT_NAME = "checkpoint.safetensors"


class Checkpoint(NamedTuple):
    """The content of a checkpoint file."""

    step: int
    stage: str
    fingerprint: dict[str, Any]  # the settings and data that a run must share with this one to resume it
    tensors: dict[str, Tensor]


def save_checkpoint(checkpoint: Checkpoint, directory: Path) -> None:
    """Write `checkpoint` to `directory` atomically."""
    step, stage, fingerprint, tensors = checkpoint
    header = {"format_version": FORMAT_VERSION, "step": step, "stage": stage, "identity": fingerprint}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(directory / CHECKPOINT_NAME, safetensors.torch.save(tensors, {"ucldehaze": json.dumps(header)}))


def load_checkpoint(directory: Path) -> Checkpoint | None:
    """Return the checkpoint in `directory`, or None if there is none."""
    path = directory / CHECKPOINT_NAME
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["ucldehaze"])
        tensors = safetensors.torch.load(path.read_bytes())
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DehazeError(f"{path} is damaged: train into a new directory, with --init {directory}") from error
    if (version := header["format_version"]) == 1:
        tensors = migrate_version_1(tensors)
    elif version != FORMAT_VERSION:
        raise DehazeError(f"{path} has format version {version}: upgrade ucldehaze to resume it")
    return Checkpoint(header["step"], header["stage"], header["identity"], tensors)


def validate_fingerprint(checkpoint: Checkpoint, fingerprint: dict[str, Any], directory: Path) -> None:
    """Raise `DehazeError` unless `checkpoint` belongs to the run that has `fingerprint`."""
    for key, saved, requested in _find_differences(checkpoint.fingerprint, json.loads(json.dumps(fingerprint))):
        raise DehazeError(
            f"cannot resume from {directory}: {key} is {saved!r} in the checkpoint, got {requested!r}; use a new --out"
        )


def _find_differences(saved: Any, requested: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Compare only the saved keys, so that a setting from a later release does not prevent resuming."""
    if isinstance(saved, dict) and isinstance(requested, dict):
        for name, value in saved.items():
            yield from _find_differences(value, requested.get(name), f"{key}.{name}")
    elif saved != requested:
        yield key.lstrip("."), saved, requested
