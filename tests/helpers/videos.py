import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from helpers.images import load_hazy_image, save_image

TIMESTAMPS_MS = [0, 40, 80, 200, 233, 300, 400, 440]  # milliseconds: a variable rate


def encode_video(
    path, image=None, pix_fmt="yuv420p", rotation=0, mirror=False, audio_codec="aac", options=None, **tags
):
    image = load_hazy_image() if image is None else image
    with av.open(path, "w", options=options) as output:
        output.metadata["title"] = "Fog"
        video = output.add_stream("libx264", 25, {"crf": "8"}, time_base=Fraction(1, 1000))
        context = video.codec_context
        (context.height, context.width), context.pix_fmt = image.shape[:2], pix_fmt
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
        if rotation or mirror:
            video.set_display_rotation(rotation, mirror)
        audio = audio_codec and output.add_stream(audio_codec, 16000, layout="mono")
        for time in TIMESTAMPS_MS:
            rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            rgb.colorspace = tags.get("colorspace", 2)
            frame = rgb.reformat(format=pix_fmt, dst_color_range=tags.get("color_range", 1))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(video.encode(frame))
        output.mux(video.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(7680, dtype="f4") / 5)[None] / 2, "flt", "mono")
            tone.sample_rate, tone.pts = 16000, 0
            output.mux([*audio.encode(tone), *audio.encode()])
    return path


def decode_frames(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def read_audio_packets(path):
    with av.open(path) as container:
        return [(bytes(p), round(p.pts * p.time_base, 3)) for p in container.demux(audio=0) if p.size]


def convert_to_rgb(frame):
    return frame.to_ndarray(format="rgb24")


def run_ffmpeg(*arguments):
    """Real files and a second opinion come from the FFmpeg program, which is another build than PyAV's."""
    if not shutil.which("ffmpeg"):
        pytest.skip("the ffmpeg program is not installed")
    return subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], capture_output=True, check=True).stdout


def encode_with_ffmpeg(name, *options, seconds=0.4):
    image, tone = ["-loop", 1, "-i", save_image(Path("still.png"))], ["-f", "lavfi", "-i", "sine=r=48000"]
    run_ffmpeg(*image, *tone, *options, "-t", seconds, "-pix_fmt", "yuv420p", name)
    return name


def run_ffprobe(name):
    return subprocess.run(["ffprobe", name], capture_output=True, check=True, text=True).stderr


def run_showinfo(name):
    command = ["ffmpeg", "-i", name, "-vf", "showinfo", "-f", "null", "-"]
    return subprocess.run(command, capture_output=True, check=True, text=True).stderr


def measure_audio(name):
    """The length of the sound in seconds, and its loudness."""
    samples = np.frombuffer(run_ffmpeg("-i", name, "-map", "0:a", "-ac", 1, "-ar", 8000, "-f", "f32le", "-"), "f4")
    return len(samples) / 8000, samples.std()


SPHERICAL_V1 = bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + (
    b"<rdf:SphericalVideo><GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true"
    b"</GSpherical:Stitched><GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType></rdf:SphericalVideo>"
)
