import numpy as np
import pytest
import tifffile
from helpers.image_files import write_dng
from helpers.images import compute_mean_difference, load_hazy_image
from PIL import Image
from PIL.ExifTags import Base


@pytest.mark.parametrize(("name", "tags"), [("in.NEF", []), ("in.tif", [(50706, "B", 4, (1, 4, 0, 0), True)])])
def test_file_without_raw_data_is_not_reduced_to_its_preview(run_cli, name, tags):
    tifffile.imwrite(name, load_hazy_image(), extratags=tags)
    status, (line,) = run_cli(name, "-o", "out.png")
    assert status == 1
    assert "raw file" in line


def test_raw_is_developed_with_camera_white_balance(run_cli):
    assert run_cli(write_dng("in.dng"), "--strength", 0) == (0, [])
    ratios = tifffile.imread("in_dehazed.tif").mean((0, 1)) / load_hazy_image().mean((0, 1))
    assert ratios == pytest.approx([ratios[1]] * 3, rel=0.02)


def test_raw_becomes_upright_16_bit_tiff_with_exif(run_cli):
    assert run_cli(write_dng("in.dng", 6), "-o", "developed.tif", "--strength", 0) == (0, [])
    assert run_cli("in.dng", "--strength", 2) == (0, [])
    result = tifffile.imread("in_dehazed.tif")
    assert (result.shape, result.dtype) == ((256, 192, 3), np.uint16)
    assert compute_mean_difference(result, tifffile.imread("developed.tif")) > 10
    tags = Image.open("in_dehazed.tif").getexif()
    assert (tags[Base.Make], tags.get(Base.Orientation, 1), tags.get(Base.DNGVersion)) == ("Maker", 1, None)
