"""The public class: a facade over `inference` and `batch`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import torch
from torch import Tensor

from ucldehaze.errors import DehazeError
from ucldehaze.inference.devices import Device
from ucldehaze.inference.estimators import FixedEstimator
from ucldehaze.inference.haze import Haze
from ucldehaze.inference.module import DehazeModule
from ucldehaze.inference.runner import Runner, build_runner
from ucldehaze.inference.samples import find_images, replace_values
from ucldehaze.inference.stream import Stream
from ucldehaze.models import Generator, hub
from ucldehaze.models.serialization import (
    CARD_NAMES,
    ModelSource,
    StoredModel,
    build_from_state_dict,
    load_model,
    save_model,
)
from ucldehaze.options import MAX_MEGAPIXELS, Channels, Correction, FileOptions, StrPath, validate_channels

__all__ = ["Dehazer", "Haze", "Stream", "dehaze_file"]

type Mask = np.ndarray | Tensor | None


class Dehazer:
    """Removes haze from images. It keeps no state between calls, so threads can share one."""

    def __init__(
        self,
        generator: Generator,
        *,
        device: Device = None,
        card: dict[str, bytes] | None = None,
        compile: bool = False,
    ) -> None:
        self.runner: Runner[Any] = build_runner(generator, device, compile=compile)
        self._card, self._compile = card or {}, compile

    @classmethod
    def from_pretrained(
        cls, source: ModelSource = None, *, device: Device = None, revision: str | None = None, compile: bool = False
    ) -> Self:
        """Load a model.

        Args:
            source: None for the bundled model, which needs no network; a model directory; or a Hugging Face repo id.
            device: "cpu", "cuda", "cuda:N" or "mps". The default is CUDA if it works, else the CPU.
            revision: A branch, tag or commit on the Hub.
            compile: On a GPU, replay the network as a CUDA graph, and fuse the full-size correction with
                `torch.compile`. The first calls are then slow.

        Raises:
            DehazeError: The model cannot be found or is damaged, or `device` does not work.
        """
        model = load_model(source, revision)
        return cls(model.generator, device=device, card=model.card, compile=compile)

    @property
    def device(self) -> torch.device:
        """The device on which the generator runs."""
        return self.runner.state.device

    @property
    def generator(self) -> Generator:
        """The network, on `device`."""
        return self.runner.state.generator

    @property
    def has_estimate(self) -> bool:
        """Whether `estimate` works. The paper's generator predicts pixels, and has no estimate."""
        return self.runner.parameter_runner is not None

    def dehaze[ImageT](
        self,
        image: ImageT,
        *,
        strength: float = 1.0,
        channels: Channels = "rgb",
        mask: Mask = None,
        haze: Haze | None = None,
        white_balance: float = 0.0,
    ) -> ImageT:
        """Return a dehazed copy of `image`, with the same type, shape and dtype.

        Args:
            image: An array of shape (H, W), (H, W, C) or (N, H, W, C), in uint8, uint16 or float in [0, 1]; a PIL
                image; a tensor of shape (C, H, W) or (N, C, H, W), in uint8 or float in [0, 1]; or a list or tuple of
                these. C is grayscale or RGB, either with alpha. In a dict or an (image, target) tuple, the labels
                pass through unchanged.
            strength: From 0, which removes no haze, to 2, which treats every image as hazy.
            channels: "rgb", or "bgr" for OpenCV's order.
            mask: Boolean (H, W), true for the scene. The other pixels are ignored and returned unchanged.
            haze: An estimate to apply, from an image of any size. The network then does not run.
            white_balance: From 0 to 1: how far the color of the haze is moved to gray.

        Raises:
            DehazeError: An argument has an unsupported type, shape or value.
        """
        validate_channels(channels)
        correction, estimator = Correction(strength, white_balance), self._build_estimator(haze)
        results = {
            path: self.runner.dehaze(item, correction, channels, mask, estimator)
            for path, item in find_images(image).items()
        }
        return replace_values(image, results)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Call `dehaze`, as a transform: `dehazer(image)`, or `dehazer(image, target)`, which returns both."""
        if len(inputs) < 2:
            return self.dehaze(*inputs, **options)
        images = find_images(inputs, is_sample=True)
        return replace_values(inputs, {path: self.dehaze(image, **options) for path, image in images.items()})

    def estimate(self, image: Any, *, mask: Mask = None, channels: Channels = "rgb") -> Any:
        """Estimate the haze without removing it. The arguments are those of `dehaze`.

        Returns:
            A `Haze` for one image, and a list of them for a list, a tuple, or a batch of more than one image.

        Raises:
            DehazeError: An argument is invalid, or the model has no estimate.
        """
        validate_channels(channels)
        runner = self.runner.require_parameter_runner()
        is_sequence = isinstance(image, list | tuple)
        hazes = [
            haze for item in (image if is_sequence else [image]) for haze in runner.estimate_hazes(item, channels, mask)
        ]
        return hazes if is_sequence or len(hazes) > 1 else hazes[0]

    def stream(
        self, *, strength: float = 1.0, channels: Channels = "rgb", mask: Mask = None, white_balance: float = 0.0
    ) -> Stream:
        """Return a callable that works like `dehaze` on consecutive frames, with temporal smoothing."""
        validate_channels(channels)
        return Stream(self.runner, Correction(strength, white_balance), channels, mask)

    def dehaze_stream[FrameT](
        self,
        frames: Iterable[FrameT],
        *,
        strength: float = 1.0,
        channels: Channels = "rgb",
        mask: Mask = None,
        white_balance: float = 0.0,
    ) -> Iterator[FrameT]:
        """Yield the result for each of `frames` as it arrives, through one `stream`."""
        return map(self.stream(strength=strength, channels=channels, mask=mask, white_balance=white_balance), frames)

    def dehaze_file(
        self,
        source: StrPath | BinaryIO,
        destination: StrPath | BinaryIO | None = None,
        *,
        strength: float = 1.0,
        quality: int | None = None,
        compare: bool = False,
        strip_metadata: bool = False,
        overwrite: bool = False,
        max_megapixels: float = MAX_MEGAPIXELS,
        mask: StrPath | None = None,
        white_balance: float = 0.0,
        input_range: tuple[float, float] | None = None,
    ) -> Any:
        """Dehaze an image or a video file, preserving its metadata.

        Args:
            source: A path or a binary file object. It is never overwritten.
            destination: A path, whose suffix selects the format; a directory; or a binary file object, which gets the
                input's format. The default is NAME_dehazed.EXT for a path, and a new `BytesIO` for a file object.
            strength: As in `dehaze`.
            quality: Of lossy formats, from 1 to 100. The default is visually lossless.
            compare: Write the input and the result side by side.
            strip_metadata: Keep only what is needed for display.
            overwrite: Replace `destination` if it exists.
            max_megapixels: Refuse a larger image.
            mask: The path of an image of the same size that is white for the scene. The rest is left unchanged.
            white_balance: As in `dehaze`.
            input_range: The pixel values of black and white, for an image that does not state them.

        Returns:
            The output's `Path`, or its file object.

        Raises:
            DehazeError: The input is damaged or unsupported, or an argument is invalid. For a damaged video, the
                frames that decode have been written.
            OSError: A file cannot be read or written.
        """
        from ucldehaze.batch.jobs import dehaze_single_file  # most programs never need the codecs

        options = FileOptions(
            strength, quality, compare, strip_metadata, overwrite, max_megapixels, mask, white_balance, input_range
        )
        return dehaze_single_file(source, destination, lambda: self.runner, options)

    def as_module(self, *, strength: float = 1.0, white_balance: float = 0.0) -> DehazeModule:
        """Return a differentiable copy, from and to (N, 3, H, W) float RGB in [0, 1]."""
        return self.runner.build_module(Correction(strength, white_balance))

    def save_pretrained(self, folder: StrPath) -> None:
        """Write the model and its card to the directory `folder`, which `from_pretrained` opens."""
        save_model(StoredModel(self.runner.cpu_generator, self._card), Path(folder))

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Upload the model, creating the repository if necessary, and return the commit's URL.

        A card that the repository already has is kept.

        Raises:
            DehazeError: The upload fails, or `private` is true and the repository exists and is public.
        """
        return hub.upload_directory(self.save_pretrained, repo_id, CARD_NAMES, private=private, token=token)

    def _build_estimator(self, haze: Haze | None) -> FixedEstimator | None:
        if haze is None:
            return None
        self.runner.require_parameter_runner()
        if not isinstance(haze, Haze):
            raise DehazeError(f"haze must be a Haze from estimate, got {type(haze).__name__}")
        return FixedEstimator(haze)

    def __reduce__(self) -> tuple[Any, ...]:
        # As arrays, because torch cannot pickle a spectrally normalized layer.
        generator = self.runner.cpu_generator
        weights = {name: tensor.numpy() for name, tensor in generator.state_dict().items()}
        return type(self)._from_arrays, (
            generator.config,
            weights,
            self.runner.requested_device,
            self._card,
            self._compile,
        )

    @classmethod
    def _from_arrays(
        cls,
        config: dict[str, Any],
        weights: dict[str, np.ndarray],
        device: Device,
        card: dict[str, bytes],
        compile: bool = False,
    ) -> Self:
        generator = build_from_state_dict(config, {name: torch.tensor(array) for name, array in weights.items()})
        try:
            return cls(generator, device=device, card=card, compile=compile)
        except DehazeError:  # this machine lacks the device
            return cls(generator, card=card, compile=compile)


def dehaze_file(
    source: StrPath | BinaryIO,
    destination: StrPath | BinaryIO | None = None,
    *,
    strength: float = 1.0,
    quality: int | None = None,
    compare: bool = False,
    strip_metadata: bool = False,
    overwrite: bool = False,
    max_megapixels: float = MAX_MEGAPIXELS,
    mask: StrPath | None = None,
    white_balance: float = 0.0,
    input_range: tuple[float, float] | None = None,
) -> Any:
    """Call `Dehazer.dehaze_file` with the bundled model."""
    return Dehazer.from_pretrained().dehaze_file(
        source,
        destination,
        strength=strength,
        quality=quality,
        compare=compare,
        strip_metadata=strip_metadata,
        overwrite=overwrite,
        max_megapixels=max_megapixels,
        mask=mask,
        white_balance=white_balance,
        input_range=input_range,
    )
