"""Tests a state's home and root outside a run: reading, verifying, exporting and deleting them."""

import io
import tarfile
from collections.abc import Callable
from typing import Any

import pytest

import forge
import images
from bundle_checks import judge_bundle, through
from forge import Bundle, Key, dependency, request
from harness import Box, sha256
from http_server import Server
from outseal import NotFound, Outseal, OutsealError
from upkeep import assert_sound, damage

Json = dict[str, Any]
THEIRS = ["--store", "theirs"]
HOME = "--tree=home"
EMPTY = sha256(b"outseal-tree-1\n")
# The receipt has the command, so a script must not spell a mark.
FIRST = "m=mark; mkdir ~/d; echo $m-old >~/$m-gone; echo $m-kept >~/d/kept; echo out >out"
SECOND = "m=mark; rm ~/$m-gone; echo $m-new >~/new"


def needs(statement: Json) -> list[Json]:
    return statement["predicate"]["buildDefinition"]["resolvedDependencies"]


def makes(statement: Json) -> list[Json]:
    return statement["predicate"]["runDetails"]["byproducts"]


def byproduct(statement: Json, name: str) -> Json:
    return next(item for item in makes(statement) if item["name"] == name)


def names_in(tar: bytes) -> list[str]:
    return tarfile.open(fileobj=io.BytesIO(tar)).getnames()


@pytest.fixture
def runs(solo: Box) -> list[Json]:
    return [solo.sh(FIRST), solo.sh(SECOND)]


def send(box: Box, *flags: str, ref: str = "c") -> Json:
    """Exports an entry, imports it into the other store, and returns the import."""
    box.call("export", ref, "b.tar", *flags)
    (box.home / "key.pem").write_bytes(box.out("key", "show"))
    box.call("key", "trust", "key.pem", *THEIRS)
    (box.home / "theirs.pem").write_bytes(box.out("key", "show", *THEIRS))
    return box.json("import", "b.tar", *THEIRS)


def test_every_kind_of_entry_carries_the_home_on(solo: Box, runs: list[Json]) -> None:
    first, second = runs
    solo.host("echo given >given")
    carriers = [
        solo.json("put", "c", "given"),
        solo.sh("true", "--no-home"),
        solo.json("fork", "c", "other"),
    ]
    assert [(it["home"], it["root"]) for it in carriers] == [(second["home"], None)] * 3
    assert solo.json("reset", "other", first["id"])["home"] == first["home"] != second["home"]
    dying = solo.start_sh("touch ~/lost; echo; sleep 60")
    dying.kill()
    dying.wait()
    died = solo.json("log", "c")[0]
    assert (died["status"], died["home"]) == ("interrupted", second["home"])
    assert solo.json("verify", died["id"])["ok"] and solo.json("verify", "other")["ok"]
    assert solo.json("put", "fresh", "given")["home"] is None

    assert f"home       {second['home']}, changed" in solo.text("show", second["id"])
    assert "\nhome " not in solo.text("show", "c") + solo.text(
        "show", solo.sh(":", channel="e")["id"]
    )
    assert solo.text("report", "c").count("<dt>Home") == 2


@pytest.mark.parametrize("remote", [False, True])
def test_the_commands_read_any_tree(
    solo: Box, runs: list[Json], serve: Callable[[], Server], remote: bool
) -> None:
    at = through(solo, serve()) if remote else []
    assert solo.text("ls", HOME, "c", *at) == "d\nnew\n"
    assert solo.text("ls", "--tree=outbox", "c", *at) == "out\n"
    assert solo.text("ls", "--tree=root", "c", *at) == ""
    for path in "d/kept", "/home/sandbox/d/kept":
        assert solo.text("cat", HOME, f"c:{path}", *at) == "mark-kept\n"
    solo.call("get", HOME, "c~1", "got", *at)
    assert (solo.home / "got/mark-gone").read_text() == "mark-old\n"
    assert solo.text("diff", HOME, "c~1", "c", *at) == "deleted   mark-gone\nadded     new\n"
    assert solo.text("diff", "c~1", "c", *at) == "" and runs[1]["changes"] == []
    assert names_in(solo.out("tar", "--state", HOME, "c", *at)) == ["d", "d/kept", "new"]
    assert names_in(solo.out("tar", "--state", "--tree=root", "c", *at)) == []

    solo.refused("cat", HOME, "c:out", *at, code=2, says="no such file")
    solo.refused("tar", HOME, "c", *at, code=2, says="add --state")
    solo.refused("ls", "--tree=hmoe", "c", *at, code=2, says="choose outbox, home or root")


