"""Tests images under bubblewrap: what a run sees, what its receipt pins, and their upkeep."""

import datetime
import functools
import json
import re
import shutil
import time

import pytest

from harness import MIB, in_private_mounts, need_root, need_tools, wait_for
from images import Image, busybox, file, folder, link, load, stored_files, tar_of


@functools.cache
def base_layer():
    return tar_of(*busybox())


def tool(*members, **options):
    return Image(base_layer(), [file("etc/which", "one"), *members], **options)


def days_ago(days):
    then = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=days, hours=1)
    return then.strftime("%Y-%m-%dT%H:%M:%S.123456789Z")


def unpacked(box):
    return sorted(box.store.glob("cache/images/*/root"))


def test_a_run_sees_the_image_and_nothing_of_the_host(box):
    load(box, tool(file("etc/shadow", "own", mode=0), file("tmp/litter"), file("outbox/stale")))
    script = "cat /etc/which /etc/shadow; id -un; ls -A /tmp /outbox /usr/bin; ! touch /etc/x /x"
    run = box.sh(script, "--image=tool:1")
    assert run["stdout"].split() == ["oneownsandbox", "/outbox:", "/tmp:", "/usr/bin:", "busybox"]


def test_the_receipt_pins_the_image(solo):
    image = tool(created="2024-05-06T07:08:09.5+02:00")
    image.write_layout(solo.home / "layout")
    stored = solo.json("image", "import", "docker.io/library/Tool:1", "layout")
    run = solo.sh("cat /etc/which >f", "--image", "tool:1")
    pin = {"name": "tool:1", "pinned": True, "digest": image.digest, "id": image.id}
    assert run["image"] == pin | {"tree": stored["tree"], "built": "2024-05-06T05:08:09.500Z"}
    assert (run["engine"], run["runtime"]) == ("bubblewrap", None)
    dependencies = solo.statement()["predicate"]["buildDefinition"]["resolvedDependencies"]
    [signed] = [item for item in dependencies if item["name"] == "image"]
    assert (signed["uri"], signed["digest"]) == (
        "urn:outseal:image:tool:1",
        {"sha256": image.digest[7:]},
    )
    assert f"tool:1@{image.digest}" in solo.text("show", "c")
    assert f"tool:1@{image.digest}" in solo.text("report", "c")

    solo.call("verify", "c", "--require", "hermetic,pinned-image,complete")
    solo.export_proof()
    solo.call("export", "c", "bundle.tar")
    solo.call("verify", "--key=key.pem", "--bundle=bundle.tar", "--require=hermetic")
    assert solo.sh("true")["image"] == {"name": "host", "pinned": False}
    solo.refused("verify", "c", "--require", "hermetic", code=1, says="host image")


def test_an_image_is_found_by_its_digest(solo):
    image = tool()
    load(solo, image)
    for name in image.id, f"tool@{image.id}", f"tool:other@{image.id}":
        assert solo.sh("true", "--image", name)["image"]["name"] == "tool:1"
    for name in "tool", "tool:2", f"other@{image.id}", f"tool:1@sha256:{'0' * 64}":
        solo.refused("run", "--image", name, "true", code=125, says="outseal image pull")


def test_its_env_is_honoured_beneath_grants_and_flags(solo):
    given = ["PATH=/opt/bin:/bin", "A=old", "A=image", "B=image", "LANG=C", "http_proxy=http://x"]
    script = file("opt/bin/hello", "#!/bin/sh\nenv", mode=0o755)
    load(solo, tool(script, config={"Env": given, "Entrypoint": ["false"], "WorkingDir": "/opt"}))
    run = solo.run(["hello"], "--image=tool:1", "-e", "B=flag", "--allow-host=files.test")
    seen = dict(line.split("=", 1) for line in run["stdout"].splitlines())
    path = "/opt/bin:/bin:" + solo.sh("echo ${PATH#*:/bin:}", channel=None)["stdout"].strip()
    assert [seen[name] for name in ("PATH", "A", "B", "LANG", "HOME", "PWD")] == [
        path, "image", "flag", "C", "/home/sandbox", "/outbox",
    ]  # fmt: skip
    assert seen["http_proxy"].startswith("http://127.")
    assert len({item.split("=")[0] for item in run["env"]}) == len(run["env"])


