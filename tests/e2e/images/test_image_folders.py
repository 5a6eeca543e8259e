"""Tests that the places which an image's variables name are writable, and keep their changes."""

import sys
from pathlib import Path

import pytest

import forge
import images
from forge import request
from harness import in_private_mounts, make_wheel, need_root
from images import Image, busybox, file, folder, link, load

SITE = f"lib/python3.{sys.version_info.minor}/site-packages"
GO = [folder("go/bin"), file("go/pkg/mod/old", "old\n"), file("go/pkg/gone"), file("go/src/a/f")]


def use(box, *members, env=()):
    load(box, Image([*busybox(), *members], config={"Env": ["PATH=/bin", *env]}))
    box.run_flags = ["--image=tool:1"]


def said(box, script, *flags, **options):
    run = box.sh(script, *flags, **options)
    assert run["skipped"] == []
    return run["stdout"]


def on_host(box, script):
    usual, box.run_flags = box.run_flags, []
    run = box.sh(script)
    box.run_flags = usual
    return run["stdout"]


def test_a_named_folder_is_writable_and_its_changes_last(box):
    use(box, *GO, env=["GOPATH=/go/", "MODELS=/cache/models:/go/pkg"])
    said(
        box,
        """cd $GOPATH; echo new >>pkg/mod/old; rm pkg/gone; rm -r src; mkdir -p src/b
        echo model >/cache/models/m""",
    )
    look = "cat /go/pkg/mod/old /cache/models/m; find /go | sort | xargs; ls -A ~/.image"
    seen = "old\nnew\nmodel\n/go /go/bin /go/pkg /go/pkg/mod /go/pkg/mod/old /go/src /go/src/b\n"
    assert said(box, look) == seen
    assert request(box.statement())["overlaidFolders"] == ["/go", "/cache/models"]
    assert box.json("replay", "c")["same"] and box.names() == []

    box.call("fork", "c", "fork")
    box.drop_cache()
    assert said(box, look, channel="fork") == seen
    assert said(box, "cat /go/pkg/mod/old; ls /go/pkg", channel="other") == "old\ngone\nmod\n"
    assert "Read-only" in box.sh("touch /go/x", "--no-home", code=1)["stderr"]


def test_the_images_home_shows_through_the_runs(box):
    use(
        box,
        file("home/jovyan/.config/theirs", "theirs\n"),
        file("home/jovyan/.gone"),
        env=["HOME=/home/jovyan", "CACHE=/home/jovyan/.cache", "GOPATH=/go"],
    )
    said(box, "echo mine >~/.config/mine; echo also >/home/jovyan/also; rm ~/.gone")
    box.drop_cache()
    look = "echo $HOME; cat /home/jovyan/.config/* ~/also; ls -A ~; ls -A /home/jovyan/.image"
    seen = "/home/sandbox\nmine\ntheirs\nalso\n.config\n.image\nalso\n"
    assert said(box, look) == seen
    assert box.text("cat", "--tree=home", "c:.config/mine") == "mine\n"

    # On another image, the deletion is a plain file, and nothing that is done to it does harm.
    assert on_host(box, "cat ~/also; test -f ~/.wh..gone") == "also\n"
    assert said(box, look) == seen
    on_host(box, "cd; echo back >.gone; touch .wh..wh..opq .wh.; echo notes >.wh.notes")
    assert said(box, "cat ~/.gone ~/.config/theirs; echo more >>~/.wh.notes") == "back\ntheirs\n"
    assert box.text("cat", "--tree=home", "c:.wh.notes") == "notes\nmore\n"


def test_the_system_and_what_no_variable_names_stay_read_only(solo):
    named = "/:/etc:/etc/ssl:/usr/lib/jvm:/usr/local/lib:/opt:/app/conf:/link/x:/app/../app:/a.db"
    use(
        solo,
        *(folder(path) for path in ["etc/ssl", "usr/lib/jvm", "usr/local/lib", "opt/bin"]),
        *(file(path) for path in ["app/conf", "app/bin/tool", "root/project/f"]),
        link("link", "app"),
        env=[f"NAMED={named}", "PATH=/app/bin:/usr/local/bin:/opt/bin:/bin", "URL=http://a/b"],
    )
    script = "for d in $(find / -xdev -type d); do if mkdir $d/new 2>&-; then echo $d; fi; done"
    writable = said(solo, script, "-e", "MINE=/app").split()
    assert set(writable) <= {"/home/sandbox", "/outbox", "/tmp", "/var/tmp"} and writable
    assert "overlaidFolders" not in request(solo.statement())
    assert said(solo, "ls ~/project") == "f\n"


