"""Tests who may have a writable root, which image its state pins, and `image commit`."""

import functools
import json
import shutil
import subprocess

import pytest

import forge
from bundle_checks import judge_bundle, through
from images import Image, busybox, file, folder, link, load, stored_files, tar_of
from outseal import Outseal, OutsealError
from upkeep import assert_sound

WRITABLE = "--writable-root"
BOTH = {"grants": {"writable_root": True}, "tokens": {"*": {"grants": {"writable_root": True}}}}


@functools.cache
def base_layer():
    return tar_of(*busybox())


def tool(which, *members, variables=(), **options):
    config = {"Env": [f"WHICH={which}", *variables]}
    return Image(base_layer(), [file("etc/which", which), *members], config=config, **options)


def change_image(box, *flags, channel="c", image=None):
    """Imports tool:1, and leaves the channel with a root that has /etc/added."""
    load(box, image or tool("one"))
    return box.sh("echo added >/etc/added", "--image=tool:1", WRITABLE, *flags, channel=channel)


SHOW = "echo $WHICH $(cat /etc/which) $(cat /etc/added)"
PINNED = "one one added\n"


def refuses_run(box, *flags, says, channel="c"):
    before = box.sql("SELECT count(*) FROM log")
    box.refused("run", "-c", channel, *flags, "--", "true", code=125, says=says)
    assert box.sql("SELECT count(*) FROM log") == before


def test_a_writable_root_needs_a_pinned_image_and_the_default_engine(box):
    load(box, tool("one"))
    refuses_run(box, WRITABLE, says="needs a pinned image")
    refuses_run(box, WRITABLE, "--image=host", says="needs a pinned image")
    refuses_run(box, WRITABLE, "--engine=docker", "--image=tool:1", says="use the default engine")
    run = change_image(box)
    assert run["grants"] == [{"kind": "writable_root"}]
    assert forge.request(box.statement())["grants"] == run["grants"]
    assert "--writable-root" in box.text("show", "c")
    box.call("verify", "c", "--require=hermetic")
    refuses_run(box, "--engine=docker", "--image=tool:1", says="--engine docker cannot show")


def test_a_token_needs_the_grant_in_both_parts_of_the_policy(solo, server):
    load(solo, tool("one"))
    asked = {"image": "tool:1", "grants": {"writable_root": True}}
    server.sh("true", **asked, status=403, says="tokens.all.grants.writable_root")
    for part in BOTH:
        solo.set_policy({part: BOTH[part]})
        server.sh("true", **asked, status=403, says="grants.writable_root")
    refuses_run(solo, "--image=tool:1", WRITABLE, says="set grants.writable_root to true")
    solo.set_policy({"grants": {"writable_root": ["*"]}})
    refuses_run(solo, says="writable_root")

    solo.set_policy(BOTH)
    remote = through(solo, server)
    solo.sh("echo added >/etc/added", *remote, "--image=tool:1", WRITABLE)
    server.sh("true", channel="d", grants=asked["grants"], status=422, says="needs a pinned image")
    solo.set_policy({})
    assert solo.sh(SHOW, *remote)["stdout"] == PINNED
    solo.refused("image", "commit", "c", "mine", *remote, code=2, says="--remote")


@pytest.mark.parametrize(("box", "size"), [("root", 100_000), ("user", 1)], indirect=["box"])
def test_a_state_keeps_its_image_whatever_happens_to_the_name(box, size):
    variables = [f"LONG={'x' * size}"]  # A long list of variables is stored outside the receipt.
    first = change_image(box, image=tool("one", variables=variables))
    box.host("echo x >f")
    box.call("put", "c", "f")
    box.call("fork", "c", "d")
    box.sh("true", channel="e")
    box.call("reset", "e", "d")

    assert box.sh(SHOW, "--image=tool:1", channel="d")["stdout"] == PINNED
    load(box, tool("two"))
    refuses_run(box, "--image=tool:1", says="'tool:1' is now another image; leave out --image")
    refuses_run(box, "--image=host", says="'host' is another image")
    refuses_run(box, "--image=absent", says="'absent' is another image")
    box.call("image", "rm", "tool:1")
    assert box.sh(SHOW, "--image=tool:1", channel="d")["stdout"] == PINNED

    # Only a put and a reset are left to keep the image.
    box.call("reset", "d", "c")
    box.call("prune", "--keep=1")
    box.call("gc", "--drop-cache")
    assert_sound(box)
    for channel in "ce":
        run = box.sh(SHOW + "; echo ${#LONG}", channel=channel)
        assert run["stdout"] == f"{PINNED}{size}\n"
        assert run["image"] == first["image"]
    box.call("replay", "e")
    box.call("export", "e", "e.tar")
    judge_bundle(box, "e.tar")


