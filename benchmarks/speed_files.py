"""The sections of `speed.py` that time files, commands and the example applications."""

import io
import runpy
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import av
import imagecodecs
import numpy as np
import rawpy
import tifffile
from fastapi.testclient import TestClient
from PIL import Image
from PIL.ExifTags import Base
from tables import print_header, print_row
from timing import (
    EXAMPLE_DIRECTORY,
    EXAMPLE_PATH,
    SIZES,
    build_command,
    generate_pan,
    measure_interleaved,
    resize_image,
)

from ucldehaze import Dehazer
from ucldehaze.evaluate.brisque import brisque
from ucldehaze.evaluate.niqe import niqe
from ucldehaze.files.codecs import jpeg
from ucldehaze.files.video.encoder import get_encoder_settings

COLUMNS = ["s", "baseline", "s", "ratio"]
CFA_PATTERN_TAG = 33422


def time_commands(photo: np.ndarray, directory: Path) -> None:
    """Time the command on one small JPEG, and on a directory of large ones."""
    print_header(["command", *COLUMNS])
    command = build_command("ucldehaze-cli", EXAMPLE_PATH, "-o", directory / "small.jpg", "--overwrite")
    _compare("one 640x480 JPEG", command, "`import torch`", build_command("python", "-c", "import torch"))

    (input_directory := directory / "photos").mkdir()
    Image.fromarray(resize_image(photo, SIZES["4000x3000"])).save(
        first := directory / "first.jpg", quality=jpeg.DEFAULT_QUALITY
    )
    for index in range(50):
        (input_directory / f"{index}.jpg").hardlink_to(first)

    def reencode_file(path: Path) -> None:
        Image.open(path).save(directory / path.name, quality=jpeg.DEFAULT_QUALITY, optimize=True)

    def reencode_directory() -> None:
        with ThreadPoolExecutor(2) as executor:
            list(executor.map(reencode_file, input_directory.iterdir()))

    arguments = ["ucldehaze-cli", input_directory, "-o", directory / "out", "--overwrite"]
    _compare("fifty 12 MP JPEGs", build_command(*arguments), "decode and encode, two threads", reencode_directory)
    for name in ("timelapse", "survey"):
        command = build_command(*arguments, "--series", name)
        _compare(f"the same, `--series {name}`", command, "the same", reencode_directory, run_count=1)


def time_video(photo: np.ndarray, directory: Path) -> None:
    """Time a video file, and the same video as a live input."""
    source = directory / "in.mkv"

    def encode_frames(frames: Iterable[av.VideoFrame], path: Path, *, is_live: bool = False) -> None:
        codec, settings = get_encoder_settings("matroska", is_live=is_live)
        with av.open(path, "w") as output:
            stream = output.add_stream(codec, 30, settings, width=1920, height=1080)
            stream.codec_context.thread_type = "SLICE" if is_live else "AUTO"
            for frame in frames:
                frame.pict_type = 0  # or the encoder would copy the input's frame types
                output.mux(stream.encode(frame))
            output.mux(stream.encode())

    def transcode_source(*, is_live: bool = False) -> None:
        with av.open(source) as container:
            container.streams.video[0].codec_context.thread_type = "AUTO"
            encode_frames(container.decode(video=0), directory / "plain.mkv", is_live=is_live)

    encode_frames((av.VideoFrame.from_ndarray(image, "rgb24") for image in generate_pan(photo, 300)), source)
    print_header(["300 frames of 1080p", *COLUMNS])
    _compare("a file", build_command("ucldehaze-cli", source, "--overwrite"), "a plain transcode", transcode_source)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{source.name}"
        command = build_command("ucldehaze-cli", url, "-o", directory / "live.mkv", "--overwrite")
        _compare(
            "a URL on loopback",
            command,
            "the same, with live settings",
            partial(transcode_source, is_live=True),
            run_count=1,
        )
        server.shutdown()


def time_applications(photo: np.ndarray, directory: Path) -> None:
    """Time file objects, raw files, JPEG XL, BRISQUE and the example applications, at two sizes."""
    dehazer = Dehazer.from_pretrained()
    service = TestClient(runpy.run_path(EXAMPLE_DIRECTORY / "http_service.py")["app"])
    page = runpy.run_path(EXAMPLE_DIRECTORY / "gradio_app.py")

    def dehaze_bytes(data: bytes) -> None:
        dehazer.dehaze_file(io.BytesIO(data))

    def develop_raw(data: bytes) -> None:
        rawpy.imread(io.BytesIO(data)).postprocess(use_camera_wb=True, output_bps=16)

    def reencode_jpeg_xl(data: bytes) -> None:
        imagecodecs.jpegxl_encode(imagecodecs.jpegxl_decode(data, numthreads=2), level=95, numthreads=2)

    for name in ("640x480", "4000x3000"):
        image, path = resize_image(photo, SIZES[name]), directory / "in.jpg"
        Image.fromarray(image).save(path, quality=jpeg.DEFAULT_QUALITY)
        data, raw, jpeg_xl = path.read_bytes(), _encode_dng(image), imagecodecs.jpegxl_encode(image, level=90, effort=1)
        on_disk, state = partial(dehazer.dehaze_file, path, overwrite=True), page["load_photo"](path)[0]
        print_header([name, *COLUMNS])
        _compare("a JPEG file object", partial(dehaze_bytes, data), "paths", on_disk)
        _compare("the HTTP service", partial(service.post, "/dehaze", content=data), "paths", on_disk)
        _compare("a slider of the page", partial(page["render_preview"], state, 1.2, 0.5), "paths", on_disk)
        _compare("raw to 16-bit TIFF", partial(dehaze_bytes, raw), "developing it", partial(develop_raw, raw))
        _compare("JPEG XL", partial(dehaze_bytes, jpeg_xl), "decode and encode", partial(reencode_jpeg_xl, jpeg_xl))
        _compare("BRISQUE", partial(brisque, image), "NIQE", partial(niqe, image))


def _compare(name: str, function: Callable, baseline_name: str, baseline: Callable, **options: int) -> None:
    seconds, baseline_seconds = measure_interleaved(function, baseline, **options)
    print_row(name, f"{seconds:.3g}", baseline_name, f"{baseline_seconds:.3g}", f"{seconds / baseline_seconds:.2f}")


def _encode_dng(image: np.ndarray) -> bytes:
    """Return `image` as a 14-bit Bayer mosaic."""
    channels = np.tile([[0, 1], [1, 2]], (image.shape[0] // 2, image.shape[1] // 2))
    mosaic = np.uint16(16383 * (np.take_along_axis(image, channels[..., None], 2)[..., 0] / 255) ** 2.2)
    tags = [
        (Base.Make, "s", 0, "Maker"),
        (Base.CFARepeatPatternDim, "H", 2, (2, 2)),
        (CFA_PATTERN_TAG, "B", 4, (0, 1, 1, 2)),
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Base.WhiteLevel, "H", 1, 16383),
        (Base.AsShotNeutral, "2I", 3, (1,) * 6),
    ]
    tifffile.imwrite(file := io.BytesIO(), mosaic, photometric="cfa", extratags=[(*tag, True) for tag in tags])
    return file.getvalue()
