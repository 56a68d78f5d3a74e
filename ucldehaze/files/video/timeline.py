"""Timestamp repair: a recording starts at zero, and stays continuous where concatenated parts restart."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av

MAX_STEP_BACK = Fraction(1, 5)  # seconds; less is jitter
MAX_GAP = 10  # seconds, in a container that allows discontinuities
MAX_RESTART_SPREAD = 1  # seconds: tracks that restart within this interval share one shift


class TruncationError(Exception):
    """The packets ended before the duration that the header states."""


def convert_to_fraction(rational: Any) -> Fraction:
    """Convert PyAV's rational type, which has only 32 bits."""
    return Fraction(rational.numerator, rational.denominator)


def demux_with_fixed_timestamps(container: Any) -> Iterator[Any]:
    """Yield the packets of `container`. The last ones are empty, and flush the decoders."""
    start = Fraction(max(container.start_time or 0, 0), av.time_base)
    allows_discontinuities = bool(container.format.flags & av.format.Flags.ts_discont.value)
    latest_shift, shifts, ends, stated_end = -start, dict[int, Fraction](), dict[int, Fraction](), Fraction(0)
    for packet in container.demux():
        timestamp, index = packet.pts if packet.dts is None else packet.dts, packet.stream.index
        if timestamp is None:
            yield packet
            continue
        time_base = convert_to_fraction(packet.time_base)
        time, duration = timestamp * time_base, (packet.duration or 0) * time_base
        stated_end = max(stated_end, max(timestamp, packet.pts or 0) * time_base + duration)
        shift = latest_shift
        if packet.stream.type in ("video", "audio"):  # other tracks are sparse
            shift = shifts.setdefault(index, latest_shift)
            step = time + duration + shift - ends.get(index, time + shift)
            # Where FFmpeg has to estimate the decoding order, only a keyframe's timestamp is reliable.
            is_trusted = packet.dts is not None and (allows_discontinuities or packet.is_keyframe)
            if is_trusted and (step < -MAX_STEP_BACK or (allows_discontinuities and step > MAX_GAP)):
                if shift == latest_shift or abs(time + latest_shift - ends[index]) > MAX_RESTART_SPREAD:
                    latest_shift = max(ends.values()) - time
                shift = shifts[index] = latest_shift
            ends[index] = time + shift + duration
        tick_count = round(shift / time_base)
        packet.pts, packet.dts = (None if value is None else value + tick_count for value in (packet.pts, packet.dts))
        yield packet
    _validate_duration(container, float(stated_end))


def _validate_duration(container: Any, end: float) -> None:
    """FFmpeg treats truncation as a normal end, so the last timestamp is compared with the header's duration."""
    stated_duration = (
        (container.duration or 0) / av.time_base if container.duration_estimation_method == "stream" else 0
    )
    if 0 < end < stated_duration - min(1, max(0.2, stated_duration / 10)):
        raise TruncationError(f"truncated: it ends at {end:.1f} s of {stated_duration:.1f} s")
