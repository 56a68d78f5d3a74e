"""The pipeline for each kind of generator. `build_runner` is the only place in inference that inspects the kind."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ucldehaze.errors import DehazeError
from ucldehaze.inference.adapters import ImageBatch, adapt_input
from ucldehaze.inference.backends.numba_backend import NumbaBackend
from ucldehaze.inference.backends.torch_backend import CorrectFunction, TorchBackend, correct_images
from ucldehaze.inference.device_state import DeviceState
from ucldehaze.inference.devices import Device
from ucldehaze.inference.estimators import Estimator
from ucldehaze.inference.haze import Haze
from ucldehaze.inference.module import DehazeModule, ParameterModule, PixelModule
from ucldehaze.inference.preprocess import PreprocessedImage, ResizedImage, build_model_input
from ucldehaze.inference.threads import get_thread_count, map_in_threads, run_single_threaded
from ucldehaze.inference.tiling import dehaze_in_tiles
from ucldehaze.models import CompactGenerator, Generator, PaperGenerator
from ucldehaze.models.parameters import HazeParameters
from ucldehaze.ops.border import detect_border, detect_border_if_present
from ucldehaze.options import Channels, Correction

NUMBA_DEVICE_TYPES = ("cpu",)  # every other device uses the torch back end
MAX_DEVICE_PIXEL_COUNT = 1 << 24  # per batch: about 3 GB of GPU memory. A larger array is corrected on the CPU
MAX_DEVICE_BATCH_SIZE, MAX_BATCH_SIZE_PER_THREAD = 64, 8
NO_ESTIMATE_MESSAGE = "the paper's generator predicts pixels and has no estimate of the haze: use a compact model"


class Runner[GeneratorT: Generator](ABC):
    """Runs a generator on its device. It keeps a CPU copy for saving, and for forked processes."""

    def __init__(self, generator: GeneratorT, requested_device: Device, *, use_graphs: bool = False) -> None:
        self.cpu_generator: Any = generator if next(generator.parameters()).is_cpu else deepcopy(generator).cpu()
        self.cpu_generator.eval().to(memory_format=torch.channels_last)
        self.requested_device = requested_device
        self._build_state = partial(DeviceState[Any], self.cpu_generator, requested_device, use_graphs=use_graphs)
        self._state: DeviceState[GeneratorT] = self._build_state()

    @property
    def state(self) -> DeviceState[GeneratorT]:
        """The generator on its device, in this process."""
        if self._state.process_id != os.getpid():
            self._state = self._build_state()
        return self._state

    @property
    def parameter_runner(self) -> ParameterRunner | None:
        """This runner, if its generator predicts haze parameters."""
        return None

    def require_parameter_runner(self) -> ParameterRunner:
        """Return `parameter_runner`, or raise `DehazeError` if there is none."""
        if not (runner := self.parameter_runner):
            raise DehazeError(NO_ESTIMATE_MESSAGE)
        return runner

    @abstractmethod
    def dehaze(
        self,
        image: Any,
        correction: Correction,
        channels: Channels = "rgb",
        mask: Any = None,
        estimator: Estimator | None = None,
    ) -> Any:
        """Return `image` dehazed, in its own type. `estimator` replaces the generator as the source of parameters."""

    @abstractmethod
    def build_module(self, correction: Correction) -> DehazeModule:
        """Return a differentiable copy of the whole pipeline."""


class ParameterRunner(Runner[CompactGenerator]):
    """Runs the compact generator. It is also the default `Estimator`."""

    is_sequential = False

    def __init__(self, generator: CompactGenerator, requested_device: Device, *, compile: bool = False) -> None:
        super().__init__(generator, requested_device, use_graphs=compile)
        self._correct: CorrectFunction = torch.compile(correct_images, fullgraph=True) if compile else correct_images

    @property
    def parameter_runner(self) -> ParameterRunner:
        """This runner."""
        return self

    def dehaze(
        self,
        image: Any,
        correction: Correction,
        channels: Channels = "rgb",
        mask: Any = None,
        estimator: Estimator | None = None,
    ) -> Any:
        """Preprocess, estimate and apply."""
        batch, estimator, thread_count = adapt_input(image, channels, mask), estimator or self, get_thread_count()
        if correction.is_identity:
            return batch.copy_input()
        with run_single_threaded(), self.state.acquire():
            for backend in self._create_backends(batch, estimator, thread_count):
                preprocessed = estimator.preprocess(backend.resize)
                parameters = estimator.estimate(preprocessed.model_input, thread_count)
                backend.apply(*parameters.resolve(correction), preprocessed)
        return batch.build_result()

    def estimate_hazes(
        self, image: Any, channels: Channels = "rgb", mask: Any = None, estimator: Estimator | None = None
    ) -> list[Haze]:
        """Preprocess and estimate. Return one `Haze` per image."""
        batch, estimator, thread_count = adapt_input(image, channels, mask), estimator or self, get_thread_count()
        hazes: list[Haze] = []
        with run_single_threaded(), self.state.acquire():
            for backend in self._create_backends(batch, estimator, thread_count):
                preprocessed = estimator.preprocess(backend.resize)
                hazes += Haze.from_batch(estimator.estimate(preprocessed.model_input, thread_count))
        return hazes

    def preprocess(self, resize: Callable[[], ResizedImage]) -> PreprocessedImage:
        """Detect the border and build the generator's input."""
        if (resized := resize()).pixels.is_cpu:
            return build_model_input(resized, detect_border_if_present(resized.pixels))
        return self.state.run_fixed_size(_preprocess_on_device, *(tensor for tensor in resized if tensor is not None))

    def estimate(self, model_input: Tensor, thread_count: int = 1) -> HazeParameters:
        """Run the generator. On the CPU, the batch is divided among `thread_count` threads."""
        state = self.state
        if state.device.type != "cpu":
            return state.run_fixed_size(state.generator.estimate, model_input.to(state.device))
        chunks = model_input.cpu().chunk(thread_count)
        return HazeParameters.concatenate(map_in_threads(state.generator.estimate, chunks, thread_count))

    def build_module(self, correction: Correction) -> DehazeModule:
        """Return a differentiable copy of the whole pipeline."""
        return ParameterModule(deepcopy(self.state.generator), correction).eval()

    def _create_backends(
        self, batch: ImageBatch, estimator: Estimator, thread_count: int
    ) -> Iterator[NumbaBackend | TorchBackend]:
        """Split `batch` into parts of bounded memory, and yield a back end for each."""
        device, pixel_count = self.state.device, math.prod(batch.pixels.shape[1:3])
        should_upload = device.type not in NUMBA_DEVICE_TYPES and pixel_count <= MAX_DEVICE_PIXEL_COUNT
        use_torch = isinstance(batch.pixels, Tensor) or (should_upload and batch.pixels.dtype == np.uint8)
        device_batch_size = min(MAX_DEVICE_BATCH_SIZE, max(1, MAX_DEVICE_PIXEL_COUNT // pixel_count))
        size = (
            1
            if estimator.is_sequential
            else device_batch_size
            if use_torch
            else MAX_BATCH_SIZE_PER_THREAD * thread_count
        )
        for start in range(0, len(batch), size):
            indices = slice(start, start + size)
            if use_torch:
                images = _upload(batch.pixels[indices], device).movedim(3, 1)
                mask = None if batch.mask is None else _upload(batch.mask, images.device)
                output = torch.as_tensor(batch.output[indices]).movedim(3, 1)
                yield (backend := TorchBackend(images, output, is_bgr=batch.is_bgr, mask=mask, correct=self._correct))
                backend.validate_values()
            else:
                yield NumbaBackend(batch.create_accessors(indices), thread_count)


class PixelRunner(Runner[PaperGenerator]):
    """Runs the paper's generator in overlapping tiles, with all of torch's threads."""

    def dehaze(
        self,
        image: Any,
        correction: Correction,
        channels: Channels = "rgb",
        mask: Any = None,
        estimator: Estimator | None = None,
    ) -> Any:
        """Run the generator on each image. There is no `estimator` for this generator."""
        self._validate_correction(correction)
        batch = adapt_input(image, channels, mask, on_host=True)
        if correction.is_identity:
            return batch.copy_input()
        with self.state.acquire(), torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for accessor in batch.create_accessors():
                dehaze_in_tiles(self.state.generator, accessor, correction.strength)
        return batch.build_result()

    def build_module(self, correction: Correction) -> DehazeModule:
        """Return a differentiable copy of the generator, which processes an image whole."""
        self._validate_correction(correction)
        return PixelModule(deepcopy(self.state.generator), correction).eval()

    def _validate_correction(self, correction: Correction) -> None:
        if correction.white_balance:
            raise DehazeError(f"white_balance={correction.white_balance:g} is not supported: {NO_ESTIMATE_MESSAGE}")


def build_runner(generator: Generator, requested_device: Device, *, compile: bool = False) -> Runner[Any]:
    """Return the runner for the kind of `generator`."""
    if isinstance(generator, CompactGenerator):
        return ParameterRunner(generator, requested_device, compile=compile)
    return PixelRunner(generator, requested_device)


def _preprocess_on_device(pixels: Tensor, patches: Tensor, valid_fraction: Tensor | None = None) -> PreprocessedImage:
    return build_model_input(ResizedImage(pixels, patches, valid_fraction), detect_border(pixels))


def _upload(pixels: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy an array to `device`; a tensor stays where it is. Torch accepts no read-only or reversed array."""
    return (
        pixels
        if isinstance(pixels, Tensor)
        else torch.from_numpy(np.require(pixels, requirements=["C", "W"])).to(device)
    )
