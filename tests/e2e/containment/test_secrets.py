"""Tests that the code gets the value of a `--secret`, and that nothing stored holds it."""

import hashlib

import pytest

from harness import wait_for

VALUE = "canary/s3cr3t+value"
SECRET = ["--secret", "TOKEN"]


@pytest.fixture(autouse=True)
def exported(request):
    for name in {"box", "solo"} & set(request.fixturenames):
        request.getfixturevalue(name).env["TOKEN"] = VALUE


def test_the_code_gets_it_and_the_receipt_only_its_name(box):
    run = box.sh('printf %s "$TOKEN" | sha256sum; env; echo "a${TOKEN}b" >&2', *SECRET, *SECRET)
    assert run["stdout"].startswith(hashlib.sha256(VALUE.encode()).hexdigest())
    assert "TOKEN=***\n" in run["stdout"] and run["stderr"] == "a***b\n"
    assert run["grants"] == [{"kind": "secret", "name": "TOKEN"}]
    assert not any(variable.startswith("TOKEN") for variable in run["env"])
    assert not box.stores(VALUE)
    assert box.sh("echo ${TOKEN:-unset}")["stdout"] == "unset\n"


def test_it_is_masked_live_and_across_reads(solo):
    source = """
import os, time
for fd in 1, 2:
    for byte in b"<" + os.environb[b"TOKEN"] * 2 + b">canary/":
        os.write(fd, bytes([byte]))
        time.sleep(0.003)
"""
    result = solo.call("run", "-q", "-c", "c", *SECRET, "python3", "-c", source)
    assert result.stdout == result.stderr == b"<******>canary/"
    assert solo.json("show", "c")["stdout"] == "<******>canary/"


def test_a_cut_log_has_no_half_of_it(solo):
    run = solo.sh('yes "$TOKEN" | head -n 50000', *SECRET, "--log-size=1001")
    assert set("".join(run["stdout"].split()[:100])) == {"*"} and "s3cr3t" not in run["stdout"]


def test_it_is_masked_without_its_line_end(solo):
    solo.env["TOKEN"] = f" {VALUE}\r\n"
    source = "import os; t = os.environ['TOKEN']; print(len(t), t.strip())"
    assert solo.py(source, *SECRET)["stdout"] == f"{len(VALUE) + 3} ***\n"


def test_what_holds_it_is_not_sealed_and_the_parents_version_stays(box):
    before = box.sh("mkdir d; echo old >d/config; ln -s old link; echo same >same")
    script = """
echo "key=$TOKEN" >>d/config; ln -sf "$TOKEN" link; echo fine >d/fine
mkdir -p "$TOKEN/x" locked; echo "$TOKEN" >locked/f; chmod 0 locked/f; chmod 500 locked
{ head -c 1048570 /dev/urandom; printf %s "$TOKEN"; } >large
"""
    run = box.sh(script, *SECRET, code=125)
    assert (run["status"], run["advanced"]) == ("secret_withheld", True)
    skipped = ["***", "d/config", "large", "link", "locked/f"]
    assert run["skipped"] == [{"path": path, "reason": "secret"} for path in skipped]
    assert [change["path"] for change in run["changes"]] == ["canary", "d/fine", "locked"]
    assert box.json("ls", "c:d/config") == box.json("ls", f"{before['id']}:d/config")
    assert not box.stores(VALUE)
    assert box.sh("cat d/config; readlink link; ls large || true")["stdout"] == "old\nold\n"
    assert box.json("verify", "c")["ok"]


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_file_that_held_it_before_stays_but_is_not_copied(solo, cache):
    solo.host('mkdir d; echo "$TOKEN" >d/old; cp d/old stays')
    solo.call("put", "c", "d", "stays")
    solo.sh("true")
    if cache == "cold":
        solo.drop_cache()
    run = solo.sh("mv d moved; cp stays copy", *SECRET, code=125)
    assert [item["path"] for item in run["skipped"]] == ["copy", "moved/old"]
    assert solo.names() == ["moved", "stays"]


