"""Holds the job and the helpers that the tests of each installation method share."""

import subprocess

from harness import BUILD, need_tools

# This script needs an empty folder and `outseal` on its PATH, and prints MAIN_JOB_SAYS.
MAIN_JOB = """
outseal run -q -c job -- sh -c 'echo 20 > n'
outseal run -q -c job -- sh -c 'echo $(($(cat n) + 22)) > sum'
outseal get job out >/dev/null
outseal verify job >/dev/null
cat out/sum
"""
MAIN_JOB_SAYS = "42\n"


def succeed(*argv, **options):
    """Runs a command and returns its stdout, or fails the test with the command's output."""
    options = {"stdin": subprocess.DEVNULL, "timeout": 900} | options
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def make_deb(folder):
    need_tools("cpack", "dpkg-shlibdeps", "file")
    succeed("cpack", "-B", folder, cwd=BUILD, umask=0o077)
    (deb,) = folder.glob("outseal_*.deb")
    deb.chmod(0o644)
    return deb
