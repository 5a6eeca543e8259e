"""Tests that the Python client and MCP can grant read-only hosts and secrets for a host."""

from contextlib import closing

import pytest

from mcp_client import McpClient
from outseal import Outseal

VALUE = "sk-canary-0123456789"
SCRIPT = """
curl -sS -d x -H "X-Key: $KEY" https://files.test/; curl -sS https://other.test/
curl -sS -d x -o /dev/null -w '%{http_code}' https://other.test/
"""
GRANTS = {"read_hosts": ["other.test"], "secrets": ["KEY@files.test"]}


@pytest.fixture
def site(solo, network):
    solo.env["KEY"] = VALUE
    return network.site({"/": lambda site: site.answer(200, f"{site.headers['X-Key']} ".encode())})


def check(site, stdout):
    assert stdout == "*** None 403"
    assert [(it.method, it.headers["X-Key"]) for it in site.requests] == [
        ("POST", VALUE),
        ("GET", None),
    ]


@pytest.mark.parametrize("in_session", [False, True])
def test_from_python(here, site, serve, in_session):
    allowed = {"hosts": ["files.test"], "sessions": True} | GRANTS
    here.set_policy({"grants": allowed, "tokens": {"*": {"grants": allowed}}})
    server = serve()
    with Outseal(url=server.url, token=server.token) as client:
        if in_session:
            with client.channel("c").session(**GRANTS) as session:
                check(site, session.run(SCRIPT).stdout)
        else:
            check(site, client.channel("c").run(SCRIPT, **GRANTS).stdout)


def test_the_operator_of_mcp_grants_them_and_the_model_is_told(solo, site):
    with closing(McpClient(solo, "--read-host=other.test", "--secret=KEY@files.test")) as model:
        told = str(model.ask("tools/list", {})["tools"])
        assert "download from other.test" in told and "files.test, where $KEY works" in told
        assert "no network" not in told
        check(site, model.use("run_command", command=SCRIPT)["stdout"])


def test_a_model_can_ask_for_what_the_policy_offers(solo, site):
    allowed = {"hosts": ["files.test"]} | GRANTS
    solo.set_policy({"grants": allowed, "tokens": {"mcp": {"grants": allowed}}})
    with closing(McpClient(solo)) as model:
        model.refused("run_command", "KEY", command="true", grants={"secrets": ["KEY"]})
        check(site, model.use("run_command", command=SCRIPT, grants=GRANTS)["stdout"])
