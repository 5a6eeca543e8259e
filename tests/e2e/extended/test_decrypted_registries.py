"""Tests real package managers under `--read-host` and `--secret NAME@HOST`.

No client is told of a certificate or a proxy. Each uses its default registry, whose names lead to
the test's own server.
"""

import base64
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

import registries
from decrypted_runs import VALUE, mounted
from harness import CLIENTS, Box, long_only, make_wheel, need, need_tools
from network_namespace import IsolatedNetwork

BASIC = "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()
NETRC = 'for host in $HOSTS; do echo "machine $host login me password $TOKEN"; done >~/.netrc'
NPMRC = "echo '//registry.npmjs.org/:_authToken=${TOKEN}' >~/.npmrc"
POM = (
    f"<project><modelVersion>4.0.0</modelVersion><parent>{registries.MAVEN_NAME}</parent>"
    "<artifactId>child</artifactId></project>"
)
MAVEN_LOGIN = (
    "<settings><servers><server><id>central</id><username>me</username>"
    "<password>${env.TOKEN}</password></server></servers></settings>"
)
# apt keeps its state in a folder of the user's, and would not trust an unsigned archive.
APT = """
mkdir -p lists/partial apt.conf.d preferences.d; touch status
for archive in deb.debian.org/debian security.debian.org/debian-security; do
    echo "deb [trusted=yes arch=all] $SCHEME://$archive stable main"
done >sources.list
apt="apt-get -q -o Dir::Etc=$PWD -o Dir::State=$PWD -o Dir::State::status=status -o Dir::Cache=$PWD"
$apt -o Dir::Etc::netrc=$HOME/.netrc update; $apt -o Dir::Etc::netrc=$HOME/.netrc download greet
cat greet*.deb"""


@dataclass
class Client:
    hosts: str  # the name of the set
    routes: Callable[..., registries.Routes]
    install: str  # ends by printing a line of the package
    log_in: str = NETRC
    login: str = BASIC  # the header that the server then gets


CLIENTS_BY_TOOL = {
    "pip": Client("pypi", registries.pypi, "pip install greet; greet"),
    "uv": Client("pypi", registries.pypi, "uv venv; uv pip install greet; .venv/bin/greet"),
    "npm": Client(
        "npm",
        registries.npm,
        "echo {} >package.json; npm install greet; node -e 'require(\"greet\")'",
        NPMRC,
        f"Bearer {VALUE}",
    ),
    "cargo": Client(
        "crates",
        registries.crates,
        "cargo init --vcs=none --name=own; cargo search greet; cargo add greet; cargo fetch\n"
        "cat ~/.cargo/registry/src/*/greet-1.0.0/src/lib.rs",
        "export CARGO_REGISTRY_TOKEN=$TOKEN CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token",
        VALUE,
    ),
    "go": Client(
        "go",
        registries.go,
        """get="go mod download example.org/greet@v1.0.0"
        $get 2>&1 | grep "not in the test's database"
        GONOSUMDB=example.org $get; cat ~/go/pkg/mod/example.org/greet@v1.0.0/greet.go""",
    ),
    "mvn": Client(
        "maven",
        registries.maven,
        f"echo '{POM}' >pom.xml; mvn -B -C validate; cat ~/.m2/repository/g/greet/1/*.pom",
        f"mkdir ~/.m2; echo '{MAVEN_LOGIN}' >~/.m2/settings.xml",
    ),
    "apt-get": Client("debian", registries.debian, APT),
}


def provide(box: Box, tool: str) -> tuple[list[str], str]:
    """Returns the flags and the shell command that put a tool on a run's PATH."""
    if tool == "uv":
        need((CLIENTS / "uv/bin/uv").exists(), "uv, which scripts/test --all installs")
        point = mounted(box, CLIENTS / "uv")
    elif tool == "cargo":
        need(shutil.which("cargo"), "cargo")
        folder = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
        if folder.is_relative_to("/usr"):
            return [], f"PATH=$PATH:{folder}/bin"
        point = mounted(box, folder)
    else:
        need_tools(tool)
        return [], ""
    return [f"--mount={point}"], f"PATH=$PATH:{point}/bin"


