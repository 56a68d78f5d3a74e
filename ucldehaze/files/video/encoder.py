"""Encoding of the dehazed frames, with the input's timing, geometry and color tags."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av

from ucldehaze.files.decoded_image import format_dropped_warning
from ucldehaze.files.video.filters import Filter
from ucldehaze.files.video.reader import VideoReader
from ucldehaze.files.video.timeline import convert_to_fraction
from ucldehaze.ops.yuv import YuvImage
from ucldehaze.options import FileOptions

DEFAULT_QUALITY, DEFAULT_FRAME_RATE = 90, 25
CONTAINERS_WITHOUT_ROTATION = ("avi", "mpegts")
TOP_FIELD_FIRST, BOTTOM_FIELD_FIRST = 2, 3  # as FFmpeg numbers them
PROJECTION_SIDE_DATA = {"spherical", "stereo_3d"}


def get_encoder_settings(
    container: str, quality: int | None = None, *, is_live: bool = False
) -> tuple[str, dict[str, str]]:
    """Return the codec for `container` and its options. With `is_live`, each frame is emitted at once."""
    crf = min(round(54 - 0.4 * (quality or DEFAULT_QUALITY)), 51)
    if container == "webm":
        live_options = {"deadline": "realtime", "lag-in-frames": "0"} if is_live else {}
        return "libvpx-vp9", {"crf": str(crf + 6), "b": "0", "cpu-used": "4", "row-mt": "1"} | live_options
    options = {"crf": str(crf), "preset": "medium"} | ({"bf": "0"} if container == "avi" else {})
    return "libx264", options | ({"preset": "veryfast", "tune": "zerolatency"} if is_live else {})


class VideoEncoder:
    """Adds a video stream like that of `reader` to `output`. `warnings` names what it cannot preserve."""

    def __init__(
        self, output: Any, reader: VideoReader, options: FileOptions, *, copies_mp4_boxes: bool, is_live: bool
    ) -> None:
        self.output, self.converter, source, container = output, reader.converter, reader.stream, output.format.name
        self.rotates_pixels = container in CONTAINERS_WITHOUT_ROTATION and self.converter.orientation != 1
        frame_rate = source.guessed_rate or DEFAULT_FRAME_RATE
        self.frame_duration = 1 / convert_to_fraction(frame_rate)
        # AVI stores one slot per tick instead of timestamps, so a fine time base would fill it with empty slots.
        self.time_base = self.frame_duration if container == "avi" else convert_to_fraction(source.time_base)
        self._last_pts, self._end_pts = -1, 0

        codec, settings = get_encoder_settings(container, options.quality, is_live=is_live)
        self._field_filter = None
        if self.converter.field_count > 1 and codec == "libx264" and not self.rotates_pixels:
            settings["flags"] = "+ildct+ilme"
            self._field_filter = Filter("setfield", "bff" if self.converter.is_bottom_first else "tff")
        has_projection = bool(PROJECTION_SIDE_DATA & set(source.codec_context.coded_side_data))
        is_same_codec = source.codec_context.codec.id == av.Codec(codec, "w").id
        if has_projection and is_same_codec and not copies_mp4_boxes and container not in CONTAINERS_WITHOUT_ROTATION:
            self.stream = _add_stream_with_side_data(source, output, settings)
        else:
            self.stream = output.add_stream(codec, frame_rate, settings)
        self._configure_stream(source, compare=options.compare, is_live=is_live)
        metadata = {key: value for key, value in source.metadata.items() if key.lower() != "alpha_mode"}
        self.stream.metadata.update({} if options.strip_metadata else metadata)
        self.stream.codec_context.open()

        dropped_names = ["the interlacing flag"] * (self.converter.field_count > 1 and not self._field_filter)
        dropped_names += ["alpha"] * (self.converter.has_alpha or len(metadata) < len(source.metadata))
        self.warnings = format_dropped_warning(dropped_names)

    def encode(self, fields: Sequence[YuvImage], timestamp: Fraction | None, duration: Fraction) -> None:
        """Write one frame. If `timestamp` is missing or not increasing, the frame follows the previous one."""
        frame = self.converter.build_frame(fields, rotates_pixels=self.rotates_pixels)
        tick_count = max(1, round((duration or self.frame_duration) / self.time_base))
        # A repeated timestamp advances by 1 ms, which every container can represent and which causes no drift.
        min_pts = self._last_pts + max(1, round(Fraction(1, 1000) / self.time_base)) if self._last_pts >= 0 else 0
        frame.pts = self._last_pts = (
            self._end_pts if timestamp is None else max(round(timestamp / self.time_base), min_pts)
        )
        frame.duration, frame.time_base, self._end_pts = tick_count, self.time_base, self._last_pts + tick_count
        for flagged_frame in self._field_filter(frame) if self._field_filter else [frame]:
            self.output.mux(self.stream.encode(flagged_frame))

    def flush(self) -> None:
        """Write the frames that the encoder still holds."""
        self.output.mux(self.stream.encode())

    def _configure_stream(self, source: Any, *, compare: bool, is_live: bool) -> None:
        converter, context = self.converter, self.stream.codec_context
        context.time_base = self.stream.time_base = self.time_base
        context.pix_fmt = converter.get_output_format(rotates_pixels=self.rotates_pixels)
        context.thread_type, context.chroma_sample_location = "SLICE" if is_live else "AUTO", converter.chroma_location
        (height, width), is_transposed = converter.display_shape, converter.orientation > 4
        size = (2 * width if compare else width), height
        context.width, context.height = size[::-1] if is_transposed and not self.rotates_pixels else size
        for name, value in converter.tags.items():
            setattr(context, name, value)
        if self._field_filter:
            context.field_order = BOTTOM_FIELD_FIRST if converter.is_bottom_first else TOP_FIELD_FIRST
        if source.sample_aspect_ratio:
            aspect_ratio = convert_to_fraction(source.sample_aspect_ratio)
            context.sample_aspect_ratio = 1 / aspect_ratio if is_transposed and self.rotates_pixels else aspect_ratio
        if converter.display_matrix and not self.rotates_pixels:
            self.stream.set_display_matrix(converter.display_matrix)


def _add_stream_with_side_data(source: Any, output: Any, settings: dict[str, str]) -> Any:
    """PyAV can give a stream side data only by copying another stream, including its codec."""
    stream = output.add_stream_from_template(source, opaque=False)
    context = stream.codec_context
    context.extradata, context.bit_rate, context.framerate = None, 0, source.guessed_rate
    context.options = settings | {"flags": settings.get("flags", "") + "+global_header", "strict": "unofficial"}
    return stream
