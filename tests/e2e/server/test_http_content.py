"""Tests what a server stores and gives back: files, listings, tars and proofs."""

import hashlib
import http.client
import io
import itertools
import os
import tarfile

import pytest

from bundle_checks import judge_bundle
from harness import MIB, sha256
from http_server import tar_of


def test_each_read_equals_the_command_lines(server, solo):
    server.sh("mkdir d; echo 1 >d/a; ln -s d/a link; echo gone >b")
    server.sh("rm b; echo 2 >c; echo out; echo err >&2", channel="c")
    for target, words in {
        "runs/c/tar": ["tar", "c"],
        "runs/c/tar?state=true": ["tar", "c", "--state"],
        "runs/c/receipt": ["receipt", "c"],
        "runs/c~1/files/b": ["cat", "c~1:b"],
    }.items():
        assert server.read(f"/v1/{target}") == solo.out(*words)
    for target, words in {
        "runs": ["log"],
        "channels": ["channels"],
        "channels/c/history": ["log", "c"],
        "runs/c/files": ["ls", "c"],
        "runs/c/changes": ["diff", "c~1", "c"],
    }.items():
        assert server.every(f"/v1/{target}?limit=1") == solo.json(*words)
    assert server.every("/v1/runs/c/files?path=d") == solo.json("ls", "c:d")
    assert server.every("/v1/runs/c~1/changes?since=c") == solo.json("diff", "c", "c~1")
    assert server.get("/v1/runs/c/verification") == solo.json("verify", "c")
    assert server.get("/v1/checkpoint") == solo.json("checkpoint")
    assert server.get("/v1/key")["pem"] == solo.text("key", "show")
    assert [server.read(f"/v1/runs/c/std{name}") for name in ("out", "err")] == [b"out\n", b"err\n"]
    assert server.read("/v1/runs/c/report").count(b"<details") == 2
    (solo.home / "b.tar").write_bytes(server.read("/v1/runs/c/bundle?complete=true"))
    assert judge_bundle(solo, "b.tar")["entries"] == 2


def test_a_verdict_can_be_bad(server):
    server.sh("false")
    verdict = server.get("/v1/runs/c/verification?require=success,no-network")
    assert not verdict["ok"] and "success" in verdict["error"]


def test_pages_neither_skip_nor_repeat_while_a_channel_grows(server):
    made = [server.call("PUT", f"/v1/channels/a%2Fb/files/{n}", b"").json["id"] for n in range(7)]
    seen, query = [], ""
    while query is not None:
        page = server.get(f"/v1/channels/a%2Fb/history?limit=3{query}")
        assert len(page["items"]) <= 3
        seen += [entry["id"] for entry in page["items"]]
        query = page["next"] and f"&cursor={page['next']}"
        server.call("PUT", "/v1/channels/a%2Fb/files/more", b"")
    assert seen == made[::-1]


def test_changes_come_in_the_order_of_their_paths(server):
    """A slash sorts after "-" and ".", so this is not the order of names."""
    names = ["a" + "".join(end) for n in range(4) for end in itertools.product("-.0", repeat=n)]
    states = {}
    for channel, step in ("c", 2), ("d", 3):
        states[channel] = {f"{name}/f" if n % step else name for n, name in enumerate(names)}
        server.post(f"/v1/channels/{channel}/files", tar_of(dict.fromkeys(states[channel], b"")))
    for target, wanted in (
        ("c/changes", states["c"]),
        ("d/changes?since=c", states["c"] ^ states["d"]),
    ):
        assert [change["path"] for change in server.every(f"/v1/runs/{target}")] == sorted(wanted)


def test_fork_and_reset(server):
    first = server.sh("echo 1 >a")
    server.sh("echo 2 >a")
    assert server.post("/v1/channels/d/fork", {"from": "c~1"})["state"] == first["state"]
    server.post("/v1/channels/d/fork", {"from": "c"}, status=409)
    assert server.post("/v1/channels/c/reset", {"to": first["id"]})["kind"] == "reset"
    assert server.sh("cat a")["stdout"] == "1\n"
    server.post("/v1/channels/none/reset", {"to": "c"}, status=404)


def test_ranges_and_tags(server):
    data = os.urandom(3 * MIB)
    server.call("PUT", "/v1/channels/c/files/f", data)
    tag, size = f'"{sha256(data)}"', len(data)

    def get(status, **headers):
        return server.call("GET", "/v1/runs/c/files/f", status=status, **headers)

    for asked, (start, end) in {
        "0-0": (0, 1),
        "1000000-2200000": (1000000, 2200001),
        "-5": (size - 5, size),
        f"{size - 1}-": (size - 1, size),
        "7-99999999999999999999999": (7, size),
    }.items():
        part = get(206, Range=f"bytes={asked}", If_Range=tag)
        assert part.data == data[start:end] and part.headers["ETag"] == tag
        assert part.headers["Content-Range"] == f"bytes {start}-{end - 1}/{size}"
    assert get(416, Range=f"bytes={size}-").headers["Content-Range"] == f"bytes */{size}"
    assert get(200, Range="bytes=0-1", If_Range='"older"').data == data
    assert get(304, If_None_Match=f'"other", W/{tag}').data == b""
    head = server.call("HEAD", "/v1/runs/c/files/f")
    assert (head.data, head.headers["Content-Length"]) == (b"", str(size))


