"""Tests the one kind of POST that `--read-host` allows, which is a git fetch."""

import gzip
import subprocess
from pathlib import Path

import pytest

from decrypted_hosts import READ, answers, request, statuses
from harness import MIB, Box, need_tools
from network_namespace import IsolatedNetwork, Server
from registries import git_backend

POST = "POST /repo/git-upload-pack"
TYPE = "Content-Type: application/x-git-upload-pack-request"
OBJECT = "0123456789abcdef0123456789abcdef01234567"
FLUSH, DELIMITER = 0, 1
COMMITS = 40


def packets(*lines: str | int) -> bytes:
    """Frames each text as a line of git's protocol. A number is a packet without a line."""
    framed = (f"{it:04x}" if isinstance(it, int) else f"{len(it) + 5:04x}{it}\n" for it in lines)
    return "".join(framed).encode()


FETCH = packets("command=fetch", "agent=git/2", DELIMITER, f"want {OBJECT}", "done", FLUSH)


def serve_repository(network: IsolatedNetwork, folder: Path) -> Server:
    """Serves a repository with git's own server. Each commit has a branch, so a clone is large."""
    need_tools("git")
    history = "".join(
        f"commit refs/heads/main\nmark :{i}\ncommitter t <t@outseal.invalid> {10**9 + i} +0000\n"
        f"data 0\nM 644 inline f\ndata 2\n{i:02}\nreset refs/heads/b{i}\nfrom :{i}\n\n"
        for i in range(1, COMMITS + 1)
    )
    script = """git init -q --bare -b main repo; cd repo; git fast-import --quiet
    for key in uploadpack.allow{Filter,AnySHA1InWant} transfer.advertiseSID \\
        http.receivepack; do git config $key true; done"""
    subprocess.run(["bash", "-ec", script], cwd=folder, env={}, input=history.encode(), check=True)
    return network.site({"*": git_backend(folder)})


@pytest.mark.parametrize("version", [0, 1, 2])
def test_git_fetches_in_every_way_and_cannot_push(
    solo: Box, network: IsolatedNetwork, tmp_path: Path, version: int
) -> None:
    site = serve_repository(network, tmp_path)
    script = f"""cd /tmp; url=https://files.test/repo
    git config --global protocol.version {version}; git config --global transfer.advertiseSID true
    GIT_TRACE_CURL=/tmp/trace git clone -q $url whole
    grep -c 'Send header: Content-Encoding: gzip' trace
    git clone -q --filter=blob:none $url partial; git -C partial show @~3:f; echo
    git clone -q --depth=1 $url shallow; cd shallow
    for way in --deepen=2 --shallow-since={10**9 + 31} --shallow-exclude=b20 --unshallow; do
        git fetch -q $way; git rev-list --count @
    done
    git push -q origin @:refs/heads/new || echo denied"""
    run = solo.sh(script, *READ, "--timeout=200")
    assert run["stdout"].split() == ["1", "37", "3", "10", "20", str(COMMITS), "denied"]
    assert {it.path for it in site.requests if it.method != "GET"} == {"/repo/git-upload-pack"}
    denied = {line["url"] for line in solo.connections() if not line["allowed"]}
    assert denied == {"https://files.test/repo/info/refs"}


