import numpy as np
import pytest
import torch
from helpers.images import compute_psnr, convert_channels, convert_dtype, load_hazy_image, to_array, to_tensor
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from ucldehaze import DehazeError

sides = st.integers(1, 70)


dtypes = st.sampled_from([np.uint8, np.uint16, np.float16, np.float32, np.float64])


@given(sides, sides, st.integers(0, 4), dtypes, st.sampled_from(["rgb", "bgr"]))
@example(1, 1, 3, np.uint8, "rgb")
@example(1, 1, 0, np.float64, "rgb")
@example(2, 20000, 4, np.uint16, "bgr")
@example(20000, 1, 2, np.uint8, "rgb")
def test_array_keeps_shape_dtype_and_alpha(dehazer, height, width, channels, dtype, order):
    image = convert_dtype(convert_channels(load_hazy_image(height, width), channels or 1), dtype)
    image = image if channels else image[..., 0]
    original = image.copy()
    image.flags.writeable = False
    result = dehazer.dehaze(image, channels=order)
    assert (type(result), result.shape, result.dtype) == (np.ndarray, image.shape, image.dtype)
    assert np.array_equal(image, original)
    assert result.dtype.kind == "u" or 0 <= result.min() <= result.max() <= 1
    if channels in (2, 4):
        assert np.array_equal(result[..., -1], image[..., -1])
    untouched = dehazer.dehaze(image, strength=0)
    assert np.array_equal(untouched, image)
    assert not np.shares_memory(untouched, image)


@pytest.mark.parametrize("dtype", [np.uint16, np.float16, np.float32, np.float64])
def test_result_is_independent_of_dtype(dehazer, dtype):
    assert compute_psnr(dehazer.dehaze(convert_dtype(load_hazy_image(), dtype)), dehazer.dehaze(load_hazy_image())) > 48


def test_uint16_keeps_its_precision(dehazer):
    pixels_16_bit = convert_dtype(load_hazy_image() - 1, np.uint16) + np.random.default_rng(0).integers(
        0, 257, (96, 128, 3), np.uint16
    )
    result = dehazer.dehaze(pixels_16_bit)
    assert len(np.unique(result)) > 10000
    assert np.array_equal(dehazer.dehaze(pixels_16_bit.astype(">u2")), result)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    "view",
    [lambda a: a[::-1], lambda a: a[:, ::-1], lambda a: a[..., ::-1], lambda a: a[::2, ::3], np.asfortranarray],
)
def test_strided_view_matches_contiguous_copy(dehazer, view, channels):
    image = view(convert_channels(load_hazy_image(), channels))
    assert np.array_equal(dehazer.dehaze(image), dehazer.dehaze(image.copy(order="C")))


@pytest.mark.parametrize("order", [[2, 1, 0], [2, 1, 0, 3]])
def test_bgr_matches_rgb(dehazer, order):
    image = convert_channels(load_hazy_image(), len(order))
    assert np.array_equal(dehazer.dehaze(image[..., order], channels="bgr")[..., order], dehazer.dehaze(image))
    tensor = to_tensor(image)
    assert torch.allclose(dehazer.dehaze(tensor[order], channels="bgr")[order], dehazer.dehaze(tensor), atol=1e-5)


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [
        (np.full((8, 8, 3), np.nan), "NaN.*nan_to_num"),
        (np.full((8, 8, 3), np.inf), "infinity"),
        (np.full((8, 8, 3), 200.0), "divide by 255"),
        (np.full((8, 8, 3), -1.0), "undo any normalization"),
        (np.zeros((3, 8, 8), np.uint8), "channels-last.*moveaxis"),
        (np.zeros((2, 3, 8, 8), np.uint8), "channels-last"),
        (np.zeros((8, 8, 5), np.uint8), "C <= 4"),
        (np.zeros(8, np.uint8), "must have shape"),
        (np.zeros((0, 8, 3), np.uint8), "empty"),
        (np.zeros((8, 8, 3), np.int64), "uint8.*got int64: convert"),
        (np.zeros((8, 8), bool), "bool"),
        (torch.zeros(8, 8, 3), "C, H, W.*movedim"),
        (torch.zeros(3, 8, 8, dtype=torch.int32), "must be uint8, or float"),
        (torch.full((3, 8, 8), torch.nan), "NaN"),
        (Image.new("I", (8, 8)), "mode I"),
        ("photo.jpg", "dehaze_file"),
        (None, "NoneType"),
    ],
)
def test_invalid_image_raises_with_cause_and_hint(dehazer, image, expected_message):
    with pytest.raises(DehazeError, match=expected_message):
        dehazer.dehaze(image)


@pytest.mark.parametrize("options", [{"strength": -0.1}, {"strength": 2.1}, {"strength": np.nan}, {"channels": "yuv"}])
def test_invalid_option_raises(dehazer, options):
    with pytest.raises(DehazeError, match=f"{next(iter(options))} must be"):
        dehazer.dehaze(load_hazy_image(), **options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_tensor_keeps_shape_dtype_and_alpha(dehazer, dtype, channels):
    image = convert_channels(load_hazy_image(), channels)
    tensor = to_tensor(image).to(dtype)
    original, result = tensor.clone(), dehazer.dehaze(tensor)
    assert (result.shape, result.dtype) == (tensor.shape, dtype)
    assert torch.equal(tensor, original)
    assert torch.equal(result[3:], tensor[3:])
    assert compute_psnr(to_array(result.float()), dehazer.dehaze(image)) > 40


def test_tensor_result_is_usable_by_autograd(dehazer):
    layer = torch.nn.Conv2d(3, 1, 1)
    layer(dehazer.dehaze(to_tensor(load_hazy_image())[None])).sum().backward()
    assert layer.weight.grad.abs().sum() > 0


def test_uint8_tensor_matches_array(dehazer):
    result = dehazer(torch.from_numpy(load_hazy_image()).permute(2, 0, 1).contiguous())
    assert result.dtype == torch.uint8
    assert np.array_equal(to_array(result), dehazer.dehaze(load_hazy_image()))


@pytest.mark.parametrize("turn_count", [1, 2, 3])
def test_rotated_channels_last_tensor_matches_contiguous_one(dehazer, turn_count):
    tensor = to_tensor(load_hazy_image()).rot90(turn_count, (1, 2))
    assert compute_psnr(dehazer.dehaze(tensor), dehazer.dehaze(tensor.contiguous())) > 90
