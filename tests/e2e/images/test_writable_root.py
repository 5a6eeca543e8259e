"""Tests `--writable-root`: what the code may change, what is sealed, and what later runs see."""

import functools

import pytest

from harness import in_private_mounts, need_root
from images import Image, busybox, file, folder, load, stored_files, tar_of

IMAGE = "--image=tool:1"
WRITE = [IMAGE, "--writable-root"]
PASSWD = "root:x:0:0:root:/root:/bin/sh\ndaemon:x:1:1::/:/bin/false\n"

# Prints the type, mode and content of everything beneath /app.
DESCRIBE = """
for path in $(find /app | sort); do
    stat -c '%N %F %a' $path
    test ! -f $path || cat $path
done
"""


@functools.cache
def base_layer():
    return tar_of(*busybox())


def load_tool(box, *members):
    names = "keep gone edit to-folder to-link old/a old/deep/b emptied/c to-file/d"
    project = [file(f"app/{name}", f"{name}\n") for name in names.split()]
    system = [file("etc/passwd", PASSWD), file("etc/group", "root:x:0:\n"), folder("root")]
    load(box, Image(base_layer(), [*project, *system, *members], pack=bytes))


def changes(box, run):
    """Returns the paths of a run's root tree, without the folders that only lead to others."""
    paths = stored_files(box, run["root"])
    return sorted(path for path in paths if not any(p.startswith(f"{path}/") for p in paths))


def image_on_disk(box):
    [root] = box.store.glob("cache/images/*/root")
    return {path: path.lstat().st_ctime_ns for path in [root, *root.rglob("*")]}


def test_every_kind_of_change_is_sealed_and_restored(box):
    load_tool(box)
    assert box.sh("true", IMAGE)["root"] is None
    untouched = image_on_disk(box)
    script = """
        cd /app; rm gone; echo more >>edit; rm -r old
        rm -r emptied; mkdir emptied; echo new >emptied/new
        rm to-folder; mkdir to-folder; rm -r to-file; echo file >to-file; ln -sf keep to-link
        mkdir made.new; echo made >made.new/f; mv made.new made; ln made/f twin
        chmod 710 made; chmod 500 to-file; mkdir locked; chmod 555 locked
    """
    run = box.sh(script + DESCRIBE, *WRITE)
    assert (run["skipped"], run["changes"]) == ([], [])
    assert " ".join(path.removeprefix("app/") for path in changes(box, run)) == (
        ".wh.gone .wh.old edit emptied/.wh..wh..opq emptied/new locked made/f "
        "to-file to-folder to-link twin"
    )
    for flags in [], ["--writable-root"], ["--writable-root"]:
        later = box.sh(DESCRIBE, *flags)
        assert (later["stdout"], later["root"]) == (run["stdout"], run["root"])
    assert image_on_disk(box) == untouched
    assert box.sh("cat /app/gone /app/edit", IMAGE, channel="other")["stdout"] == "gone\nedit\n"

    box.drop_cache()
    assert box.sh(DESCRIBE)["stdout"] == run["stdout"]
    assert "Read-only" in box.sh("echo x >>/app/edit", code=1)["stderr"]
    script = "cd /app; mkdir old; echo back >gone; rm -r emptied made twin locked; ls -A old"
    again = box.sh(script, "--writable-root")
    assert again["stdout"] == ""
    assert set(changes(box, again)) - set(changes(box, run)) == {
        "app/.wh.emptied",
        "app/gone",
        "app/old/.wh..wh..opq",
    }
    box.call("verify", "c")


def test_the_code_is_root_and_may_write_anywhere(box):
    locked = [folder("usr/lib", mode=0o555), file("etc/shadow", "old\n", mode=0)]
    load_tool(box, *locked, folder("boot", mode=0o555))
    script = """
        id -u; id -un; grep ^CapEff /proc/self/status
        touch /top /usr/lib/new /root/new; echo new >>/etc/shadow
        chown 33:33 /top; chmod u+s /top; su daemon -s /bin/sh -c 'echo switched'; chroot / true
        echo changed >/bin/ls; /bin/true
    """
    run = box.sh(script, *WRITE)
    assert run["stdout"].split() == ["0", "root", "CapEff:", "0" * 16, "switched"]
    assert changes(box, run) == ["bin/ls", "etc/shadow", "root/new", "top", "usr/lib/new"]
    assert run["skipped"] == [{"path": "/top", "reason": "special_mode_bits"}]
    later = box.sh("id -u; cat /etc/shadow; touch f; ! chown 33 f")
    assert later["stdout"] == "1000\nold\nnew\n"


