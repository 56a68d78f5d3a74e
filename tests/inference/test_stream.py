import cv2
import numpy as np
import pytest
import torch
from helpers.images import add_haze, add_noise, compute_psnr, load_clear_image, load_hazy_image, to_unit_range


def compute_flicker(results, frames):
    added = [
        (to_unit_range(result) - to_unit_range(frame)).mean() for result, frame in zip(results, frames, strict=True)
    ]
    return np.abs(np.diff(added, 2)).mean()


def test_stream_reduces_flicker_threefold(dehazer):
    frames = [add_noise(load_hazy_image(), 4, seed) for seed in range(40)]
    assert compute_flicker(dehazer.dehaze_stream(frames), frames) < compute_flicker(dehazer.dehaze(frames), frames) / 3


def test_stream_follows_increasing_haze(dehazer):
    frames = [add_haze(load_clear_image(), t) for t in [*np.linspace(0.75, 0.35, 30), *[0.35] * 20]]
    *_, last = dehazer.dehaze_stream(frames)
    stale = dehazer.dehaze(frames[-1], haze=dehazer.estimate(frames[0]))
    assert compute_psnr(last, dehazer.dehaze(frames[-1])) > 40 > compute_psnr(stale, dehazer.dehaze(frames[-1])) + 10


def test_maps_follow_camera_pan(dehazer, monkeypatch):
    fixed = dehazer.estimate(load_hazy_image()).to_parameters()

    def from_brightness(_, model_input):
        return fixed._replace(excess_gain_map=torch.nn.functional.avg_pool2d(model_input[:, :1], 4))

    monkeypatch.setattr(type(dehazer.generator), "estimate", from_brightness)
    scene, live_stream = load_hazy_image(128, 400), dehazer.stream()
    for left in range(0, 100, 4):
        live_stream(frame := scene[:, left : left + 256])
    smoothed, own = (haze.transmission.mean(0) for haze in (live_stream.haze, dehazer.estimate(frame)))
    errors = {lag: np.std((smoothed - np.roll(own, lag))[8:-8]) for lag in range(-6, 7)}
    assert abs(min(errors, key=errors.get)) <= 1


def test_static_background_stays_constant_with_moving_object(dehazer, monkeypatch):
    fixed = dehazer.estimate(scene := load_hazy_image(256, 256)).to_parameters()
    monkeypatch.setattr(type(dehazer.generator), "estimate", lambda *_: fixed)
    frames = [cv2.rectangle(scene.copy(), (left, 130), (left + 40, 158), (70,) * 3, -1) for left in range(-90, 200, 15)]
    beside = np.array([result[112:126] for result in dehazer.dehaze_stream(frames)], int)
    assert np.abs(beside - beside[0]).max() <= 2


def test_false_correlation_peak_does_not_shift_maps(dehazer, monkeypatch):
    live_stream = dehazer.stream()
    live_stream(load_hazy_image())
    monkeypatch.setattr(cv2, "phaseCorrelate", lambda *_: ((5.0, 3.0), 0.9))
    assert np.array_equal(live_stream(load_hazy_image()), dehazer.dehaze(load_hazy_image()))


def test_exposure_change_is_not_amplified(dehazer):
    live_stream = dehazer.stream()
    first, darker = live_stream(load_hazy_image()), live_stream((0.9 * load_hazy_image()).astype(np.uint8))
    assert darker.mean() / first.mean() == pytest.approx(0.9, abs=0.02)


def test_stream_is_lazy_and_resets_at_cut(dehazer):
    after_cut = add_haze(load_clear_image(), 0.3)
    frames = iter([load_hazy_image(), load_hazy_image(), after_cut, "never read"])
    stream = dehazer.dehaze_stream(frames)
    assert np.array_equal([next(stream) for _ in range(3)][-1], dehazer.dehaze(after_cut))
    assert next(frames) == "never read"


def test_network_runs_on_every_fifth_frame(dehazer, monkeypatch):
    runs, estimate = [], type(dehazer.generator).estimate
    monkeypatch.setattr(type(dehazer.generator), "estimate", lambda *given: runs.append(1) or estimate(*given))
    assert len(list(dehazer.dehaze_stream([load_hazy_image()] * 15))) == 15
    assert len(runs) == 3


@pytest.mark.parametrize("strength", [0, 1])
def test_haze_property_tracks_last_frame(dehazer, strength):
    live_stream = dehazer.stream(strength=strength)
    assert live_stream.haze is None
    for frame in (load_hazy_image(), load_clear_image()):
        live_stream(frame)
        assert live_stream.haze.score == dehazer.estimate(frame).score


def test_reset_discards_temporal_state(dehazer):
    stream, frame = dehazer.stream(), add_noise(load_hazy_image(), 6)
    stream(load_hazy_image())
    assert not np.array_equal(stream(frame), dehazer.dehaze(frame))
    stream.reset()
    assert stream.haze is None
    assert np.array_equal(stream(frame), dehazer.dehaze(frame))


def test_sudden_camera_motion_restarts_estimate(dehazer):
    scene, stream = cv2.blur(load_hazy_image(256, 300), (9, 9)), dehazer.stream()
    for _ in range(3):
        stream(scene[:, :256])
    assert np.array_equal(stream(scene[:, 8:264]), dehazer.dehaze(scene[:, 8:264]))


def test_flat_region_passing_through_corner_is_not_a_border(dehazer):
    scene, stream = load_hazy_image(200, 400), dehazer.stream()
    scene[130:, 180:270] = (125, 140, 150)
    values = [int(stream(scene[:, left : left + 256])[180, 220 - left, 0]) for left in range(6, 30, 2)]
    assert np.abs(np.diff(values)).max() <= 10


def test_persistent_border_is_excluded(dehazer):
    frame = load_hazy_image(200, 300)
    frame[120:, :100] = (125, 140, 150)
    first, *_, last = dehazer.dehaze_stream([frame] * 12)
    assert first[180, 20].tolist() != last[180, 20].tolist() == [125, 140, 150]
