import numpy as np
import pytest
from helpers.images import compute_mean_difference, load_clear_image, load_hazy_image

from ucldehaze import Haze


def test_change_grows_with_strength(dehazer):
    changes = [
        np.abs(dehazer.dehaze(load_hazy_image(), strength=s).astype(int) - load_hazy_image()).mean()
        for s in (0.01, 0.5, 1, 2)
    ]
    assert changes == sorted(set(changes))
    assert changes[0] < 1


@pytest.mark.parametrize("strength", [1, 2])
def test_soft_clip_keeps_ramp_monotonic(dehazer, strength):
    ramp = np.broadcast_to(np.linspace(0, 1, 256)[:, None], (8, 256, 3))
    result = dehazer.dehaze(ramp, haze=Haze.even([dehazer.estimate(load_hazy_image())]), strength=strength)[4, 1:-1]
    assert (np.diff(result, axis=0) > 0).all()
    assert 0 < result.min() < result.max() < 1


def test_strength_2_overrides_score(dehazer):
    clear = load_clear_image(240, 320)
    changes = [
        compute_mean_difference(dehazer.dehaze(clear, strength=strength), clear) for strength in (1, 1.3, 1.6, 2)
    ]
    assert changes == sorted(set(changes))
    assert changes[0] < 3
    assert changes[-1] > 10