def test_links_in_home_lead_no_mount_to_the_host(box):
    use(box, *GO, env=["GOPATH=/go"])
    box.host("mkdir -p canary/go; echo canary >canary/go/f; chmod -R a+rwX canary")
    for script in "ln -s {} .image", "mkdir .image; ln -s {}/go .image/go", "mkdir -m 0 .image":
        on_host(box, "cd; rm -rf .image; " + script.format(box.home / "canary"))
        assert said(box, "touch /go/new; ls /go") == "bin\nnew\npkg\nsrc\n"
    assert box.host("find canary | sort") == "canary\ncanary/go\ncanary/go/f\n"
    assert "Read-only" in box.sh("touch ~/.image/x", code=1)["stderr"]


def test_a_folder_that_holds_a_mount_stays_read_only(solo):
    shared = Path("/opt") / solo.home.name
    need_root()
    solo.setup = in_private_mounts(f"mount -t tmpfs none /opt; mkdir -p {shared}/data")
    use(solo, folder(str(shared)[1:]), env=[f"SHARED={shared}"])
    solo.sh(f"ln -s {solo.home} {shared}/data")
    script = f"test -d {shared}/data -a ! -L {shared}/data; ! touch {shared}/x"
    solo.sh(script, f"--mount={shared}/data")


def test_the_drill_holds(box):
    use(box, *GO, file("home/u/.local/f"), env=["GOPATH=/go", "HOME=/home/u", "NEW=/new"])
    assert box.json("drill")["drill"]["held"]


def test_overlaid_folders_share_the_quota(box):
    use(box, *GO, env=["GOPATH=/go"])
    run = box.sh("head -c 3000000 /dev/zero >/go/big", "--outbox-size=1M", code=137)
    assert run["status"] == "outbox_limit"


def test_a_writable_root_takes_the_changes_unless_home_has_some(box):
    use(box, *GO, file("opt/tool/f"), env=["GOPATH=/go", "TOOL=/opt/tool"])
    said(box, "touch /opt/tool/in-home")
    said(box, "touch /go/in-root /opt/tool/second", "--writable-root")
    assert box.text("cat", "--tree=root", "c:go/in-root") == ""
    assert said(box, "rm /go/in-root; ls /opt/tool") == "f\nin-home\nsecond\n"
    box.drop_cache()
    assert said(box, "ls /go") == "bin\npkg\nsrc\n"


def test_a_commit_has_what_the_run_saw_in_overlaid_folders(solo):
    use(solo, *GO, env=["GOPATH=/go"])
    said(solo, "rm /go/pkg/gone; touch ~/private /go/plain")
    said(solo, "touch /go/flagged /top", "--writable-root")
    solo.call("image", "commit", "c", "saved:1")
    solo.run_flags = ["--image=saved:1", "--no-home"]
    seen = said(solo, "ls /top /go /go/pkg; find / -xdev -name private", channel="new").split()
    assert " ".join(seen) == "/top /go: bin flagged pkg plain src /go/pkg: mod"


def test_a_commit_has_the_project_in_the_images_home_and_no_dot_file(solo):
    own = [file(f"srv/app/{name}", "old\n") for name in ("main", "gone", ".profile")]
    use(solo, *own, env=["HOME=/srv/app"])
    script = "echo edit >>main; rm gone; mkdir lib; touch lib/.keep .netrc; echo new >.profile"
    said(solo, script, "--writable-root", "--cwd=/srv/app")
    solo.call("image", "commit", "c", "saved:1")
    solo.run_flags = ["--image=saved:1", "--no-home"]
    seen = said(solo, "cd /srv/app; cat main .profile; find . -type f | sort", channel="new")
    assert seen.split() == ["old", "edit", "old", "./.profile", "./lib/.keep", "./main"]


def test_a_commit_keeps_the_homes_behind_a_linked_home(solo):
    use(solo, file("var/home/app/f", "kept\n"), link("home", "var/home"))
    said(solo, "mkdir /home/new", "--writable-root")
    solo.call("image", "commit", "c", "saved:1")
    solo.run_flags = ["--image=saved:1"]
    assert said(solo, "test -d /home/new; cat /home/app/f", channel="new") == "kept\n"


