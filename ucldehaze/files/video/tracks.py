"""The tracks other than the video: each is copied if the container supports it, else transcoded, else named."""

import io
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av

from ucldehaze.errors import DehazeError
from ucldehaze.files.video.filters import Filter
from ucldehaze.files.video.timeline import convert_to_fraction

type PacketWriter = Callable[[Any], None]  # takes each of a track's packets, and then an empty one

# This muxer accepts any codec, and writes unknown ones as data that players ignore.
MPEG_TS_CODECS = ("aac", "aac_latm", "ac3", "eac3", "mp2", "mp3", "dts", "truehd", "opus", "dvb_subtitle", "klv")
BLU_RAY_CODECS = ("pcm_bluray", "hdmv_pgs_subtitle")
AUDIO_CODECS = {"matroska": "flac", "avi": "pcm_s16le", "webm": "libopus"}  # the others get AAC
SUBTITLE_CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "subrip", "webm": "webvtt"}
MAX_PRIMING_SAMPLES = 4096  # the most that an audio encoder itself prepends
BIT_RATE_PER_CHANNEL, MAX_BITS_PER_SAMPLE = 96_000, 5


def add_tracks(
    source: Any, video: Any, output: Any, *, strip: bool, is_blu_ray: bool, copies_mp4_boxes: bool
) -> tuple[dict[int, PacketWriter], list[str]]:
    """Add a stream to `output` for each track. Return the writers by input index, and warnings for the changes."""
    writers, warnings, container = dict[int, PacketWriter](), list[str](), output.format.name
    for track in source.streams:
        if track is video or (strip and track.type != "audio"):
            continue
        if _is_in_metadata(track, copies_mp4_boxes=copies_mp4_boxes):
            continue
        codec = track.codec_context.codec.canonical_name if track.codec_context else track.name or "unknown"
        if track.type != "video" and _can_copy(track, codec, container, is_blu_ray=is_blu_ray):
            stream = output.add_stream_from_template(track, opaque=True)
            writers[track.index] = _create_packet_copier(output, stream)
        elif track.type == "audio" and track.codec_context:
            stream, writers[track.index] = _create_audio_transcoder(output, track)
            warnings.append(f"{codec} audio converted to {stream.codec_context.codec.canonical_name}")
        elif track.type == "subtitle" and _is_text(track) and container in SUBTITLE_CODECS:
            stream, writers[track.index] = _create_subtitle_transcoder(output, track)
        else:
            warnings.append(f"{track.type} track {track.index} ({codec}) dropped")
            continue
        stream.disposition = track.disposition
        stream.metadata.update({} if strip else track.metadata)
    if source.streams.audio and not output.streams.audio:
        raise DehazeError("its audio is in a codec that FFmpeg can neither copy nor decode, and would be lost")
    return writers, warnings


def _is_in_metadata(track: Any, *, copies_mp4_boxes: bool) -> bool:
    """A timecode, chapter titles and an MP4's cover appear as tracks, but are copied with the metadata."""
    if track.type == "data":
        return "timecode" in track.metadata or track.discard == av.stream.Discard.all
    return copies_mp4_boxes and bool(track.disposition & av.stream.Disposition.attached_pic)


def _can_copy(track: Any, codec: str, container: str, *, is_blu_ray: bool) -> bool:
    """Probe by writing a header, except where the muxer accepts a track and then writes it unreadably."""
    if container == "mpegts":
        return codec in MPEG_TS_CODECS + BLU_RAY_CODECS * is_blu_ray
    if container == "avi" and track.type != "audio":
        return False
    if (
        container in ("mp4", "mov")
        and track.type == "data"
        and "GoPro MET" not in track.metadata.get("handler_name", "")
    ):
        return False  # the muxer writes a sample entry only for GoPro's `gpmd`
    try:
        with av.open(io.BytesIO(), "w", format=container) as probe:
            probe.add_stream_from_template(track, opaque=True)
            probe.start_encoding()
    except ValueError, av.FFmpegError:
        return False
    return True


