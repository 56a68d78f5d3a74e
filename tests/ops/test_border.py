import numpy as np
import pytest
from helpers.images import build_disc_mask, compute_psnr, load_hazy_image


@pytest.mark.parametrize("color", [0, 12, 114, 255, (200, 30, 90)])
@pytest.mark.parametrize("shape", ["disc", "bars", "one side"])
def test_uniform_border_is_detected_and_unchanged(dehazer, shape, color):
    rows, columns = np.mgrid[:360, :480]
    valid_mask = {
        "disc": build_disc_mask(360, 480),
        "bars": abs(rows - 180) < 130,
        "one side": columns > 60 + rows / 3,
    }[shape]
    framed = np.where(valid_mask[..., None], load_hazy_image(360, 480), np.uint8(color))
    result = dehazer.dehaze(framed)
    assert np.array_equal(result[~valid_mask], framed[~valid_mask])
    assert compute_psnr(result[valid_mask], dehazer.dehaze(framed, mask=valid_mask)[valid_mask]) > 38
