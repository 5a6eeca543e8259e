"""Tests `-i NAME=URL`, with which the broker downloads and the run needs no network."""

import base64
import os

import pytest

from harness import helpers, sha256, wait_for, without_hanging
from network_namespace import redirect, stall


def failure(box, url, *flags):
    """Returns the entry of a failed download, which used its grant and never started the code."""
    before = box.sh("echo one >f")
    run = box.sh("echo two >f; echo ran", "-i", f"data={url}", "-i", "f=@c:f", *flags, code=125)
    assert (run["status"], run["advanced"], run["stdout"]) == ("failed", False, "")
    assert run["state"] == before["state"] and run["grants"][-1]["kind"] == "url"
    assert run["network"]["complete"] and box.json("verify", run["id"])["ok"]
    box.refused("replay", run["id"], code=2, says="never downloaded")
    return run


def test_it_is_hashed_stored_and_named_in_the_receipt(box, network):
    body = os.urandom(3 << 20)
    site = network.site({"/a%20b": redirect("https://other.test/c"), "/c": body})
    url = "https://me:p%40ss-word@files.test/a b?sig=hush-hush"
    run = box.sh("cp /inbox/data out; env | grep -ci proxy || true", "-i", f"data={url}")
    assert run["stdout"] == "0\n" and box.out("cat", "c:out") == body
    shown = "https://files.test/a%20b"
    assert run["grants"] == [{"kind": "url", "name": "data", "url": shown}]
    assert (run["inputs"][0]["digest"], run["inputs"][0]["url"]) == (sha256(body), shown)
    first, second = site.requests
    assert first.path == "/a%20b?sig=hush-hush"
    assert first.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss-word").decode()
    assert "Authorization" not in second.headers
    assert [line["url"] for line in box.connections()] == [shown, "https://other.test/c"]
    assert not box.stores("hush-hush") and not box.stores("ss-word")
    assert "no-network" not in box.json("verify", "c")["holds"]
    box.call("get", "c", "got")
    assert f"input data: a file from {shown}" in box.text("why", "got/out")


def test_a_replay_takes_it_from_the_store(solo, network):
    site = network.local_site({"/": b"first"})
    solo.sh("cat /inbox/data", "-i", f"data={site.url}")
    site.routes["/"] = b"second"
    again = solo.json("replay", "c")
    assert (again["same"], again["withheld"], site.connections) == (True, [], 1)
    assert "no-network" not in solo.json("verify", again["replay"]["id"])["holds"]


def test_a_digest_in_the_fragment_is_checked(solo, network):
    site = network.local_site({"/": b"data"})
    good, bad = (sha256(data).replace(":", "=") for data in (b"data", b"other"))
    assert solo.sh("cat /inbox/d", "-i", f"d={site.url}/#{good.upper()}")["stdout"] == "data"
    assert "fragment says" in failure(solo, f"{site.url}/#{sha256(b'other')}")["error"]
    for slip in f"{good}0", good.removeprefix("sha256="), "md5=" + "0" * 32:
        solo.refused("run", "-i", f"d={site.url}/#{slip}", "true", code=125, says="64 hex digits")
    assert "not what the URL's fragment says" in failure(solo, f"{site.url}/#{bad}")["error"]


@pytest.mark.parametrize(
    "to, says",
    [
        ("https://127.0.0.1/x", "127.0.0.1 is a loopback address"),
        ("https://inner.test/x", "inner.test at 127.0.0.1 is a loopback address"),
        ("https://localhost/x", "is a loopback address"),
        ("https://[::ffff:127.0.0.1]/x", "is a loopback address"),
        ("https://0x7f.1/x", "is a loopback address|not an HTTP URL"),
        ("http://files.test/x", "from https to http"),
        ("file:///etc/passwd", "not an HTTP URL"),
        ("/", "too many redirects"),
    ],
)
def test_the_address_rules_hold_at_every_redirect(solo, network, to, says):
    others = [network.site({"*": b"x"}, "127.0.0.1"), network.site({"*": b"x"}, tls=False)]
    network.site({"/": redirect("/next"), "/next": redirect(to)})
    error = failure(solo, "https://files.test/")["error"]
    assert any(words in error for words in says.split("|")), error
    assert [server.connections for server in others] == [0, 0]


