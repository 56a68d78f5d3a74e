import struct
from pathlib import Path

from helpers.images import save_image

from ucldehaze.files.codecs import webp


def test_unknown_chunks_are_kept_and_size_is_checked_before_decoding(run_cli, monkeypatch):
    data = save_image(Path("in.webp"), xmp=b"<a/>").read_bytes() + b"ours\4\0\0\0data"
    Path("in.webp").write_bytes(b"RIFF" + struct.pack("<I", len(data) - 8) + data[8:])
    assert run_cli("in.webp", "-o", "out.webp") == (0, [])
    assert Path("out.webp").read_bytes().endswith(b"ours\4\0\0\0data")
    monkeypatch.setattr(webp, "decode_with_opencv", None)
    for options in ({}, {"lossless": True}, {"xmp": b"<a/>"}):
        assert (
            "128x96 is over the limit"
            in run_cli(save_image(Path("in.webp"), **options), "--max-megapixels", 0.01)[1][0]
        )
