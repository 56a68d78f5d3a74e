from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers.images import load_hazy_image, save_image
from helpers.rasters import GEOREFERENCING, read_raster, read_raster_metadata, write_raster


@pytest.mark.parametrize(
    ("name", "sidecar"), [("a.tif", "a.tfw"), ("B.JPG", "B.JGW"), ("c.png", "c.pngw"), ("d.bmp", "d.wld")]
)
def test_world_file_is_copied(run_cli, name, sidecar):
    Path(sidecar).write_text("1\n0\n0\n-1\n500.5\n400.5\n")
    output = f"out{Path(name).suffix}"
    assert run_cli(save_image(Path(name)), "-o", output)[0] == 0
    with rasterio.open(output) as file:
        assert file.transform == rasterio.Affine(1, 0, 500, 0, -1, 401)


def test_auxiliary_xml_is_copied(run_cli):
    assert run_cli(write_raster(load_hazy_image(), name="in.png", driver="PNG"), "-o", "out.png")[0] == 0
    with rasterio.open("out.png") as file:
        assert (file.crs, file.transform) == (GEOREFERENCING["crs"], GEOREFERENCING["transform"])


def test_external_mask_is_applied_and_copied(run_cli, dehazer):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_raster(load_hazy_image(), mask=(mask := np.tri(96, 128, 40, bool)))
    assert run_cli("in.tif", "-o", "out.tif")[0] == 0
    assert np.array_equal(read_raster("out.tif"), dehazer.dehaze(load_hazy_image(), mask=mask))
    assert read_raster_metadata("out.tif") == read_raster_metadata("in.tif")


def test_world_file_is_named_if_pixel_grid_changes(run_cli):
    Path("a.pgw").write_text("1\n0\n0\n-1\n0\n0\n")
    assert run_cli(save_image(Path("a.png")), "-o", "out.png", "--compare") == (0, ["out.png: a.pgw dropped"])