def test_a_reset_to_a_state_with_no_root_frees_the_image(solo):
    before = solo.sh("true")["id"]
    tree = change_image(solo)["image"]["tree"]
    solo.call("reset", "c", before)
    assert solo.sh("true")["image"]["name"] == "host"
    solo.call("image", "rm", "tool:1")
    solo.call("prune", "--keep=1")
    assert solo.call("cat", tree, code=None).returncode != 0


def test_a_pin_outranks_the_servers_image_and_not_the_policy(solo, serve):
    change_image(solo)
    load(solo, tool("two"), "other:1")
    server = serve("--image=other:1")
    assert server.sh(SHOW, files={"f": "x"})["stdout"] == PINNED
    assert server.finish(server.submit(SHOW))["stdout"] == PINNED
    assert server.sh("cat /etc/which", channel="d")["stdout"] == "two"
    server.sh("true", image="other:1", status=409, says="is another image")
    granting = serve("--image=other:1", WRITABLE)
    assert granting.sh("touch /etc/more")["image"]["name"] == "tool:1"
    assert solo.sh("ls /etc/more")["image"]["name"] == "tool:1"
    solo.set_policy({"images": ["tool:1"]})
    assert solo.sh(SHOW)["stdout"] == PINNED
    solo.set_policy({"tokens": {"all": {"images": ["other:1"]}}})
    server.sh("true", status=403, says="does not allow the image 'tool:1'")
    solo.call("verify", "c")


def admitted_run(box, *flags):
    """Starts a run that has been admitted, and locks its channel only once its stdin is closed."""
    words = ["run", "-c", "c", "--stdin", "--json", *flags, "--", "sh", "-c", SHOW]
    process = box.start(*words, stdin=subprocess.PIPE)
    process.stdin.write(bytes(1 << 20))  # This is more than a pipe holds.
    process.stdin.flush()
    return process


def test_a_run_follows_a_head_that_moved_after_its_admission(box):
    load(box, tool("two"), "other:1")
    before = box.sh("true")["id"]
    plain, other = admitted_run(box), admitted_run(box, "--image=other:1")
    change_image(box)
    assert json.loads(plain.communicate()[0])["stdout"] == PINNED
    assert b"is another image" in other.communicate()[1] and other.returncode == 125
    box.call("verify", "c")

    plain, writing = admitted_run(box), admitted_run(box, WRITABLE)
    box.call("reset", "c", before)
    assert json.loads(plain.communicate()[0])["image"]["name"] == "host"
    assert b"needs a pinned image" in writing.communicate()[1]


def test_an_entry_that_swaps_a_roots_image_fails_verification(solo):
    change_image(solo)
    solo.call("fork", "c", "d")

    def swap(statement):
        forge.dependency(statement, "image")["annotations"]["id"]["sha256"] = "0" * 64

    forge.rewrite(solo, "d", swap)
    solo.refused("verify", "d", code=1, says="another image")


def test_commit_applies_the_changes_and_keeps_the_variables(box):
    members = [file("opt/gone"), file("opt/old/a"), file("opt/kept", "kept"), link("opt/l", "old")]
    members += [folder("opt/flat"), file("opt/flat/a")]
    base = load(box, tool("one", *members, created="2024-05-06T07:08:09Z"))
    script = """cd /opt; rm gone l; rm -r old flat; mkdir old l; echo >old/b; echo >l/c; echo >flat
        ln -s ../../../etc/which up; echo added >/etc/added; echo >/outbox/f; echo >$HOME/f"""
    source = box.sh(script, "--image=tool:1", WRITABLE)
    box.call("image", "rm", "tool:1")
    made = box.json("image", "commit", "c", "mine:1")
    assert (made["source"], made["from"], made["built"]) == ("commit", source["id"], base["built"])
    added = set(stored_files(box, made["tree"])) - set(stored_files(box, base["tree"]))
    assert added == {"etc/added", "opt/old/b", "opt/l/c", "opt/up"}

    listing = "find /opt | sort; cat /opt/up /opt/kept; echo; " + SHOW
    run = box.sh(listing + "; ls /outbox $HOME | grep -x f || :", "--image=mine:1", channel="new")
    assert run["stdout"] == box.sh(listing)["stdout"] and run["stdout"].endswith(PINNED)
    assert (run["root"], run["image"]["from"]) == (None, source["id"])
    assert "unchanged" in box.text("image", "commit", source["id"], "mine:1")
    assert "committed" in box.text("image", "ls")


def test_what_cannot_be_committed_is_refused(solo):
    first = change_image(solo)["id"]
    solo.sh("rm /etc/added", WRITABLE)
    solo.sh("true", "--image=tool:1", channel="plain")
    solo.refused("image", "commit", "plain", "x", code=2, says="--writable-root")
    solo.refused("image", "commit", "absent", "x", code=2, says="absent")
    solo.refused("image", "commit", "c", "host", code=2, says="choose another name")
    solo.refused("image", "commit", "c", f"x@sha256:{'0' * 64}", code=2, says="takes no digest")
    solo.call("prune", "--keep=1")
    solo.refused("image", "commit", first, "x", code=2, says="pruned")
    assert [image["name"] for image in solo.json("image", "ls")] == ["tool:1"]