def test_the_server_gets_a_fetch_whole_and_uncompressed(
    solo: Box, network: IsolatedNetwork
) -> None:
    site = network.site({"*": b""})
    haves = [f"have {OBJECT}"] * 30000
    bodies = [
        FETCH,
        packets(FLUSH),
        packets(f"want {OBJECT} ofs-delta agent=x ", f"want {OBJECT}", FLUSH, *haves, "done"),
        packets(f"want {'a' * 64}", f"shallow {'b' * 64}", "deepen 1", FLUSH),
        packets("command=ls-refs", FLUSH),
        packets("command=fetch", DELIMITER, "want-ref refs/heads/main", "sideband-all", FLUSH),
        packets("command=object-info", DELIMITER, "size", f"oid {OBJECT}", FLUSH),
        packets("agent=git/2", "command=bundle-uri", DELIMITER, FLUSH),
    ]
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in FETCH) + b"0\r\nX-Trailer: 1\r\n\r\n"
    requests = [request(POST, TYPE, body=body) for body in bodies]
    requests += [request(POST, TYPE, "Content-Encoding: gzip", body=gzip.compress(FETCH))]
    requests += [request(POST, TYPE, "Transfer-Encoding: chunked") + chunks]
    assert statuses(answers(solo, requests, *READ)) == [200] * len(requests)
    assert [it.body for it in site.requests] == [*bodies, FETCH, FETCH]
    assert not any("Content-Encoding" in it.headers for it in site.requests)


def test_nothing_else_passes_for_a_fetch(solo: Box, network: IsolatedNetwork) -> None:
    site = network.site({"*": b""})
    want = f"want {OBJECT}"
    bodies = [b"", b"text", FETCH[:-1], FETCH[:-4], FETCH + b"PACK", FETCH * 2, b"0004", b"0002"]
    bodies += [
        packets(f"{'0' * 40} {OBJECT} refs/heads/main", FLUSH),
        packets("command=push", DELIMITER, FLUSH),
        packets("command=fetch", "command=fetch", FLUSH),
        packets("command=fetch", "server-option=text", DELIMITER, want, FLUSH),
        packets("command=fetch", DELIMITER, f"{want} some text", FLUSH),
        packets("command=fetch", DELIMITER, DELIMITER, FLUSH),
        packets("command=ls-refs", DELIMITER, want, FLUSH),
        packets("command=ls-refs", DELIMITER, f"ref-prefix {'a' * 2000}", FLUSH),
        packets("command=ls-refs", DELIMITER, "ref-prefix a\nb", FLUSH),
        packets("agent=text", FLUSH),
        packets("done"),
        packets(want),
        packets("want text", FLUSH),
        packets(want, f"{want} some text", FLUSH),
        packets(want, "deepen text", FLUSH),
        packets(want, FLUSH, "done", want),
    ]
    requests = [request(POST, TYPE, body=body) for body in bodies]
    huge = packets(want, FLUSH, *[f"have {OBJECT}"] * (8 * MIB // 50), "done")
    for packed in FETCH, gzip.compress(FETCH) + b"text", gzip.compress(FETCH)[:-1]:
        requests += [request(POST, TYPE, "Content-Encoding: gzip", body=packed)]
    for headers in (
        [],
        ["Content-Type: text/plain"],
        [TYPE, "Content-Type: text/plain"],
        [TYPE, "Content_Type: text/plain"],
        [TYPE, "Content-Encoding: br"],
        [TYPE, "X-Original-URL: /upload"],
        [TYPE, "X-HTTP-Method-Override: PUT"],
    ):
        requests += [request(POST, *headers, body=FETCH)]
    paths = [
        "/git-receive-pack",
        "/git-upload-pack/x",
        "/git-upload-pack?x",
        "/x/../git-upload-pack",
    ]
    paths += [f"/upload{end}/git-upload-pack" for end in ("?", ";", "%3F", "%23", "%253F")]
    requests += [request(f"POST {path}", TYPE, body=FETCH) for path in paths]
    requests += [request("PUT /repo/git-upload-pack", TYPE, body=FETCH)]
    requests += [request(POST, TYPE, body=huge)]
    requests += [request(POST, TYPE, "Content-Encoding: gzip", body=gzip.compress(huge))]
    replies = answers(solo, requests, *READ)
    assert statuses(replies) == [403] * len(requests) and site.connections == 0
    assert all(f"is over {8 * MIB} bytes" in reply for reply in replies[-2:])
    assert [line["allowed"] for line in solo.connections()] == [False] * len(requests)