def test_a_token_reads_a_home_only_through_an_entry_that_it_sees(
    solo: Box, runs: list[Json], server: Server
) -> None:
    solo.call("fork", "c~1", "team/a")
    solo.sh("touch ~/more", channel="team/a")
    team, ours = server.client("team", "--prefix=team/"), "/v1/runs/team%2Fa"
    assert team.read(f"{ours}/files/d/kept?tree=home") == b"mark-kept\n"
    assert [it["path"] for it in team.every(f"{ours}/files?tree=home&path=d")] == ["d/kept"]
    assert [it["path"] for it in team.every(f"{ours}/changes?tree=home")] == ["more"]
    assert "more" in names_in(team.read(f"{ours}/tar?state=true&tree=home"))
    for read in "files?", "files/new?", "changes?", "tar?state=true&", "excerpt?part=tree&":
        team.read(f"/v1/runs/{runs[1]['id']}/{read}tree=home", status=404)
    for read in "changes?", "excerpt?part=changes&":
        team.read(f"{ours}/{read}tree=home&since=c", status=404)

    # A run's changes would name the files that it deleted from a parent that is out of scope.
    solo.sh("rm ~/new", "--from=c", channel="team/b")
    for read in "changes?", "excerpt?part=changes&":
        team.read(
            f"/v1/runs/team%2Fb/{read}tree=home", status=404, says="out of this token's scope"
        )
    team.read(f"{ours}/files?tree=etc", status=400, says="choose outbox, home or root")


@pytest.mark.parametrize("remote", [False, True])
def test_python_reads_any_tree(
    here: Box, runs: list[Json], serve: Callable[[], Server], remote: bool
) -> None:
    server = serve() if remote else None
    with Outseal(server.url, token=server.token) if server else Outseal() as client:
        run = client.show("c")
        assert run.data == here.json("show", "c")
        assert run.read_text("/home/sandbox/d/kept", tree="home") == "mark-kept\n"
        assert [file.path for file in run.ls(tree="home")] == ["d", "new"]
        assert run.ls(tree="root") == run.diff() == run.diff(tree="root") == []
        changes = [(it.change, it.path) for it in run.diff(tree="home")]
        assert changes == [("deleted", "mark-gone"), ("added", "new")]
        assert len(client.show("c~1").diff(tree="home")) == 2
        assert run.download("new", "file", tree="home").read_text() == "mark-new\n"
        assert (run.download("d", "folder", tree="home") / "kept").exists()
        with pytest.raises(NotFound):
            run.read("out", tree="home")
        with pytest.raises(OutsealError, match="outside /home/sandbox"):
            run.read("/outbox/out", tree="home")


def test_a_forged_home_or_root_is_caught(solo: Box, runs: list[Json]) -> None:
    swapped = {"digest": {"sha256": runs[0]["home"].removeprefix("sha256:")}}
    solo.sh("true", "--no-home")
    forgeries: list[tuple[Callable[[Json], None], str]] = [
        (lambda it: dependency(it, "parent-home").update(swapped), "from its parent's home"),
        (lambda it: needs(it).remove(dependency(it, "parent-home")), "from its parent's home"),
        (lambda it: needs(it).append({"name": "parent-root", **swapped}), "from its parent's root"),
        (lambda it: byproduct(it, "home").update(swapped), "changed the home"),
        (lambda it: makes(it).remove(byproduct(it, "home")), "changed the home"),
    ]
    honest = solo.out("receipt", "c")
    original = solo.statement()
    for change, says in forgeries:
        forge.rewrite(solo, "c", change)
        solo.refused("verify", "c", code=1, says=says)
        solo.call("export", "c", "b.tar", "--complete")
        judge_bundle(solo, "b.tar", says=says)
        forge.rewrite(solo, "c", lambda it: it.update(original))
    assert solo.out("receipt", "c") == honest

    # A request can claim a home, but that gives no put or fork the right to change one.
    solo.call("fork", "c", "other")
    forge.rewrite(solo, "other", lambda it: request(it).update(home=True))
    forge.rewrite(solo, "other", lambda it: byproduct(it, "home").update(swapped))
    solo.refused("verify", "other", code=1, says="changed the home")
    forge.rewrite(solo, "other", lambda it: byproduct(it, "home").update(digest={"sha256": "0"}))
    solo.refused("show", "other", code=1, says="malformed")


