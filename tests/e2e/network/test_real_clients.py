"""Tests real pip, npm, git and curl over TLS, with a grant and without."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from harness import make_wheel, need_tools
from registries import git_backend


def pypi(folder):
    wheel = make_wheel(folder)
    page = f'<a href="../../packages/{wheel.name}">{wheel.name}</a>'.encode()
    return {
        "/pypi/simple/greet/": lambda site: site.answer(200, page, Content_Type="text/html"),
        f"/pypi/packages/{wheel.name}": wheel.read_bytes(),
    }


def registry(_):
    package = {"name": "@team/greet", "version": "1.0.0"}
    files = {"package.json": json.dumps(package), "index.js": "console.log('hello from npm')"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    path = "/@team/greet/-/greet-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    version = package | {"dist": {"tarball": f"https://files.test{path}", "integrity": integrity}}
    listing = package | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {"/@team%2fgreet": json.dumps(listing).encode(), path: packed.getvalue()}


def repository(folder):
    """Serves a repository with git's own smart HTTP server, as a CGI program."""
    script = "git init -q repo; cd repo; echo hello from git >f; git add f; git commit -qm first"
    author = {"EMAIL": "test@outseal.invalid", "GIT_AUTHOR_NAME": "t", "GIT_COMMITTER_NAME": "t"}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=author, check=True)
    return {"*": git_backend(folder)}


NPM = "npm install --no-audit --no-fund --no-update-notifier --fetch-retries=0"

# Each row has the tool, what it is served, how it fetches $URL, and how the next run uses that.
CLIENTS = {
    "pip": (pypi, "pip install --retries 1 --cert /inbox/ca -i $URL/pypi/simple greet", "greet"),
    "npm": (
        registry,
        f"{NPM} --cafile /inbox/ca --replace-registry-host=always --registry $URL @team/greet",
        "node -e 'require(\"@team/greet\")'",
    ),
    "git": (repository, "git -c http.sslCAInfo=/inbox/ca clone $URL/repo", "git -C repo show @:f"),
    "curl": (lambda _: {"/f": b"hello from curl\n"}, "curl -fsSO $URL/f", "cat f"),
}


@pytest.fixture(params=CLIENTS)
def client(request, network, tmp_path):
    need_tools(request.param)
    routes, fetch, use = CLIENTS[request.param]
    return network.site(routes(tmp_path)), fetch, use


def test_it_works_with_a_grant_and_the_result_lasts(box, network, client):
    site, fetch, use = client
    flags = ["-e", "URL=https://files.test", *network.trust]
    run = box.sh(fetch, *flags, "--allow-host", "files.test")
    assert run["network"]["denied"] == 0 and run["network"]["received"] > 0
    assert {(line["method"], line["host"]) for line in box.connections()} == {
        ("CONNECT", "files.test")
    }
    connections = site.connections
    after = box.sh(use)
    assert after["stdout"].startswith("hello from") and after["grants"] == []
    assert site.connections == connections


def test_it_fails_clearly_without(solo, network, client):
    site, fetch, _ = client
    flags = ["-e", "URL=https://files.test", *network.trust]
    for grants, says in [
        ([], "did not resolve (needs --allow-host files.test,"),
        (["--allow-host", "other.test"], "denied (needs --allow-host files.test)"),
    ]:
        result = solo.call("run", *flags, *grants, "--", "sh", "-c", fetch, code=None)
        assert 0 < result.returncode != 125
        assert says in result.stderr.decode().splitlines()[-1]
    assert (site.connections, network.dns.asked) == (0, [])


def test_it_works_through_a_gateway(solo, network, client):
    site, fetch, use = client
    # Git asks for what it wants with a POST.
    rule = {"url": "https://files.test/", "methods": ["POST"] * fetch.startswith("git")}
    solo.set_policy({"grants": {"gateways": [rule]}})
    flags = ["--gateway", "mirror=https://files.test/", *network.trust]
    run = solo.sh(f"URL=$OUTSEAL_GATEWAY_MIRROR; {fetch}", *flags)
    assert (run["network"]["denied"], run["network"]["allowed"]) == (0, len(site.requests))
    assert solo.sh(use)["stdout"].startswith("hello from")
