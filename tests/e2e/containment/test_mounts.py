"""Tests that `--mount` lets code read the host's files, and do nothing else with them."""

import os
import socket

import pytest

from harness import in_private_mounts, need_root


def test_it_is_read_only_at_the_same_path_and_marked_unhashed(box):
    box.host("mkdir -p 'a, b:c/d'; echo one >'a, b:c/d/f'; echo two >file; echo no >beside")
    box.host("chmod -R a+w a* file; ln -s ../beside 'a, b:c/link'")
    folder, file = box.home / "a, b:c", box.home / "file"
    script = f"cd {box.home}; cat a*/d/f file; ls; cat a*/link || true\n"
    script += 'for f in a*/d/f file a*/d/new; do echo x >"$f" || echo refused; done'
    run = box.sh(script, "--mount", "a, b:c/", "--mount", file, "--mount", folder, "--no-scratch")
    assert run["stdout"] == "one\ntwo\na, b:c\nfile\n" + "refused\n" * 3
    assert run["grants"] == [
        {"kind": "mount", "path": str(path), "source": str(path), "hashed": False}
        for path in (folder, file)
    ]
    assert run["changes"] == [] and run["inputs"] == []
    assert "no-network" in box.json("verify", "c")["holds"]
    assert box.sh(f"ls {box.home} || true")["stdout"] == "" and box.workspaces() == []


def test_a_link_is_shown_where_it_was_named_and_programs_run(box):
    box.host(
        "mkdir real; ln -s real link; printf '#!/bin/sh\\necho ran' >real/tool; chmod +x real/*"
    )
    run = box.run([f"{box.home}/link/tool"], "--mount", "link")
    assert (run["stdout"], run["grants"][0]["source"]) == ("ran\n", f"{box.home}/real")


def test_a_link_that_leads_out_of_it_is_explained(solo):
    solo.host("mkdir venv; ln -s /opt/absent/python venv/python")
    run = solo.run([f"{solo.home}/venv/python"], "--mount", "venv", "--mount", "/bin", code=127)
    assert "is a link to /opt/absent/python, which leads nowhere" in run["stderr"]


def test_a_mount_under_tmp_leaves_scratch_as_it_was(box):
    folder = box.host("d=$(mktemp -d -p /tmp); chmod 755 $d; echo x >$d/f; echo $d").strip()
    try:
        assert (
            box.sh(f"cp {folder}/f /tmp/copy; cat /tmp/copy", "--mount", folder)["stdout"] == "x\n"
        )
    finally:
        box.host(f"rm -r {folder}")


REACH = """
import os, socket
os.chdir("{folder}")
for action in (
    lambda: socket.socket(socket.AF_UNIX).connect("stream"),
    lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", "datagrams"),
    lambda: os.open("fifo", os.O_WRONLY | os.O_NONBLOCK),
    lambda: os.read(os.open("fifo", os.O_RDWR | os.O_NONBLOCK), 1),
):
    try:
        action()
        print("reached")
    except OSError:
        print("blocked")
"""


