import re
import struct
from pathlib import Path

import pytest
from helpers.image_files import save_with_metadata
from helpers.images import save_image
from PIL import Image
from PIL.ExifTags import Base


@pytest.mark.parametrize(("box_type", "name"), [(b"mpvd", "the motion clip"), (b"zzzz", "the 'zzzz' box")])
def test_box_that_output_lacks_is_named(run_cli, box_type, name):
    data = save_with_metadata(Path("in.heic")).read_bytes()
    Path("in.heic").write_bytes(data + struct.pack(">I4s100x", 108, box_type))
    assert run_cli("in.heic", "-o", "out.heic") == (0, [f"out.heic: {name} dropped"])


def test_exif_rating_and_title_survive_conversion_to_tiff(run_cli):
    (exif := Image.Exif()).update({Base.Rating: 4, Base.XPTitle: "Fog".encode("utf-16-le")})
    assert run_cli(save_image(Path("in.jpg"), exif=exif), "-o", "out.tif") == (0, [])
    tags = Image.open("out.tif").getexif()
    assert (tags[Base.Rating], bytes(tags[Base.XPTitle])) == (4, "Fog".encode("utf-16-le"))


def test_xmp_regions_rotate_with_pixels(run_cli):
    (exif := Image.Exif())[Base.Orientation] = 6
    xmp = b'<mwg-rs:Regions><a stArea:x="0.1" stArea:y="0.25" stArea:w="0.2" stArea:h="0.3"/></mwg-rs:Regions>'
    assert run_cli(save_image(Path("in.jpg"), exif=exif, xmp=xmp), "-o", "out.jpg") == (0, [])
    area = dict(re.findall(r'stArea:(\w)="(.*?)"', Image.open("out.jpg").info["xmp"].decode()))
    assert area == {"x": "0.75", "y": "0.1", "w": "0.3", "h": "0.2"}
