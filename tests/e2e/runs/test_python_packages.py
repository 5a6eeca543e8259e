"""Tests where pip puts packages, and that Python finds them there."""

import pytest

from harness import make_wheel

GREETING = "hello from the wheel\n"
INSTALL_AND_IMPORT = """
import glob, subprocess, sys
try:
    import greet
except ImportError:
    subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", *glob.glob("/inbox/*")])
    import greet
    greet.main()
"""


@pytest.fixture
def wheel(box):
    """Returns the flags that put a wheel in the inbox."""
    path = make_wheel(box.home)
    return ["-i", f"{path.name}={path}"]


def test_a_package_imports_in_the_process_that_installed_it_and_lasts(box, wheel):
    run = box.py(INSTALL_AND_IMPORT, *wheel, "-e", "PYTHONPATH=/outbox/src")
    assert (run["stdout"], run["stderr"], run["changes"]) == (GREETING, "", [])
    box.drop_cache()
    said = box.sh("git config --global user.name A; echo $HOME; command -v greet; greet")["stdout"]
    assert said == f"/home/sandbox\n/home/sandbox/.local/bin/greet\n{GREETING}"
    assert box.sh("git config user.name")["stdout"] == "A\n"
    assert box.names() == []


@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_packages_stay_in_the_outbox_once_they_are_there(box, wheel):
    user_base = ["python3", "-m", "site", "--user-base"]
    box.sh(
        "mkdir -p .local/lib/python3.0/site-packages; cd ~; mkdir -p $(python3 -m site --user-site)"
        "; touch $(python3 -m site --user-site)/in_home.py"
    )
    assert box.run(user_base)["stdout"] == "/home/sandbox/.local\n"
    assert box.py(INSTALL_AND_IMPORT, "--no-home", *wheel)["stdout"] == GREETING
    assert box.sh("echo $HOME; greet", "--no-home")["stdout"] == f"/tmp\n{GREETING}"
    assert box.run(user_base)["stdout"] == "/outbox/.local\n"
    assert box.sh("python3 -c 'import in_home'; greet")["stdout"] == GREETING
    assert "variables" not in box.text("show", "c")


def test_python_starts_as_it_would_otherwise(solo):
    solo.sh(
        "d=$(python3 -m site --user-site); mkdir -p $d; python3 -m venv --without-pip v; "
        "mkdir own; echo 'print(\"theirs\")' >own/sitecustomize.py"
    )
    path = "import sys; print([p for p in sys.path if 'outseal' in p or '.local' in p])"
    for program in ["v/bin/python"], ["python3", "-s"]:
        run = solo.run([*program, "-c", path])
        assert (run["stdout"], run["stderr"]) == ("[]\n", "")
    assert solo.sh("PYTHONPATH=$PYTHONPATH:own python3 -c pass")["stdout"] == "theirs\n"