@pytest.mark.parametrize("lost", [False, True])
def test_damage_in_a_home_is_found_and_never_taken_for_an_omission(
    solo: Box, runs: list[Json], lost: bool
) -> None:
    if lost:
        solo.sql("DELETE FROM chunks WHERE digest = ?", bytes.fromhex(runs[1]["home"][7:]))
    else:
        damage(solo, b"mark-new\n")
    solo.drop_cache()
    solo.refused("verify", "c", code=1, says="/home/sandbox")
    assert b"/home/sandbox" in solo.call("fsck", code=1).stdout
    assert solo.call("cat", HOME, "c:new", code=1).stdout != b"mark-new\n"
    solo.call("export", "c", "b.tar", "--with=home", code=1)
    assert b"ran" not in solo.call("run", "-c", "c", "--", "echo", "ran", code=125).stdout


def test_prune_keeps_a_heads_home_and_releases_earlier_ones(solo: Box, runs: list[Json]) -> None:
    solo.call("gc")
    assert solo.text("cat", HOME, "c~1:mark-gone") == "mark-old\n"
    solo.host("echo given >given")
    solo.call("put", "c", "given")
    solo.call("prune", "--keep=1")
    solo.drop_cache()
    assert not solo.stores("mark-old")
    solo.refused("cat", HOME, "c~2:mark-gone", code=2, says="was pruned")
    solo.refused("fork", runs[0]["id"], "other", code=2, says="was pruned")
    assert solo.sh("cat ~/new ~/d/kept")["stdout"] == "mark-new\nmark-kept\n"
    assert solo.json("verify", "c")["pruned"] and assert_sound(solo)
    solo.host("mkdir copy; cp store/signing.key copy")
    solo.call("backup", "copy/store.db")
    assert solo.text("cat", HOME, "c:new", "--store=copy") == "mark-new\n"
    solo.call("export", "c", "b.tar", "--with=home,states")
    assert judge_bundle(solo, "b.tar")["pruned"]
    solo.refused("export", "c", "b.tar", "--complete", code=2, says="was pruned")


def test_a_home_travels_only_when_it_is_asked_for(
    solo: Box, runs: list[Json], server: Server
) -> None:
    assert "left out: home and root; to add them, use --complete or --with home" in solo.text(
        "export", "c", "b.tar"
    )
    marks = [b"mark-kept", b"mark-new", b"mark-gone", b"mark-old"]
    for flags, held, left_out in [
        ([], 0, ["home"]),
        (["--with=states"], 0, ["home"]),
        (["--with=home"], 2, ["states"]),
        (["--with=home,states"], 4, []),
        (["--complete"], 4, []),
    ]:
        for at in [], through(solo, server):
            assert solo.json("export", "c", "b.tar", *flags, *at)["left_out"] == left_out
            data = (solo.home / "b.tar").read_bytes()
            assert [mark for mark in marks if mark in data] == marks[:held]
        assert judge_bundle(solo, "b.tar")["omitted_parts"] == left_out