def test_a_replay_has_the_image_of_its_original(solo):
    load(solo, tool(config={"Env": ["A=1"]}))
    first = solo.sh("cat /etc/which; echo $A", "--image=tool:1")
    load(solo, tool(file("etc/which", "two"), config={"Env": ["A=2"]}))
    assert solo.sh("cat /etc/which; echo $A", "--image=tool:1")["stdout"] == "two2\n"
    solo.call("image", "rm", "tool:1")
    again = solo.json("replay", first["id"])
    assert (again["same"], again["replay"]["image"]) == (True, first["image"])


def test_a_strangers_run_is_replayed_only_on_an_image_that_came_here(solo):
    image, theirs = tool(), ["--store", "theirs"]
    solo.call("image", "import", "tool:1", "-", *theirs, feed=image.saved())
    run = solo.sh("cat /etc/which", "--image=tool:1", *theirs)
    solo.call("export", "c", "bundle.tar", *theirs)
    (solo.home / "theirs.pem").write_bytes(solo.out("key", "show", *theirs))
    solo.call("key", "trust", "theirs.pem")
    solo.call("import", "bundle.tar")
    solo.refused("replay", run["id"], code=2, says=f"with the id {image.id}, is not here")
    load(solo, image, "mine:7")
    again = solo.json("replay", run["id"])
    assert (again["same"], again["replay"]["image"]["name"]) == (True, "mine:7")
    solo.set_policy({"images": ["tool:1"]})
    solo.refused("replay", run["id"], code=2, says="does not allow the image 'mine:7'")


def test_a_digest_may_have_several_names(solo):
    image = tool()
    for name in "a:1", "z:1":
        load(solo, image, name)
    solo.set_policy({"images": ["z:1"]})
    assert solo.sh("true", "--image", image.id)["image"]["name"] == "z:1"
    assert solo.text("image", "rm", image.id) == "a:1: removed\nz:1: removed\n"


def test_a_secret_replaces_the_images_placeholder(solo):
    load(solo, tool(config={"Env": ["API_KEY="]}))
    solo.env["API_KEY"] = "a-canary-value"
    assert solo.sh("echo ${#API_KEY}", "--image=tool:1", "--secret=API_KEY")["stdout"] == "14\n"


def test_a_mount_gets_a_place_and_leaves_the_image_as_it_was(box):
    box.host("mkdir data; echo inside >data/f")
    load(box, tool())
    box.sh("true", "--image=tool:1")
    before = sorted(unpacked(box)[0].rglob("*"))
    run = box.sh(
        f"cat {box.home}/data/f /etc/which; ! touch /var/x", "--image=tool:1", "--mount=data"
    )
    assert run["stdout"] == "inside\none"
    assert sorted(unpacked(box)[0].rglob("*")) == before


@pytest.mark.parametrize(
    "obstacle, says",
    [(link("usr/share", "/outbox"), "symbolic link"), (file("usr/share/misc"), "is a file")],
)
def test_a_mount_whose_place_is_taken_is_refused(solo, obstacle, says):
    load(solo, tool(obstacle))
    solo.refused("run", "--image=tool:1", "--mount=/usr/share/misc", "true", code=125, says=says)
    assert solo.json("log") == []


def test_hard_links_are_not_copies_on_the_disk(solo):
    size = load(solo, tool())["size"]
    solo.sh("true", "--image=tool:1")
    taken = int(solo.host("du -s --block-size=1 store/cache/images").split()[0])
    assert MIB / 2 < size < 8 * MIB and taken < size + MIB


EDITS = {
    "content": "printf two >etc/which",
    "content, with its time put back": (
        "cp -p etc/which ../was; printf two >etc/which; touch -r ../was etc/which"
    ),
    "through a link elsewhere": "ln etc/which ../link; printf two >../link; rm ../link",
    "a new file": "touch etc/extra",
    "a missing file": "rm etc/deep/down/f",
    "a rename": "mv etc/deep/down/f etc/deep/down/g",
    "a mode": "chmod 755 etc/deep/down/f",
    "a link": "ln -sfn passwd etc/pointer",
}
LOOK = "cat /etc/which /etc/pointer; find /etc -exec stat -c '%n %a' {} + | sort"