def test_no_stored_bytes_are_served_as_a_page(server):
    server.sh("echo '<script>alert(1)</script>' | tee a.html b.svg")
    for what in ("files/a.html", "files/b.svg", "stdout", "tar", "bundle"):
        headers = server.call("GET", f"/v1/runs/c/{what}").headers
        assert headers["Content-Type"] in ("application/octet-stream", "application/x-tar")
        assert headers["Content-Disposition"] == "attachment"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Security-Policy"] == "sandbox; default-src 'none'"
    report = server.call("GET", "/v1/runs/c/report")
    assert b"<script" not in report.data and "sandbox" in report.headers["Content-Security-Policy"]


def test_any_name_goes_in_and_comes_out(server, solo):
    for name in ("a%20b+c", "%FF%0D%0Ax%3A%20y", "d/%C3%A9%3F%23%25", "x:y"):
        server.call("PUT", f"/v1/channels/c/files/{name}", name.encode())
        assert server.read(f"/v1/runs/c/files/{name}") == name.encode()
    assert solo.names() == ["a b+c", "d", "x:y", "\ufffd\r\nx: y"]
    assert all(line.startswith(("outseal: ", "20")) for line in server.log.read_text().splitlines())


def test_no_link_is_followed_and_no_path_climbs(server, solo):
    (solo.home / "canary").write_text("canary")
    server.sh(f"ln -s {solo.home} out; ln -s {solo.home}/canary link; mkdir d")
    for path in ("link", "out/canary", "d", "../canary", "%2E%2E%2Fcanary", "absent"):
        assert server.call("GET", f"/v1/runs/c/files/{path}", status=None).status in (404, 422)
    for path in ("../x", "%2Ftmp%2Fx", "d/../../x", "."):
        server.call("PUT", f"/v1/channels/c/files/{path}", b"x", 422)
    server.call("PUT", "/v1/channels/c/files/out/canary", b"x", None)
    server.sh("true", files={"link": "x"})
    assert (solo.home / "canary").read_text() == "canary"


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_tar_is_merged_into_a_channel(server, compression):
    server.sh("mkdir d; echo old >d/old")
    files = {
        "./d/new": b"new\n",
        "tool": {"mode": 0o4755},
        "link": {"type": tarfile.SYMTYPE, "linkname": "d/new"},
        ".wh.d": b"no whiteout\n",
    }
    assert server.post("/v1/channels/c/files", tar_of(files, compression))["advanced"]
    run = server.sh("cat d/old link .wh.d; stat -c %a tool")
    assert run["stdout"] == "old\nnew\nno whiteout\n755\n"


def test_an_upload_on_no_channel_is_an_input(server, solo):
    upload = server.post("/v1/uploads", tar_of({"d/a": b"1"}))
    assert upload["channel"] is None and solo.json("channels") == []
    assert server.sh("cat /inbox/in/a", inputs={"in": f"@{upload['id']}:d"})["stdout"] == "1"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"no tar" * 200,
        tar_of({"a": bytes(9000)})[:3000],
        tar_of({"../a": b""}),
        tar_of({"a": bytes(20 * MIB)}, "gz"),
        tar_of({"l": {"type": tarfile.LNKTYPE, "linkname": "/etc/passwd"}}),
    ],
    ids=["empty", "garbage", "cut", "climbing", "bomb", "hard link"],
)
def test_a_bad_tar_stores_nothing(serve, solo, body):
    server = serve("--max-upload=1M")
    before = solo.sql("SELECT count(*) FROM chunks")
    server.post("/v1/channels/c/files", body, status=422, says="tar")
    assert solo.json("log") == [] and solo.sql("SELECT count(*) FROM chunks") == before


def test_damage_never_ends_in_a_whole_answer(server, solo):
    server.sh("head -c 3M /dev/urandom >big; echo small >small")
    small = hashlib.sha256(b"small\n").digest()
    solo.sql("UPDATE chunks SET data = ? WHERE digest = ?", b"smell\n", small)
    assert server.get("/v1/runs/c/files/small", status=500)["code"] == "damaged"
    last = "SELECT digest FROM chunks WHERE size > 20000 ORDER BY rowid DESC LIMIT 1"
    solo.sql(f"UPDATE chunks SET data = zeroblob(size) WHERE digest = ({last})")
    for target, headers in [("files/big", {}), ("files/big", {"Range": "bytes=0-9"}), ("tar", {})]:
        with pytest.raises(http.client.IncompleteRead):
            server.read(f"/v1/runs/c/{target}", **headers)
    assert not server.get("/v1/runs/c/verification")["ok"]


@pytest.mark.unsanitized
def test_large_bodies_stream_in_both_directions(server):
    block, blocks, sent = os.urandom(MIB), 256, hashlib.sha256()

    def body():
        for number in range(blocks):
            sent.update(piece := b"%d" % number + block)
            yield piece

    server.call("PUT", "/v1/channels/c/files/big", body())
    with server.open("GET", "/v1/runs/c/tar") as response:
        tar = tarfile.open(fileobj=io.BufferedReader(response), mode="r|")  # noqa: SIM115
        file, got = tar.extractfile(tar.next()), hashlib.sha256()
        while piece := file.read(MIB):
            got.update(piece)
    assert got.digest() == sent.digest() and server.peak_memory() < 64 * MIB
