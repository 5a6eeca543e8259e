"""Tests how a cell is asked for and printed, and that its result is bounded and masked."""

import json
from collections.abc import Callable

import pytest

import images
from bundle_checks import through
from cell_parts import EMPTY, LEAVE, WRITE, run_cell, sends, sends_only
from fake_kube_api import FakeKubeApi
from harness import MIB, Box, sha256
from http_server import Server
from live_session import sessions_of
from upkeep import store_size

PICTURE = b"\x89PNG\0\0\1\0" + bytes(range(256))
SECRET = "a-canary-value"
KINDS = ["text", "output a/b", "exception SECRET", "traceback", "restored SECRET", "kept SECRET"]
# This cell writes the secret into every kind of part, one byte at a time.
TELLS_SECRET = f"""{WRITE}
import os
print(os.environ["OUTSEAL_SECRET_NAMES"], flush=True)
for header in {[*KINDS, "lost SECRET"]}:
    for byte in f"\\0\\1{{header}}\\nSECRET".replace("SECRET", os.environ["TOKEN"]).encode():
        _write(bytes([byte]))
{LEAVE}"""


def test_the_value_follows_the_output_and_the_notes_go_to_stderr(solo: Box) -> None:
    source = sends(("output image/png", PICTURE), ("lost f\x1b[2J", "an open\nfile"))
    result = solo.call("run", "-c", "c", "--cell", source + "print('no end', end='')\n6 * 7")
    assert result.stdout == b"no end\n42\n"
    displayed, lost, summary = result.stderr.decode().splitlines()
    run_id = solo.json("show", "c")["id"]
    assert f"of image/png, which 'outseal cat {run_id} --output 0' prints" in displayed
    assert lost == r"outseal: could not keep f\x1b[2J: an open\x0afile" and run_id in summary
    assert solo.out("cat", "c", "--output=0") == solo.out("cat", sha256(PICTURE)) == PICTURE
    assert "\nvalue      | 42\n" in solo.text("show", "c")
    solo.refused("cat", "c", "--output=1", code=2, says="the cell has no output 1; it has 1")
    solo.refused("cat", "c", "--output=-1", code=2, says="the output's index")
    assert solo.sh("true")["cell"] is None
    solo.refused("cat", "c", "--output=0", code=2, says="is not a cell")


def test_an_exception_is_exit_code_1(solo: Box) -> None:
    run = run_cell(solo, "{}['x']", code=1)
    exception = run["cell"]["exception"]
    assert (exception["name"], exception["message"]) == ("KeyError", "'x'")
    assert "KeyError: 'x'" in exception["traceback"] and run["cell"]["text"] is None
    assert "\nexception  KeyError\n" in solo.text("show", "c")


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_code_from_stdin_may_have_a_byte_order_mark_and_crlf(solo: Box, start: bytes) -> None:
    run = run_cell(solo, "-", feed=start + "a = '''é\r\n'''\r\nif a:\r\n  b = a\r\nb\r\n".encode())
    assert run["cell"]["text"] == r"'é\n'" and run["stdin"] is None


@pytest.mark.parametrize(
    ("fed", "says"),
    [
        ("1 + 1".encode("utf-16"), "not UTF-8 text"),
        ("1 + 1".encode("utf-16-le"), "not UTF-8 text"),
        (b"1\0 + 1", "not UTF-8 text"),
        (b"'\xe9'", "not UTF-8 text"),
        (b"#" * (4 * MIB + 1), "give data as an input"),
    ],
    ids=["utf-16", "utf-16-le", "nul", "latin-1", "huge"],
)
def test_code_that_is_not_source_text_is_refused(solo: Box, fed: bytes, says: str) -> None:
    (solo.home / "code").write_bytes(fed)
    with (solo.home / "code").open("rb") as code:
        assert says in solo.call("run", "--cell", "-", stdin=code, code=125).stderr.decode()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["--cell=1", "--", "true"], "give only one of them"),
        (["--cell=-", "--stdin"], "the code takes all of stdin"),
        (["--cell=1", "--no-home"], "keeps its variables in home"),
        (["--cell=1", "--no-scratch"], "keeps its variables in home"),
        (["--cell=1", "-i", ".cell.py=/etc/passwd"], "two inputs are named '.cell.py'"),
        (["--cell=1", "-e", "OUTSEAL_SECRET_NAMES=A"], "is set by Outseal"),
        (["--cell=1", "--secret=OUTSEAL_SECRET_NAMES"], "is set by Outseal"),
        ([f"--cell='{SECRET}'", "--secret=TOKEN"], "the code holds the value of a secret"),
    ],
)
def test_a_cell_that_cannot_work_is_refused(solo: Box, words: list[str], says: str) -> None:
    solo.env |= {"TOKEN": SECRET, "OUTSEAL_SECRET_NAMES": "another-value"}
    solo.refused("run", "-c", "c", *words, code=125, says=says)
    assert solo.json("log") == []


