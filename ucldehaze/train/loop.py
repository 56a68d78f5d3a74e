"""The training loop for every recipe."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from ucldehaze.errors import DehazeError
from ucldehaze.inference.devices import Device
from ucldehaze.interrupts import defer_interrupts
from ucldehaze.models.serialization import WEIGHTS_NAME, StoredModel, save_model, validate_output_directory
from ucldehaze.train.checkpoint import Checkpoint, load_checkpoint, save_checkpoint, validate_fingerprint
from ucldehaze.train.data.batches import BatchDataset
from ucldehaze.train.distributed import DistributedContext, init_distributed, init_worker
from ucldehaze.train.logger import TrainingLogger
from ucldehaze.train.losses.perceptual import Vgg16
from ucldehaze.train.run import DataPaths, TrainingRun
from ucldehaze.train.settings import Recipe
from ucldehaze.train.trainer import Trainer


class TrainingResult(NamedTuple):
    """Where a call of `train` stopped."""

    step: int
    step_count: int
    is_interrupted: bool


def train(
    recipe: Recipe, paths: DataPaths, output_directory: Path, *, device: Device = None, minutes: float | None = None
) -> TrainingResult:
    """Train into `output_directory`, resuming from its checkpoint. After `minutes`, save and stop."""
    validate_output_directory(output_directory)
    with init_distributed(device) as context:
        run = TrainingRun(recipe, paths, output_directory, context.world_size)
        if checkpoint := load_checkpoint(output_directory):
            validate_fingerprint(checkpoint, run.get_fingerprint(), output_directory)
        elif (output_directory / WEIGHTS_NAME).exists():
            raise DehazeError(f"{output_directory} contains a model without a checkpoint: use a new --out")
        step = checkpoint.step if checkpoint else 0
        logger = TrainingLogger(output_directory, run) if context.rank == 0 else None
        if logger:
            logger.truncate_log(step)
            run.write_manifest(output_directory)
        steps = _iterate_steps(run, context, checkpoint)
        deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
        scores: dict[str, float] = {}
        bar = tqdm(initial=step, total=run.step_count, unit="step", mininterval=1, smoothing=0.02, disable=not logger)
        with bar, defer_interrupts() as interrupted:
            for step, stage_name, trainer, losses in steps:
                has_diverged, should_stop = context.all_reduce_any(
                    not all(map(math.isfinite, losses.values())), interrupted.is_set() or time.monotonic() > deadline
                )
                if has_diverged:
                    raise DehazeError(
                        f"the loss is not finite at step {step}; {output_directory} keeps the last valid checkpoint: "
                        "lower the learning rate, and start from there with --init"
                    )
                if logger and losses:
                    logger.log(step=step, stage=stage_name, **losses)
                    bar.set_postfix({"stage": stage_name, "loss": losses["total"], **scores}, refresh=False)
                    bar.update()
                if logger and (should_stop or step % recipe.save_every == 0 or step == run.schedule[stage_name].stop):
                    state = Checkpoint(step, stage_name, run.get_fingerprint(), trainer.state_dict())
                    save_checkpoint(state, output_directory)
                    save_model(StoredModel(trainer.ema_model, {}), output_directory)
                    scores = logger.run_validation(trainer.ema_model, step, context.device)
                if should_stop:
                    break
        return TrainingResult(step, run.step_count, interrupted.is_set())


def _iterate_steps(
    run: TrainingRun, context: DistributedContext, checkpoint: Checkpoint | None
) -> Iterator[tuple[int, str, Trainer, dict[str, float]]]:
    """Take each remaining step. Yield the count of completed steps, the stage's name and trainer, and the losses."""
    recipe, generator, stage_names, device = run.recipe, run.generator, list(run.stages), context.device
    needs_vgg = any(stage.unpaired_batch and stage.losses.get("self_contrast") for stage in run.stages.values())
    vgg = Vgg16.from_pretrained(recipe.vgg).to(device) if needs_vgg else None
    use_amp = recipe.precision == "bfloat16" or (recipe.precision == "auto" and _has_native_bfloat16(device))
    for name in stage_names[stage_names.index(checkpoint.stage) if checkpoint else 0 :]:
        stage, stage_steps = run.stages[name], run.schedule[name]
        torch.manual_seed(recipe.seed)
        trainer = Trainer(generator, stage, vgg, device, use_amp=use_amp, use_graph=recipe.cuda_graph)
        remaining_steps = stage_steps
        if checkpoint and checkpoint.stage == name:
            trainer.load_state_dict(checkpoint.tensors)
            remaining_steps = range(checkpoint.step, stage_steps.stop)
            if not remaining_steps:  # the process may have been killed between saving the checkpoint and the model
                yield checkpoint.step, name, trainer, {}
        loader = DataLoader(
            BatchDataset(recipe, stage, run.clear, run.hazy, context.rank),
            batch_size=None,
            sampler=remaining_steps,
            num_workers=recipe.workers,
            worker_init_fn=init_worker,
            pin_memory=device.type == "cuda",
        )
        for step, batch in enumerate(loader, remaining_steps.start):
            torch.manual_seed(int(np.random.SeedSequence([recipe.seed, context.rank, step]).generate_state(1)[0]))
            losses = trainer.step(batch, step - stage_steps.start, len(stage_steps))
            yield step + 1, name, trainer, dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))
        generator = trainer.ema_model


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
