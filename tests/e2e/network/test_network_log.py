"""Tests the signed network log and the `grants` command."""

import os
import shutil
import signal
import time

import pytest

from bundle_checks import judge_bundle
from harness import MIB, helpers, in_private_mounts, need_tools, wait_for
from network_namespace import echo

# Sends five bytes, gets them back, and then holds the connection open.
HOLD = """python3 -c '
import socket, time
peer = socket.create_connection(("127.0.0.1", 3128))
peer.sendall(b"CONNECT files.test:7 HTTP/1.1\\r\\n\\r\\n")
peer.recv(99); peer.sendall(b"hello"); print(peer.recv(5)); time.sleep(60)'"""


def test_grants_lists_who_had_what_and_each_connection(solo, network):
    site = network.local_site({"/": b"hello"})
    solo.env["TOKEN"] = "canary-value"
    first = solo.sh(f"curl -s {site.url} other.test", "--allow-host", site.host, channel="a")
    solo.sh("true", channel="a")
    time.sleep(0.01)
    second = solo.sh("true", "--secret", "TOKEN", channel="b")

    def ids(*args):
        return [run["id"] for run in solo.json("grants", *args)]

    assert ids() == ids("--since", "1h") == ids("--since=2000-01-01") == [second["id"], first["id"]]
    assert ids("a") == [first["id"]] and ids("--since", second["started"]) == [second["id"]]
    assert ids("--since", "2999-01-01 10:00+02:00") == []
    (run,) = solo.json("grants", "a")
    assert (run["caller"], run["grants"]) == ("local", first["grants"])
    assert run["connections"] == solo.connections("a~1")
    allowed, denied = run["connections"]
    assert (allowed["allowed"], denied["allowed"]) == (True, False)
    assert (allowed["sent"], allowed["received"]) == (
        run["network"]["sent"],
        run["network"]["received"],
    )
    assert allowed["sent"] > 0 and allowed["received"] > 5
    words = solo.text("grants")
    for line in (
        "granted --secret TOKEN",
        f"granted --allow-host {site.host}",
        f"allowed GET {site.url}/: 200, {allowed['sent']} B out, {allowed['received']} B in",
        "denied  GET http://other.test/: other.test:80 is not granted; it needs --allow-host",
    ):
        assert line in words
    assert ids(first["id"]) == ids(first["id"][4:12]) == ids("a~1") == [first["id"]]
    assert "1 denied" in solo.text("show", "a~1")
    assert "denied  GET http://other.test/" in solo.text("report", "a")
    assert f"with grants: 1 entry, the newest being {first['id']}" in solo.text("verify", "a")
    solo.refused("grants", "nowhere", code=2, says="no channel")


def test_it_is_signed_and_travels_in_bundles(solo, network):
    site = network.local_site({"/": b"x"})
    run = solo.sh("cp /inbox/d .; curl -s other.test", "-i", f"d={site.url}", "--allow-host=a.test")
    digest = run["network"]["digest"].removeprefix("sha256:")
    byproducts = solo.statement()["predicate"]["runDetails"]["byproducts"]
    assert [it["digest"] for it in byproducts if it["name"] == "network"] == [{"sha256": digest}]
    solo.call("export", "c", "c.tar")
    judge_bundle(solo, "c.tar")
    assert f"objects/{digest}" in solo.host("tar tf c.tar")

    solo.call("key", "trust", "own.pem", "--store=other")
    for _ in range(2):
        solo.call("import", "c.tar", "--store=other")
    (brought,) = solo.json("grants", "--store=other")
    assert brought["imported"] and brought["connections"] == solo.connections()

    solo.sql("UPDATE chunks SET data = zeroblob(size) WHERE digest = ?", bytes.fromhex(digest))
    assert "the network log" in solo.call("verify", "c", code=1).stderr.decode()
    assert "the network log" in solo.call("grants", code=1).stderr.decode()


@pytest.mark.parametrize("victims", ["broker", "both"])
def test_it_survives_a_killed_broker(box, network, victims):
    server = network.listen(echo, port=7)
    before = box.sh("true")
    process = box.start_sh(f"curl -s other.test >/dev/null; {HOLD}", "--allow-host=files.test:7")
    process.send_signal(signal.SIGSTOP)
    if victims == "both":
        os.kill(int(helpers()[0].name), signal.SIGKILL)
    process.kill()
    process.wait()
    wait_for(lambda: not server.live and not helpers())
    shutil.rmtree(box.store / "cache/runs")

    (run,) = box.json("grants", "c")
    assert (run["status"], run["network"]["complete"]) == ("interrupted", False)
    assert run["grants"] == [{"kind": "host", "host": "files.test", "port": 7}]
    denied, held = run["connections"]
    assert (denied["host"], held["host"], held["allowed"]) == ("other.test", "files.test", True)
    assert (held["sent"], held["received"]) == ((5, 5) if victims == "broker" else (None, None))
    assert box.json("verify", run["id"])["ok"] and box.json("show", "c")["id"] == before["id"]
    assert list((box.store / "network").iterdir()) == []