def test_only_the_stores_owner_may_commit(user, solo):
    if user.uid == solo.uid:
        pytest.skip("needs a second user")
    change_image(user)
    solo.refused(
        "image", "commit", "--store", user.store, "c", "x", code=2, says="belongs to another user"
    )


@pytest.fixture
def twice_committed(solo):
    """Leaves a run on a commit of a commit in the channel `use`, and returns the first source."""
    first = change_image(solo, "--allow-host=files.test")["id"]
    solo.call("image", "commit", "c", "mine:1")
    solo.sh("echo >/etc/more", "--image=mine:1", WRITABLE, channel="second")
    solo.call("image", "commit", "second", "mine:2")
    solo.sh(SHOW + " >result", "--image=mine:2", channel="use")
    return first


def test_a_grant_cannot_be_hidden_in_a_committed_image(solo, twice_committed):
    hidden = f"{twice_committed} had a host grant"
    assert solo.json("verify", "use")["entries"] == 3
    solo.refused("verify", "use", "--require=no-network", code=1, says=hidden)
    solo.export_proof("use")
    alone = ["verify", "--key=key.pem", "--receipt=receipt.json", "--require=no-network"]
    solo.refused(*alone, code=1, says="a receipt alone cannot show it")

    solo.call("get", "use:result", "out")
    why = solo.text("why", "out/result")
    assert f"image committed from {twice_committed}" in why and "--allow-host files.test" in why
    assert "--allow-host files.test" in solo.text("report", "use")

    solo.sh("rm /etc/added", WRITABLE)
    solo.call("prune", "--keep=1")
    solo.refused("verify", "use", "--require=no-network", code=1, says=hidden)
    assert solo.sh(SHOW, "--image=mine:2", channel=None)["stdout"] == PINNED
    solo.call("export", "use", "use.tar")
    assert judge_bundle(solo, "use.tar")["entries"] == 3
    elsewhere = "--store=other"
    solo.call("key", "trust", "key.pem", elsewhere)
    head = solo.json("show", "use")["id"]
    solo.call("import", "use.tar", elsewhere)
    solo.refused("verify", head, "--require=no-network", elsewhere, code=1, says=hidden)


def test_editing_the_database_cannot_remove_the_link(solo, twice_committed):
    [(record,)] = solo.sql("SELECT statement FROM images WHERE name = 'mine:2'")
    edited = json.loads(record)
    del edited["image"]["annotations"]["from"]
    solo.sql("UPDATE images SET statement = ? WHERE name = 'mine:2'", json.dumps(edited).encode())
    refuses_run(solo, "--image=mine:2", channel="new", says="mine:2")
    solo.sql("DELETE FROM entries WHERE id = ?", twice_committed)
    solo.refused("verify", "use", code=1, says=twice_committed)


def test_another_store_uses_only_its_own_copy_of_a_pinned_image(solo):
    source = change_image(solo)
    made = solo.json("image", "commit", "c", "mine:1")
    solo.export_proof()
    solo.call("export", "c", "--complete", "c.tar")
    shutil.rmtree(solo.store)

    solo.call("key", "trust", "key.pem")
    solo.call("import", "c.tar")
    [brought] = [entry["id"] for entry in solo.json("log") if entry["kind"] == "import"]
    solo.call("fork", source["id"], "c")
    for ref in "c", brought:
        assert "tree" not in forge.dependency(solo.statement(ref), "image")["annotations"]
    refuses_run(solo, says="its image tool:1, with the id")
    solo.refused("image", "commit", "c", "x", code=2, says="is not here")
    assert_sound(solo)
    load(solo, tool("one"), "renamed")
    assert solo.sh(SHOW)["stdout"] == PINNED
    assert solo.json("image", "commit", source["id"], "mine:1")["id"] == made["id"]
    solo.call("verify", "c")


def test_a_narrow_token_runs_on_a_committed_image_from_python(here, server):
    source = change_image(here, "--allow-host=files.test")["id"]
    here.call("image", "commit", "c", "mine:1")
    here.set_policy(BOTH)
    narrow = server.client("narrow", "--prefix=own")
    with Outseal(url=server.url, token=narrow.token) as client:
        channel = client.channel("own")
        first = channel.run("echo >/etc/more", image="mine:1", writable_root=True)
        assert first.data["image"]["from"] == source
        channel.write("f", "x")
        assert channel.run(SHOW).stdout == PINNED
        with pytest.raises(OutsealError, match="out of this token's scope"):
            channel.verify("no-network")