def _is_text(track: Any) -> bool:
    return bool(track.codec_context and track.codec_context.codec.text_sub)


def _create_packet_copier(output: Any, stream: Any) -> PacketWriter:
    last_dts: Fraction | None = None
    container, context = output.format.name, stream.codec_context
    # FFmpeg reports the audio that an edit list hides as padding. Without an edit list it must be left out.
    is_trimmed = container not in ("mp4", "mov") and getattr(context, "initial_padding", 0) > MAX_PRIMING_SAMPLES
    if is_trimmed:
        context.initial_padding = 0

    def is_hidden(packet: Any) -> bool:
        if packet.pts is not None and packet.pts < 0:
            priming_count = 0 if container == "avi" else 1  # packets that the decoder needs, and the container hides
            return (is_trimmed or container == "avi") and packet.pts + (1 + priming_count) * packet.duration <= 0
        return bool(packet.is_discard)

    def write(packet: Any) -> None:
        nonlocal last_dts
        if not packet.size or is_hidden(packet):
            return
        if container == "avi" and (packet.pts or 0) < 0:  # an earlier start would delay the video by a whole frame
            packet.pts = packet.dts = 0
        if packet.dts is not None:  # muxers reject a repeated timestamp
            time_base = convert_to_fraction(packet.time_base)
            if last_dts is not None and packet.dts * time_base <= last_dts:
                packet.pts = packet.dts = int((last_dts + max(time_base, Fraction(1, 1000))) / time_base) + 1
            last_dts = packet.dts * time_base
        packet.stream = stream
        output.mux(packet)

    return write


def _create_audio_transcoder(output: Any, track: Any) -> tuple[Any, PacketWriter]:
    name, decoder = AUDIO_CODECS.get(output.format.name, "aac"), track.codec_context
    rates = av.Codec(name, "w").audio_rates or [decoder.sample_rate]
    rate = min((value for value in rates if value >= decoder.sample_rate), default=max(rates))
    channels = decoder.layout.nb_channels
    stream = output.add_stream(name, rate, layout=f"{channels}c")  # the default layout for that count
    stream.codec_context.bit_rate = channels * min(BIT_RATE_PER_CHANNEL, MAX_BITS_PER_SAMPLE * rate)
    # It fills gaps with silence and cuts overlaps, so that the audio stays in sync.
    resample = Filter("aresample", f"{rate}:async=1:out_chlayout={channels}c")

    time_base, end = convert_to_fraction(track.time_base), 0

    def write(packet: Any) -> None:
        nonlocal end
        for frame in _decode_audio(packet):
            frame.time_base, frame.pts = time_base, end if frame.pts is None else frame.pts
            end = frame.pts + round(Fraction(frame.samples, frame.sample_rate) / time_base)
            output.mux([encoded for value in resample(frame) for encoded in stream.encode(value)])
        if not packet.size:
            output.mux([encoded for value in (*resample(None), None) for encoded in stream.encode(value)])

    return stream, write


def _decode_audio(packet: Any) -> list[Any]:
    """Skip an undecodable packet, for which the resampler inserts silence."""
    try:
        return packet.decode()
    except av.InvalidDataError:
        return []


def _create_subtitle_transcoder(output: Any, track: Any) -> tuple[Any, PacketWriter]:
    stream = output.add_stream(SUBTITLE_CODECS[output.format.name])
    encoder, copy = stream.codec_context, _create_packet_copier(output, stream)
    track.codec_context.open(strict=False)
    encoder.subtitle_header, encoder.time_base = track.codec_context.subtitle_header, track.time_base

    def write(packet: Any) -> None:
        if packet.size and (subtitle := track.codec_context.decode2(packet)):
            encoded = encoder.encode_subtitle(subtitle)
            encoded.time_base, encoded.pts, encoded.dts, encoded.duration = (
                packet.time_base,
                packet.pts,
                packet.pts,
                packet.duration,
            )
            copy(encoded)

    return stream, write
