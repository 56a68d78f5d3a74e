"""Model directories (`config.json`, `model.safetensors` and a card), bundled, local or on the Hugging Face Hub."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from ucldehaze.atomic import write_atomically
from ucldehaze.errors import DehazeError
from ucldehaze.models import Generator, build_generator, hub
from ucldehaze.models.migration import migrate_version_1

FORMAT_VERSION = 2
CONFIG_NAME, WEIGHTS_NAME = "config.json", "model.safetensors"
CARD_NAMES = ("README.md", "CREDITS.tsv")  # the license and credits, which are copied with the weights
BUNDLED = "bundled"
PLACEHOLDER_CARD = b"""---
library_name: ucldehaze
pipeline_tag: image-to-image
tags: [dehazing]
---

# A ucldehaze model

Open it with `ucldehaze.Dehazer.from_pretrained`. Its author has not stated its terms or its training data here.
"""

type ModelSource = str | os.PathLike[str] | None


class StoredModel(NamedTuple):
    """The content of a model directory."""

    generator: Generator
    card: dict[str, bytes]  # by file name


def load_model(source: ModelSource = None, revision: str | None = None) -> StoredModel:
    """Load the bundled model, a model directory or a Hub repository. Weights of any float dtype become float32."""
    directory = _resolve_model_directory(source, revision)
    try:
        config = json.loads((directory / CONFIG_NAME).read_bytes())
        if (version := config.pop("format_version")) not in (1, FORMAT_VERSION):
            raise DehazeError(f"the model {source} has format version {version}: upgrade ucldehaze to open it")
        weights = safetensors.torch.load((directory / WEIGHTS_NAME).read_bytes())
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("its weights are not finite")
        generator = build_from_state_dict(config, migrate_version_1(weights) if version == 1 else weights)
    except DehazeError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, safetensors.SafetensorError) as error:
        cause = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        raise DehazeError(f"{source} is damaged or not a ucldehaze model ({cause}): copy or train it again") from error
    card = {name: (directory / name).read_bytes() for name in CARD_NAMES if (directory / name).is_file()}
    return StoredModel(generator, card)


def build_from_state_dict(config: dict[str, Any], state_dict: dict[str, torch.Tensor]) -> Generator:
    """Build the generator that `config` describes and load `state_dict` strictly."""
    with torch.random.fork_rng(devices=[]):  # initialization must not advance the caller's random state
        generator = build_generator(**config)
    generator.load_state_dict(state_dict)
    return generator


def save_model(model: StoredModel, directory: Path) -> None:
    """Write `model` to `directory`. An existing card is kept, since its owner may have edited it."""
    validate_output_directory(directory)
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.generator.state_dict().items()}
    config = {"format_version": FORMAT_VERSION, **model.generator.config}
    write_atomically(directory / WEIGHTS_NAME, safetensors.torch.save(weights))
    write_atomically(directory / CONFIG_NAME, f"{json.dumps(config, indent=2)}\n".encode())
    for name, content in ({CARD_NAMES[0]: PLACEHOLDER_CARD} | model.card).items():
        if not (directory / name).exists() or (directory / name).read_bytes() == PLACEHOLDER_CARD:
            write_atomically(directory / name, content)


def validate_output_directory(directory: Path) -> None:
    """Raise `DehazeError` if `directory` has a `config.json` that belongs to something else."""
    path = directory / CONFIG_NAME
    if path.exists() and not all(key in path.read_bytes() for key in (b'"format_version"', b'"architecture"')):
        raise DehazeError(f"{path} is not a ucldehaze model's, and would be overwritten: choose another directory")


def _resolve_model_directory(source: ModelSource, revision: str | None) -> Path:
    if source is None or (source == BUNDLED and not Path(BUNDLED).is_dir()):
        package = Path(__file__).parents[1]
        # A wheel has the weights inside the package, a checkout beside it.
        return (package if (package / "weights").is_dir() else package.parent) / "weights"
    directory = Path(source).expanduser()
    # A mistyped local path must not be sent to the Hub.
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not directory.parent.exists():
        return hub.download_files(source, (CONFIG_NAME, WEIGHTS_NAME), revision, optional_names=CARD_NAMES)
    if not all((directory / name).is_file() for name in (CONFIG_NAME, WEIGHTS_NAME)):
        raise DehazeError(
            f"no model at {source}: expected a directory with {CONFIG_NAME} and {WEIGHTS_NAME}, "
            "or a Hub id (owner/name)"
        )
    return directory