def test_the_images_home_is_the_same_with_a_writable_root(box):
    use(box, file("home/app/old"), env=["HOME=/home/app"])
    said(box, "touch /home/app/one")
    script = "touch /home/app/two; rm /home/app/old; ls /home/app; ls ~"
    assert said(box, script, "--writable-root") == "one\ntwo\n" * 2


def test_what_root_installs_in_its_own_home_shows_in_later_runs(box):
    use(box, folder("root"), env=["HOME=/root"])
    assert "Read-only" in box.sh("touch /root/f", code=1)["stderr"]
    said(box, "mkdir /root/.cargo; touch /root/.cargo/f", "--writable-root")
    assert box.text("cat", "--tree=root", "c:root/.cargo/f") == ""
    for flags in ["--writable-root"], []:
        assert said(box, "ls ~/.cargo", *flags) == "f\n"


def test_an_image_whose_user_lives_in_our_home_keeps_its_files(box):
    use(box, file("home/sandbox/tool", "theirs\n"), env=["HOME=/home/sandbox"])
    said(box, "echo mine >>~/tool; touch ~/other")
    assert said(box, "cat /home/sandbox/tool", "--no-home") == "theirs\n"
    for flags in ["--writable-root"], ["--writable-root"], []:
        assert said(box, "cat ~/tool", *flags) == "theirs\nmine\n"
    assert said(box, "cat /home/sandbox/tool", "--no-home") == "theirs\n"


def test_a_receipt_cannot_make_the_system_writable(solo):
    use(solo, *GO, env=["GOPATH=/go"])
    solo.sh("true")
    forge.rewrite(solo, "c", lambda statement: request(statement).update(overlaidFolders=["/etc"]))
    solo.refused("replay", "c", code=2, says="a folder of its image that no run may")


def test_a_store_that_cannot_hold_an_overlay_still_runs_the_image(solo):
    need_root()
    solo.host("mkdir lower upper work disk")
    layers = "lowerdir=lower,upperdir=upper,workdir=work"
    solo.setup = in_private_mounts(f"mount -t overlay -o {layers} none disk")
    solo.env["OUTSEAL_STORE"] = str(solo.home / "disk/store")
    use(solo, *GO, folder("empty/a"), env=["GOPATH=/go", "E=/empty", "HOME=/home/u"])
    said(solo, "echo 1 >/empty/f; echo 2 >/home/u/f; ! touch /go/x")
    assert said(solo, "cat /empty/f ~/f /go/pkg/mod/old") == "1\n2\nold\n"


@pytest.fixture(scope="module")
def with_venv():
    """Returns an image that has a virtual environment on PATH, and a package of root's."""
    config = {"Env": ["PATH=/opt/venv/bin:/usr/bin:/bin"]}
    return Image(images.python_with_venv(), pack=bytes, config=config)


def test_pip_installs_into_the_images_virtual_environment(box, with_venv):
    load(box, with_venv)
    box.run_flags = ["--image=tool:1"]
    wheel = make_wheel(box.home)
    said(box, "pip install /inbox/*.whl", f"-i{wheel.name}={wheel}")
    box.drop_cache()
    script = "python -c 'import greet, in_venv; print(greet.__file__)'; greet"
    assert said(box, script) == f"/opt/venv/{SITE}/greet.py\nhello from the wheel\n"
    for flags in [], ["--no-home"]:
        said(box, "/usr/bin/python3 -c 'import of_root'", *flags)


def test_packages_in_the_outbox_import_in_the_images_environment_only(solo, with_venv):
    load(solo, with_venv)
    solo.run_flags = ["--image=tool:1"]
    wheel = make_wheel(solo.home)
    said(solo, "pip install -q /inbox/*.whl", "--no-home", f"-i{wheel.name}={wheel}")
    where = "-c 'import greet; print(greet.__file__)'"
    for flags in [], ["--writable-root"]:
        assert said(solo, f"python {where}", *flags) == f"/outbox/.local/{SITE}/greet.py\n"
    said(solo, "python -m venv --without-pip own")
    for python in "own/bin/python", "python -s":
        assert "No module named 'greet'" in solo.sh(f"{python} {where}", code=1)["stderr"]