def test_it_stops_accidents_and_not_code_that_encodes_it(solo):
    run = solo.sh('echo "$TOKEN" | rev | tee f', *SECRET)
    assert run["stdout"] == VALUE[::-1] + "\n" and solo.names() == ["f"]


def test_a_killed_broker_leaves_none_of_it(solo):
    process = solo.start_sh('echo "$TOKEN" | tee f /tmp/f; sleep 60', *SECRET)
    process.kill()
    process.wait()
    wait_for(lambda: solo.json("grants") and not solo.workspaces())
    assert solo.json("grants")[0]["grants"] == [{"kind": "secret", "name": "TOKEN"}]
    assert not solo.stores(VALUE)


def test_it_stays_out_of_the_network_log(solo, network):
    site = network.local_site({"*": b""})
    script = 'curl -s "$OUTSEAL_GATEWAY_G/bot$TOKEN" "other.test/$TOKEN"'
    solo.sh(script, *SECRET, "--gateway", f"g={site.url}")
    assert site.requests[0].path == f"/bot{VALUE}"
    urls = {line["url"] for line in solo.connections()}
    assert urls == {f"{site.url}/bot***", "http://other.test/***"} and not solo.stores(VALUE)


@pytest.mark.parametrize(
    "words",
    [
        ["echo", f"Bearer {VALUE}"],
        ["-e", f"COPY={VALUE}", "true"],
        ["-i", f"d=@c:{VALUE}", "true"],
        ["--gateway", f"g=https://files.test/{VALUE}", "true"],
        ["-i", f"d=https://files.test/{VALUE}", "true"],
    ],
)
def test_a_request_that_would_sign_it_is_refused(solo, network, words):
    line = solo.refused("run", *SECRET, *words, code=125, says="holds the value of a secret")
    assert VALUE not in line and not solo.stores(VALUE)


def test_a_mistake_does_not_print_it(solo):
    for slip in f"TOKEN={VALUE}", VALUE:
        assert VALUE not in solo.refused("run", "--secret", slip, "true", code=125, says="the name")
    solo.env["TOKEN"] = "ghp_canary"
    line = solo.refused("run", "--secret", "ghp_canary", "true", code=125, says="value of TOKEN")
    assert "ghp_canary" not in line
    solo.env["TOKEN"] = "1"
    solo.refused("run", *SECRET, "true", code=125, says="too short")


def test_what_is_signed_is_compared_as_it_was_typed(solo, network):
    site = network.local_site({"/": b""})
    solo.env["TOKEN"] = "secret"
    solo.sh("true", *SECRET, "-i", f"d=http://me:secret@{site.host}/?secret")
    solo.env["TOKEN"] = 'a "Quoted" value'
    gateway = f"--gateway=g=https://files.test/{solo.env['TOKEN']}"
    solo.refused("run", *SECRET, gateway, "true", code=125, says="holds the value")


def test_the_summary_names_a_lost_file_and_the_cache_keeps_no_attribute(solo):
    result = solo.call(
        "run", "-q", "-c", "c", *SECRET, "sh", "-c", 'echo "$TOKEN" >config', code=125
    )
    assert b"config holds a secret and was not kept" in result.stderr
    solo.py("import os; os.setxattr('.', 'user.a', os.environb[b'TOKEN'])", *SECRET)
    assert not solo.cached_outbox().exists()


def test_a_withheld_file_fails_the_run_however_much_else_was_skipped(solo):
    source = """
import os
for number in range(5000):
    os.mkfifo(f"{number:0250}")
open("z", "w").write(os.environ["TOKEN"])
"""
    run = solo.py(source, *SECRET, "--atomic", code=125)
    assert (run["status"], run["advanced"]) == ("secret_withheld", False)
    assert "the command itself ended with exit 0" in run["error"]
