"""The data, generator and schedule of a run, loaded and validated before its first step."""

import hashlib
import json
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ucldehaze import __version__
from ucldehaze.atomic import write_atomically
from ucldehaze.errors import DehazeError
from ucldehaze.models import Generator, build_generator
from ucldehaze.models.serialization import load_model
from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.image_pool import ImagePool, append_sky_masks, load_images, split_holdout
from ucldehaze.train.settings import Recipe

SAMPLE_DIRECTORY_NAME = "sheets"  # the run's own sample grids, which are never training data


@dataclass(frozen=True)
class DataPaths:
    """The inputs of a run. The field names are stored in `training.json`."""

    clear: Path
    sky: Path | None = None
    hazy: Path | None = None
    validation: Path | None = None  # pairs of hazy and reference images
    init: str | None = None  # the model to start from


class TrainingRun:
    """Everything about a run that does not change from step to step."""

    def __init__(self, recipe: Recipe, paths: DataPaths, output_directory: Path, world_size: int) -> None:
        self.recipe, self.paths, self.world_size = recipe, paths, world_size
        self.stages = {
            name: stage
            for name, stage in recipe.stages.items()
            if stage.share and (paths.hazy or not stage.unpaired_batch)
        }
        if not self.stages:
            raise DehazeError("this recipe needs real hazy images: pass --hazy, or use --recipe default")
        torch.manual_seed(recipe.seed)
        self.generator: Generator = (
            load_model(paths.init).generator if paths.init else build_generator(**recipe.generator)
        )

        def load_directory(directory: Path | None) -> dict[str, np.ndarray]:
            excluded = output_directory / SAMPLE_DIRECTORY_NAME
            return load_images(directory, max(recipe.crop, INPUT_SIZE), excluded=excluded) if directory else {}

        clear_images = append_sky_masks(load_directory(paths.clear), load_directory(paths.sky))
        training_images, holdout_images = split_holdout(clear_images, recipe.held_out)
        self.clear, self.holdout = ImagePool(training_images, recipe.balance), ImagePool(holdout_images)
        self.hazy = ImagePool(load_directory(paths.hazy), recipe.balance)

        batch_size = world_size * max(stage.unpaired_batch or stage.synthetic_batch for stage in self.stages.values())
        self.step_count = recipe.steps or max(1, recipe.epochs * max(len(self.clear), len(self.hazy)) // batch_size)
        fractions = list(accumulate((stage.share for stage in self.stages.values()), initial=0.0))
        ends = [round(self.step_count * fraction / fractions[-1]) for fraction in fractions]
        # Even the shortest run gives each stage one step.
        ends = [min(end, max(0, self.step_count - (len(self.stages) - index))) for index, end in enumerate(ends)]
        self.schedule = {name: range(*bounds) for name, bounds in zip(self.stages, pairwise(ends), strict=True)}

    def get_fingerprint(self) -> dict[str, Any]:
        """Return the settings and the digest of the file list, which together determine the final weights."""
        settings = self.recipe.model_dump(exclude={"save_every", "workers", "precision", "cuda_graph", "vgg"})
        digest = hashlib.sha256(json.dumps(self._list_files()).encode()).hexdigest()
        return settings | {"generator": self.generator.config, "init": self.paths.init, "list of photos": digest}

    def write_manifest(self, directory: Path) -> None:
        """Write `training.json`, with the settings, versions and training files."""
        manifest = {
            "ucldehaze": __version__,
            "torch": torch.__version__,
            "processes": self.world_size,
            "recipe": self.recipe.model_dump() | {"generator": self.generator.config, "steps": self.step_count},
            "sources": {name: path and str(path) for name, path in asdict(self.paths).items()},
            "files": self._list_files(),
        }
        write_atomically(directory / "training.json", json.dumps(manifest, indent=1).encode())

    def _list_files(self) -> dict[str, list[str]]:
        return {"clear": self.clear.names, "held_out": self.holdout.names, "hazy": self.hazy.names}
