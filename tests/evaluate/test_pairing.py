import csv
from pathlib import Path

import numpy as np
import pytest
from helpers.images import load_hazy_image, save_image

from ucldehaze.cli.evaluate import main


def test_pairs_follow_public_naming_schemes(run_evaluation):
    names = {
        "0001_0.8_0.2.jpg": "0001.png",
        "0001_1_0.12.jpg": "0001.png",
        "27_outdoor_hazy.jpg": "27_outdoor_GT.JPG",
        "Street.JPG": "street.tif",
        "IMG_2.png": "IMG_2.png",
        "a/x.png": "a/x.png",
        "b/x.png": "b/x.png",
    }
    for hazy, clear in names.items():
        level = np.full((16, 16, 3), 30 * list(names.values()).index(clear), np.uint8)
        save_image(Path("hazy", hazy), level)
        save_image(Path("clear", clear), level)
    scores = run_evaluation("--clear", "clear", "--results", "hazy")
    assert {image["name"]: image["psnr"] for image in scores["images"]} == dict.fromkeys(names, 50)
    assert scores["mean"]["niqe"] is None


def test_missing_ambiguous_and_wrongly_sized_references_are_reported(run_evaluation):
    for name in ("hazy/IMG_1.png", "clear/IMG.png", "hazy/b.png", "clear/b.png", "clear/B.jpg"):
        save_image(Path(name))
    status, (line,) = run_evaluation("--clear", "clear")
    assert status == 1
    assert "IMG_1.png matches nothing" in line
    assert "clear/B.jpg and clear/b.png" in line
    Path("clear/B.jpg").unlink()
    save_image(Path("clear/IMG_1.png"), load_hazy_image(10, 20))
    for extra in ([], ["--resize", 256]):
        assert (
            "clear/IMG_1.png is 20x10 but hazy/IMG_1.png is 128x96" in run_evaluation("--clear", "clear", *extra)[1][0]
        )
    assert not Path("scores.json").exists()


def test_reference_in_other_subdirectory_does_not_match(run_evaluation):
    for name in ("hazy/day1/0001.png", "hazy/day2/0001.png", "clear/day1/0001.png"):
        save_image(Path(name))
    status, (line,) = run_evaluation("--clear", "clear")[:2]
    assert status == 1
    assert f"{Path('hazy/day2/0001.png')} matches nothing" in line


@pytest.mark.parametrize("reference_name", ["gt", "clear"])
def test_reside_layout_is_paired_and_indoor_margin_is_cropped(run_main, tmp_path, reference_name):
    save_image(tmp_path / "hazy" / "1400_1.png")
    save_image(tmp_path / reference_name / "1400.png", np.pad(load_hazy_image(), ((10, 10), (10, 10), (0, 0))))
    status, (line,) = run_main(main, tmp_path, "--strength", 0, "--metrics", "psnr", "--csv", tmp_path / "rows.csv")
    assert status == 0
    assert "10 pixels larger on each side" in line
    (row,) = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert (row["name"], float(row["psnr"])) == ("1400_1.png", 50)


def test_nested_reside_layout_is_refused(run_main, tmp_path):
    save_image(tmp_path / "outdoor" / "hazy" / "1.png")
    save_image(tmp_path / "outdoor" / "gt" / "1.png")
    status, (line,) = run_main(main, tmp_path)
    assert status == 1
    assert "name that directory instead" in line
