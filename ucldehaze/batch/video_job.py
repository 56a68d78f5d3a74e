"""The job for a video: its frames are decoded, dehazed and encoded, and its other tracks and metadata are copied."""

import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, BinaryIO

import av
import numpy as np
from tqdm import tqdm

from ucldehaze.batch.input_file import MAX_RECORDED_SIZE, InputFile
from ucldehaze.batch.job import STDIO_PATH, Effect, JobResult, RunnerLoader, open_output
from ucldehaze.errors import DehazeError, prefix_errors
from ucldehaze.files.decoded_image import format_dropped_warning
from ucldehaze.files.formats import CONTAINERS
from ucldehaze.files.inventory import find_missing_parts
from ucldehaze.files.video.encoder import VideoEncoder
from ucldehaze.files.video.inventory import list_video_parts
from ucldehaze.files.video.mp4_metadata import copy_metadata_boxes
from ucldehaze.files.video.reader import VideoReader, open_video
from ucldehaze.files.video.tracks import add_tracks
from ucldehaze.files.video.truncation import detect_truncation
from ucldehaze.interrupts import defer_interrupts
from ucldehaze.ops.yuv import YuvImage

if TYPE_CHECKING:
    from ucldehaze.inference.haze import Haze
    from ucldehaze.inference.runner import Runner

BOX_CONTAINERS = ("mp4", "mov")
BLU_RAY_SUFFIXES = (".m2ts", ".mts", "")
LIVE_MUXER_OPTIONS = {"flush_packets": "1", "max_interleave_delta": "1", "max_delay": "0"}