def test_an_imported_home_is_used(solo: Box, runs: list[Json]) -> None:
    imported = send(solo, "--with=home")
    assert (imported["home"], imported["omitted"]) == (runs[1]["home"], [])
    solo.call("gc", *THEIRS)
    run = solo.sh("cat ~/new", "--from", runs[1]["id"], *THEIRS)
    assert (run["stdout"], run["home_omitted"]) == ("mark-new\n", False)
    assert solo.json("verify", "c", *THEIRS)["ok"] and assert_sound(solo, *THEIRS)
    solo.refused("ls", HOME, runs[0]["id"], *THEIRS, code=2, says="--with home,states")
    # The second run started from a home that this store lacks.
    solo.refused("replay", runs[1]["id"], *THEIRS, code=2, says="--with home,states")


def test_a_state_whose_home_was_left_out_goes_on_with_an_empty_one(
    solo: Box, runs: list[Json]
) -> None:
    imported = send(solo)
    solo.host("echo given >given")
    carriers = [
        imported,
        solo.json("fork", runs[1]["id"], "c", *THEIRS),
        solo.json("put", "c", "given", *THEIRS),
        solo.sh("true", "--no-home", *THEIRS),
    ]
    assert [(it["home"], it["omitted"]) for it in carriers] == [(runs[1]["home"], ["home"])] * 4
    assert not carriers[-1]["home_omitted"]
    for words in ["ls", "c"], ["cat", "c:new"], ["get", "c", "got"], ["tar", "--state", "c"]:
        solo.refused(*words, HOME, *THEIRS, code=2, says="export --with home")
    solo.call("gc", *THEIRS)
    assert assert_sound(solo, *THEIRS)

    done = solo.call("run", "-c", "c", *THEIRS, "--", "sh", "-c", "ls -A ~; cat out; touch ~/own")
    assert done.stdout == b"out\n" and b"started with an empty home" in done.stderr
    run = solo.json("show", "c", *THEIRS)
    assert run["home_omitted"] and run["omitted"] == []
    solo.refused("diff", HOME, "c~1", "c", *THEIRS, code=2, says="export --with home")
    assert not solo.sh("test -e ~/own", *THEIRS)["home_omitted"]
    assert "home" in solo.json("verify", "c", *THEIRS)["omitted_parts"]
    solo.refused("verify", "c", "--require=complete", *THEIRS, code=1, says="omitted")
    solo.call("export", "c", "back.tar", "--with=home,states", *THEIRS)
    judge_bundle(solo, "back.tar", keys=["key.pem", "theirs.pem"])

    # A later bundle supplies the home, and a replay still starts as the original did.
    send(solo, "--with=home")
    assert solo.sh("cat ~/new", "--from=c~2", *THEIRS, channel="d")["stdout"] == "mark-new\n"
    assert solo.json("replay", run["id"], *THEIRS)["same"]
    solo.call("prune", "--keep=1", *THEIRS)
    assert solo.json("verify", "c", *THEIRS)["ok"] and assert_sound(solo, *THEIRS)


def test_a_server_says_that_a_home_was_left_out(
    here: Box, runs: list[Json], serve: Callable[[], Server]
) -> None:
    send(here)
    here.store = here.env["OUTSEAL_STORE"] = here.home / "theirs"
    here.call("fork", runs[1]["id"], "c")
    server = serve()
    at = through(here, server)
    assert here.json("show", "c", *at)["omitted"] == ["home"]
    for words in ["ls", "c"], ["cat", "c:new"], ["tar", "--state", "c"]:
        here.refused(*words, HOME, *at, code=2, says="export --with home")
    run = Outseal(server.url, token=server.token).channel("c").run("touch ~/own")
    assert run.data["home_omitted"] and [it.path for it in run.diff(tree="home")] == ["own"]
    assert dependency(here.statement(), "parent-home")["annotations"] == {"omitted": True}


