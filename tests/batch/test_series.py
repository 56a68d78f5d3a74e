from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers.images import add_noise, build_paper_dehazer, compute_mean_difference, load_hazy_image, save_image
from PIL import Image


def read_results(directory):
    return [np.asarray(Image.open(path)) for path in sorted(Path(directory).iterdir(), key=lambda path: int(path.stem))]


def test_survey_gives_overlapping_tiles_equal_colors(run_cli):
    ground = add_noise(load_hazy_image(200, 400), 2)
    for index in range(3):
        save_image(Path(f"in/{index}.png"), ground[:, 100 * index : 100 * index + 200])
    assert run_cli("in", "-o", "alone")[0] == run_cli("in", "-o", "out", "--series", "survey")[0] == 0
    gaps = [
        np.abs(a[:, 100:].astype(int) - b[:, :100]).max() for a, b, _ in (read_results("out"), read_results("alone"))
    ]
    assert gaps[0] == 0
    assert gaps[1] > 3
    assert compute_mean_difference(read_results("out")[0], ground[:, :200]) > 8


def test_timelapse_matches_stream(run_cli, dehazer):
    frames = [add_noise(load_hazy_image(), 4, seed) for seed in range(9)]
    for index, frame in enumerate(frames):
        save_image(Path(f"in/{index + 5}.png"), frame)
    assert run_cli(*sorted(Path("in").iterdir(), reverse=True), "-o", "out", "--series", "timelapse")[0] == 0
    assert np.array_equal(read_results("out"), list(dehazer.dehaze_stream(frames)))


@pytest.mark.parametrize("series", ["timelapse", "survey"])
def test_resumed_series_matches_uninterrupted_run(run_cli, series):
    for index in range(7):
        save_image(Path(f"in/{index}.png"), add_noise(load_hazy_image(), 4, index))
    Path("in/3 broken.png").touch()
    assert run_cli("in", "-o", "out", "--series", series)[0] == 1
    uninterrupted = read_results("out")
    Path("out/5.png").unlink()
    Path("out/6.png").unlink()
    assert run_cli("in", "-o", "out", "--series", series)[1][-1] == "2 dehazed, 5 skipped (already there), 1 failed"
    assert np.array_equal(read_results("out"), uninterrupted)


@pytest.mark.parametrize("option", [["--measure"], ["--series", "survey"], ["--series", "timelapse"]])
def test_paper_generator_rejects_options_that_need_estimate(run_cli, option):
    build_paper_dehazer().save_pretrained("model")
    status, (line,) = run_cli(save_image(Path("a.png")), save_image(Path("b.png")), "--model", "model", *option)
    assert status == 1
    assert "has no estimate" in line


def test_flat_corner_in_survey_is_not_a_border(run_cli):
    ground = load_hazy_image(256, 448)
    ground[150:, 200:420] = (125, 140, 150)
    save_image(Path("in/0.png"), ground[:, :256])
    save_image(Path("in/1.png"), ground[:, 192:])
    assert run_cli("in", "-o", "out", "--series", "survey")[0] == 0
    left, right = read_results("out")
    assert left[220, 240].tolist() == right[220, 48].tolist() != [125, 140, 150]


@pytest.mark.parametrize("color", [(0, 0, 0, 0), (255, 255, 255, 255)])
def test_blank_tiles_do_not_affect_survey(run_cli, color):
    save_image(Path("in/0.png"))
    assert run_cli("in", "-o", "alone", "--series", "survey")[0] == 0
    for index in (1, 2):
        Image.new("RGBA", (128, 96), color).save(f"in/{index}.png")
    assert run_cli("in", "-o", "out", "--series", "survey")[0] == 0
    assert np.array_equal(read_results("out")[0], read_results("alone")[0])


def test_survey_has_one_value_range(run_cli):
    ground = np.uint16(5) * load_hazy_image(96, 128).clip(0, 200)
    Path("in").mkdir()
    tifffile.imwrite("in/0.tif", ground)
    ground[0, 0] = 4000  # alone, the first tile would be read as 10 bits, and the second as 12
    tifffile.imwrite("in/1.tif", ground)
    assert run_cli("in", "-o", "out", "--series", "survey", "--strength", 2)[0] == 0
    assert np.array_equal(tifffile.imread("out/0.tif")[4:], tifffile.imread("out/1.tif")[4:])
