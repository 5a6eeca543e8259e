"""Tests that many, stalled or large connections take bounded memory and end with their run."""

import hashlib
import ssl
import threading
import time
from pathlib import Path

import pytest

from harness import LONG, MIB, helpers, wait_for
from network_namespace import stall

PARALLEL = 200
LARGE = (1024 if LONG else 192) * MIB
BLOCK = hashlib.shake_128(b"block").digest(MIB)
GRANTS = {
    "tunnel": (["--allow-host=files.test"], "https://files.test"),
    "plain": (["--allow-host=files.test:80"], "http://files.test"),
    "gateway": (["--gateway=g=https://files.test"], "$OUTSEAL_GATEWAY_G"),
}


@pytest.fixture(params=GRANTS)
def granted_site(request, network, solo):
    """Gives a function that starts a site, and returns it with its grant's flags and its URL."""
    flags, url = GRANTS[request.param]
    # The bundle has as many certificates as a real broker trusts, because each takes memory.
    bundle = solo.home / "bundle.pem"
    bundle.write_bytes(
        Path(ssl.get_default_verify_paths().openssl_capath, "ca-certificates.crt").read_bytes()
        + network.ca.read_bytes()
    )
    solo.env["SSL_CERT_FILE"] = str(bundle)

    def start(routes):
        return network.site(routes, tls=request.param != "plain"), [*flags, *network.trust], url

    return start


def peak_of_helper(process):
    """Waits for the run, and returns the most memory that its helper held."""
    peak = 0
    while process.poll() is None:
        for helper in helpers():
            try:
                words = (helper / "status").read_text().partition("VmHWM:")[2].split()
            except OSError:
                continue
            peak = max(peak, int(words[0]) * 1024 if words else 0)
        time.sleep(0.05)
    assert process.returncode == 0, process.stderr.read()
    assert peak > 0 and helpers() == []
    return peak


def send_blocks(count):
    def serve(site):
        site.answer(200, Content_Length=count * MIB)
        for _ in range(count):
            site.wfile.write(BLOCK)
            site.server.blocks = getattr(site.server, "blocks", 0) + 1

    return serve


@pytest.mark.unsanitized
def test_200_connections_at_once(solo, granted_site, request):
    everyone = threading.Barrier(PARALLEL, timeout=100)

    def when_all_are_here(site):
        everyone.wait()
        site.answer(200, BLOCK)

    site, flags, url = granted_site({"*": when_all_are_here})
    script = (
        f"curl -sSZ --parallel-immediate --parallel-max {PARALLEL} {url}/[1-{PARALLEL}] | wc -c"
    )
    process = solo.start("run", "-c", "c", "--timeout=120", *flags, "sh", "-c", script)
    peak = peak_of_helper(process)
    print(f"\n{request.node.name}: the helper held {peak // MIB} MiB")
    assert int(process.stdout.read()) == PARALLEL * MIB and peak < 128 * MIB
    lines = solo.connections()
    assert len(lines) == PARALLEL and all(line["received"] > MIB for line in lines)
    wait_for(lambda: not site.live)


def test_connections_past_the_bound_wait_their_turn(solo, network):
    most = 0

    def count(site):
        nonlocal most
        wait_for(lambda: max(most, len(site.server.live)) > 100)
        time.sleep(1)  # Connections past the bound would arrive now.
        most = max(most, len(site.server.live))
        site.answer(200, b"x", Connection="close")

    network.site({"*": count}, tls=False)
    source = r"""
import socket
peers = [socket.create_connection(("127.0.0.1", 3128)) for _ in range(600)]
for peer in peers:
    peer.sendall(b"GET http://files.test/ HTTP/1.0\r\n\r\n")
for peer in peers:
    with peer, peer.makefile() as answer:
        print(answer.read()[-1], end="")
"""
    assert solo.py(source, "--allow-host=files.test:80")["stdout"] == "x" * 600
    assert 100 < most < 300


@pytest.mark.unsanitized
def test_a_large_download(solo, granted_site, request):
    site, flags, url = granted_site({"*": send_blocks(LARGE // MIB)})
    script = f"curl -sS {url}/x | sha256sum"
    process = solo.start(
        "run", "-c", "c", "--timeout=200", "--memory=64M", *flags, "sh", "-c", script
    )
    peak = peak_of_helper(process)
    expected = hashlib.sha256()
    for _ in range(LARGE // MIB):
        expected.update(BLOCK)
    run = solo.json("show", "c")
    print(f"\n{request.node.name}: {peak // MIB} MiB, {run['usage']['wall_ms']} ms")
    assert run["stdout"].split()[0] == expected.hexdigest()
    assert peak < 32 * MIB and LARGE < run["network"]["received"] < LARGE * 1.01
    wait_for(lambda: not site.live)


@pytest.mark.unsanitized
def test_a_large_input(solo, network):
    site = network.local_site({"*": send_blocks(LARGE // MIB)})
    args = ["run", "--timeout=200", "-i", f"d={site.url}", "wc", "-c", "/inbox/d"]
    result, peak = solo.peak_memory(*args)
    print(f"\nan input of {LARGE // MIB} MiB: {peak // MIB} MiB")
    assert int(result.stdout.split()[0]) == LARGE and peak < 48 * MIB


def test_a_stalled_server_holds_up_neither_others_nor_the_end(solo, granted_site):
    def serve_beside_the_stalled(request):
        wait_for(lambda: len(site.live) >= 4)
        request.answer(200, b"served")

    site, flags, url = granted_site(
        {"/stall": lambda it: stall(it.connection), "/": serve_beside_the_stalled}
    )
    script = f"for i in 1 2 3; do curl -s {url}/stall & done; curl -s {url}/; wait"
    run = solo.time_out(["sh", "-c", script], *flags)
    assert run["stdout"] == "served"
    assert (run["network"]["allowed"], run["network"]["complete"], helpers()) == (4, True, [])
    wait_for(lambda: not site.live)


def test_code_that_stops_reading_is_not_buffered_for(solo, granted_site):
    site, flags, url = granted_site({"*": send_blocks(1024)})
    script = f"""
    curl -s {url}/x | (head -c 1 >/tmp/first; sleep 60) &
    until [ -s /tmp/first ]; do sleep 0.02; done; sleep 2
    """
    run = solo.sh(script, *flags)
    assert 0 < site.blocks < 64 and run["network"]["received"] < 64 * MIB
    wait_for(lambda: not site.live)


def test_a_server_that_stops_reading_is_not_buffered_for(solo, network):
    ended = threading.Event()
    server = network.listen(lambda _: ended.wait(60))
    script = f"head -c 1G /dev/zero | curl -sp -m 2 -H Expect: -T - files.test:{server.port}"
    run = solo.sh(script, f"--allow-host=files.test:{server.port}", "--memory=64M", code=28)
    ended.set()
    assert 0 < run["network"]["sent"] < 64 * MIB
