"""Tests pip's installs from a checkout, from the wheel that it builds, and from a git URL."""

import os
import shutil
import sys
import zipfile

import pytest

from harness import REPO, example, long_only, need, need_tools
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


def pip_install(venv, what, **variables):
    """Installs with this Python's pip, because giving each venv its own takes seconds."""
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    succeed(*pip, "install", "--no-cache-dir", what, env=os.environ | variables, cwd=venv)
    return venv


@pytest.fixture(scope="module")
def source(base):
    """Returns a repository that has the files as they are now, committed or not."""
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
    return source


@pytest.fixture(scope="module")
def url(source):
    return f"git+file://{source}"


@pytest.fixture(scope="module")
def from_checkout(base, source):
    """Runs the manual's command. pip leaves its temporary files, among which is the wheel."""
    venv = base / "from-checkout"
    succeed(sys.executable, "-m", "venv", venv)
    (base / "pip").mkdir()
    env = os.environ | {"PIP_NO_CLEAN": "1", "TMPDIR": str(base / "pip")}
    command = example("docs/how-to/install.md", "pip install")
    succeed("sh", "-ec", f". {venv}/bin/activate\n{command}", cwd=source, env=env)
    return venv


@pytest.fixture(scope="module")
def wheel(base, from_checkout):
    (wheel,) = (base / "pip").rglob("outseal-*.whl")
    return wheel


@pytest.fixture(scope="module")
def from_wheel(base, wheel):
    return pip_install(base / "from-wheel", wheel)


@pytest.fixture(scope="module")
def from_git(base, url):
    """This second build is unoptimised, which halves its time."""
    return pip_install(base / "from-git", url, SKBUILD_CMAKE_DEFINE="CMAKE_C_FLAGS_RELEASE=-O0")


@pytest.mark.parametrize("way", ["from_checkout", "from_wheel", long_only("from_git")])
def test_it_runs_the_main_job_from_python_and_from_a_shell(user, way, request):
    venv = request.getfixturevalue(way)
    user.env["PATH"] = "/usr/bin:/bin"
    (user.home / "job.py").write_text(PYTHON_JOB)
    assert user.host(f"{venv}/bin/python job.py") == "hihi\n"
    user.env["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    assert user.host(MAIN_JOB) == MAIN_JOB_SAYS


def test_the_wheel_is_for_any_python_and_has_just_the_stripped_program_and_the_client(wheel):
    assert wheel.name.endswith(f"-py3-none-linux_{os.uname().machine}.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        (program,) = [n for n in names if not n.startswith("outseal/") and ".dist-info/" not in n]
        assert program.endswith(".data/scripts/outseal") and "outseal/py.typed" in names
        assert b".debug_info" not in archive.read(program)


def test_the_client_alone_needs_no_compiler(base, url):
    alone = {"OUTSEAL_CLIENT_ONLY": "1", "CC": "false"}
    venv = pip_install(base / "client", url, **alone)
    succeed(venv / "bin/python", "-c", "from outseal import Outseal", cwd=venv)
    assert not (venv / "bin/outseal").exists()
