"""Tests the limit on an xz upload's dictionary, which decides the memory that unpacking takes."""

import lzma
import zlib

import pytest

from http_server import tar_of

TAR = tar_of({"f": b"kept"})


def with_dictionary(data: bytes, bits: int) -> bytes:
    """Compresses with a small dictionary, and then states a size of 2**bits in the header."""
    stream = bytearray(lzma.compress(data, preset=0))
    assert stream[12:16] == b"\2\0\x21\1"  # a block whose only filter is LZMA2
    stream[16] = 2 * (bits - 12)
    stream[20:24] = zlib.crc32(stream[12:20]).to_bytes(4, "little")
    return bytes(stream)


def test_streams_within_the_limit_are_read_one_after_another(server):
    body = with_dictionary(TAR[:514], 27) + with_dictionary(TAR[514:], 20)
    server.post("/v1/channels/c/files", body)
    assert server.read("/v1/runs/c/files/f") == b"kept"


@pytest.mark.parametrize(
    "body, says",
    [
        (with_dictionary(TAR, 30), "over the limit of 128 MiB"),
        (lzma.compress(TAR[:514]) + with_dictionary(TAR[514:], 30), "over the limit of 128 MiB"),
        (lzma.compress(TAR)[:-30], "cut short"),
        (lzma.compress(with_dictionary(TAR, 30)), "compressed twice"),
    ],
    ids=["first stream", "later stream", "truncated", "nested"],
)
def test_any_other_is_refused(server, body, says):
    server.post("/v1/channels/c/files", body, status=422, says=says)
    assert server.every("/v1/runs") == []
