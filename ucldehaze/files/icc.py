"""The transfer curve of an ICC profile."""

import math
import struct

import numpy as np

from ucldehaze.files.decoded_image import parse_cicp_tags


def estimate_profile_gamma(icc: bytes) -> float | None:
    """Return the exponent that approximately maps values to light, or None if `icc` has no readable curve."""
    try:
        offsets = _read_tag_offsets(icc)
        start = offsets.get(b"gTRC") or offsets[b"kTRC"]
        curve_type, _, point_count = struct.unpack_from(">4sII", icc, start)
        if curve_type == b"para":
            return struct.unpack_from(">i", icc, start + 12)[0] / 65536
        curve = np.frombuffer(icc, ">u2", point_count, start + 12)
        if point_count < 2:
            return float(curve[0] / 256) if point_count else 1.0
        return -math.log2(np.interp(0.5, np.linspace(0, 1, point_count), curve) / 65535)
    except struct.error, ValueError, KeyError, ArithmeticError:
        return None


def validate_not_hdr(icc: bytes | None) -> None:
    """Raise `DehazeError` if the `cicp` tag of `icc` states PQ or HLG."""
    if icc and (start := _read_tag_offsets(icc).get(b"cicp")) and len(icc) >= start + 10:
        parse_cicp_tags(icc[start + 8], icc[start + 9])


def _read_tag_offsets(icc: bytes) -> dict[bytes, int]:
    table = icc[132 : 132 + 12 * int.from_bytes(icc[128:132])]
    return {name: offset for name, offset, _ in struct.iter_unpack(">4sII", table[: len(table) // 12 * 12])}
