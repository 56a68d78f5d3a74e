"""The whole dehazer as one ONNX graph (the `onnx` extra)."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ucldehaze.atomic import write_atomically
from ucldehaze.dehazer import Dehazer
from ucldehaze.errors import DehazeError, require_extra
from ucldehaze.inference.backends.torch_backend import round_preserving_chroma
from ucldehaze.inference.module import DehazeModule
from ucldehaze.options import StrPath

with require_extra("onnx"):
    import onnxscript  # noqa: F401  (torch's exporter imports it later, with a less helpful error)

OPSET = 18
TOLERANCE = 1 / 255
MAX_PIXEL_COUNT = 1 << 26  # of a fixed size; at this one, a runtime needs over 10 GB


class _ExportedModule(nn.Module):
    def __init__(self, module: DehazeModule, *, uint8: bool, score: bool) -> None:
        super().__init__()
        self.module, self.uint8, self.score = module, uint8, score

    def forward(self, hazy: Tensor) -> tuple[Tensor | None, ...]:
        # TensorRT accepts uint8 only at the inputs and outputs of a graph.
        clear, score = self.module.dehaze_with_score(hazy.float().permute(0, 3, 1, 2) / 255 if self.uint8 else hazy)
        if self.uint8:
            clear = round_preserving_chroma(255 * clear).clamp(0, 255).permute(0, 2, 3, 1).to(torch.uint8)
        return (clear, score) if self.score else (clear,)


def export_onnx(
    dehazer: Dehazer,
    destination: StrPath,
    *,
    strength: float = 1.0,
    size: tuple[int, int] | None = None,
    uint8: bool = False,
    score: bool = False,
    white_balance: float = 0.0,
) -> None:
    """Write a graph from `hazy` to `clear`: by default float32 (N, 3, H, W) RGB in [0, 1], at any size.

    Args:
        dehazer: The model.
        destination: The file to write.
        strength: As in `Dehazer.dehaze`; it is fixed in the graph.
        size: A fixed (width, height), with a batch size of 1, for runtimes that need static shapes.
        uint8: Use (N, H, W, 3) uint8 for the input and the output.
        score: Add the output `score`, with each image's haze score.
        white_balance: As in `Dehazer.dehaze`; it is fixed in the graph.

    Raises:
        DehazeError: An argument is invalid, or the graph disagrees with the model.
    """
    if score:
        dehazer.runner.require_parameter_runner()
    if size and not (min(size) > 0 and size[0] * size[1] <= MAX_PIXEL_COUNT):
        raise DehazeError(f"size must be from 1x1 to {MAX_PIXEL_COUNT / 1e6:.0f} megapixels, got {size[0]}x{size[1]}")
    module = (
        _ExportedModule(dehazer.as_module(strength=strength, white_balance=white_balance), uint8=uint8, score=score)
        .cpu()
        .eval()
    )
    names = dict(zip((0, 1, 2) if uint8 else (0, 2, 3), ("batch", "height", "width"), strict=True))
    program = torch.onnx.export(
        module,
        (_generate_sample(1, *size[::-1], uint8=uint8) if size else _generate_sample(2, 72, 104, uint8=uint8),),
        input_names=["hazy"],
        output_names=["clear", "score"] if score else ["clear"],
        dynamic_shapes=None if size else (dict.fromkeys(names, torch.export.Dim.DYNAMIC),),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    if not size:
        shape = program.model.graph.inputs[0].shape
        assert shape is not None
        program.rename_axes({str(shape[axis]): name for axis, name in names.items()})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    graph = program.model_proto.SerializeToString()
    # An exporter can silently fix the example's size, so a dynamic graph is checked at another size.
    _validate_graph(graph, module, _generate_sample(1, *(size or (83, 45))[::-1], uint8=uint8))
    write_atomically(Path(destination), graph)


@torch.no_grad()
def _validate_graph(graph: bytes, module: _ExportedModule, sample: Tensor) -> None:
    """Run the graph in OpenCV, which is a core dependency and so exists for every supported Python."""
    network = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))
    network.setInput(sample.numpy(), "hazy")
    result = network.forward("clear")
    if not np.abs(result - module(sample)[0].float().numpy()).mean() < TOLERANCE * (255 if module.uint8 else 1):
        raise DehazeError("the exported graph disagrees with the model: upgrade torch, onnxscript and OpenCV")


def _generate_sample(count: int, height: int, width: int, *, uint8: bool) -> Tensor:
    image = 0.6 + 0.2 * torch.arange(count * 3 * height * width).mul(0.003).sin().reshape(count, 3, height, width)
    return (255 * image).byte().permute(0, 2, 3, 1).contiguous() if uint8 else image
