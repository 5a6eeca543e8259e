"""Tests what a bundle carries and leaves out, and how a store works without the rest."""

import gzip
import lzma
import tarfile

import pytest

import forge
import images
from bundle_checks import judge_bundle, through
from forge import Bundle, Key
from harness import MIB, sha256
from upkeep import assert_sound

THEIRS = ["--store", "theirs"]
MARKS = {
    "inputs": [b"mark-file", b"mark-name", b"mark-inside", b"mark-stdin"],
    "logs": [b"mark-out", b"mark-err"],
    "env": [b"mark-value"],
    "states": [b"mark-draft"],
}
# The receipt has the command, so the script must not spell a mark.
SCRIPT = "m=mark; echo $m-out; seq 20000; echo $m-err >&2; echo $m-draft >draft"
CODE = "echo travelling-code >/dev/null; touch made"


def parts_in(path):
    """Returns the parts whose marks the file holds, and checks that each of them is whole."""
    data = path.read_bytes()
    found = {part: {mark in data for mark in marks} for part, marks in MARKS.items()}
    assert all(len(answers) == 1 for answers in found.values()), found
    return [part for part in MARKS if found[part] == {True}]


@pytest.fixture
def private(solo):
    """Makes a run with every kind of private content, and then a head with none."""
    solo.host("echo mark-file >.env; mkdir -p d/sub; echo mark-inside >d/sub/mark-name")
    flags = ["-i", "env=.env", "-i", "d=d", "-e", "TOKEN=mark-value", "--stdin"]
    run = solo.sh(SCRIPT, *flags, feed=b"mark-stdin")
    solo.sh("rm draft; echo done >result")
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    return run


@pytest.fixture
def imported(solo, private):
    solo.call("export", "c", "b.tar")
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("fork", solo.json("import", "b.tar", *THEIRS)["id"], "c", *THEIRS)
    (solo.home / "theirs.pem").write_bytes(solo.out("key", "show", *THEIRS))
    return private["id"]


def test_nothing_private_travels_by_default(solo, private):
    summary = solo.text("export", "c", "b.tar")
    assert parts_in(solo.home / "b.tar") == []
    assert "left out: inputs and stdin, output, variable values, files of earlier states" in summary
    assert "--with inputs,logs,env,states" in summary
    assert b"left out: inputs" in solo.call("export", "c", "-").stderr
    assert b"done\n" in Bundle(solo.home / "b.tar").values()
    assert judge_bundle(solo, "b.tar")["omitted_parts"] == list(MARKS)
    check = ["verify", "--key=key.pem", "--bundle=b.tar"]
    assert "omitted from a bundle: inputs and stdin, output" in solo.text(*check)
    solo.refused(*check, "--require=complete", code=1, says="export --complete")


@pytest.mark.parametrize(
    "flags, wanted",
    [
        *[([f"--with={part}"], [part]) for part in MARKS],
        (["--with=home"], []),
        (["--with", "inputs,logs", "--with", "env,home"], ["inputs", "logs", "env"]),
        (["--complete"], list(MARKS)),
    ],
)
def test_each_part_is_added_by_name(solo, private, flags, wanted):
    made = solo.json("export", "c", "b.tar", *flags)
    assert parts_in(solo.home / "b.tar") == wanted
    rest = [part for part in MARKS if part not in wanted]
    result = judge_bundle(solo, "b.tar")
    assert made["left_out"] == result["omitted_parts"] == rest
    assert made["complete"] == ("complete" in result["holds"]) == (not rest)


def test_a_mistyped_part_is_refused(solo, private, server):
    for names in "log", "", "inputs,", "code":
        solo.refused("export", "c", "b.tar", "--with", names, code=2, says="inputs,logs,env,home")
    assert not (solo.home / "b.tar").exists()
    server.get("/v1/runs/c/bundle?with=log", status=400, says="no part 'log'")


