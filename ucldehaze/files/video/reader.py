"""An open video: its decoded frames, and the packets of its other tracks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av

from ucldehaze.errors import DehazeError
from ucldehaze.files.decoded_image import validate_size
from ucldehaze.files.video import timeline
from ucldehaze.files.video.frames import FrameConverter

NETWORK_TIMEOUT_SECONDS = 15
NETWORK_PROTOCOLS = "rtsp,rtsps,rtp,srtp,udp,tcp,tls,http,https,crypto"
LIVE_OPTIONS = {"analyzeduration": "1000000", "fpsprobesize": "3"}  # microseconds, and frames


class VideoReader:
    """Reads as far as the first frame, whose properties are more reliable than the header's.

    Undecodable frames and an early end do not raise: `damage` describes them.
    """

    def __init__(self, container: Any, max_megapixels: float, *, is_live: bool) -> None:
        self.container, self.stream = container, container.streams.best("video")
        if not self.stream or not self.stream.codec_context:
            raise DehazeError("it has no video stream that can be decoded")
        decoder = self.stream.codec_context
        validate_size((decoder.width, decoder.height), max_megapixels)
        decoder.thread_type = "SLICE" if is_live else "AUTO"  # each frame thread adds one frame of latency
        self.truncation: str | None = None
        self._frame_count, self._failure_count, self._corrupt_count = 0, 0, 0
        items, leading_items = self._iterate_items(), []
        for item in items:
            leading_items.append(item)
            if isinstance(item, av.VideoFrame):
                break
        else:
            raise DehazeError(self.truncation or "it has no frames")
        self.items = chain(leading_items, items)  # frames and packets, in file order
        self.first_frame = leading_items[-1]
        self.first_frame.time_base = self.stream.time_base
        self.converter = FrameConverter(self.first_frame, max_megapixels)
        # AVI stores no timestamps, and FFmpeg's estimates are out of order when frames are reordered.
        self._is_untimed = container.format.name == "avi" and decoder.has_b_frames

    @property
    def damage(self) -> str | None:
        """What is missing from the frames read so far, if anything."""
        problems = [self.truncation] if self.truncation else []
        if self._failure_count and not self.truncation:
            problems.append(
                f"{self._failure_count} of {self._frame_count + self._failure_count} frames cannot be decoded"
            )
        if self._corrupt_count and not self.truncation:
            problems.append(f"{self._corrupt_count} of {self._frame_count} frames are damaged")
        return "; ".join(problems) or None

    def forget_damage(self) -> None:
        """Clear `damage`, since an interrupted source ends within a frame."""
        self.truncation, self._failure_count, self._corrupt_count = None, 0, 0

    def get_timing(self, frame: av.VideoFrame) -> tuple[Fraction | None, Fraction]:
        """Return the timestamp of `frame`, if it has one, and its duration, in seconds."""
        time_base = timeline.convert_to_fraction(self.stream.time_base)
        return None if self._is_untimed or frame.pts is None else frame.pts * time_base, frame.duration * time_base

    def _iterate_items(self) -> Iterator[Any]:
        try:
            for packet in timeline.demux_with_fixed_timestamps(self.container):
                yield from self._decode(packet) if packet.stream is self.stream else [packet]
        except timeline.TruncationError as error:
            self.truncation = self.truncation or str(error)
        except av.FFmpegError as error:
            self.truncation = self.truncation or f"truncated: reading failed ({error.strerror})"
            yield from self._decode(None)

    def _decode(self, packet: Any) -> Iterator[av.VideoFrame]:
        """Count a packet that fails after the first frame. Before it, a stream may start between two keyframes."""
        try:
            for frame in self.stream.decode(packet):
                self._frame_count += 1
                self._corrupt_count += bool(frame.decode_error_flags)
                yield frame
        except av.EOFError:
            return
        except av.FFmpegError:
            self._failure_count += self._frame_count > 0 or bool(packet and packet.is_keyframe)
            if not (packet and packet.size):  # the decoder still holds the frames after the failed one
                yield from self._drain_decoder()

    def _drain_decoder(self) -> Iterator[av.VideoFrame]:
        for _ in range(self.stream.codec_context.thread_count + 1):
            with suppress(av.FFmpegError):
                for frame in self.stream.decode(None):
                    self._frame_count += 1
                    yield frame


@contextmanager
def open_video(source: Any, max_megapixels: float, *, is_live: bool) -> Iterator[VideoReader]:
    """Open a `Path`, a URL string or a file object. FFmpeg's errors within the block become `DehazeError`."""
    is_url = isinstance(source, str)
    # A path is made absolute, because FFmpeg treats a name with a colon as a URL. The whitelist keeps a playlist from
    # sending FFmpeg to the network, or from a server to local files.
    options = {"protocol_whitelist": NETWORK_PROTOCOLS if is_url else "file" if isinstance(source, Path) else "pipe"}
    options |= (LIVE_OPTIONS if is_live else {}) | ({"rtsp_flags": "prefer_tcp", "tls_verify": "1"} if is_url else {})
    source = source.absolute() if isinstance(source, Path) else source
    deadline = time.monotonic() + NETWORK_TIMEOUT_SECONDS
    try:
        container = av.open(source, "r", options=options, timeout=NETWORK_TIMEOUT_SECONDS if is_url else None)
    except av.FFmpegError as error:
        if is_url:  # without the cause, whose text contains the password
            has_timed_out = time.monotonic() > deadline  # RTSP reports a timeout as invalid data
            reason = f"no answer within {NETWORK_TIMEOUT_SECONDS} s" if has_timed_out else error.strerror
            raise DehazeError(f"cannot be opened ({reason})") from None
        if isinstance(error, OSError):
            raise
        hint = ": a pipe needs a container such as MPEG-TS or Matroska" if is_live else ""
        raise DehazeError(f"broken, truncated or not a video ({error.strerror}){hint}") from error
    with container:
        try:
            yield VideoReader(container, max_megapixels, is_live=is_live)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise DehazeError(f"cannot be transcoded ({error.strerror})") from error