def test_a_cell_takes_stdin_a_folder_and_inputs(solo: Box) -> None:
    solo.sh("mkdir d")
    solo.host("printf given >in")
    source = "import os; os.getcwd(), input(), open('/inbox/in').read()"
    run = run_cell(solo, source, "--stdin", "--cwd=d", "-i", "in=in", feed=b"fed\n")
    assert run["cell"]["text"] == "('/outbox/d', 'fed', 'given')"
    assert run_cell(solo, "")["cell"]["text"] is None


def test_an_image_without_python_is_told_what_it_lacks(solo: Box) -> None:
    images.load(solo, images.Image(images.busybox()))
    run = run_cell(solo, "1", "--image=tool:1", code=127)
    assert "cells need Python 3.9 or later" in run["stderr"] and run["cell"] == EMPTY


def test_a_remote_cell_is_like_a_local_one(solo: Box, server: Server) -> None:
    remote = through(solo, server)
    solo.host("printf given >in")
    source = sends(("output image/png", PICTURE)) + "#" * MIB + "\nopen('/inbox/in').read()"
    result = solo.call("run", *remote, "-c", "c", "-i", "in=in", "--cell=-", feed=source.encode())
    assert result.stdout == b"'given'\n" and b"--output 0" in result.stderr
    assert run_cell(solo, "1 / 0", *remote, code=1)["caller"] == "token:all"
    for words in ["show", "c~1"], ["show", "c", "--json"], ["cat", "c~1", "--output=0"], ["log"]:
        assert solo.out(*words, *remote) == solo.out(*words)
    solo.refused("cat", "c", "--output=0", *remote, code=2, says="no output 0")
    solo.call("verify", "c", "--require=complete", *remote)
    stranger = through(solo, server.client("other", "--prefix=other"))
    assert solo.call("cat", "c~1", "--output=0", *stranger, code=2).stdout == b""


def test_cells_of_a_session_have_their_own_results(solo: Box, server: Server) -> None:
    allowed = {"grants": {"sessions": True}}
    solo.set_policy(allowed | {"tokens": {"all": allowed}})
    with sessions_of(solo) as start:
        session = start()
        first = run_cell(solo, sends(("output image/png", PICTURE)) + "1", session=True)
        second = run_cell(solo, "2", *through(solo, server), session=True)
        assert (first["cell"]["text"], second["cell"]["text"]) == ("1", "2")
        assert first["cell"]["outputs"][0]["digest"] == sha256(PICTURE)
        assert (second["cell"]["outputs"], second["session"]) == ([], session.id)
        assert session.sh("test ! -e /proc/$$/fd/3")["cell"] is None
        solo.refused("exec", "c", "--tty", "--cell=1", code=125, says="terminal")
        session.stop()
        start("--no-home")
        solo.refused("exec", "c", "--cell=1", code=125, says="keeps its variables in home")
    solo.call("verify", "c")


def check_masked(box: Box) -> None:
    run = box.json("show", "c")
    assert run["stdout"] == "TOKEN\n" and box.out("cat", "c", "--output=0") == b"***"
    assert run["cell"] | {"outputs": []} == {
        "text": "***",
        "outputs": [],
        "exception": {"name": "***", "message": "***", "traceback": "***"},
        "restored": ["***"],
        "kept": ["***"],
        "lost": [{"name": "***", "reason": "***"}],
    }
    assert not box.stores(SECRET)


def test_a_secret_is_masked_in_every_part(solo: Box) -> None:
    solo.env["TOKEN"] = SECRET
    assert "OUTSEAL_SECRET_NAMES" not in solo.sh("env", "--secret=TOKEN")["stdout"]
    run_cell(solo, TELLS_SECRET, "--secret=TOKEN")
    check_masked(solo)


def test_a_secret_is_masked_in_a_session(solo: Box) -> None:
    solo.env["TOKEN"] = SECRET
    with sessions_of(solo) as start:
        start("--secret=TOKEN")
        solo.call("exec", "c", "--cell", TELLS_SECRET, code=None)
        check_masked(solo)


