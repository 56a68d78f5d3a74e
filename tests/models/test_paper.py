import numpy as np
from helpers.images import load_hazy_image, save_image
from PIL import Image

from ucldehaze import Dehazer
from ucldehaze.models import PaperGenerator


def test_parameter_count_matches_paper():
    assert sum(weight.numel() for weight in PaperGenerator().parameters()) == 19_427_523


def test_config_selects_paper_generator(paper_dehazer, run_cli, tmp_path):
    paper_dehazer.save_pretrained(tmp_path / "model")
    assert isinstance(Dehazer.from_pretrained(tmp_path / "model").generator, PaperGenerator)
    assert run_cli(save_image(tmp_path / "in.png"), "-o", "out.png", "--model", "model") == (0, [])
    assert np.array_equal(Image.open("out.png"), paper_dehazer.dehaze(load_hazy_image()))
