import numpy as np
import rasterio

GEOREFERENCING = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.05, 0, 500_000, 0, -0.05, 4_000_000)}


COLLAR = np.add(*np.mgrid[:192, :256]) < 90


def write_raster(pixels, *, mask=None, overviews=(), configure=None, name="in.tif", **options):
    shape = dict(zip(("height", "width", "count"), pixels.shape, strict=True))
    with rasterio.open(
        name, "w", **{"driver": "GTiff", "dtype": pixels.dtype} | shape | GEOREFERENCING | options
    ) as file:
        if configure:
            configure(file)
        file.write(pixels.transpose(2, 0, 1))
        if mask is not None:
            file.write_mask(mask)
        if overviews:
            file.build_overviews(overviews)
    return name


def read_raster(name, **options):
    with rasterio.open(name, **options) as file:
        return file.read().transpose(1, 2, 0)


def read_raster_metadata(name):
    with rasterio.open(name) as file:
        layout = file.dtypes, file.colorinterp, file.mask_flag_enums, file.overviews(1), file.profile["tiled"]
        return file.crs, file.transform, repr(file.nodata), layout, file.read_masks().tobytes(), file.descriptions