def test_a_worker_masks_the_result_and_sends_it(
    solo: Box, api: FakeKubeApi, serve: Callable[..., Server]
) -> None:
    solo.env["TOKEN"] = SECRET
    broker = serve(*api.flags, "--secret=TOKEN")
    request = {"cell": TELLS_SECRET, "channel": "c", "wait": False}
    run_id = broker.post("/v1/runs", request, status=202)["id"]
    worker = api.start_worker()
    assert broker.finish(run_id)["worker"] and worker.wait(30) == 0
    check_masked(solo)


def test_a_forged_result_cannot_change_the_outcome(solo: Box) -> None:
    parts = [("text", "fine"), ("exit_code 0", "0"), ("status exited", "")]
    failed = run_cell(solo, sends(*parts) + "import os; os._exit(3)", "--atomic", code=3)
    assert (failed["cell"], failed["advanced"]) == (EMPTY | {"text": "fine"}, False)
    passed = run_cell(solo, sends_only(("exception Forged", "claimed")))
    assert passed["cell"]["exception"]["name"] == "Forged"
    solo.call("verify", "c", "--require=success")


def test_a_malformed_part_is_left_out_and_the_rest_is_kept(solo: Box) -> None:
    malformed = [
        b'output text/html" onload="x\n',
        b"output\n",
        b"text",
        b"kept " + b"n" * 300 + b"\n",
    ]
    stream = b"before" + b"".join(b"\0\1" + part for part in malformed)
    stream += b"\0\1traceback\nalone\0\7junk\0\1text\na\0\0\xff\0"
    run = run_cell(solo, f"{WRITE}_write({stream!r}){LEAVE}")
    assert run["cell"] == EMPTY | {"text": "a\0\ufffd"} and run["truncated"]["cell"]


def test_a_long_value_is_cut_and_marked(solo: Box) -> None:
    run = run_cell(solo, "'a' * 5_000_000 + 'z'")
    assert run["cell"]["text"].endswith("az'") and len(run["cell"]["text"]) < 65536
    assert run["truncated"]["cell"] and not run_cell(solo, "1")["truncated"]["cell"]


def test_a_result_at_every_bound_can_be_read(solo: Box, server: Server) -> None:
    source = f"""{WRITE}
for header in b"text", b"exception E", b"traceback":
    _write(b"\\0\\1%b\\nfirst%blast" % (header, b"\\2" * 200_000))
for kind in b"restored", b"kept", b"lost":
    _write(b"\\0\\1%b %b\\n" % (kind, b"\\2" * 240) * 2000)
_write(b"".join(b"\\0\\1output a/b\\n%d" % n for n in range(150)))
{LEAVE}"""
    run = run_cell(solo, source, *through(solo, server))
    cell = run["cell"]
    assert cell["text"].startswith("first") and cell["text"].endswith("last")
    assert f"[outseal: {200_009 - 65536} bytes cut]" in cell["text"] and run["truncated"]["cell"]
    assert all(0 < len(cell[name]) < 2000 for name in ("restored", "kept", "lost"))
    assert len(cell["outputs"]) == 100 and solo.out("cat", "c", "--output=99") == b"99"
    assert solo.text("show", "c").count("displayed") == 11
    assert len(solo.out("report", "c")) < 400_000


@pytest.mark.unsanitized
def test_a_flood_is_bounded_in_memory_and_in_the_store(solo: Box) -> None:
    source = f"""{WRITE}
import os
_write(b"\\0\\1output a/b\\nfirst")
for _ in range(100):
    _write(b"\\0\\1output a/b\\n" + os.urandom(1 << 20).replace(b"\\0", b"\\0\\0"))
_write(b"\\0\\1kept\\n" * 100_000 + b"\\0\\1text\\nlast")
{LEAVE}"""
    result, peak = solo.peak_memory("run", "-c", "c", "--json", "--log-size=6M", "--cell", source)
    run = json.loads(result.stdout)
    assert run["cell"]["text"] == "last" and run["truncated"]["cell"]
    assert {output["size"] for output in run["cell"]["outputs"]} == {len("first"), MIB}
    assert peak < 64 * MIB and store_size(solo) < 8


def test_an_output_that_is_too_large_is_left_out_whole(solo: Box) -> None:
    source = f"{WRITE}_write(b'\\0\\1output a/b\\n' + b'x' * {17 * MIB})\n6 * 7"
    run = run_cell(solo, source, "--log-size=32M")
    assert (run["cell"]["outputs"], run["cell"]["text"]) == ([], "42") and run["truncated"]["cell"]
