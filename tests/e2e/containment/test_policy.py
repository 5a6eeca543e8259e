"""Tests policy.json and its JSON Schema. The unit tests cover what a token may do."""

import copy
import json
import os

import pytest

from harness import REPO, need
from http_server import Client

EXAMPLE = json.loads((REPO / "examples/policy.json").read_text())


@pytest.fixture
def schema():
    try:
        import jsonschema
    except ImportError:
        need(False, "python3-jsonschema")
    text = json.loads((REPO / "schema/policy.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(text)
    return jsonschema.Draft202012Validator(text)


def limits(run):
    return {name: limit["value"] for name, limit in run["limits"].items()}


def test_default_and_maximum_limits(solo):
    usual = {"timeout": 90, "cpus": 0.5, "log_size": "1 MiB"}
    solo.set_policy({"limits": {"default": usual, "maximum": {"timeout": "2m", "memory": "256m"}}})
    got = limits(solo.sh("true"))
    assert (got["timeout_ms"], got["millicpus"], got["log_size"]) == (90000, 500, 1 << 20)
    assert (got["memory"], got["pids"]) == (256 << 20, 512)
    assert limits(solo.sh("true", "--timeout=2m"))["timeout_ms"] == 120000
    solo.refused("run", "--timeout=121", "true", code=125, says="ask for 120 s or less")
    solo.set_policy({"limits": {"maximum": {"timeout": "1m"}}})
    solo.refused("replay", "c", code=2, says="over the maximum")


def test_only_what_it_lists_can_be_granted(solo, network):
    site = network.site({"*": b"x"})
    solo.host("mkdir -p data/in data2 other; ln -s ../other data/out")
    solo.env |= {"LISTED": "value-1", "OTHER": "value-2"}
    grants = {"hosts": ["*.CDN.test", "files.test:8443"], "mounts": [f"{solo.home}/data/"]}
    grants |= {"urls": ["https://files.test/in"], "gateways": ["https://files.test/gate/"]}
    solo.set_policy({"grants": grants | {"secrets": ["LISTED"]}})
    allowed = "--allow-host=a.cdn.test --allow-host=*.b.cdn.test --allow-host=files.test:8443"
    allowed += " --gateway=g=https://files.test/gate/a -id=https://files.test/in/a?b"
    assert (
        len(solo.sh("true", *allowed.split(), "--mount=data/in", "--secret=LISTED")["grants"]) == 7
    )

    for flag, kind in [
        ("--allow-host=files.test", "hosts"),
        ("--allow-host=cdn.test", "hosts"),
        ("--allow-host=*.test", "hosts"),
        ("--gateway=g=https://files.test/", "gateways"),
        ("--gateway=g=https://files.test/in", "gateways"),
        ("-id=https://files.test/inner", "urls"),
        ("-id=https://files.test/in/../a", "urls"),
        ("-id=http://files.test/in/a", "urls"),
        ("--mount=data2", "mounts"),
        ("--mount=data/out", "mounts"),
        ("--secret=OTHER", "secrets"),
    ]:
        solo.refused("run", flag, "true", code=125, says=f"list it under grants.{kind}")
        solo.refused("drill", flag, code=2, says=f"list it under grants.{kind}")
    assert len(site.requests) == len(solo.json("log")) == 1


def test_an_empty_policy_grants_nothing_and_a_star_nothing_inward(solo, network):
    solo.set_policy({})
    solo.sh("true")
    solo.refused("run", "--allow-host=files.test", "true", code=125, says="does not allow")
    solo.set_policy({"grants": {"hosts": ["*"], "urls": ["*"], "gateways": ["*"]}})
    solo.sh("true", "--allow-host=files.test:22")
    for flag in "--allow-host=127.0.0.1", "-id=http://[::1]/", "--gateway=g=http://127.0.0.1":
        solo.refused("run", flag, "true", code=125, says="does not allow")


def test_images_and_scratch(solo):
    solo.set_policy({"images": ["python:3"]})
    solo.refused("run", "true", code=125, says="does not allow the image 'host'")
    solo.set_policy({"images": ["host"], "no_scratch": True})
    assert "Read-only" in solo.sh("touch /tmp/f", code=1)["stderr"]
    assert (
        solo.statement()["predicate"]["buildDefinition"]["externalParameters"]["scratch"] is False
    )


def test_sampled_limits_can_be_refused(limited):
    limited.set_policy({"refuse_sampled": True})
    if limited.sampled:
        limited.refused("run", "true", code=125, says="would be sampled")
    assert limited.call("doctor", code=None).returncode == limited.sampled


def test_it_is_read_as_editors_save_it(solo):
    text = json.dumps(EXAMPLE, indent=2).replace("\n", "\r\n")
    solo.set_policy(text.encode("utf-8-sig"))
    assert limits(solo.sh("true"))["timeout_ms"] == 120000


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from objects_in(value[key], (*path, key))


def test_an_unknown_key_anywhere_is_named(solo, schema):
    schema.validate(EXAMPLE)
    places = [path for path in objects_in(EXAMPLE) if path not in [("tokens",), ("addresses",)]]
    assert len(places) == 11
    for path in places:
        place = policy = copy.deepcopy(EXAMPLE)
        for key in path:
            place = place[key]
        place["tpyo"] = []
        solo.set_policy(policy)
        solo.refused("run", "true", code=125, says="there is no key 'tpyo'; choose from")
        assert not schema.is_valid(policy)


def test_the_schema_has_every_key_that_outseal_takes(solo, schema):
    definitions = schema.schema["$defs"]
    grants = schema.schema["properties"]["grants"]
    token = schema.schema["properties"]["tokens"]["additionalProperties"]
    for described, policy in [
        (schema.schema, {"x": 1}),
        (grants, {"grants": {"x": 1}}),
        (token, {"tokens": {"t": {"x": 1}}}),
        (token["properties"]["grants"], {"tokens": {"t": {"grants": {"x": 1}}}}),
        (definitions["amounts"], {"limits": {"default": {"x": 1}}}),
        (definitions["gateway"], {"grants": {"gateways": [{"x": 1}]}}),
    ]:
        solo.set_policy(policy)
        line = solo.refused("run", "true", code=125, says="choose from ")
        assert set(line.partition("choose from ")[2].split(", ")) == set(described["properties"])


@pytest.mark.parametrize(
    "policy, says, schema_sees_it",
    [
        ([], "must be an object", True),
        ({"grants": {"hosts": "a.test"}}, "grants: hosts: it must be a list", True),
        ({"grants": {"hosts": ["a.test", 443]}}, "item 2: it must be a string", True),
        ({"grants": {"hosts": ["https://a.test"]}}, "HOST:PORT alone", True),
        ({"grants": {"urls": ["a.test"]}}, "begin it with https://", True),
        ({"grants": {"urls": ["https://a.test/*"]}}, "'*'", True),
        ({"grants": {"mounts": ["data"]}}, "a whole path", True),
        ({"grants": {"gateways": [{"methods": ["POST"]}]}}, "lacks the key 'url'", True),
        (
            {"grants": {"gateways": [{"url": "http://a.test", "methods": ["TRACE"]}]}},
            "TRACE",
            False,
        ),
        ({"tokens": {"t": {"grants": {"secrets": ["*"]}}}}, "tokens: t: grants: secrets", True),
        ({"tokens": {"t": {"grants": {"mounts": ["*"]}}}}, "no star", True),
        ({"no_scratch": "true"}, "true or false", True),
        ({"addresses": {"a.test": "b.test"}}, "write 'a.test' like", True),
        ({"limits": {"default": {"memory": "lots"}}}, "512M", False),
        ({"limits": {"default": {"pids": 9}, "maximum": {"pids": 8}}}, "over the maximum", False),
    ],
)
def test_a_mistake_closes_everything_and_is_named(solo, schema, policy, says, schema_sees_it):
    solo.sh("echo kept >f")
    solo.set_policy(policy)
    assert "policy.json" in solo.refused("run", "true", code=125, says=says)
    assert says in solo.call("doctor", code=1).stdout.decode()
    assert schema.is_valid(policy) != schema_sees_it
    assert solo.out("cat", "c:f") == b"kept\n"


@pytest.mark.parametrize(
    "make, says",
    [
        (": >policy.json", "line 1"),
        ("printf '{\\n\"images\": [],\\n}' >policy.json", "line 3"),
        ('echo \'{"images": [], "images": []}\' >policy.json', "duplicate"),
        ("yes [ | head -c 900000 >policy.json", "depth"),
        ("truncate -s 1G policy.json", "larger than the limit"),
        ("ln -s absent policy.json", "must be a file"),
        ("mkfifo policy.json", "must be a file"),
        ("echo {} >Policy.JSON", "saved as Policy.JSON; rename it"),
        ("echo {} >policy.json.txt", "rename it"),
        *[
            (f"echo 'grants: {{}}' >'{name}'", f"saved as {name}; rename it to policy.json")
            for name in ["policy.yaml", "POLICY.YML", "policy.toml", "policy", "policy.jsonc"]
            + ["policy.yaml.txt", "policies.json", ".policy.json", "policy.json "]
        ],
    ],
)
def test_a_file_that_cannot_be_read_is_not_passed_over(solo, make, says):
    solo.call("key", "show")
    solo.host(f"cd store; {make}")
    solo.refused("run", "true", code=125, says=says)


def test_a_policy_that_was_put_aside_or_converted_is_no_mistake(solo):
    solo.sh("true")
    solo.host("cd store; touch policy.json.bak policy.json~ policy.schema.json")
    solo.sh("true")
    solo.host("cd store; touch policy.yaml")
    solo.set_policy({"limits": {"default": {"pids": 77}}})
    assert limits(solo.sh("true"))["pids"] == 77


BUILT_IN_MAXIMUMS = {
    "timeout": 3600,
    "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2,
    "cpus": len(os.sched_getaffinity(0)),
    "pids": 4096,
    "outbox_size": 32 << 30,
    "log_size": 1 << 30,
}


def test_a_token_has_a_maximum_without_any_policy(server):
    assert server.sh("true", limits=BUILT_IN_MAXIMUMS)["exit_code"] == 0
    for name, most in BUILT_IN_MAXIMUMS.items():
        server.sh("true", limits={name: most + 1}, status=403, says="raise limits.maximum")


def test_the_policy_and_the_operators_flags_raise_a_tokens_maximum(serve, solo):
    server = serve("--pids=5000")
    of_one_token = {"big": {"limits": {"maximum": {"outbox_size": "64G"}}}}
    of_all = {"maximum": {"timeout": "5h"}, "default": {"log_size": "2G"}}
    solo.set_policy({"limits": of_all, "tokens": of_one_token})
    got = limits(server.sh("true", limits={"timeout": "5h", "pids": 5000}))
    assert (got["timeout_ms"], got["pids"], got["log_size"]) == (5 * 3600_000, 5000, 2 << 30)
    server.client("big").sh("true", limits={"outbox_size": "64G"})
    server.sh("true", limits={"outbox_size": "64G"}, status=403, says="ask for 32 GiB or less")


def test_a_tokens_defaults_shrink_to_fit_a_small_host(serve, solo):
    solo.setup = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    run = serve().sh("true")
    assert (run["exit_code"], limits(run)["millicpus"]) == (0, 1000)


def test_the_stores_owner_has_no_built_in_maximum(serve, solo):
    owner = Client(serve(listen=f"unix:{solo.home}/api.sock").url)
    for run in owner.sh("true", limits={"timeout": "9h"}), solo.sh("true", "--timeout=9h"):
        assert limits(run)["timeout_ms"] == 9 * 3600_000


def test_a_missing_credential_is_named(solo):
    solo.set_policy(EXAMPLE)
    flags = ["--gateway", "api=https://api.example.com/v1/"]
    solo.refused("run", *flags, "true", code=125, says="EXAMPLE_KEY is not set")