def test_an_input_that_is_in_the_outbox_is_not_said_to_be_left_out(solo):
    solo.host("echo public >f")
    solo.sh("cp /inbox/f .; seq 20000 | tee log", "-i", "f=f")
    assert solo.json("export", "c", "b.tar")["left_out"] == ["logs"]  # only the log's excerpt
    (solo.home / "key.pem").write_bytes(solo.out("key", "show"))
    solo.call("key", "trust", "key.pem", *THEIRS)
    head = solo.json("import", "b.tar", *THEIRS)["parent"]
    assert solo.json("show", head, *THEIRS)["stdout"] == solo.json("show", "c")["stdout"]


def test_a_server_leaves_out_the_same(solo, private, server):
    remote = through(solo, server)
    for query, flags, wanted in [
        ("", [], []),
        ("?with=inputs,logs", ["--with=inputs,logs"], ["inputs", "logs"]),
    ]:
        (solo.home / "http.tar").write_bytes(server.read(f"/v1/runs/c/bundle{query}"))
        made = solo.json("export", "c", "remote.tar", *flags, *remote)
        assert made == solo.json("export", "c", "local.tar", *flags)
        assert parts_in(solo.home / "http.tar") == parts_in(solo.home / "remote.tar") == wanted


@pytest.mark.parametrize("part", ["inputs", "logs", "states"])
def test_a_remote_verify_reads_every_part(solo, private, server, part):
    remote = through(solo, server)
    assert solo.json("verify", "c", *remote)["omitted_parts"] == ["env"]
    content = {"inputs": b"mark-inside\n", "logs": b"mark-err\n", "states": b"mark-draft\n"}[part]
    solo.sql("DELETE FROM chunks WHERE data = ?", content)
    assert solo.call("verify", "c", *remote, code=None).returncode != 0


def test_the_code_travels_and_is_told_from_inputs(solo, server):
    run = server.post("/v1/runs", {"argv": ["sh"], "code": CODE, "channel": "c"})
    code = {"name": "code", "digest": sha256(CODE.encode()), "size": len(CODE)}
    assert run["code"] == solo.json("show", "c", *through(solo, server))["code"] == code
    assert f"code       code {code['digest']}" in solo.text("show", "c")
    assert "travelling-code" in solo.text("report", "c")
    solo.call("get", "c", "out")
    assert "code code: sha256:" in solo.text("why", "out/made")
    assert solo.json("replay", "c")["replay"]["code"] == code
    assert server.sh("true", inputs={"x": {"text": "an input"}})["code"] is None

    assert solo.json("export", "c", "b.tar")["left_out"] == ["inputs"]
    bundle = Bundle(solo.home / "b.tar")
    assert bundle.pop("objects/" + code["digest"][7:]) == CODE.encode()
    (solo.home / "bad.tar").write_bytes(bundle.seal(Key(solo.store)).tar())
    judge_bundle(solo, "bad.tar", says="/inbox/code")

    server.sh("rm made")
    solo.call("prune", "c")
    solo.call("prune", "--keep=0")
    solo.call("export", "c", "b.tar")
    assert judge_bundle(solo, "b.tar")["pruned"]


def test_code_that_holds_a_secret_is_refused(solo, serve):
    solo.env["API_KEY"] = "sk-live-1234"
    server = serve("--secret", "API_KEY")
    for code in "key = 'sk-live-1234'", {"base64": forge.b64(b"\0\0x\0sk-live-1234")}:
        run_request = {"argv": ["true"], "code": code}
        server.post(
            "/v1/runs", run_request, status=422, says="the code holds the value of a secret"
        )
    assert not solo.stores("sk-live-1234")