@pytest.mark.parametrize("many", [0, 1500], ids=["few files", "many files"])
def test_a_run_never_sees_an_edit_of_the_unpacked_copy(box, many):
    padding = [file(f"many/{n % 10}/{n}", str(n)) for n in range(many)]
    load(box, tool(file("etc/deep/down/f"), link("etc/pointer", "which"), *padding))
    original = box.sh(LOOK, "--image=tool:1")["stdout"]
    [root] = unpacked(box)
    for name, edit in EDITS.items():
        box.sh("true", "--image=tool:1")
        box.host(f"cd {root}; {edit}")
        assert box.sh(LOOK, "--image=tool:1")["stdout"] == original, name
    box.call("verify", "c", "--require=hermetic")
    box.call("fsck")


def test_an_edit_while_a_run_waits_for_its_channel_is_not_seen(solo):
    load(solo, tool())
    first = solo.start_sh("echo; until [ -e go ]; do sleep 0.05; done")
    second = solo.start("run", "-q", "-c", "c", "--image=tool:1", "cat", "/etc/which")
    wait_for(lambda: list(solo.store.glob("cache/images/*/note")))
    time.sleep(0.3)  # a check is good for a moment
    (unpacked(solo)[0] / "etc/which").write_text("two")
    (solo.workspaces()[0] / "volume/outbox/go").touch()
    assert (first.wait(), second.communicate()[0]) == (0, b"one")


def test_one_unpacked_copy_cannot_stand_in_for_another(solo):
    load(solo, tool())
    load(solo, tool(file("etc/which", "two")), "other")
    for name in ["tool:1", "other"] * 2:
        solo.sh("true", "--image", name)
    first, second = (root.parent for root in unpacked(solo))
    solo.host(f"mv {first} spare; mv {second} {first}; mv spare {second}")
    assert solo.sh("cat /etc/which", "--image=tool:1")["stdout"] == "one"
    assert solo.sh("cat /etc/which", "--image=other")["stdout"] == "two"


def test_an_edit_is_mended_where_ctime_cannot_be_trusted(solo):
    need_root()
    (solo.home / "tool.tar").write_bytes(tool().saved())
    script = f"""
mkdir memory; mount -t tmpfs -o size=64M none memory; export OUTSEAL_STORE=$PWD/memory/store
{solo.program} image import tool:1 tool.tar >&2
{solo.program} run --image=tool:1 true
printf two >$(echo memory/store/cache/images/*/root/etc/which)"""
    solo.setup = in_private_mounts(script)
    assert solo.sh("cat /etc/which", "--image=tool:1")["stdout"] == "one"


def test_first_runs_side_by_side_share_one_unpacking(solo):
    load(solo, tool(*(file(f"many/{n}", str(n)) for n in range(2000))))
    runs = [solo.start("run", "-q", "--image=tool:1", "cat", "/many/1999") for _ in range(6)]
    assert [run.communicate() for run in runs] == [(b"1999", b"")] * 6


def test_removing_an_image_spares_its_live_run(solo):
    load(solo, tool())
    load(solo, tool(file("etc/which", "two")), "other")
    solo.sh("true", "--image=other")
    process = solo.start_sh(
        "echo; until [ -e go ]; do sleep 0.05; done; cat /etc/which", "--image=tool:1"
    )
    assert solo.text("image", "rm", "tool:1", "other") == "tool:1: removed\nother:latest: removed\n"
    assert len(unpacked(solo)) == 1
    (solo.workspaces()[0] / "volume/outbox/go").touch()
    assert process.communicate()[0] == b"one"
    assert solo.json("image", "ls") == []
    solo.refused("image", "rm", "tool:1", code=2, says="there is no image")


