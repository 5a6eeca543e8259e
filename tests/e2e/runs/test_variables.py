"""Tests who can read the values of `-e`, and what erases them."""

import base64
import contextlib
import json

import pytest

import forge
from bundle_checks import judge_bundle, through
from forge import Bundle, dependency, request
from mcp_client import McpClient
from upkeep import assert_sound

THEIRS = ["--store", "theirs"]
EVERY_READ = [
    "runs",
    "runs/c",
    "runs/c/events",
    "runs/c/receipt",
    "runs/c/report",
    "runs/c/verification",
    "runs/c/bundle",
    "runs/c/bundle?with=env",
    "runs/c/bundle?complete=true",
    "runs/c/excerpt?part=entry",
    "runs/c/excerpt?part=summary",
    "channels/c/history",
    "grants",
]


def all_that_is_served(client):
    """Returns every answer about the channel `c`, and the statement inside its receipt."""
    payload = client.get("/v1/runs/c/receipt")["dsseEnvelope"]["payload"]
    return base64.b64decode(payload) + b"".join(client.read(f"/v1/{path}") for path in EVERY_READ)


def given(run):
    return [variable for variable in run["env"] if variable.startswith("MY_")]


def test_a_receipt_has_the_name_and_a_salted_digest(solo):
    runs = [solo.sh('test "${#MY_PIN}" = 8', "-e", "MY_PIN=pin-4711") for _ in range(2)]
    assert given(runs[0]) == given(solo.json("show", "c")) == ["MY_PIN=pin-4711"]
    statements = [solo.statement(run["id"]) for run in runs]
    assert "pin-4711" not in json.dumps(statements)
    assert {"MY_PIN", "TZ=UTC"} <= set(request(statements[0])["env"])
    digests = {dependency(statement, "env/caller")["digest"]["sha256"] for statement in statements}
    assert len(digests) == 2
    assert solo.out("cat", f"sha256:{digests.pop()}")[64:] == b"\0MY_PIN=pin-4711\0"


def test_odd_values_reach_a_replay_unchanged(solo):
    values = [b"MY_EMPTY=", b"MY_EQ=a=b", b"MY_BYTES=\xff\n", b"TZ=Asia/Tokyo", b"MY_EQ=c=d"]
    flags = [word for value in values for word in (b"-e", value)]
    run = solo.run(["env", "-u", "HOSTNAME"], *flags, "-e", "MY_LONG=" + "x" * 70_000)
    assert given(run)[:3] == ["MY_EMPTY=", "MY_BYTES=\ufffd\n", "MY_EQ=c=d"]
    again = solo.json("replay", "c")
    assert again["same"] and again["replay"]["env"] == run["env"]
    assert "Tokyo" not in json.dumps(solo.statement(again["replay"]["id"]))
    solo.call("export", "c", "b.tar", "--complete")
    assert judge_bundle(solo, "b.tar")["omitted"] == 0


def test_prune_and_gc_erase_a_value(solo):
    run = solo.sh("true", "-e", "MY_TOKEN=erase-me")
    solo.sh("true")
    solo.call("gc")
    assert solo.stores("erase-me")
    solo.call("prune", "c")
    solo.call("gc")
    assert not solo.stores("erase-me")
    assert given(solo.json("show", run["id"])) == ["MY_TOKEN=***"]
    assert solo.json("verify", "c")["ok"] and assert_sound(solo)
    assert "was pruned" in solo.refused("replay", run["id"], code=2, says="values of its variables")


def test_a_lost_value_is_damage(solo):
    solo.sh("true", "-e", "MY_TOKEN=x")
    digest = dependency(solo.statement(), "env/caller")["digest"]["sha256"]
    solo.sql("DELETE FROM chunks WHERE digest = ?", bytes.fromhex(digest))
    for command in "verify", "show", "replay":
        solo.refused(command, "c", code=1, says="env/caller")
    assert b"env/caller" in solo.call("fsck", code=1).stdout