def test_a_garbled_journal_does_not_keep_the_rest_from_being_signed(solo, network):
    process = solo.start_sh("curl -s other.test; sleep 60", "--allow-host=files.test")
    process.kill()
    wait_for(lambda: not helpers())
    (journal,) = (solo.store / "network").iterdir()
    journal.write_bytes(b"[]\n" + journal.read_bytes() + b"\0" * 99999)
    (run,) = solo.json("grants")
    assert [line["host"] for line in run["connections"]] == ["other.test"]


def test_a_log_with_a_garbled_line_is_not_complete(solo, network):
    process = solo.start_sh("echo; sleep 60", "--allow-host=files.test")
    (journal,) = (solo.store / "network").iterdir()
    journal.write_bytes(b"[]\n")
    process.terminate()
    assert process.wait() == 130 and not solo.json("show", "c")["network"]["complete"]


def test_a_helper_that_dies_fails_the_run(solo, network):
    network.listen(echo, port=7)
    script = HOLD.replace("time.sleep(60)", "peer.recv(1)") + "; touch done"
    process = solo.start_sh(script, "--allow-host=files.test:7")
    os.kill(int(helpers()[0].name), signal.SIGKILL)
    assert process.wait() == 125 and b"the network helper failed" in process.stderr.read()
    (run,) = solo.json("grants")
    assert (run["status"], run["advanced"], run["network"]["complete"]) == ("failed", False, False)
    assert len(run["connections"]) == 1


def test_the_intent_is_on_the_disk_before_a_grant_opens(solo, network):
    need_tools("strace")
    solo.sh("true")
    solo.env["ASAN_OPTIONS"] += ":detect_leaks=0"  # which cannot work under a tracer
    solo.become = ["strace", "-o", "trace", "-y", "-e", "trace=fsync,fdatasync,clone,clone3,fork"]

    def syncs_before_anything_starts(*flags):
        solo.sh("true", *flags)
        before = (solo.home / "trace").read_text().partition("clone")[0]
        return before.count("store.db-wal")

    assert syncs_before_anything_starts("--allow-host=files.test") > syncs_before_anything_starts()


FLOOD = """
import http.client, os, urllib.parse
door = urllib.parse.urlsplit(os.environ["OUTSEAL_GATEWAY_G"])
peer = http.client.HTTPConnection(door.netloc)
def ask(method, path):
    peer.request(method, door.path + path)
    answer = peer.getresponse()
    answer.read()
    return answer
"""


def test_a_flood_of_denials_hides_no_connection(solo, network):
    site = network.local_site({"*": b"x"})
    source = FLOOD + "for i in range(1500): ask(f'M{i}', '/')\nask('GET', '/last')"
    run = solo.py(source, "--gateway", f"g={site.url}")
    totals = run["network"]
    assert (totals["denied"], totals["unlisted"], len(totals["missing"])) == (1500, 500, 8)
    lines = solo.connections()
    assert len(lines) == 1001 and f"{site.url}/last" in [line["url"] for line in lines[-20:]]
    assert "and 500 more denials" in solo.text("grants")


def test_when_the_log_is_full_nothing_more_gets_out(solo, network):
    site = network.local_site({"*": b""})
    source = f"""{FLOOD}
for i in range(20000):
    if (answer := ask("GET", "/" + "x" * 4000)).status != 200:
        break
print(answer.reason)
"""
    run = solo.py(source, "--gateway", f"g={site.url}", "--timeout=200")
    assert "network log is full" in run["stdout"]
    assert run["network"]["allowed"] == len(site.requests) > 5000
    assert len(solo.out("cat", run["network"]["digest"])) < 32 * MIB


def test_nothing_gets_out_that_cannot_be_logged(solo, network):
    site = network.local_site({"*": b""})
    solo.sh("true")
    small = f"mkdir -p {solo.store}/network; mount -t tmpfs -o size=8k none {solo.store}/network"
    solo.setup += in_private_mounts(small)
    source = FLOOD + "print([ask('GET', '/').status for i in range(100)][-1])"
    run = solo.py(source, "--gateway", f"g={site.url}", code=125)
    assert run["stdout"] == "502\n" and "cannot write the network log" in run["error"]
    assert 0 < len(site.requests) == run["network"]["allowed"] < 100


def test_a_replay_has_only_the_grants_that_are_given_again(solo, network):
    site = network.local_site({"/": b"x"})
    flags = ["--gateway", f"g={site.url}", "--allow-host", "files.test"]
    run = solo.sh(
        f"env; curl -sf ${{OUTSEAL_GATEWAY_G:-{site.url}}}", *flags, "-e", "NO_PROXY=mine"
    )
    assert "variables  NO_PROXY=mine\n" in solo.text("show", "c")
    without = solo.call("replay", "c", code=1).stdout.decode()
    assert f"not given again: --allow-host files.test, --gateway g={site.url}/" in without
    assert site.connections == 1
    again = solo.json("replay", "c", *flags)
    assert (again["same"], again["withheld"], again["replay"]["grants"]) == (
        True,
        [],
        run["grants"],
    )
    assert site.connections == 2
    wider = solo.call("replay", "c", *flags, "--allow-host=other.test").stdout
    assert b"which the original did not: --allow-host other.test" in wider
