"""Tests pip's installs from a git URL and from the wheel that the first install builds."""

import os
import shutil
import sys
import zipfile

import pytest

from harness import REPO, need, need_tools
from installing import MAIN_JOB, MAIN_JOB_SAYS, succeed

pytestmark = pytest.mark.unsanitized

PYTHON_JOB = """
import outseal, sys
from outseal import Outseal

assert outseal.__file__.startswith(sys.prefix)
with Outseal() as box:
    work = box.channel("analysis")
    run = work.run_code("open('a.txt', 'w').write('hi')")
    assert work.read("a.txt") == b"hi" and run.exit_code == 0
    run.verify()
    print(work.run_code("print(open('a.txt').read() * 2)").stdout, end="")
"""


def pip_install(venv, what, cache, **variables):
    """Installs with this Python's pip, because giving each venv its own takes seconds."""
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    env = {name: value for name, value in os.environ.items() if name != "PIP_NO_CACHE_DIR"}
    succeed(*pip, "install", "--cache-dir", cache, what, env=env | variables, cwd=venv)
    return venv


@pytest.fixture(scope="module")
def url(base):
    """Returns the URL of a repository that has the files as they are now, committed or not."""
    need_tools("git")
    need((REPO / ".git").exists(), "a git checkout")
    source = base / "source"
    listed = succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPO)
    for name in listed.split("\0"):
        if (REPO / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, source / name)
    script = "git init -q; git add .; git -c user.name=t -c user.email=t@test commit -qm all"
    succeed("sh", "-ec", script, cwd=source, env={"PATH": os.environ["PATH"]})
    # pip keeps the wheel of a URL that names a commit.
    return f"git+file://{source}@{succeed('git', 'rev-parse', 'HEAD', cwd=source).strip()}"


@pytest.fixture(scope="module")
def from_git(base, url):
    return pip_install(base / "from-git", url, base / "cache")


@pytest.fixture(scope="module")
def wheel(base, from_git):
    (wheel,) = (base / "cache").rglob("outseal-*.whl")
    return wheel


@pytest.fixture(scope="module")
def from_wheel(base, wheel):
    return pip_install(base / "from-wheel", wheel, base / "no-cache")


@pytest.mark.parametrize("way", ["from_git", "from_wheel"])
def test_it_runs_the_main_job_from_python_and_from_a_shell(user, way, request):
    venv = request.getfixturevalue(way)
    user.env["PATH"] = "/usr/bin:/bin"
    (user.home / "job.py").write_text(PYTHON_JOB)
    assert user.host(f"{venv}/bin/python job.py") == "hihi\n"
    user.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    assert user.host(MAIN_JOB) == MAIN_JOB_SAYS


@pytest.mark.long
def test_the_readmes_command_in_a_checkout(user, base, url):
    """The build is unoptimised, which halves its time."""
    venv = base / "from-checkout"
    succeed(sys.executable, "-m", "venv", venv)
    env = os.environ | {"PATH": f"{venv}/bin:{os.environ['PATH']}"}
    env["SKBUILD_CMAKE_DEFINE"] = "CMAKE_C_FLAGS_RELEASE=-O0"
    succeed("sh", "-c", "pip install .", cwd=base / "source", env=env)
    (user.home / "job.py").write_text(PYTHON_JOB)
    assert user.host(f"{venv}/bin/python job.py") == "hihi\n"


def test_the_wheel_is_for_any_python_and_has_just_the_stripped_program_and_the_client(wheel):
    assert wheel.name.endswith(f"-py3-none-linux_{os.uname().machine}.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        (program,) = [n for n in names if not n.startswith("outseal/") and ".dist-info/" not in n]
        assert program.endswith(".data/scripts/outseal") and "outseal/py.typed" in names
        assert b".debug_info" not in archive.read(program)


def test_the_client_alone_needs_no_compiler(base, url):
    alone = {"OUTSEAL_CLIENT_ONLY": "1", "CC": "false"}
    venv = pip_install(base / "client", url, base / "client-cache", **alone)
    succeed(venv / "bin/python", "-c", "from outseal import Outseal", cwd=venv)
    assert not (venv / "bin/outseal").exists()