class VideoJob:
    """Transcodes one video. `open_video_job` creates one."""

    def __init__(self, input_file: InputFile, reader: VideoReader) -> None:
        self.input_file, self.reader, self.job, self.options = input_file, reader, input_file.job, input_file.options
        converter = reader.converter
        mask = input_file.read_user_mask(converter.display_shape)
        self._masks = [None if mask is None else converter.extract_field(mask, i) for i in range(converter.field_count)]
        self._is_live = input_file.is_live or self.job.destination == STDIO_PATH
        self._input_container = self._detect_input_container()
        self._container = self._select_output_container()
        is_seekable_mp4 = self._input_container in BOX_CONTAINERS and not input_file.is_live
        self._copies_mp4_boxes = is_seekable_mp4 and self._container in BOX_CONTAINERS

    def dehaze(self, runner: Runner[Any]) -> JobResult:
        """Write the output. If frames are missing, the result has a `failure` and the output has the others."""
        with ExitStack() as stack:
            is_pipe = self.job.destination == STDIO_PATH
            file: Any = (
                _RecordingStdout()
                if is_pipe
                else stack.enter_context(open_output(self.job, overwrite=self.options.overwrite))
            )
            with av.open(file, "w", format=self._container, container_options=self._get_muxer_options()) as output:
                result = self._transcode(runner, output)
            source = stack.enter_context(self.input_file.open_seekable())
            if self._can_copy_input(result):
                file.seek(0)
                file.truncate()
                shutil.copyfileobj(source, file)
                return JobResult(self.job, result.effect, is_reencoded=False)
            if self._copies_mp4_boxes:
                excluded = [b"clap"] * self.options.compare
                copy_metadata_boxes(source, file, display_only=self.options.strip_metadata, excluded=excluded)
            missing_names = (
                []
                if self.options.strip_metadata
                else self._find_missing_parts(source, file.recorded if is_pipe else file)
            )
        failure = (
            self.reader.damage
            and f"{self.job.name}: {self.reader.damage}; {self.job.output_name} has the frames that decode"
        )
        return result._replace(warnings=result.warnings + format_dropped_warning(missing_names), failure=failure)

    def estimate_each_second(self, runner: Runner[Any]) -> Iterator[tuple[int, Haze]]:
        """Yield the haze in the first frame of each second."""
        next_second, end_time = 0, Fraction(0)
        for frame in (item for item in self.reader.items if isinstance(item, av.VideoFrame)):
            timestamp, duration = self.reader.get_timing(frame)
            timestamp = end_time if timestamp is None else timestamp
            if timestamp >= next_second:
                field = self.reader.converter.split_fields(frame)[0]
                yield int(timestamp), runner.require_parameter_runner().estimate_hazes(field, "rgb", self._masks[0])[0]
                next_second = int(timestamp) + 1
            end_time = timestamp + duration
        if self.reader.damage:
            raise DehazeError(self.reader.damage)

    def _transcode(self, runner: Runner[Any], output: Any) -> JobResult:
        from ucldehaze.inference.estimators import RecordingEstimator  # torch is loaded by now
        from ucldehaze.inference.smoothing import TemporalSmoother

        reader, options, correction = self.reader, self.options, self.options.correction
        encoder = VideoEncoder(output, reader, options, copies_mp4_boxes=self._copies_mp4_boxes, is_live=self._is_live)
        is_blu_ray = output.container_options.get("mpegts_m2ts_mode") == "1"
        writers, warnings = add_tracks(
            reader.container,
            reader.stream,
            output,
            strip=options.strip_metadata,
            is_blu_ray=is_blu_ray,
            copies_mp4_boxes=self._copies_mp4_boxes,
        )
        if not options.strip_metadata:
            output.metadata.update(reader.container.metadata)
            output.set_chapters(reader.container.chapters())
        is_seamless = "spherical" in reader.stream.codec_context.coded_side_data
        source = runner.parameter_runner
        recorder = RecordingEstimator(TemporalSmoother(source), is_seamless=is_seamless) if source else None

        def dehaze_field(index: int, field: YuvImage) -> YuvImage:
            if recorder:
                recorder.is_frozen = index > 0  # the fields of a frame share one estimate
            result = runner.dehaze(field, correction, "rgb", self._masks[index], recorder)
            pairs = zip(field.planes, result.planes, strict=True)
            return replace(result, planes=tuple(map(np.hstack, pairs))) if options.compare else result

        effect, frame_count = Effect.NONE, reader.stream.frames or None
        # Ctrl-C is the normal end of a live recording. For a file, it must leave no output.
        with (
            tqdm(total=frame_count, unit="frame", disable=None) as progress,
            defer_interrupts(enabled=self.input_file.is_live) as interrupted,
        ):
            for item in reader.items:
                if isinstance(item, av.VideoFrame):
                    fields = [dehaze_field(*pair) for pair in enumerate(reader.converter.split_fields(item))]
                    encoder.encode(fields, *reader.get_timing(item))
                    if effect != Effect.FULL:
                        effect = max(effect, Effect.classify(recorder.haze if recorder else None, correction))
                    progress.update()
                elif write_packet := writers.get(item.stream.index):
                    write_packet(item)
                if interrupted.is_set():
                    break
            encoder.flush()
        if interrupted.is_set():
            reader.forget_damage()
        return JobResult(self.job, effect, (*encoder.warnings, *reader.converter.warnings, *warnings))

    def _can_copy_input(self, result: JobResult) -> bool:
        options = self.options
        is_unchanged = result.effect == Effect.NONE or (options.correction.is_identity and not options.quality)
        keeps_container = self._container == self._input_container and not self._is_live
        return (
            is_unchanged and keeps_container and not (options.compare or options.strip_metadata or self.reader.damage)
        )

    def _find_missing_parts(self, source: BinaryIO, output: BinaryIO) -> list[str]:
        input_parts = list_video_parts(self.reader.container, self.reader.first_frame, source)
        output.seek(0)
        with av.open(output, "r") as container:
            first_frame = None
            with suppress(av.FFmpegError):  # of a pipe, only the beginning was recorded
                first_frame = next(container.decode(video=0), None)
            return find_missing_parts(input_parts, list_video_parts(container, first_frame, output))

    def _detect_input_container(self) -> str | None:
        """Return the input's container if it is one of CONTAINERS. FFmpeg reads some pairs with one demuxer."""
        names = self.reader.container.format.name.split(",")
        if "mov" in names:
            return "mov" if self.reader.container.metadata.get("major_brand", "qt").strip() == "qt" else "mp4"
        with self.input_file.open_seekable() as file:
            is_webm = b"webm" in file.read(64)
        return next(
            (name for name in (["webm"] if is_webm else []) + names if name in names and name in CONTAINERS.values()),
            None,
        )

    def _select_output_container(self) -> str:
        if self.job.destination == STDIO_PATH:  # MP4 cannot be written to a pipe
            return "mpegts" if self._input_container == "mpegts" else "matroska"
        return (
            CONTAINERS[path.suffix.lower()] if (path := self.job.destination_path) else self._input_container or "mp4"
        )

    def _get_muxer_options(self) -> dict[str, str]:
        source, options = self.reader.container, dict(LIVE_MUXER_OPTIONS if self._is_live else {})
        if self._container == "mpegts":
            has_lpcm = any(
                track.codec_context and track.codec_context.name == "pcm_bluray" for track in source.streams.audio
            )
            suffix = path.suffix.lower() if (path := self.job.destination_path) else ""
            options["mpegts_m2ts_mode"] = "1" if has_lpcm and suffix in BLU_RAY_SUFFIXES else "0"
        elif self._container == "matroska" and self.job.destination == STDIO_PATH:
            options["cluster_time_limit"] = "0"
        elif self._container in BOX_CONTAINERS and not self._copies_mp4_boxes:
            has_keys = any("." in key for key in source.metadata)  # such as com.apple.quicktime.model
            options |= {"strict": "unofficial"} | ({"movflags": "use_metadata_tags"} if has_keys else {})
        return options


@contextmanager
def open_video_job(input_file: InputFile) -> Iterator[VideoJob]:
    """Open the input, and prefix every `DehazeError` of the block with its name."""
    job, truncation = input_file.job, None
    if job.destination_path and job.destination_path.suffix.lower() not in CONTAINERS:
        raise DehazeError(f"{job.name} is a video: end its output's name in one of {', '.join(CONTAINERS)}")
    with prefix_errors(job.name):
        if input_file.options.input_range:
            raise DehazeError("a video states its own range: leave out input_range=(MIN, MAX)")
        if not input_file.is_live:
            with input_file.open_seekable() as file:
                truncation = detect_truncation(file)
        with open_video(
            input_file.get_demuxer_input(), input_file.options.max_megapixels, is_live=input_file.is_live
        ) as reader:
            reader.truncation = truncation or reader.truncation
            yield VideoJob(input_file, reader)


def run_video_job(input_file: InputFile, load_runner: RunnerLoader) -> JobResult:
    """Dehaze a video. A live input is opened after the model has loaded, so that no frames queue up meanwhile."""
    runner = load_runner() if input_file.is_live else None
    with open_video_job(input_file) as video_job:
        return video_job.dehaze(runner or load_runner())


class _RecordingStdout:
    """Writes through to stdout, and keeps the beginning for the check of its parts."""

    def __init__(self) -> None:
        self.recorded = io.BytesIO()

    def write(self, data: bytes) -> int:
        self.recorded.write(data[: MAX_RECORDED_SIZE - self.recorded.tell()])
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return len(data)