@pytest.mark.parametrize("names", [["MY_A"], ["MY_A", "MY_B", "MY_C"], ["MY_B", "MY_A"]])
def test_values_must_be_those_of_the_signed_names(solo, names):
    solo.sh("true", "-e", "MY_A=1", "-e", "MY_B=2")
    forge.rewrite(solo, "c", lambda it: request(it).update(env=request(it)["env"][:-2] + names))
    solo.call("export", "c", "b.tar", "--with=env")
    judge_bundle(solo, "b.tar", says="variables are malformed")


def test_a_token_sees_only_the_values_that_it_set(solo, serve):
    server = serve("-e", "MY_PASSWORD=operators-own", "-e", "MY_BOTH=operators-too")
    alice, reader = server.client("alice"), server.client("reader", "--read-only")
    script = 'test "${#MY_PASSWORD} ${#MY_BOTH}" = "13 10"'
    run = alice.sh(script, env={"MY_BOTH": "alices-own"})
    assert run["exit_code"] == 0
    assert given(solo.json("show", "c")) == ["MY_PASSWORD=operators-own", "MY_BOTH=alices-own"]
    assert given(run) == ["MY_PASSWORD=***", "MY_BOTH=alices-own"]
    served = all_that_is_served(alice)
    assert b"alices-own" in served and b"operators-" not in served
    assert given(solo.json("show", "c", *through(solo, alice))) == given(run)

    for other in reader, server:
        served = all_that_is_served(other)
        assert b"alices-own" not in served and b"operators-" not in served
        for shown in other.get("/v1/runs/c"), solo.json("show", "c", *through(solo, other)):
            assert given(shown) == ["MY_PASSWORD=***", "MY_BOTH=***"]
    remote = through(solo, reader)
    assert solo.json("verify", "c", *remote)["omitted_parts"] == ["env"]
    solo.refused("verify", "c", "--require=complete", *remote, code=1, says="another caller")
    assert solo.json("export", "c", "b.tar", "--complete", *remote)["left_out"] == ["env"]
    assert solo.json("replay", "c")["same"]


def test_the_owners_values_are_hidden_from_tokens_and_not_from_its_socket(solo, serve):
    solo.sh("true", "-e", "MY_TOKEN=owners-own")
    assert b"owners-own" not in all_that_is_served(serve())
    socket = serve(listen=f"unix:{solo.home}/socket")
    socket.token = None
    assert given(socket.get("/v1/runs/c")) == ["MY_TOKEN=owners-own"]


def test_a_new_token_does_not_inherit_the_values_of_its_name(solo, server):
    server.client("agent").sh("true", env={"MY_TOKEN": "first-holders"})
    solo.call("token", "revoke", "agent")
    assert b"first-holders" not in all_that_is_served(server.client("agent"))


def test_the_values_of_mcp_are_the_operators(solo):
    with contextlib.closing(McpClient(solo, "-c", "c", "-e", "MY_KEY=operators-own")) as model:
        assert model.use("run_command", command="echo ${#MY_KEY}")["stdout"] == "13\n"
    statement = solo.statement()
    assert dependency(statement, "env/operator") and "operators-own" not in json.dumps(statement)


def test_an_imported_run_is_replayed_once_its_values_have_come(solo):
    run = solo.sh("echo ${#MY_TOKEN}", "-e", "MY_TOKEN=travels")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("export", "c", "b.tar")
    assert not any(b"travels" in body for body in Bundle(solo.home / "b.tar").values())
    solo.call("import", "b.tar", *THEIRS)
    assert given(solo.json("show", run["id"], *THEIRS)) == ["MY_TOKEN=***"]
    solo.refused("replay", run["id"], *THEIRS, code=2, says="variables: it was omitted")
    solo.call("export", "c", "b.tar", "--with=env")
    solo.call("import", "b.tar", *THEIRS)
    assert solo.json("replay", run["id"], *THEIRS)["same"]
