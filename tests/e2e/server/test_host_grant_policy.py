"""Tests what the policy and the records make of `--read-host` and `--secret NAME@HOST`."""

import json
from collections.abc import Callable

import jsonschema
import pytest

from decrypted_hosts import READ, SECRET, VALUE, keys_seen
from harness import REPO, Box
from http_server import Server
from network_namespace import IsolatedNetwork

CURL = 'curl -sS -H "X-Key: $TOKEN" https://files.test'
PAIRING = "TOKEN@files.test"


@pytest.fixture(autouse=True)
def token(solo: Box) -> None:
    solo.env["TOKEN"] = VALUE


@pytest.mark.parametrize(
    "grants, allowed, refused",
    [
        (
            {"hosts": ["*"], "secrets": ["TOKEN@FILES.test:443"]},
            [SECRET, READ],
            [["--secret=TOKEN"], ["--secret=TOKEN@other.test"], [f"--secret={PAIRING}:8443"]],
        ),
        (
            {"hosts": ["files.test"], "secrets": ["TOKEN"]},
            [SECRET, READ, ["--secret=TOKEN"]],
            [
                ["--secret=TOKEN@other.test"],
                ["--read-host=other.test"],
                ["--secret=HOME@files.test"],
            ],
        ),
        ({"secrets": [PAIRING]}, [], [SECRET, READ]),
        (
            {"read_hosts": ["files.test", "pypi", "*.cdn.test"], "secrets": [PAIRING]},
            [
                [*SECRET, *READ],
                ["--read-host=pypi", "--read-host=pypi.org", "--read-host=a.cdn.test"],
            ],
            [SECRET, ["--allow-host=files.test"], ["--read-host=npm"], ["--read-host=*.test"]],
        ),
        ({"read_hosts": ["pypi.org"]}, [["--read-host=pypi.org"]], [["--read-host=pypi"]]),
    ],
)
def test_the_policy_allows_only_what_it_lists(
    solo: Box,
    network: IsolatedNetwork,
    grants: dict[str, list[str]],
    allowed: list[list[str]],
    refused: list[list[str]],
) -> None:
    policy = {"grants": grants, "tokens": {"t": {"grants": grants}}}
    jsonschema.validate(policy, json.loads((REPO / "schema/policy.schema.json").read_text()))
    solo.set_policy(policy)
    for flags in allowed:
        solo.call("run", *flags, "true")
    for flags in refused:
        solo.refused("run", *flags, "true", code=125, says="policy.json does not allow")


def serve_with_tokens(solo: Box, serve: Callable[..., Server]) -> Server:
    """Starts a server whose token `all` may have the secret added, and whose others have less."""
    every = {"hosts": ["files.test"], "secrets": [PAIRING]}
    tokens = {
        "all": every,
        "reader": {"read_hosts": ["files.test"], "secrets": [PAIRING]},
        "no-secret": {"hosts": ["files.test"]},
        "no-host": {"secrets": [PAIRING]},
    }
    tokens = {name: {"grants": it | {"sessions": True}} for name, it in tokens.items()}
    whole = every | {"secrets": ["TOKEN"], "sessions": True}
    solo.set_policy({"grants": whole, "tokens": tokens})
    return serve()


def test_a_token_has_only_its_own_pairings(
    solo: Box, network: IsolatedNetwork, serve: Callable[..., Server], far: Callable[..., Box]
) -> None:
    site = network.site({"*": b"x"})
    server = serve_with_tokens(solo, serve)
    writes = {"secrets": [PAIRING]}
    reads = writes | {"read_hosts": ["files.test"]}
    assert server.sh(CURL, grants=writes)["stdout"] == "x"
    server.sh("true", grants={"secrets": ["TOKEN"]}, status=403, says="tokens.all.grants.secrets")
    server.client("no-secret").sh("true", grants=writes, status=403, says="grants.secrets")
    server.client("no-host").sh("true", grants=reads, status=403, says="grants.read_hosts")
    reader = server.client("reader")
    reader.sh("true", grants=writes, status=403, says="tokens.reader.grants.hosts")

    remote = far(reader)
    run = remote.sh(f"{CURL}; {CURL} -d x", *SECRET, *READ)
    assert run["stdout"].startswith("xoutseal: files.test:443 is read-only")
    assert keys_seen(site) == [VALUE] * 2
    remote.refused("run", *SECRET, "true", code=125, says="grants.hosts")
    remote.env["MINE"] = "ghp_canary"
    for slip in "ghp_canary", "ghp_canary@files.test":
        for command in (
            ["run", "--secret", slip, "true"],
            ["session", "start", "s", "--secret", slip],
        ):
            said = remote.call(*command, code=None).stderr
            assert b"the value of MINE" in said and b"canary" not in said


def test_a_token_needs_a_sessions_grants_to_use_it(
    solo: Box, network: IsolatedNetwork, serve: Callable[..., Server]
) -> None:
    site = network.site({"*": b"x"})
    server = serve_with_tokens(solo, serve)
    clients = {name: server.client(name) for name in ("reader", "no-secret", "no-host")}
    for channel, grants, users in [
        ("writes", {"secrets": [PAIRING]}, []),
        ("reads", {"secrets": [PAIRING], "read_hosts": ["files.test"]}, ["reader"]),
        ("plain", {"read_hosts": ["files.test"]}, ["reader", "no-secret"]),
    ]:
        session = server.post("/v1/sessions", {"channel": channel, "grants": grants})["id"]
        for name, client in clients.items():
            denial = {} if name in users else {"status": 403, "says": "a grant of the session"}
            client.sh(CURL, channel=channel, session=session, **denial)
    assert keys_seen(site) == [VALUE, None, None]


@pytest.mark.parametrize("flags", [READ, SECRET], ids=["read", "secret"])
def test_the_records_show_the_grant(solo: Box, network: IsolatedNetwork, flags: list[str]) -> None:
    site = network.site({"*": b"x"})
    solo.sh(f"{CURL}/a?hush", *flags)
    solo.call("verify", "c", "--require=success")
    for requirement in "no-network", "hermetic":
        result = solo.call("verify", "c", f"--require={requirement}", code=1)
        assert b"grant" in result.stdout + result.stderr
    listing = solo.text("grants")
    assert " ".join(flags) in listing and "GET https://files.test/a?...: 200" in listing
    assert ("with a secret" in listing) == (flags == SECRET) and "hush" not in listing

    without = solo.call("replay", "c", code=1)
    assert " ".join(flags).encode() in without.stdout + without.stderr
    solo.call("replay", "c", *flags)
    assert keys_seen(site) == [VALUE if flags == SECRET else None] * 2