def test_age_is_shown_and_policy_can_refuse_it(solo):
    load(solo, tool(created=days_ago(40)), "old")
    load(solo, tool(created=days_ago(3)), "new")
    load(solo, tool(created="1970-01-01T00:00:01Z"), "reproducible")
    load(solo, tool(created="2999-01-01T00:00:00Z"), "tomorrow")
    days = {item["name"]: item["age_seconds"] // 86400 for item in solo.json("image", "ls")}
    assert days == {
        "new:latest": 3,
        "old:latest": 40,
        "reproducible:latest": 0,
        "tomorrow:latest": 0,
    }
    assert "40 days old" in solo.text("image", "ls").splitlines()[1]

    first = solo.sh("true", "--image=old")
    solo.set_policy({"max_image_age": "30d"})
    solo.refused("run", "--image=old", "true", code=125, says="is 40 days old")
    solo.refused("replay", first["id"], code=2, says="max_image_age")
    for name in "new", "reproducible", "host":
        solo.sh("true", "--image", name)
    for bare in 30, "30":
        solo.set_policy({"max_image_age": bare})
        solo.refused("run", "true", code=125, says='like "30d"')


def test_an_undated_image_does_not_grow_young(solo):
    first = load(solo, base_layer())
    second = load(solo, base_layer())
    assert (first["changed"], second["changed"]) == (True, False)
    assert first["built"] == second["built"] < second["fetched"]


def test_policy_lists_images_in_any_spelling(solo):
    image = tool()
    load(solo, image)
    load(solo, tool(file("etc/which", "two")), "tool:2")
    for listed in "docker.io/library/tool:1", "TOOL:1", f"tool@{image.id}", image.id:
        solo.set_policy({"images": [listed]})
        solo.sh("true", "--image=tool:1")
        solo.refused("run", "--image=tool:2", "true", code=125, says="does not allow")
        solo.refused("run", "true", code=125, says="does not allow the image 'host'")
    solo.call("doctor")
    solo.set_policy({"images": ["tool:*"]})
    solo.refused("run", "true", code=125, says="images: item 1")


def test_records_outlast_a_rotation_and_not_an_edit(solo):
    load(solo, tool())
    other = load(solo, tool(file("etc/which", "two")), "tool:2")
    solo.call("key", "rotate")
    own = solo.sh("true", "--image=tool:1")["image"]
    solo.sql(
        "UPDATE images SET statement = CAST(replace(statement, ?, ?) AS BLOB) WHERE name = ?",
        own["tree"][7:],
        other["tree"][7:],
        "tool:1",
    )
    solo.refused("run", "--image=tool:1", "true", code=125, says="was changed")
    listed = solo.call("image", "ls", "--json", code=1)
    assert [item["name"] for item in json.loads(listed.stdout)] == ["tool:2"]
    solo.sql("UPDATE images SET name = 'tool:3' WHERE name = 'tool:2'")
    solo.refused("run", "--image=tool:3", "true", code=125, says="another image")
    solo.call("image", "rm", "tool:3")
    load(solo, tool())
    solo.sh("true", "--image=tool:1")


def test_damaged_content_is_never_run_and_getting_it_again_heals_it(solo):
    tree = load(solo, tool())["tree"]
    digest = bytes.fromhex(stored_files(solo, tree)["etc/which"][2][7:])
    solo.sql("UPDATE chunks SET data = ? WHERE digest = ?", b"two", digest)
    solo.refused("run", "--image=tool:1", "true", code=125, says="get it again")
    assert unpacked(solo) == []
    load(solo, tool())
    assert solo.sh("cat /etc/which", "--image=tool:1")["stdout"] == "one"


def test_a_failed_writer_does_not_take_back_an_image_that_came_meanwhile(solo):
    solo.call("key", "show")
    slow = solo.start("run", "--stdin", "--outbox-size=1M", "true", stdin=-1)
    slow.stdin.write(bytes(200_000))  # more than a pipe holds, so it has its lease by now
    slow.stdin.flush()
    load(solo, tool())
    assert b"--outbox-size" in slow.communicate(bytes(MIB))[1]
    assert solo.sh("cat /etc/which", "--image=tool:1")["stdout"] == "one"


@pytest.mark.unsanitized
def test_an_untouched_copy_costs_one_call_for_each_file(solo):
    """Counts system calls, which a busy machine does not change."""
    need_tools("strace")
    load(solo, tool(folder("many"), *(file(f"many/f{n}", str(n)) for n in range(5000))))
    for _ in range(2):
        solo.sh("true", "--image=tool:1")
    [root] = unpacked(solo)
    index = (root.parent / "index").stat()
    solo.setup = [shutil.which("strace"), "-f", "-e", "trace=%file", "-o", solo.home / "trace"]
    solo.call("run", "-q", "-c", "c", "--image=tool:1", "true")
    calls = re.findall(r'(\w+)\(\d+, "f\d+"', (solo.home / "trace").read_text())
    assert len(calls) == 5000 and all("stat" in call for call in calls)
    assert (root.parent / "index").stat().st_ctime_ns == index.st_ctime_ns
