"""The Python client handles live output beyond the 64 MiB that a server passes on."""

import pytest

from outseal import Outseal, OutsealError

pytestmark = pytest.mark.unsanitized

SIZE = 65 << 20
COMMAND = f"head -c {SIZE} /dev/zero | tr '\\0' x"


@pytest.fixture
def channel(here, server):
    (here.home / "key.pem").write_bytes(here.out("key", "show"))
    return Outseal(server.url, token=server.token, key="key.pem").channel("c")


def test_the_rest_comes_from_a_log_that_kept_it(channel):
    assert sum(len(piece.data) for piece in channel.start(COMMAND, log_size="66M")) == SIZE


def test_an_honest_server_is_not_blamed_when_the_log_was_cut(channel):
    with pytest.raises(OutsealError, match="raise log_size") as raised:
        sum(1 for _ in channel.start(COMMAND, log_size="1M"))
    assert type(raised.value) is OutsealError and raised.value.code == "too_large"