def test_no_scratch_holds_in_a_writable_root(box):
    load_tool(box)
    script = "for f in /a /tmp/a /var/tmp/a /dev/shm/a; do ! touch $f || echo $f; done"
    assert box.sh(script, *WRITE, "--no-scratch")["stdout"] == "/a\n"


def test_chroot_succeeds_only_where_it_changes_nothing(box):
    load_tool(box)
    script = """
        try() { cd $1; chroot $2 true 2>/dev/null && echo yes || echo no; }
        try /outbox /; try / .; try /usr .; try / /usr; try / usr
    """
    assert box.sh(script, *WRITE)["stdout"].split() == ["yes", "yes", "no", "no", "no"]
    assert box.sh(script)["stdout"].split() == ["no"] * 5


def test_generated_files_are_not_sealed_and_new_users_are(box):
    load_tool(box, folder("etc/apt/apt.conf.d"))
    assert changes(box, box.sh("grep -qr Sandbox /etc/apt", *WRITE)) == []
    script = "echo 1.2.3.4 x >>/etc/hosts; echo app:x:1000:1000::/app:/bin/sh >>/etc/passwd"
    run = box.sh(script, *WRITE)
    assert changes(box, run) == ["etc/passwd"]
    assert run["skipped"] == [{"path": "/etc/hosts", "reason": "reserved"}]
    sealed = box.out("cat", stored_files(box, run["root"])["etc/passwd"][2]).decode()
    assert sealed == PASSWD + "app:x:1000:1000::/app:/bin/sh\n"
    for flags in [], ["--no-home"]:
        later = box.sh("id -un; id -u app; id -u daemon; ! grep 1.2.3.4 /etc/hosts", *flags)
        assert later["stdout"] == "sandbox\n1000\n1\n"


def test_a_file_named_like_a_whiteout_deletes_nothing(solo):
    load_tool(solo)
    run = solo.sh("cd /app; touch .wh.keep old/.wh..wh..opq; rm edit; mkfifo edit", *WRITE)
    assert {item["path"]: item["reason"] for item in run["skipped"]} == {
        "/app/.wh.keep": "reserved",
        "/app/edit": "fifo",
        "/app/old/.wh..wh..opq": "reserved",
    }
    later = solo.sh("cat /app/keep /app/old/a; test ! -e /app/edit; test ! -e /app/.wh.keep")
    assert later["stdout"] == "keep\nold/a\n"


def test_a_secret_is_withheld_without_failing_the_run(solo):
    load_tool(solo)
    solo.env["TOKEN"] = "canary/s3cr3t+value"
    solo.sh("rm /app/gone", *WRITE)
    script = "cd /app; for f in gone edit new .wh.gone; do echo $TOKEN >>$f; done; touch fine"
    run = solo.sh(script, *WRITE, "--secret=TOKEN")
    assert [item["path"] for item in run["skipped"] if item["reason"] == "secret"] == [
        f"/app/{name}" for name in ("edit", "gone", "new")
    ]
    assert changes(solo, run) == ["app/.wh.gone", "app/fine"]
    assert not solo.stores(solo.env["TOKEN"])


@pytest.mark.parametrize(
    "script",
    [
        "head -c 12000000 /dev/zero >/big",
        "touch /app/large",
        "exec 3>/big; rm /big; head -c 12000000 /dev/zero >&3; sleep 20",
    ],
    ids=["new", "copied", "deleted"],
)
def test_root_is_held_to_the_quota(box, script):
    load_tool(box, file("app/large", b"x" * 12_000_000))
    before = box.sh("touch /before", *WRITE)
    run = box.sh(f"echo result >r; {script}", *WRITE, "--outbox-size=8M", code=137)
    assert (run["status"], run["root"]) == ("outbox_limit", before["root"])
    assert box.sh("cat r; ls /before; test ! -e /big")["stdout"] == "result\n/before\n"