def test_no_socket_or_fifo_beneath_it_leads_out(box):
    folder = box.home / "shared"
    box.host("mkdir shared")
    with (
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        stream.bind(f"{folder}/stream")
        stream.listen()
        datagrams.bind(f"{folder}/datagrams")
        os.mkfifo(folder / "fifo")
        for path in folder.iterdir():
            path.chmod(0o666)
        with open(os.open(folder / "fifo", os.O_RDWR), "wb", buffering=0) as fifo:
            fifo.write(b"for the host")
            source = REACH.format(folder=folder)
            assert box.py(source, "--mount", folder)["stdout"].split() == ["blocked"] * 4
            (box.home / "reach.py").write_text(source)
            assert box.host("python3 reach.py").split() == ["reached"] * 4
        for name in "stream", "fifo":
            box.refused("run", "--mount", folder / name, "true", code=125, says="a way out")


@pytest.mark.parametrize(
    "path, says",
    [
        ("/", "the whole host"),
        ("/usr/..", "the whole host"),
        ("store", "part of the store"),
        ("store/signing.key", "part of the store"),
        ("store/cache", "part of the store"),
        (".", "holds the store"),
        ("..", "holds the store"),
        ("to-store", "part of the store"),
        ("/proc/1", "its own /proc"),
        ("/dev", "its own /dev"),
        ("/dev/null", "a way out"),
        ("/sys/kernel", "its own /sys"),
        ("/tmp", "its own /tmp"),
        ("/etc", "its own /etc"),
        ("to-etc", "its own /etc"),
    ],
)
def test_what_cannot_be_mounted_is_refused(solo, path, says):
    solo.sh("true")
    solo.host("ln -s store to-store; ln -s /etc to-etc")
    solo.refused("run", "--mount", path, "true", code=125, says=says)
    assert len(solo.json("log")) == 1


@pytest.mark.parametrize(
    "setup, says",
    [
        ("mount --bind . alias", "holds the store"),
        ("mount --bind store/cache alias", "part of the store"),
        ("mv store/signing.key alias; ln -s ../alias/signing.key store", "holds the store"),
        ("mount --bind alias store/cache", "part of the store"),
        ("mount --bind alias store/cache/channels", "part of the store"),
        (
            "mkdir -p alias/real; cp -a store/. alias/real; mount --bind alias/real store",
            "holds the",
        ),
        ("mkdir 'alias/a b'; mount -t tmpfs none 'alias/a b'", "mounted at"),
    ],
)
def test_other_mounts_do_not_hide_what_it_holds(solo, setup, says):
    need_root()
    solo.sh("true")
    solo.host("mkdir alias")
    solo.setup = in_private_mounts(setup)
    solo.refused("run", "--mount", "alias", "true", code=125, says=says)


def test_one_mount_within_another_is_refused(solo):
    solo.host("mkdir -p a/b")
    solo.refused("run", "--mount", "a", "--mount", "a/b", "true", code=125, says="keep the outer")


def test_root_shows_only_what_anyone_may_read(solo):
    need_root()
    solo.host("mkdir -m 700 closed; mkdir open; echo no >open/f; chmod 640 open/f")
    solo.refused("run", "--mount", "closed", "true", code=125, says="chmod o+rX")
    run = solo.sh(f"cat {solo.home}/open/f", "--mount", "open", code=1)
    assert "Permission denied" in run["stderr"]


def test_where_there_is_no_overlay_it_is_refused(box):
    """Overlays stack only two deep, so none can be made on top of two."""
    need_root()
    box.host("mkdir a b one two")
    box.setup = in_private_mounts(
        "mount -t overlay -o lowerdir=a:b none one; mount -t overlay -o lowerdir=one:b none two"
    )
    box.refused("run", "--mount", "two", "true", code=125, says="copy the files in with -i")
    assert box.json("log") == []


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("d", "holds a store"),
        ("d/a/b/c/other", "part of a store"),
        ("d/a/b/c/other/signing.key", "part of a store"),
        ("link", "part of a store"),
        ("backup", "part of a store"),
    ],
)
def test_another_store_is_refused_at_any_depth(user, path, says):
    user.sh("true", "--store=d/a/b/c/other")
    user.call("backup", "--store=d/a/b/c/other", "backup")
    user.host("ln -s d/a/b/c/other link; mkdir d/app; echo mine >d/app/store.db")
    user.refused("run", "--mount", path, "true", code=125, says=says)
    assert user.sh(f"cat {user.home}/d/app/store.db", "--mount=d/app")["stdout"] == "mine\n"


def test_a_folder_too_deep_to_search_for_stores_is_refused(solo):
    solo.host(f"mkdir -p {'d/' * 300}")
    solo.refused("run", "--mount=d", "true", code=125, says="cannot make sure")


@pytest.mark.parametrize("place", ["/usr/local/share/outseal", "/usr/src/outseal"])
def test_another_store_in_the_host_image_is_refused(user, place):
    need_root()
    user.sh("true", "--store=other")
    top = "/".join(place.split("/")[:3])
    user.setup = in_private_mounts(
        f"mount -t tmpfs none {top}; mkdir -p {place}; mount --bind other {place}"
    )
    user.refused("run", "cat", f"{place}/signing.key", code=125, says=f"the store at {place}")


def test_doctor_searches_all_of_the_host_image_for_stores(solo):
    need_root()
    solo.sh("true", "--store=other")
    solo.setup = in_private_mounts(
        "mount -t tmpfs none /usr/src; mkdir -p /usr/src/a/b/c; cp -r other /usr/src/a/b/c"
    )
    assert b"the store at /usr/src/a/b/c/other" in solo.call("doctor", code=1).stdout