def test_a_literal_address_opens_only_its_own_port(solo, network):
    other = network.local_site({"*": b"x"})
    site = network.local_site({"/": redirect(other.url), "/a": redirect("/b"), "/b": b"ok"})
    assert solo.sh("cat /inbox/d", "-i", f"d={site.url}/a")["stdout"] == "ok"
    assert failure(solo, site.url)["network"]["missing"] == [f"--allow-host {other.host}"]
    assert other.connections == 0


def test_policy_fences_redirects_too(solo, network):
    site = network.site({"/pub/a": redirect("https://other.test/b"), "/b": b"ok"})
    solo.set_policy({"grants": {"urls": ["https://files.test/pub"]}})
    assert "urls of policy.json" in failure(solo, "https://files.test/pub/a")["error"]
    assert len(site.requests) == 1
    solo.set_policy({"grants": {"urls": ["https://files.test/pub", "https://other.test"]}})
    assert solo.sh("cat /inbox/d", "-i", "d=https://files.test/pub/a")["stdout"] == "ok"


def test_a_redirect_reaches_a_pinned_name_only_if_policy_lists_it(solo, network):
    network.site({"/": redirect("https://inner.test/"), "/far": redirect("https://inner.test/pub")})
    inner = network.site({"/": b"inner"}, "127.0.0.1")
    pins = {"addresses": {"inner.test": "127.0.0.1"}}
    solo.set_policy({"grants": {"urls": ["*"]}} | pins)
    assert "loopback address" in failure(solo, "https://files.test/")["error"]
    solo.set_policy({"grants": {"urls": ["*", "https://inner.test"]}} | pins)
    assert solo.sh("cat /inbox/d", "-i", "d=https://files.test/")["stdout"] == "inner"
    inner.routes |= {"/pub": redirect("/admin"), "/admin": b""}
    solo.set_policy({"grants": {"urls": ["*", "https://inner.test/pub"]}} | pins)
    assert "loopback address" in failure(solo, "https://files.test/far")["error"]
    assert [request.path for request in inner.requests] == ["/", "/pub"]


def test_half_a_download_is_no_input(solo, network):
    def break_off(site):
        site.answer(200, os.urandom(6 << 20), Content_Length=7 << 20)
        site.close_connection = True

    site = network.local_site({"/cut": break_off, "/big": b"x" * 2000})
    assert "the server answered 404" in failure(solo, site.url + "/absent")["error"]
    assert "bytes" in failure(solo, site.url + "/cut")["error"]
    assert solo.sql("SELECT sum(size) FROM chunks")[0][0] < 1 << 20
    assert "--outbox-size" in failure(solo, site.url + "/big", "--outbox-size=1k")["error"]


def test_a_stalled_download_ends_at_the_timeout(solo, network):
    server = network.listen(stall, port=80)
    with without_hanging():
        assert "raise --timeout" in failure(solo, "http://files.test", "--timeout=1")["error"]
    wait_for(lambda: not server.live)


def test_a_download_that_is_cut_short_by_a_kill_is_on_record(solo, network):
    server = network.listen(stall, port=80)
    process = solo.start("run", "-c", "c", "-i", "d=http://files.test/x", "true")
    wait_for(lambda: server.live)
    process.kill()
    wait_for(lambda: not server.live and not helpers())
    (run,) = solo.json("grants")
    assert (run["status"], run["connections"][0]["url"]) == ("interrupted", "http://files.test/x")
    assert solo.json("verify", run["id"])["ok"]