@pytest.mark.parametrize(
    "tool, scheme", [*((it, "https") for it in CLIENTS_BY_TOOL), ("apt-get", "http")]
)
def test_a_named_set_is_all_that_an_install_needs(
    user: Box, network: IsolatedNetwork, tmp_path: Path, tool: str, scheme: str
) -> None:
    client = CLIENTS_BY_TOOL[tool]
    routes = client.routes(tmp_path)
    site = registries.serve(network, routes, tls=scheme == "https")
    flags, prelude = provide(user, tool)
    script = f"SCHEME={scheme}; {prelude}\n{client.install}"
    run = user.sh(script, f"--read-host={client.hosts}", *flags)
    assert "hello from" in run["stdout"].splitlines()[-1]
    assert (run["network"]["denied"], run["network"]["missing"]) == (0, [])
    assert {it.headers["Host"] + it.path.partition("?")[0] for it in site.requests} >= set(routes)


@pytest.mark.parametrize("tool", [long_only(it) if it == "mvn" else it for it in CLIENTS_BY_TOOL])
def test_a_registry_that_demands_a_login_gets_the_secret(
    user: Box, network: IsolatedNetwork, tmp_path: Path, tool: str
) -> None:
    client = CLIENTS_BY_TOOL[tool]
    routes = client.routes(tmp_path, **({"private": True} if tool == "cargo" else {}))
    registries.serve(network, routes, login=client.login)
    hosts = sorted({key.partition("/")[0] for key in routes})
    flags, prelude = provide(user, tool)
    flags += [f"--secret=TOKEN@{host}" for host in hosts]
    user.env["TOKEN"] = VALUE
    script = f"SCHEME=https HOSTS='{' '.join(hosts)}'; {prelude}\n{client.log_in}\n{client.install}"
    run = user.sh(script, f"--read-host={client.hosts}", *flags)
    assert "hello from" in run["stdout"].splitlines()[-1]
    assert run["skipped"] == [] and any(line["secret_added"] for line in user.connections())


# Each row has the host, the method of an upload, the command, and the login that it sends.
UPLOADS = {
    "twine": (
        "upload.pypi.org",
        "POST",
        'twine upload --disable-progress-bar -u me -p "$TOKEN" /inbox/*.whl',
        BASIC,
    ),
    "npm": (
        "registry.npmjs.org",
        "PUT",
        f"""{NPMRC}; echo '{{"name": "own", "version": "1.0.0"}}' >package.json; npm publish""",
        f"Bearer {VALUE}",
    ),
}


@pytest.mark.parametrize("tool", UPLOADS)
def test_an_upload_is_denied_while_the_host_is_read_only(
    user: Box, network: IsolatedNetwork, tool: str
) -> None:
    need_tools(tool)
    host, method, upload, login = UPLOADS[tool]
    site = registries.serve(network, {f"{host}/legacy/": b"", f"{host}/own": b"{}"})
    wheel = make_wheel(user.home)
    user.env["TOKEN"] = VALUE
    flags = [f"--secret=TOKEN@{host}", f"-i{wheel.name}={wheel}"]

    result = user.call("run", *flags, f"--read-host={host}", "--", "sh", "-ec", upload, code=1)
    assert {(it.method, it.body) for it in site.requests} <= {("GET", b"")}
    assert b"403" in result.stdout + result.stderr
    summary = result.stderr.decode().splitlines()[-1]
    assert f"--allow-host {host} in place of --read-host" in summary

    user.sh(upload, *flags)
    (sent,) = [it for it in site.requests if it.body]
    assert (sent.method, sent.headers["Authorization"]) == (method, login)


def test_the_set_for_pypi_leaves_out_its_upload_host(user: Box, network: IsolatedNetwork) -> None:
    need_tools("twine")
    site = registries.serve(network, {"upload.pypi.org/legacy/": b""})
    wheel = make_wheel(user.home)
    flags = ["--read-host=pypi", "-e", "TOKEN=any", f"-i{wheel.name}={wheel}"]
    run = user.sh(UPLOADS["twine"][2], *flags, code=1)
    assert (site.connections, run["network"]["missing"]) == (0, ["--allow-host upload.pypi.org"])


def test_an_audit_that_is_asked_for_fails_and_does_not_pass_unchecked(
    user: Box, network: IsolatedNetwork, tmp_path: Path
) -> None:
    need_tools("npm")
    registries.serve(network, registries.npm(tmp_path))
    run = user.sh(f"{CLIENTS_BY_TOOL['npm'].install}; npm audit", "--read-host=npm", code=1)
    assert "hello from" in run["stdout"] and "is read-only" in run["stdout"] + run["stderr"]
