import numpy as np
import pytest
from helpers.images import ROOT, build_paper_dehazer, compute_psnr, load_hazy_image
from PIL import Image

from ucldehaze import DehazeError, Dehazer


def test_saved_model_keeps_result_and_card(dehazer, tmp_path):
    dehazer.save_pretrained(tmp_path / "new" / "model")
    for path in (ROOT / "weights").glob("[CR]*"):  # the terms travel with the weights
        assert (tmp_path / "new" / "model" / path.name).read_bytes() == path.read_bytes()
    loaded = Dehazer.from_pretrained(str(tmp_path / "new" / "model"), device="cpu")
    assert np.array_equal(loaded.dehaze(load_hazy_image()), dehazer.dehaze(load_hazy_image()))


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("model.safetensors", b"\x80\x04 a pickle", "damaged"),
        ("config.json", b"{", "damaged"),
        ("config.json", b"[]", "damaged"),
        ("config.json", b'{"model_type": "bert"}', "not a ucldehaze model"),
        ("config.json", b'{"format_version": 1, "width": 32}', "damaged"),
        ("config.json", b'{"format_version": 1, "width": 100000}', "width must be"),
        ("config.json", b'{"format_version": 3}', "upgrade ucldehaze"),
    ],
)
def test_damaged_model_raises_one_line_error(dehazer, tmp_path, name, content, expected_message):
    dehazer.save_pretrained(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DehazeError, match=expected_message) as caught:
        Dehazer.from_pretrained(tmp_path)
    assert "\n" not in str(caught.value)


def test_version_1_model_reproduces_stored_result():
    """Release 0.1.0 wrote the model and its result. Only the soft clip, the noise filters and resizing differ."""
    result = Dehazer.from_pretrained(ROOT / "tests" / "data" / "version1").dehaze(load_hazy_image())
    expected = Image.open(ROOT / "tests" / "data" / "version1" / "result.png")
    assert compute_psnr(result, expected) > 45 > compute_psnr(load_hazy_image(), expected) + 15


def test_save_adds_placeholder_card_and_keeps_foreign_files(tmp_path):
    build_paper_dehazer().save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text().startswith("---\nlibrary_name: ucldehaze")
    (tmp_path / "README.md").write_text("mine")
    build_paper_dehazer().save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(DehazeError, match="not a ucldehaze model's"):
        build_paper_dehazer().save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == (tmp_path / "config.json").read_text() == "mine"


def test_version_2_model_reproduces_stored_result():
    """Release 0.2.0 wrote the model and its result. Only the chroma noise filter differs."""
    directory, image = ROOT / "tests" / "data" / "version2", load_hazy_image(48, 64)
    result, expected = Dehazer.from_pretrained(directory).dehaze(image), Image.open(directory / "result.png")
    assert compute_psnr(result, expected) > 45 > compute_psnr(image, expected) + 15
