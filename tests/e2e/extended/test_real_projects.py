"""Tests that published projects are installed with a grant once, and then need no network."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

import real_projects
from harness import in_private_mounts, need, need_tools
from real_projects import HOST, URL


@dataclass
class Project:
    tool: str
    ignored: str  # what the project's own build writes to its repository
    install: str  # The settings are saved in home, as a user would save them.
    build_and_test: str
    passed: str  # what the tests print
    install_program: str  # installs a program for the user, with no network
    use_program: str  # prints "works"


MAVEN_SETTINGS = f"""<settings><mirrors><mirror>
<id>test</id><mirrorOf>*</mirrorOf><url>{URL}</url>
</mirror></mirrors></settings>"""
CARGO_SETTINGS = f"""[source]
crates-io.replace-with = "test"
test.registry = "sparse+{URL}/"
"""

PROJECTS = {
    "python": Project(
        tool="pip",
        ignored="__pycache__/",
        install=f"""
            pip config set global.index-url {URL}; pip config set global.trusted-host {HOST}
            pip install --ignore-installed flit_core freezegun""",
        build_and_test="""
            pip install --no-build-isolation --no-index .
            python -m pytest -q tests/*/test_timed.py""",
        passed="101 passed",
        install_program="pip uninstall -y freezegun",
        use_program="python -c 'import freezegun' || echo works",
    ),
    "node": Project(
        tool="npm",
        ignored="node_modules/",
        install=f"npm config set registry {URL}; npm install --no-audit --no-package-lock",
        build_and_test="npm test",
        passed="# pass  5",
        install_program="npm install --global --offline tape@2",
        use_program="""echo 'console.log("works")' >/tmp/t.js; tape /tmp/t.js""",
    ),
    "java": Project(
        tool="mvn",
        ignored="target/",
        # Maven fetches its test runner only when it runs a test.
        install=f"""
            mkdir ~/.m2; echo '{MAVEN_SETTINGS}' >~/.m2/settings.xml
            mvn -B package -Dtest=UtilTest; rm -r target""",
        build_and_test="mvn -B --offline package",
        passed="Failures: 0, Errors: 0, Skipped: 54",
        install_program="",
        use_program="",
    ),
    "go": Project(
        tool="go",
        ignored="",
        install=f"go env -w GOPROXY={URL}; go mod download",
        build_and_test="go test -vet=off -count=1 ./...",
        passed="ok  \tgithub.com/hashicorp/go-multierror",
        install_program="""
            cd /tmp; mkdir hello; cd hello; go mod init hello
            echo 'package main; func main() { println("works") }' >main.go; go install""",
        use_program="hello 2>&1",
    ),
    "rust": Project(
        tool="cargo",
        ignored="target/\nCargo.lock",
        install=f"mkdir ~/.cargo; echo '{CARGO_SETTINGS}' >~/.cargo/config.toml; cargo fetch",
        build_and_test="cargo test --offline --lib",
        passed="test result: ok.",
        install_program="""
            cargo new /tmp/hello; cd /tmp/hello
            echo 'fn main() { println!("works") }' >src/main.rs; cargo install --debug --path .""",
        use_program="hello",
    ),
}


@pytest.fixture(params=PROJECTS)
def language(request):
    """Gives a language once its project has been fetched, which needs the host's own network."""
    tool = PROJECTS[request.param].tool
    need(shutil.which(tool), tool)
    need_tools("git")
    real_projects.fetched(request.param)
    return request.param


def show_toolchain(box, language):
    """Returns the flags and the shell command that put a language's tools on a run's PATH."""
    asking = {"go": ["go", "env", "GOROOT"], "rust": ["rustc", "--print", "sysroot"]}
    if language not in asking:
        return [], ""
    folder = Path(subprocess.check_output(asking[language], text=True).strip())
    if folder.is_relative_to("/usr"):
        return [], f"PATH=$PATH:{folder}/bin\n"
    # The toolchain may be in a home folder that the box's user cannot enter.
    point = box.home / "toolchain"
    point.mkdir()
    box.setup = [*box.setup, *in_private_mounts(f"mount --bind {folder} {point}")]
    return [f"--mount={point}"], f"PATH=$PATH:{point}/bin\n"


def test_a_project_is_installed_once_and_then_built_offline(language, box, network):
    project, folder = PROJECTS[language], real_projects.fetched(language)
    site = network.site(real_projects.routes(folder), tls=False)
    flags, prelude = show_toolchain(box, language)

    def step(script, *more, channel="c"):
        words = ["run", "-c", channel, "--cwd=repo", "--timeout=5m", *flags, *more]
        done = box.call(*words, "--", "sh", "-ec", prelude + script, code=None)
        assert done.returncode == 0, (done.stdout[-3000:] + done.stderr[-3000:]).decode()
        assert b"skipped" not in done.stderr.splitlines()[-1]
        return done.stdout.decode()

    shutil.copytree(folder / "source", box.home / "repo")
    (box.home / "repo/.gitignore").write_text(project.ignored)
    box.call("put", "c", "repo")
    step("git config --global user.name A; git init -q; git add .; git commit -qm published")

    step(project.install, f"--allow-host={HOST}:80")
    assert site.requests and box.connections()
    asked = len(site.requests)

    assert project.passed in step(project.build_and_test)
    box.call("fork", "c", "fork")
    box.drop_cache()
    assert project.passed in step(project.build_and_test, channel="fork")
    if project.install_program:
        step(project.install_program, channel="fork")
        assert step(project.use_program, channel="fork").splitlines()[0] == "works"

    assert len(site.requests) == asked
    assert step("git status --porcelain; git config user.name", channel="fork") == "A\n"
    assert box.names("fork") == ["repo"]
    assert box.json("verify", "fork")["ok"]
