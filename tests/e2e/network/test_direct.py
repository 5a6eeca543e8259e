"""Tests the DNS answers and the connections of code that ignores the proxy variables."""

from harness import Box
from network_namespace import IsolatedNetwork


def test_a_granted_name_is_reached_and_logged(box: Box, network: IsolatedNetwork) -> None:
    network.site({"/": b"ok"})
    script = "curl -sS --noproxy '*' https://files.test"
    assert box.sh(script, *network.trust, "--allow-host=files.test")["stdout"] == "ok"
    assert [line["host"] for line in box.connections()] == ["files.test"]
