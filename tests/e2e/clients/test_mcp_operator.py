"""Tests the inputs and the virtual environment that an operator gives to `outseal mcp`."""

import contextlib
import json

import pytest

from harness import REPO, Box
from mcp_client import McpClient


def description(model: McpClient) -> str:
    return str(model.ask("tools/list", {})["tools"][0]["description"])


@pytest.mark.parametrize("flags", [[], ["--session"]])
def test_every_run_has_the_inputs(solo: Box, flags: list[str]) -> None:
    solo.host("""
        echo 1,2 >a.csv; git init -q repo; cd repo; echo .env >.gitignore; echo private >.env""")
    solo.sh("echo shared >f; echo private >g", channel="theirs")
    inputs = ["-i", "a.csv=a.csv", "-i", "repo=repo", "-i", "earlier=@theirs:f"]
    with contextlib.closing(McpClient(solo, "-c", "c", *flags, *inputs)) as model:
        assert all(f"/inbox/{name} " in description(model) for name in ("a.csv", "repo", "earlier"))
        command = "cd /inbox; cat a.csv earlier; ! test -e repo/.env && ! touch a.csv"
        answer = model.use("run_command", command=command)
        assert answer["stdout"] == "1,2\nshared\n" and "note" not in answer
        code = "print(open('/inbox/a.csv').read())"
        assert model.use("run_code", code=code)["stdout"] == "1,2\n\n"
        assert model.use("history")["steps"][0]["what"] == code
        model.refused("read_file", "no channel or id", path="g", step="theirs")
        assert model.use("verify")["ok"]
    assert solo.json("verify", "c")["ok"]


def test_a_bad_input_or_environment_is_refused_at_once(solo: Box) -> None:
    solo.host("mkdir -p plain bin; ln -s /usr/bin/python3 bin")
    for flags, says in [
        (["-i", "a=absent"], "absent"),
        (["-i", "a=@absent"], "absent"),
        (["-i", "plain"], "NAME=PATH"),
        (["-i", "main.py=plain"], "another name"),
        (["--venv=absent"], "absent"),
        (["--venv=plain"], "no bin/python3"),
        (["--venv=."], "a folder of its own"),
        (["--venv=plain", "--image=tool:1"], "leave out --image"),
    ]:
        result = solo.call("mcp", *flags, code=None)
        assert result.returncode != 0 and says in result.stderr.decode(), flags


BY_THE_CLIENT = """
import json
from outseal import _venv
print(json.dumps([_venv.mounts(), _venv.search_path()]))
"""


@pytest.mark.parametrize(
    ("maker", "flags"),
    [
        ("/usr/bin/python3 -m venv", []),
        ("/usr/bin/python3 -m venv --copies", ["--session"]),
        ("links/python3 -m venv", []),
    ],
)
def test_a_virtual_environment_is_given_as_the_python_client_gives_it(
    solo: Box, maker: str, flags: list[str]
) -> None:
    solo.host(f"""
        mkdir links; ln -s /usr/bin/python3 links; {maker} --without-pip env
        cd env/lib/python3*/site-packages; echo 'value = 7' >only_here.py""")
    (solo.home / "ask.py").write_text(BY_THE_CLIENT)
    client = REPO / "clients/python/outseal"
    solo.host(f"mkdir outseal; cp {client}/_venv.py {client}/errors.py outseal")
    mounts, path = json.loads(solo.host("env/bin/python3 -B ask.py"))
    with contextlib.closing(McpClient(solo, "-c", "c", "--venv=env", *flags)) as model:
        assert "virtual environment" in description(model)
        assert (
            model.use("run_code", code="import only_here as m; print(m.value)")["stdout"] == "7\n"
        )
        answer = model.use("run_command", command=f"echo $PATH; ! touch {solo.home}/env/f")
        assert answer["stdout"] == f"{path}\n"
    grants = solo.json("show", answer["id"])["grants"]
    assert [grant["path"] for grant in grants if grant["kind"] == "mount"] == mounts
