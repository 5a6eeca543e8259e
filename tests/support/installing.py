"""Holds the job and the helpers that the tests of each installation method share."""

import shutil
import subprocess

from harness import BUILD, example, need_tools

# This script needs an empty folder and `outseal` on its PATH, and prints MAIN_JOB_SAYS.
MAIN_JOB = """
outseal run -q -c job -- sh -c 'echo 20 > n'
outseal run -q -c job -- sh -c 'echo $(($(cat n) + 22)) > sum'
outseal get job out >/dev/null
outseal verify job >/dev/null
cat out/sum
"""
MAIN_JOB_SAYS = "42\n"

# This stands in for sudo in the manual's examples, for a shell that is already root's.
SUDO = """
sudo() {
    if [ "$1" = -u ]; then
        user=$2; shift 2
        set -- setpriv --reuid="$user" --regid="$user" --clear-groups "$@"
    fi
    "$@"
}
"""


def succeed(*argv, **options):
    """Runs a command and returns its stdout, or fails the test with the command's output."""
    options = {"stdin": subprocess.DEVNULL, "timeout": 900} | options
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def deb_commands():
    """Returns the manual's command that makes the .deb, and its command that installs the .deb."""
    make, install = example("docs/how-to/install.md", "cpack").splitlines()
    return make, install


def make_deb(folder):
    """Makes the .deb in `folder`/build, which gets only cpack's settings from the real build."""
    need_tools("cpack", "dpkg-shlibdeps", "file")
    (folder / "build").mkdir(parents=True)
    shutil.copy(BUILD / "CPackConfig.cmake", folder / "build")
    make, _ = deb_commands()
    succeed("sh", "-ec", make, cwd=folder, umask=0o077)
    (deb,) = folder.glob("build/outseal_*.deb")
    deb.chmod(0o644)
    return deb