def test_a_home_that_a_bundle_has_only_in_part_counts_as_left_out(
    solo: Box, runs: list[Json]
) -> None:
    send(solo, ref=solo.sh("true", channel="other")["id"])
    solo.call("export", "c", "b.tar", "--with=home")
    bundle = Bundle(solo.home / "b.tar")
    del bundle["objects/" + sha256(b"mark-kept\n").removeprefix("sha256:")]
    (solo.home / "part.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "part.tar")
    solo.call("fork", solo.json("import", "part.tar", *THEIRS)["id"], "c", *THEIRS)
    solo.refused("cat", HOME, "c:d/kept", *THEIRS, code=2, says="export --with home")
    solo.call("gc", *THEIRS)
    assert assert_sound(solo, *THEIRS)
    run = solo.sh("ls -A ~", *THEIRS)
    assert (run["stdout"], run["home"], run["home_omitted"]) == ("", EMPTY, True)


def test_a_replay_starts_from_the_same_home_and_compares_only_the_outbox(
    solo: Box, runs: list[Json]
) -> None:
    run = solo.sh("cat ~/new >copy; head -c 16 /dev/urandom >~/new")
    again = solo.json("replay", run["id"])
    assert again["same"] and again["replay"]["home"] not in (run["home"], runs[1]["home"])
    hidden = solo.sh("echo $HOME", "--no-home")
    assert solo.json("replay", hidden["id"])["replay"]["stdout"] == "/tmp\n"


@pytest.fixture
def rooted(solo: Box) -> Json:
    """Returns a run that deleted one file of its image, replaced a folder and added a file."""
    files = [images.file("etc/motd", "hello"), images.file("opt/old", "old")]
    images.load(solo, images.tar_of(*images.busybox(), *files))
    script = "m=mark; rm -r /etc/motd /opt; mkdir /opt; echo $m-root >/opt/new"
    return solo.sh(script, "--image=tool:1", "--writable-root")


def test_a_root_is_read_as_a_layer_and_is_replayed(solo: Box, rooted: Json) -> None:
    solo.call("fork", solo.sh("true", channel="bare")["id"], "other")
    assert solo.text("diff", "--tree=root", "other", "c").splitlines() == [
        "added     etc/.wh.motd  (marks a deletion from the image)",
        "added     opt/.wh..wh..opq  (hides the image's files in this folder)",
        "added     opt/new",
    ]
    assert "(marks a deletion" in solo.text("ls", "-l", "--tree=root", "c:etc")
    assert solo.text("cat", "--tree=root", "c:/opt/new") == "mark-root\n"
    assert "etc/.wh.motd" in names_in(solo.out("tar", "--state", "--tree=root", "c"))
    assert f"root       {rooted['root']}, changed" in solo.text("show", "c")

    second = solo.sh("cat /opt/new; touch /opt/more", "--writable-root")
    again = solo.json("replay", second["id"])
    assert again["same"] and again["replay"]["stdout"] == "mark-root\n"
    assert solo.json("reset", "other", rooted["id"])["root"] == rooted["root"]

    swapped = {"digest": {"sha256": rooted["root"].removeprefix("sha256:")}}
    solo.sh("true")
    forge.rewrite(solo, "c", lambda it: byproduct(it, "root").update(swapped))
    solo.call("export", "c", "b.tar")
    judge_bundle(solo, "b.tar", says="changed the root")


def test_nothing_runs_on_a_root_that_was_left_out(solo: Box, rooted: Json) -> None:
    solo.call("fork", send(solo)["id"], "c", *THEIRS)
    assert b"mark-root" not in (solo.home / "b.tar").read_bytes()
    assert judge_bundle(solo, "b.tar")["omitted_parts"] == ["home"]
    files = [images.file("etc/motd", "hello"), images.file("opt/old", "old")]
    image = images.tar_of(*images.busybox(), *files)
    solo.call("image", "import", "tool:1", "-", *THEIRS, feed=image)
    for place in ["-c", "c"], ["--from", rooted["id"]], ["-c", "c", "--no-home"]:
        solo.refused("run", *place, *THEIRS, "--", "true", code=125, says="export --with home")
    solo.call("gc", *THEIRS)
    assert solo.json("verify", "c", *THEIRS)["ok"] and assert_sound(solo, *THEIRS)

    send(solo, "--with=home")
    assert solo.sh("cat /opt/*; ! test -e /etc/motd", *THEIRS)["stdout"] == "mark-root\n"
    solo.call("export", "c", "back.tar", "--with=home", *THEIRS)
    judge_bundle(solo, "back.tar", keys=["key.pem", "theirs.pem"])
