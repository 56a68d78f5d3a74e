import numpy as np
import pytest
import torch
from helpers.images import compute_psnr, load_hazy_image, to_array, to_tensor

from ucldehaze import DehazeError


def test_module_is_differentiable_copy(dehazer):
    before, module = dehazer.dehaze(load_hazy_image()), dehazer.as_module()
    image = to_tensor(load_hazy_image())[None].requires_grad_()
    module(image).mean().backward()
    assert image.grad.isfinite().all()
    assert image.grad.abs().sum() > 0
    torch.optim.SGD(module.parameters(), 1.0).step()
    assert np.array_equal(dehazer.dehaze(load_hazy_image()), before)


@pytest.mark.parametrize(
    ("image", "expected_message"),
    [(255 * to_tensor(load_hazy_image()), "divide by 255"), (torch.zeros(3, 8, 8, dtype=torch.uint8), "/ 255")],
)
def test_module_rejects_8_bit_values(dehazer, image, expected_message):
    with pytest.raises(DehazeError, match=expected_message):
        dehazer.as_module()(image[None])


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.double])
def test_module_supports_other_float_dtypes(dehazer, dtype):
    result = dehazer.as_module().to(dtype)(to_tensor(load_hazy_image())[None].to(dtype))
    assert result.dtype == dtype
    assert compute_psnr(to_array(result[0].float()), dehazer.dehaze(load_hazy_image())) > 38
