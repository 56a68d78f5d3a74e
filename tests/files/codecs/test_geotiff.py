from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers.image_files import decode_srgb
from helpers.images import compute_mean_difference, compute_psnr, convert_dtype, load_hazy_image, to_unit_range
from helpers.rasters import COLLAR, read_raster, read_raster_metadata, write_raster
from rasterio.enums import ColorInterp


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (np.uint8, {}),
        (np.uint8, {"compress": "lzw", "predictor": 2, "tiled": True, "blockxsize": 64, "blockysize": 64}),
        (np.uint8, {"compress": "jpeg", "photometric": "ycbcr"}),
        (np.uint8, {"compress": "jpeg", "interleave": "band"}),
        (np.uint8, {"compress": "webp"}),
        (np.uint8, {"compress": "packbits", "interleave": "band", "bigtiff": "yes"}),
        (np.uint16, {"compress": "deflate", "endianness": "big"}),
        (np.uint16, {"compress": "zstd", "photometric": "rgb"}),
        (np.uint16, {"compress": "lerc"}),
        (np.float32, {"compress": "lzma"}),
        (np.float32, {"compress": "deflate", "predictor": 3}),
    ],
)
def test_georeferencing_is_kept_in_every_layout(run_cli, dehazer, dtype, options):
    assert run_cli(write_raster(convert_dtype(load_hazy_image(192, 256), dtype), **options), "-o", "out.tif") == (0, [])
    assert read_raster_metadata("out.tif") == read_raster_metadata("in.tif")
    assert compute_psnr(read_raster("out.tif"), dehazer.dehaze(read_raster("in.tif"))) > 45


@pytest.mark.parametrize(
    ("dtype", "nodata"), [(np.uint8, 0), (np.uint8, 120), (np.float32, -9999), (np.float32, np.nan)]
)
def test_nodata_pixels_are_neither_lost_nor_added(run_cli, dehazer, dtype, nodata):
    pixels = convert_dtype(load_hazy_image(192, 256), dtype)
    pixels[COLLAR] = nodata
    assert run_cli(write_raster(pixels, nodata=nodata, overviews=[2]), "-o", "out.tif", "--strength", 2) == (0, [])
    assert read_raster_metadata("out.tif") == read_raster_metadata("in.tif")
    has_data = (pixels != nodata) & ~COLLAR[..., None]
    assert (
        compute_mean_difference(
            read_raster("out.tif")[has_data], dehazer.dehaze(pixels, mask=~COLLAR, strength=2)[has_data]
        )
        < 0.1
    )
    overview = read_raster("out.tif", overview_level=0)[~COLLAR[1::2, 1::2]]
    assert overview.min() >= 0  # nothing of the collar was averaged in


def test_mask_is_kept_and_overviews_are_rebuilt(run_cli, dehazer):
    pixels = np.where(COLLAR[..., None], 255 - load_hazy_image(192, 256), load_hazy_image(192, 256))
    tiles = {"tiled": True, "blockxsize": 64, "blockysize": 64}
    assert run_cli(write_raster(pixels, mask=~COLLAR, overviews=[2, 4], **tiles), "-o", "out.tif") == (0, [])
    assert read_raster_metadata("out.tif") == read_raster_metadata("in.tif")
    assert np.array_equal(result := read_raster("out.tif"), dehazer.dehaze(pixels, mask=~COLLAR))
    assert (
        compute_mean_difference(
            read_raster("out.tif", overview_level=0)[48:], result.reshape(96, 2, 128, 2, 3).mean((1, 3))[48:] / 255
        )
        < 0.5
    )


@pytest.mark.parametrize("colors", ["red green blue undefined", "blue green red undefined alpha"])
def test_extra_bands_are_unchanged(run_cli, dehazer, colors):
    names, rng = colors.split(), np.random.default_rng(0)
    order = [names.index(name) for name in ("red", "green", "blue")]
    pixels = rng.integers(0, 3, (96, 128, len(names)), np.uint16) * np.uint16(30000)
    pixels[..., order], pixels[..., 4:] = convert_dtype(load_hazy_image(), np.uint16), 65535

    def describe_bands(file):
        file.colorinterp, file.descriptions = [ColorInterp[name] for name in names], names
        file.update_tags(1, STATISTICS_MEAN=9, CAMERA="fine")

    assert run_cli(write_raster(pixels, configure=describe_bands, compress="lzw"), "-o", "out.tif") == (0, [])
    assert read_raster_metadata("out.tif") == read_raster_metadata("in.tif")
    assert np.array_equal(read_raster("out.tif")[..., 3:], pixels[..., 3:])
    assert np.array_equal(read_raster("out.tif")[..., order], dehazer.dehaze(pixels[..., order]))
    with rasterio.open("out.tif") as file:
        assert file.tags(1) == {"CAMERA": "fine"}


