"""The progress outputs of a run: `log.jsonl`, validation scores and sample grids."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from ucldehaze.atomic import atomic_path, write_atomically
from ucldehaze.dehazer import Dehazer
from ucldehaze.evaluate.pairing import ReferenceReader, find_paired_directories, match_pairs
from ucldehaze.evaluate.psnr import psnr
from ucldehaze.files import read_rgb
from ucldehaze.models import Generator
from ucldehaze.ops.resample import INPUT_SIZE
from ucldehaze.train.data.batches import generate_synthetic_batch, stack_images
from ucldehaze.train.run import SAMPLE_DIRECTORY_NAME, TrainingRun

SAMPLE_COUNT = 6
PAIRS_PER_HOLDOUT_IMAGE, MAX_HOLDOUT_PAIR_COUNT = 4, 256
MAX_HOLDOUT_PSNR = 40  # otherwise one unchanged clear image would dominate the mean


class TrainingLogger:
    """Writes the progress of `run` to `directory`."""

    def __init__(self, directory: Path, run: TrainingRun) -> None:
        self.directory, self.log_path = directory, directory / "log.jsonl"
        rng = np.random.default_rng(0)
        if run.hazy:
            self.samples = stack_images([run.hazy.sample_resized_crop(rng, INPUT_SIZE) for _ in range(SAMPLE_COUNT)])
            self.samples = self.samples / 255
        else:
            self.samples = generate_synthetic_batch(run.clear, SAMPLE_COUNT, rng)["synthetic"]
        rng = np.random.default_rng(1)  # the same pairs for every recipe, so that runs are comparable
        pair_count = min(PAIRS_PER_HOLDOUT_IMAGE * len(run.holdout), MAX_HOLDOUT_PAIR_COUNT)
        self.holdout_pairs = [generate_synthetic_batch(run.holdout, 1, rng) for _ in range(pair_count)]
        self.validation_pairs = []
        if validation := run.paths.validation:
            reader, directories = ReferenceReader(), find_paired_directories(validation)
            for hazy_path, reference_path in match_pairs(
                *directories or (validation / "hazy", validation / "clear")
            ).items():
                hazy = read_rgb(hazy_path)
                self.validation_pairs.append((hazy, reader.read(reference_path, hazy_path, hazy)))

    def truncate_log(self, step: int) -> None:
        """Drop the lines after `step`, which a killed run wrote after its last checkpoint."""
        lines = self.log_path.read_bytes().splitlines(keepends=True) if self.log_path.exists() else []
        kept_lines = (line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= step)
        write_atomically(self.log_path, b"".join(kept_lines))

    def log(self, **values: Any) -> None:
        """Append `values` to the log as one JSON line."""
        with self.log_path.open("a") as file:
            print(json.dumps(values), file=file)

    @torch.no_grad()
    def run_validation(self, generator: Generator, step: int, device: torch.device) -> dict[str, float]:
        """Save a sample grid, then log and return the mean PSNRs."""

        def dehaze_images(images: torch.Tensor) -> torch.Tensor:
            return torch.cat([generator(image[None].to(device)).clamp(0, 1).cpu() for image in images])

        grid = torch.cat(list(torch.cat([self.samples, dehaze_images(self.samples)], 2)), 2)
        with atomic_path(self.directory / SAMPLE_DIRECTORY_NAME / f"{step:07}.jpg") as path:
            Image.fromarray((grid * 255).round().byte().permute(1, 2, 0).numpy()).save(path, "JPEG", quality=90)
        scores = {}
        if self.holdout_pairs:
            results = (
                (F.avg_pool2d(dehaze_images(pair["synthetic"]), 2), pair["target"]) for pair in self.holdout_pairs
            )
            scores["held_out_db"] = fmean(
                psnr(output.numpy().ravel(), target.numpy().ravel(), MAX_HOLDOUT_PSNR) for output, target in results
            )
        if self.validation_pairs:
            dehazer = Dehazer(generator, device=device)
            scores["validation_db"] = fmean(psnr(dehazer.dehaze(hazy), clear) for hazy, clear in self.validation_pairs)
        self.log(step=step, **scores)
        return scores
