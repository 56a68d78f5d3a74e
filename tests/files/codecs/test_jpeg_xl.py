from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers.image_files import XMP, save_with_metadata
from helpers.images import compute_psnr, convert_channels, convert_dtype, load_hazy_image
from PIL import Image
from PIL.ExifTags import Base


@pytest.mark.parametrize(("dtype", "channel_count"), [(np.uint8, 3), (np.uint8, 1), (np.uint16, 4)])
def test_jpeg_xl_keeps_dtype_and_channels(run_cli, dehazer, dtype, channel_count):
    pixels = convert_dtype(convert_channels(load_hazy_image(), channel_count), dtype)
    Path("in.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels, lossless=True))
    assert run_cli("in.jxl", "--quality", 100) == (0, [])
    result = np.atleast_3d(imagecodecs.jpegxl_decode(Path("in_dehazed.jxl").read_bytes()))
    assert (result.shape, result.dtype) == (pixels.shape, dtype)
    assert compute_psnr(result, dehazer.dehaze(pixels)) > 60


def test_metadata_and_orientation_survive_round_trip(run_cli):
    assert run_cli(save_with_metadata(Path("in.png"), orientation=6), "-o", "out.jxl")[0] == 0
    assert run_cli("out.jxl", "-o", "out.png", "--strength", 0)[0] == 0
    with Image.open("out.png") as image:
        assert (image.size, image.getexif()[Base.Make], image.info["xmp"]) == ((96, 128), "Maker", XMP)