def test_georeferencing_is_reported_when_dropped_and_removed_when_stripped(run_cli):
    write_raster(np.dstack([load_hazy_image(), load_hazy_image()[..., 0]]), nodata=0, photometric="rgb")
    status, (line,) = run_cli("in.tif", "-o", "out.png")
    assert status == 0
    assert all(expected_message in line for expected_message in ("georeferencing", "no-data", "bands"))
    assert run_cli("in.tif", "-o", "out.tif", "--strip-metadata") == (0, [])
    assert b"UTM" not in Path("out.tif").read_bytes()
    assert b"UTM" in Path("in.tif").read_bytes()


def test_gdal_scale_and_offset_mean_linear_reflectance(run_cli, dehazer):
    def set_scale(file):
        file.scales, file.offsets = (1e-4,) * 3, (-0.1,) * 3

    write_raster(np.rint(1000 + 10000 * decode_srgb(load_hazy_image())).astype(np.uint16), configure=set_scale)
    assert run_cli("in.tif", "-o", "out.tif") == (0, [])
    assert compute_psnr(read_raster("out.tif") / 10000 - 0.1, decode_srgb(dehazer.dehaze(load_hazy_image()))) > 48
    with rasterio.open("out.tif") as file:
        assert (file.scales, file.offsets) == ((1e-4,) * 3, (-0.1,) * 3)


@pytest.mark.parametrize(
    ("minimum", "maximum", "is_linear"), [(7273, 43636, True), (0, 10000, True), (0, 16383, False)]
)
def test_input_range_of_raster_is_reflectance_unless_it_is_a_bit_depth(run_cli, dehazer, minimum, maximum, is_linear):
    to_values = decode_srgb if is_linear else to_unit_range
    write_raster(np.rint(minimum + (maximum - minimum) * to_values(load_hazy_image())).astype(np.uint16))
    assert run_cli("in.tif", "-o", "out.tif", "--input-range", f"{minimum}:{maximum}") == (0, [])
    result = read_raster("out.tif")
    assert minimum <= result.min() <= result.max() <= maximum
    assert compute_psnr((result - minimum) / (maximum - minimum), to_values(dehazer.dehaze(load_hazy_image()))) > 48


@pytest.mark.parametrize(
    ("channel_count", "options"),
    [
        (4, {"compress": "lerc"}),
        (3, {"compress": "lerc_zstd", "tiled": True}),
        (3, {"compress": "jpeg", "photometric": "minisblack"}),
        (3, {"compress": "jpeg", "photometric": "ycbcr"}),
        (3, {"compress": "jpeg", "interleave": "band"}),
    ],
)
def test_compressed_pixels_are_decoded_as_gdal_does(run_cli, channel_count, options):
    pixels = np.dstack([load_hazy_image(), np.full((96, 128), 255, np.uint8)])[..., :channel_count]
    pixels[:, :48] = 0
    assert run_cli(write_raster(pixels, **options), "-o", "out.tif", "--strength", 1e-6)[0] == 0
    assert compute_psnr(read_raster("out.tif"), read_raster("in.tif")) > 48


def test_lerc_keeps_nan(run_cli):
    pixels = to_unit_range(load_hazy_image()).astype(np.float32)
    pixels[:, :48] = np.nan
    assert run_cli(write_raster(pixels, compress="lerc", nodata=np.nan, interleave="band"), "-o", "out.tif")[0] == 0
    assert np.array_equal(np.isnan(read_raster("out.tif")), np.isnan(pixels))


@pytest.mark.parametrize("compress", ["none", "lzw", "packbits"])
@pytest.mark.parametrize("tiled", [False, True])
def test_truncated_raster_is_refused(run_cli, compress, tiled):
    data = Path(write_raster(load_hazy_image(), compress=compress, tiled=tiled)).read_bytes()
    Path("in.tif").write_bytes(data[: len(data) * 98 // 100])
    status, (line,) = run_cli("in.tif")
    assert status == 1
    assert "broken or truncated" in line