def test_a_store_gets_on_without_the_omitted_parts(solo, imported):
    shown = solo.json("show", imported, *THEIRS)
    assert (shown["omitted"], shown["stdout"]) == (["inputs", "logs", "env"], "")
    assert shown["truncated"]["stdout"] and "TOKEN=***" in shown["env"]
    assert "left out of the bundle" in solo.text("show", imported, *THEIRS)
    assert "Omitted from the bundle" in solo.text("report", "c", *THEIRS)
    solo.refused("replay", imported, *THEIRS, code=2, says="/inbox/d: it was omitted")
    solo.sh("cp result again", *THEIRS)
    solo.call("get", "c", "out", *THEIRS)
    assert imported in solo.text("why", "out/result", *THEIRS)

    keys = ["key.pem", "theirs.pem"]
    solo.refused("export", "c", "on.tar", "--complete", *THEIRS, code=2, says="was omitted")
    for step in ["gc"], ["prune", "--keep=0"], ["gc"]:
        solo.call(*step, *THEIRS)
        assert solo.json("verify", "c", *THEIRS)["ok"] and assert_sound(solo, *THEIRS)
        told = solo.text("export", "c", "on.tar", "--with=inputs,logs,env,states", *THEIRS)
        assert "not available" in told and judge_bundle(solo, "on.tar", keys=keys)["ok"]


def test_a_server_shows_an_imported_run_without_them(solo, imported, serve):
    solo.env["OUTSEAL_STORE"] = "theirs"
    server = serve()
    remote = [*through(solo, server), "--key=key.pem"]
    for shown in server.get(f"/v1/runs/{imported}"), solo.json("show", imported, *remote):
        assert (shown["omitted"], shown["stdout"]) == (["inputs", "logs", "env"], "")
    server.get(f"/v1/runs/{imported}/stdout", status=404, says="omitted")
    assert server.events(imported)[-1].kind == "end"


def test_a_later_bundle_fills_them_in(solo, imported, private):
    solo.call("export", "c", "b.tar", "--complete")
    solo.call("import", "b.tar", *THEIRS)
    solo.call("gc", *THEIRS)
    assert solo.json("show", imported, *THEIRS) == private | {"imported": True}
    solo.call("verify", "c", "--require=complete", *THEIRS)
    solo.call("replay", imported, *THEIRS)


def test_the_outline_of_an_omitted_folder_is_no_damage(solo, imported):
    """A second bundle has the folder in an earlier state, and so brings only its nodes."""
    solo.call("put", "other", "d")
    solo.sh("rm -r d", channel="other")
    solo.call("export", "other", "other.tar")
    solo.call("import", "other.tar", *THEIRS)
    solo.call("gc", *THEIRS)
    assert solo.json("verify", "c", *THEIRS)["ok"] and assert_sound(solo, *THEIRS)
    solo.refused("replay", imported, *THEIRS, code=2, says="mark-name: it was omitted")
    solo.call("export", "c", "on.tar", "--with=inputs", *THEIRS)
    judge_bundle(solo, "on.tar", keys=["key.pem", "theirs.pem"])


@pytest.mark.parametrize("compress", [gzip.compress, images.zstd, lzma.compress, bytes])
def test_a_compressed_bundle_is_read_from_a_file_or_a_pipe(solo, private, compress):
    data = compress(solo.out("export", "c", "-", "--complete"))
    (solo.home / "packed").write_bytes(data)
    check = ["verify", "--key=key.pem", "--require=complete", "--bundle"]
    solo.call(*check, "packed")
    solo.call(*check, "-", feed=data)
    solo.call("key", "trust", "key.pem", *THEIRS)
    solo.call("import", "packed", *THEIRS)
    solo.call("import", "-", *THEIRS, feed=data)
    assert solo.json("show", private["id"], *THEIRS)["stdout"] == private["stdout"]
    (solo.home / "packed").write_bytes(data[: len(data) // 2])
    solo.refused(*check, "packed", code=1, says="cut short")


def test_a_decompression_bomb_is_refused(solo, private):
    check = ["verify", "--key=key.pem", "--bundle", "bomb"]
    zeros = images.zstd(bytes(64 * MIB)) * 24
    (solo.home / "bomb").write_bytes(zeros)
    solo.refused(*check, code=1, says="not a bundle")
    (solo.home / "bomb").write_bytes(images.zstd(tarfile.TarInfo("format").tobuf()) + zeros)
    solo.refused(*check, code=2, says="unpacks to more than 1 GiB")
