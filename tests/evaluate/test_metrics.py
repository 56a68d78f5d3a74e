import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.images import ROOT, load_clear_image, load_hazy_image, save_image
from scipy.io import savemat

from ucldehaze.cli.evaluate import main
from ucldehaze.evaluate.brisque import brisque
from ucldehaze.evaluate.effects import effects
from ucldehaze.evaluate.niqe import NiqeModel, niqe
from ucldehaze.evaluate.reference import ciede2000, psnr, ssim
from ucldehaze.evaluate.scene_statistics import fit_asymmetric_gaussian
from ucldehaze.evaluate.visibility import contrast_gain, gradient_ratio, new_edges, newly_saturated
from ucldehaze.files import read_rgb


def build_stripes(*values, width=1, rows=20):
    return np.tile(np.uint8(values).repeat(width)[None, :, None], (rows, 1, 3))


def test_reference_metrics_match_their_formulas():
    dark, light = build_stripes(100, width=20), build_stripes(110, width=20)
    assert psnr(dark, light) == pytest.approx(20 * np.log10(25.5))
    assert psnr(dark, dark) == 50
    assert ssim(dark, light) == pytest.approx((2 * 100 * 110 + 2.55**2) / (100**2 + 110**2 + 2.55**2))
    assert ciede2000(build_stripes(0, rows=300), build_stripes(255, rows=300)) == pytest.approx(100, abs=0.01)


def test_contrast_gain_matches_its_formula():
    # Each 5x5 window holds the five levels once: mean 100, variance 200 for the first and 800 for the second.
    hazy, result = (build_stripes(*[100 + step * n for n in (-2, -1, 0, 1, 2)] * 400) for step in (10, 20))
    assert contrast_gain(result, hazy) == pytest.approx(8 - 2, abs=0.02)


def test_edge_metrics_count_only_visible_edges():
    hazy, result = build_stripes(100, 110, 112, 113, width=5), build_stripes(100, 120, 136, 137, width=5)
    assert new_edges(result, hazy) == 1  # 110 to 112 was under 5%; 136 to 137 still is
    assert gradient_ratio(result, hazy) == pytest.approx((2 * 8) ** 0.5)
    assert new_edges(result, build_stripes(9, width=20)) is None
    assert gradient_ratio(build_stripes(9, width=20), hazy) is None


def test_sigma_counts_only_newly_saturated_pixels():
    assert newly_saturated(build_stripes(0, 0, 255, 1, 255), build_stripes(0, 9, 200, 9, 255)) == 2 / 5


def test_effects_match_their_formulas():
    hazy = build_stripes(*[100, 200] * 10, width=4)
    assert list(effects(hazy, hazy).values()) == [0, 1, 0, 1, 0, 1]
    deeper = effects(build_stripes(*[50, 200] * 10, width=4), hazy)
    assert deeper["veil_removed"] == 0.5
    assert deeper["contrast_x"] == pytest.approx((80.6 - 20.8) / (80.6 - 42.4), rel=0.01)
    assert effects(hazy + np.uint8([0, 0, 30]), hazy)["cast_added"] > 10


def test_niqe_fits_known_distributions_and_rises_with_distortion():
    rng = np.random.default_rng(0)
    shape, left, right = fit_asymmetric_gaussian(np.stack([rng.normal(0, 1, 50000), rng.laplace(0, 3, 50000)]))
    assert [*shape, *left, *right] == pytest.approx([2, 1, 2**0.5, 3, 2**0.5, 3], rel=0.06)
    image = load_clear_image(400, 500)
    noisy = np.clip(image + rng.normal(0, 25, (400, 500, 1)), 0, 255).astype(np.uint8)
    assert niqe(image) < min(niqe(cv2.GaussianBlur(image, (0, 0), 3)), niqe(noisy))
    assert niqe(load_hazy_image(50, 50)) is None
    assert niqe(np.zeros((300, 300, 3), np.uint8)) is None


def test_fitted_niqe_model_lowers_score_of_its_own_images(run_evaluation, run_main):
    for index in range(3):
        save_image(Path(f"hazy/{index}.png"), np.random.default_rng(index).integers(0, 256, (400, 400, 3), np.uint8))
    assert run_main(main, "hazy", "--fit-niqe", "mine.json") == (0, [])
    own, bundled = (
        run_evaluation("--results", "hazy", *extra)["mean"]["niqe"] for extra in (["--niqe-model", "mine.json"], [])
    )
    assert own < bundled / 2


@pytest.mark.parametrize(("name", "opencv_score"), [("aerial.jpg", 22.03), ("mountain.jpg", 2.09)])
def test_brisque_matches_opencv(name, opencv_score):
    """The expected scores come from `cv2.quality.QualityBRISQUE_compute` in opencv-contrib-python."""
    assert brisque(read_rgb(ROOT / "examples" / name)) == pytest.approx(opencv_score, abs=0.5)


def test_niqe_reads_authors_mat_format(run_evaluation):
    save_image(Path("hazy/a.png"), image := load_clear_image(400, 500))
    mean, covariance, _ = NiqeModel.load()
    savemat("model.mat", {"mu_prisparam": mean[None] + 0.1, "cov_prisparam": covariance})
    scores = run_evaluation("--results", "hazy", "--metrics", "niqe", "--niqe-model", "model.mat")
    assert scores["mean"] == {"niqe": pytest.approx(niqe(image, NiqeModel(mean + 0.1, covariance, is_bicubic=True)))}


def test_default_metrics_are_the_papers_and_csv_escapes_formulas(run_main, tmp_path):
    save_image(tmp_path / "hazy" / "=1+1.png")
    assert run_main(main, tmp_path / "hazy", "--csv", tmp_path / "rows.csv") == (0, [])
    (row,) = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert row["name"] == "./=1+1.png"
    assert {"contrast_gain", "e", "r_bar", "sigma", "niqe", "brisque"} <= row.keys()
    assert "veil_removed" not in row
