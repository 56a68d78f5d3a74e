import sys

import cv2
import numpy as np
import onnx
import pytest
from helpers.images import (
    add_haze,
    add_noise,
    build_paper_dehazer,
    compute_psnr,
    load_clear_image,
    load_hazy_image,
    to_tensor,
)

from ucldehaze.cli import export

# Each is in the list of operators that TensorRT's ONNX parser supports.
OPERATORS = """Abs Add AveragePool Cast Clip Concat ConstantOfShape Conv CumSum Div Equal Exp Expand Gather Gemm Greater
Less LessOrEqual Log MatMul Max MaxPool Min Mul Neg Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum
Relu Reshape Resize Shape Sigmoid Sign Slice Softmax Split Squeeze Sub Tanh TopK Transpose Unsqueeze Where Floor"""


def run_in_onnxruntime(path, images):
    import onnxruntime

    return onnxruntime.InferenceSession(path).run(None, {"hazy": images})


def run_in_openvino(path, images):
    sys.modules["openvino_telemetry"] = None  # or importing it would send telemetry
    import openvino

    return openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(images).to_tuple()


def run_in_opencv(path, images):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(images)
    return [network.forward()]


def get_input_shape(path):
    return [axis.dim_param or axis.dim_value for axis in onnx.load(path).graph.input[0].type.tensor_type.shape.dim]


def add_letterbox(image):
    image[: len(image) // 8] = image[len(image) - len(image) // 8 :] = 114
    return image


def assert_matches_library(run, path, model, size, batch=3):
    images = [
        add_noise(load_hazy_image(*size)),
        add_letterbox(add_haze(load_clear_image(*size))),
        load_clear_image(*size),
    ][:batch]
    (results,) = run(path, np.stack([to_tensor(image).contiguous() for image in images]))
    for image, result in zip(images, results, strict=True):
        assert compute_psnr(result.transpose(1, 2, 0), model.dehaze(image)) > 45


@pytest.mark.onnxruntime
@pytest.mark.parametrize("size", [(1, 1), (33, 47), (1079, 721)])
def test_onnxruntime_matches_library_at_odd_sizes(dehazer, onnx_file, size):
    assert_matches_library(run_in_onnxruntime, onnx_file, dehazer, size)


@pytest.mark.parametrize("run", [run_in_openvino, run_in_opencv])
def test_other_runtimes_match_library(dehazer, onnx_file, run):
    assert_matches_library(run, onnx_file, dehazer, (601, 811))


def test_graph_uses_only_portable_operators(onnx_file, run_main):
    model = onnx.load(onnx_file)
    assert [(item.domain, item.version) for item in model.opset_import] == [("", 18)]
    assert {node.op_type for node in model.graph.node} <= set(OPERATORS.split())
    assert not any(item.name == "antialias" and item.i for node in model.graph.node for item in node.attribute)
    assert get_input_shape(onnx_file) == ["batch", 3, "height", "width"]
    assert b"ucldehaze/models" not in onnx_file.read_bytes()  # no path from the exporting machine
    assert run_main(export.main, onnx_file) == (1, [f"error: {onnx_file} exists: pass --overwrite to replace it"])


@pytest.mark.slow
@pytest.mark.parametrize("run", [pytest.param(run_in_onnxruntime, marks=pytest.mark.onnxruntime), run_in_openvino])
def test_fixed_size_uint8_graph_has_score_output_and_white_balance(dehazer, run_main, tmp_path, run):
    path = tmp_path / "model.onnx"
    assert run_main(export.main, path, "--size", "160x120", "--uint8", "--score", "--white-balance", 1) == (0, [])
    assert get_input_shape(path) == [1, 120, 160, 3]
    image = add_noise(load_hazy_image(120, 160) * np.array([1, 0.9, 0.7]))
    clear, score = run(path, image[None])
    assert clear.dtype == np.uint8
    assert compute_psnr(clear[0], dehazer.dehaze(image, white_balance=1)) > 45
    assert score.tolist() == pytest.approx([dehazer.estimate(image).score], abs=1e-3)


@pytest.mark.slow
def test_paper_generator_exports(run_main, tmp_path):
    (model := build_paper_dehazer()).save_pretrained(tmp_path)
    assert "has no estimate" in run_main(export.main, tmp_path / "model.onnx", "--model", tmp_path, "--score")[1][0]
    assert run_main(export.main, tmp_path / "model.onnx", "--model", tmp_path) == (0, [])
    assert_matches_library(run_in_openvino, tmp_path / "model.onnx", model, (301, 411))
