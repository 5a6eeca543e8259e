"""Tests `git push`, which `--read-host` denies and a secret at the proxy allows."""

import base64
import subprocess
from pathlib import Path

import pytest

from decrypted_runs import VALUE
from harness import Box, need_tools
from network_namespace import IsolatedNetwork, Server, Site
from registries import git_backend

READ = "--read-host=files.test"
URL = "https://files.test/repo"
COMMIT = "git -c user.name=t commit -q --allow-empty -m new"


@pytest.fixture
def site(network: IsolatedNetwork, tmp_path: Path) -> Server:
    need_tools("git")
    script = f"git init -q -b main own; cd own; {COMMIT}; git clone -q --bare . ../repo"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env={"EMAIL": "t@t"}, check=True)
    return network.site({"*": git_backend(tmp_path)})


def test_a_push_is_denied_and_git_says_why(user: Box, site: Server) -> None:
    user.sh(f"git clone -q {URL}; cd repo; {COMMIT}", READ)
    site.requests.clear()
    result = user.call("run", "-c", "c", READ, "--", "git", "-C", "repo", "push", code=None)
    *of_git, summary = result.stderr.decode().splitlines()
    assert result.returncode in (1, 128) and site.requests == []
    assert "files.test:443 is read-only" in "".join(of_git)
    assert "--allow-host files.test in place of --read-host" in summary


def test_a_login_in_the_url_lasts_and_can_push(user: Box, site: Server, tmp_path: Path) -> None:
    backend = site.routes["*"]
    login = "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()

    def demand_login(request: Site) -> None:
        if request.headers["Authorization"] == login:
            backend(request)
        else:
            request.answer(401, WWW_Authenticate='Basic realm="test"')

    site.routes["*"] = demand_login
    user.env["TOKEN"] = VALUE
    secret = "--secret=TOKEN@files.test"
    user.sh('git clone -q "https://me:$TOKEN@files.test/repo"', secret, READ)
    # Git sends a pack of this size in chunks, after a request that only tests the login.
    script = f"cd repo; head -c 2000000 /dev/urandom >big; git add big; {COMMIT}; git push -q"
    head = user.sh(f"{script}; git rev-parse @", secret)["stdout"]
    assert (tmp_path / "repo/refs/heads/main").read_text() == head