def test_a_late_seal_has_the_changes(solo, small_disk):
    load_tool(solo)
    script = "rm -r /app/old /app/emptied; mkdir /app/emptied; head -c 55000000 /dev/urandom >/big"
    failed = solo.sh(script, *WRITE, code=125)
    small_disk("300M")
    sealed = solo.json("seal", failed["id"])
    assert changes(solo, sealed) == ["app/.wh.old", "app/emptied/.wh..wh..opq", "big"]


def test_mounts_work_with_changes_and_leave_nothing_in_them(box):
    load_tool(box)
    box.host("mkdir data; echo inside >data/f")
    mounts = ["--mount=data", "--mount=/usr/share/misc"]
    script = f"cat {box.home}/data/f; test -d /usr/share/misc; ! touch {box.home}/data/g"
    run = box.sh(f"touch /new; {script}", *WRITE, *mounts)
    assert (run["stdout"], changes(box, run)) == ("inside\n", ["new"])
    assert box.sh(f"ls /new; {script}", *mounts)["stdout"] == "/new\ninside\n"


def test_a_planted_link_redirects_no_mount_and_no_generated_file(box):
    load_tool(box)
    box.host("mkdir canary; chmod 777 canary; chmod 755 .")
    targets = f"/oldroot{box.home}/canary"  # where bwrap has the host's files during its setup
    script = f"""
        rm -r /home; ln -s {targets} /home; ln -s {targets} /usr/share
        ln -sf {targets}/egress /.outseal-egress; ln -sf {targets}/hosts /etc/hosts
    """
    run = box.sh(script, *WRITE, "--no-home")
    assert changes(box, run) == ["usr/share"]
    for flags in [], ["--writable-root"]:
        box.sh("touch ~/f; grep localhost /etc/hosts", "--allow-host=files.test", *flags)
        mount = ["run", "-c", "c", "--mount=/usr/share/misc", *flags, "true"]
        box.refused(*mount, code=125, says="symbolic link")
    assert list((box.home / "canary").iterdir()) == []


def test_deleting_everything_leaves_a_state_that_still_starts(solo):
    load_tool(solo)
    solo.sh("rm -rf /etc /home /var /sys /.outseal-* || true", *WRITE, "--no-home", "--no-scratch")
    for flags in [], ["--writable-root"]:
        solo.sh("touch ~/f /tmp/f; grep localhost /etc/hosts; ! grep daemon /etc/passwd", *flags)


def test_a_project_in_the_image_can_be_edited_and_the_summary_names_the_flag(box):
    load_tool(box, file("root/project/test.sh", "grep fixed code"), file("root/project/code"))

    def names_flag(script, *flags):
        result = box.call("run", *flags, "sh", "-ec", script, code=None)
        return "--writable-root" in result.stderr.decode().splitlines()[-1]

    edit = "echo fixed >>code; sh test.sh"
    assert box.sh(edit, *WRITE, "--cwd=/root/project")["stdout"] == "fixed\n"
    assert names_flag(f"cd /root/project; {edit}", IMAGE)
    assert names_flag("sh test.sh", IMAGE, "--cwd=/root/project")
    assert not names_flag("touch /x || true", IMAGE)
    assert not names_flag("false", IMAGE, "--cwd=/tmp")
    assert not names_flag("touch /inbox/x", IMAGE)
    assert not names_flag("touch /usr/x")
    assert not names_flag("cd /proc; touch x", *WRITE)


def test_a_store_that_cannot_hold_an_overlay_is_refused(solo):
    """An overlay cannot be the upper layer of another overlay."""
    need_root()
    solo.host("mkdir disk")
    (solo.home / "tool.tar").write_bytes(Image(base_layer()).saved())
    solo.env["OUTSEAL_STORE"] = str(solo.home / "disk/store")
    solo.setup = in_private_mounts(
        "mount -t tmpfs none disk; mkdir disk/a disk/b disk/c\n"
        "mount -t overlay -o lowerdir=disk/a,upperdir=disk/b,workdir=disk/c none disk\n"
        f"{solo.program} image import tool:1 tool.tar >/dev/null 2>&1"
    )
    solo.refused("run", *WRITE, "echo", "started", code=125, says="a store on ext4, XFS or Btrfs")
