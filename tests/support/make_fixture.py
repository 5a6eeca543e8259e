"""Writes a store and a bundle of a build's formats into tests/fixtures, if it has none yet.

Run it as root, with the program: python3 tests/support/make_fixture.py build/outseal
"""

import contextlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import images
from harness import REPO, Box, in_private_mounts, sha256

THEIRS = ["--store", "theirs"]


def live(box):
    """Leaves an entry of every kind, and a row in every table."""
    box.sh("echo draft >draft", *THEIRS)
    box.sh("rm draft; echo theirs >kept; touch /home/sandbox/left-out", *THEIRS)
    box.call("export", "c", "theirs.tar", *THEIRS)
    (box.home / "theirs.pem").write_bytes(box.out("key", "show", *THEIRS))
    box.call("key", "trust", "theirs.pem")
    box.call("fork", box.json("import", "theirs.tar")["id"], "forked")

    box.host("echo from-host >given")
    box.call("put", "c", "given")
    box.sh("echo early; echo early >early; yes line | head -n 99999 >large; mkfifo pipe")
    box.sh("rm early; mkdir -p a/empty; ln -s ../large a/link; touch \"$(printf 'odd\\n\\377')\"")
    (box.home / "checkpoint").write_bytes(box.out("checkpoint"))
    box.call("key", "rotate")
    box.call("prune", "c")
    box.sh("yes long log | head -c 70000", "-i", "folder=@c:a")
    flags = ["-i", "k=@forked:kept", "--stdin", "-e", "LONG=" + "x" * 70000]
    box.sh(
        "cat /inbox/k - >joined; chmod 755 joined; echo out; echo err >&2", *flags, feed=b"fed\n"
    )
    box.sh("touch lost; false", "--atomic", code=1)
    box.call("reset", "forked", "c")
    box.sh("echo kept >/home/sandbox/setting", "--allow-host", "example.invalid")
    images.load(box, images.tar_of(images.file("etc/name", "a fixture")), "fixture:1")


def answers(box):
    """What every later build must say, though it may say more."""
    log = box.json("log")
    questions = [["log"], ["channels"], ["key", "ls"], ["ls", "c"], ["ls", "c:a"]]
    questions += [["ls", "--tree=home", "c"]]
    questions += [["show", entry["id"]] for entry in log]
    streams = [["tar", "c"], ["tar", "c~1"], ["cat", "c:large"], ["cat", "c:joined"]]
    streams += [["receipt", entry["id"]] for entry in log]
    return {
        "json": [[words, box.json(*words)] for words in questions],
        "digests": [[words, sha256(box.out(*words))] for words in streams],
    }


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(("/cache", "/locks", "/holds")) else member


def save(box, name, *members):
    with contextlib.suppress(FileExistsError):
        with tarfile.open(REPO / "tests/fixtures" / f"{name}.tar.xz", "x:xz") as tar:
            for member in members:
                tar.add(box.home / member, member, filter=anonymous)
        print("wrote", name)


def main():
    home = Path(tempfile.mkdtemp(dir="/var/tmp"))
    with contextlib.closing(Box(Path(sys.argv[1]).resolve(), home, 0, [])) as box:
        # With no cgroup, the run that dies has nothing of this host to name.
        box.setup = in_private_mounts("mount -t tmpfs none /sys/fs/cgroup")
        live(box)
        (home / "token").write_bytes(box.out("token", "create", "agent"))
        (home / "answers.json").write_text(json.dumps(answers(box)))
        (home / "key.pem").write_bytes(box.out("key", "show", "--all"))
        box.call("export", "c", "bundle.tar", "--with=logs,env,home", "--checkpoint", "checkpoint")
        (home / "receipt.json").write_bytes(box.out("receipt", "c~1"))
        dying = box.start_sh("echo; sleep 60")
        dying.kill()
        dying.wait()

        [(version,)] = box.sql("PRAGMA user_version")
        save(box, f"store-{version}", "store", "answers.json", "checkpoint", "token")
        with tarfile.open(home / "bundle.tar") as bundle:
            name = bundle.extractfile("format").read().decode().strip().removeprefix("outseal-")
        save(box, name, "bundle.tar", "key.pem", "theirs.pem", "checkpoint", "receipt.json")


if __name__ == "__main__":
    main()
