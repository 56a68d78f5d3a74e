"""Time every interface beside its baseline: python benchmarks/speed.py [SECTION ...] [--photo FILE]"""

import argparse
import tempfile
from pathlib import Path

import speed_files
import speed_library
from timing import EXAMPLE_PATH

from ucldehaze.files import read_rgb

SECTIONS = {
    "headline": speed_library.time_headline,
    "load": speed_library.time_under_load,
    "interfaces": speed_library.time_interfaces,
    "memory": speed_library.measure_memory,
    "onnx": speed_library.time_onnx,
    "commands": speed_files.time_commands,
    "video": speed_files.time_video,
    "applications": speed_files.time_applications,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=f"any of {', '.join(SECTIONS)}")
parser.add_argument("--photo", type=Path, default=EXAMPLE_PATH, help="preferably at a camera's full resolution")
args = parser.parse_args()
for name in args.sections:
    with tempfile.TemporaryDirectory() as directory:
        SECTIONS[name](read_rgb(args.photo), Path(directory))
