"""Tests the MCP tools with which a model reads, searches, edits and compares files."""

import base64
import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Box, processes_with, unique_seconds, wait_for
from mcp_client import McpClient

BOTH_WAYS = pytest.mark.parametrize(
    "model", [[], ["--session"]], indirect=True, ids=["", "session"]
)


@pytest.fixture
def model(solo: Box, request: pytest.FixtureRequest) -> Iterator[McpClient]:
    with contextlib.closing(McpClient(solo, "-c", "c", *getattr(request, "param", []))) as client:
        yield client


def write(model: McpClient, path: str, data: bytes) -> None:
    model.use("write_file", path=path, content=base64.b64encode(data).decode(), base64=True)


def sh(model: McpClient, command: str) -> dict:
    return dict(model.use("run_command", command=command))


def test_an_edit_changes_only_the_bytes_that_it_names(model: McpClient, solo: Box) -> None:
    for before, old, new, after in [
        (b"one\ntwo", "two", "2", b"one\n2"),
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "é = 2", b"\xef\xbb\xbf\xc3\xa9 = 2\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\r\nb\nc\r\n", "b\n", "x\ny\n", b"a\r\nx\ny\nc\r\n"),
        (b"caf\xe9 = 1\n", " = 1", " = 2", b"caf\xe9 = 2\n"),
        (b"all", "all", "", b""),
    ]:
        write(model, "f", before)
        assert model.use("edit_file", path="f", old_string=old, new_string=new)["replaced"] == 1
        assert solo.out("cat", "c:f") == after
    write(model, "f", b"b\naaa\na")
    done = model.use("edit_file", path="f", old_string="a", new_string="aa", replace_all=True)
    assert (done["replaced"], done["line"], solo.out("cat", "c:f")) == (4, 2, b"b\naaaaaa\naa")


def test_an_edit_that_is_in_doubt_changes_nothing(model: McpClient, solo: Box) -> None:
    sh(
        model,
        r"""printf 'x\naaa\nx\n' >f; printf 'a\r\nb\n' >mixed; printf 'caf\351 x' >latin
        printf '\377\376x\0' >wide; ln -s f link; mkdir d
        head -c 9000 /dev/zero | tr '\0' x >xs""",
    )
    before = solo.json("log")
    for path, old, new, says in [
        ("f", "y", "z", "is not in f"),
        ("f", "x", "z", "at lines 1, 3,"),
        ("f", "aa", "z", "more than once"),
        ("f", "", "z", "is empty"),
        ("f", "aaa", "aaa", "the same"),
        ("mixed", "a\nb", "z", "CRLF"),
        ("latin", "caf\ufffd", "z", "not UTF-8"),
        ("latin", "x", "é", "not UTF-8"),
        ("wide", "x", "z", "UTF-16"),
        ("link", "aaa", "z", "is a link"),
        ("d", "x", "z", "is a folder"),
        ("absent", "x", "z", "absent"),
        ("~/f", "x", "z", "only in /outbox"),
    ]:
        model.refused("edit_file", says, path=path, old_string=old, new_string=new)
    grow = {"old_string": "x", "new_string": "y" * 10**6, "replace_all": True}
    model.refused("edit_file", "over 16 MiB", path="xs", **grow)
    assert solo.json("log") == before


@BOTH_WAYS
def test_an_edit_keeps_the_mode(model: McpClient) -> None:
    sh(model, "mkdir -m 750 d; for m in 600 444 750; do echo a >d/$m; chmod $m d/$m; done")
    for mode in "600", "444", "750":
        model.use("edit_file", path=f"d/{mode}", old_string="a", new_string="b")
    shown = sh(model, "echo $(stat -c %a d d/*; cat d/*)")["stdout"]
    assert shown == "750 444 600 750 b b b\n"


def test_an_edit_never_undoes_another_writers_change(model: McpClient, solo: Box) -> None:
    write(model, "f", b"old\n")
    other = solo.start_sh("echo theirs >>f; echo started; sleep 99")
    arguments = {"path": "f", "old_string": "old", "new_string": "new"}
    model.begin("tools/call", {"name": "edit_file", "arguments": arguments})
    # The edit has read the file by the time that it waits for the channel's lock.
    locks = f":{(solo.store / 'locks').stat().st_ino} "
    wait_for(lambda: re.search(f"->.*{locks}", Path("/proc/locks").read_text()))
    other.terminate()
    assert "another writer" in model.receive()["result"]["content"][0]["text"]
    model.use("edit_file", **arguments)
    assert solo.out("cat", "c:f") == b"new\ntheirs\n"


@pytest.mark.parametrize("model", [["--session"]], indirect=True)
@pytest.mark.parametrize("change", ["echo old 2 >d/f", "chmod +x d/f", "mv d e; ln -s e d"])
def test_an_edit_never_undoes_what_a_process_wrote(model: McpClient, change: str) -> None:
    mark = unique_seconds()
    write(model, "d/f", b"old 1\n")
    sh(model, f"(until [ -e go ]; do sleep .02; done; {change}; sleep {mark}) &")
    write(model, "go", b"")
    wait_for(lambda: processes_with(mark))
    edit = {"old_string": "old", "new_string": "new"}
    model.refused("edit_file", "a process has changed d/f", path="d/f", **edit)
    path, text = sh(model, "realpath d/f; cat d/f")["stdout"].split("\n", 1)
    model.use("edit_file", path=path, **edit)
    assert sh(model, "cat d/f")["stdout"] == text.replace("old", "new") != text


def test_text_that_was_read_with_losses_is_not_written_back(model: McpClient, solo: Box) -> None:
    data = b"x" * 100_000 + b"\ncaf\xe9\n"
    write(model, "f", data)
    read = model.use("read_file", path="f", start_line=2)
    assert read["text"] == "caf\ufffd\n" and "not UTF-8" in read["note"]
    model.refused("write_file", "not UTF-8", path="f", content=read["text"])
    assert solo.out("cat", "c:f") == data
    assert "was not UTF-8" in model.use("write_file", path="f", content="café")["note"]
    write(model, "f", "é\ufffd".encode() * 100_000)
    assert "note" not in model.use("write_file", path="f", content="\ufffd")


def test_a_range_of_lines_is_read(model: McpClient) -> None:
    lines = [f"line {n} é\r\n" for n in range(1, 20001)] + ["last"]
    write(model, "f", "".join(lines).encode())
    part = model.use("read_file", path="f", start_line=9000, end_line=9002)
    assert part["text"] == "".join(lines[8999:9002]) and "next_offset" not in part
    assert (part["start_line"], part["end_line"], part["lines"]) == (9000, 9002, 20001)
    assert model.use("read_file", path="f", end_line=1)["text"] == lines[0]
    assert model.use("read_file", path="f", start_line=20001, end_line=10**9)["text"] == "last"

    span = {"path": "f", "start_line": 5, "end_line": 2000}
    first = model.use("read_file", **span)
    assert first["text"] == "".join(lines[4 : first["end_line"]])
    rest = model.use("read_file", **span, offset=first["next_offset"])
    assert first["text"] + rest["text"] == "".join(lines[4:2000])
    model.refused("read_file", "the last line is 20001", path="f", start_line=20002)
    model.refused("read_file", "before start_line", path="f", start_line=3, end_line=2)
    for tool in "read_file", "list_files", "search":
        model.refused(tool, "use run_command", path="/inbox/data")


PROJECT = r"""
mkdir -p src/deep .github .git build node_modules
printf 'build/\n*.log\n' >.gitignore
printf 'x = 1\r\nNeedle = 2\r\n' >src/a.py
printf 'caf\351 needle\n' >src/deep/b.c
printf 'needle\0' >src/binary
for file in .github/ci.yml .git/config build/out run.log node_modules/m.js ~/notes; do
    echo needle >$file
done
ln -s src link
"""


def test_a_search_finds_names_and_lines(model: McpClient) -> None:
    first = sh(model, PROJECT)["id"]

    def found(**arguments: object) -> list[str]:
        answer = model.use("search", **arguments)
        return list(answer["matches" if "pattern" in arguments else "files"])

    assert found(pattern="needle") == [".github/ci.yml:1:needle", "src/deep/b.c:1:caf\ufffd needle"]
    assert found(pattern=r"(?i)^needle = \d$") == ["src/a.py:2:Needle = 2"]
    assert found(pattern="=", path="/outbox/src/a.py", offset=1) == ["src/a.py:2:Needle = 2"]
    assert found(pattern="needle", path="build") == ["build/out:1:needle"]
    assert found(pattern="needle", path="~") == ["~/notes:1:needle"]
    assert len(found(pattern="needle", all=True)) == 5
    assert found(glob="*.{py,c}") == found(glob="./src/**/?.*") == ["src/a.py", "src/deep/b.c"]
    assert found(glob="deep/*", path="src") == found(glob="src/deep/") == ["src/deep/b.c"]
    assert found(glob="src/*") == ["src/a.py", "src/binary"]
    assert "build, node_modules, run.log, src/binary" in model.use("search", pattern="no")["note"]
    sh(model, "rm src/a.py")
    assert found(glob="*.py") == [] and found(glob="*.py", step=first) == ["src/a.py"]
    model.refused("search", "backslash", pattern="f(")


def test_a_search_is_bounded_and_says_so(model: McpClient) -> None:
    code = """
open('many', 'w').write(''.join(f'hit {n}\\n' for n in range(150)))
open('wide', 'w').write('é' * 9000 + 'middle' + 'é' * 9000)
open('wider', 'w').write('z' * 300_000)
open('a' * 99 + 'b', 'w').write('a' * 99 + 'b')
open('.gitignore', 'w').write('*a' * 30)
"""
    model.use("run_code", code=code)
    first = model.use("search", pattern="hit", glob="many")
    rest = model.use("search", pattern="hit", glob="many", offset=first["next_offset"])
    assert first["matches"] + rest["matches"] == [f"many:{n + 1}:hit {n}" for n in range(150)]
    assert "was cut" in first["note"] and "note" not in rest
    wide = model.use("search", pattern="middle")
    assert "émiddleé" in wide["matches"][0] and len(wide["matches"][0]) < 200
    assert "Not searched in full" in wide["note"] and "wider" in wide["note"]
    assert "backtracks" in model.use("search", pattern="(a+)+$", glob="a*")["note"]
    assert model.use("search", glob="*a" * 30)["files"] == []
    model.refused("search", "choices", glob="{a,b}" * 100)
    model.refused("search", "shorten", pattern="a" * 1001)
    model.refused("search", "too large", pattern="((((a|b){999}){999}){999})")


@pytest.mark.long
def test_a_slow_search_ends_with_what_it_has_found(model: McpClient) -> None:
    write(model, "f", b"found\n" + (b"a" * 200_000 + b"b\n") * 20)
    answer = model.use("search", pattern="found|a*+a*+c")
    assert answer["matches"] == ["f:1:found"] and "ran out of time" in answer["note"]


def test_a_diff_shows_what_changed_between_steps(model: McpClient, solo: Box) -> None:
    base = sh(model, "echo a >f; echo '*.log' >.gitignore")["id"]
    assert "+++ b/f\n@@ -0,0 +1 @@\n+a\n" in model.use("diff")["diff"]
    edited = model.use("edit_file", path="f", old_string="a", new_string="b")["id"]
    sh(model, "touch b.log")
    assert model.use("diff")["diff"] == solo.text("diff", "--patch", base, edited)
    (undone,) = model.use("rollback")["changes"]
    assert (undone["path"], undone["change"]) == ("b.log", "deleted")
    model.use("fork", new_channel="old", step=base)
    assert "-b\n+a\n" in model.use("diff", channel="old", since="main")["diff"]
    model.refused("diff", "neither step has 'absent'", path="absent")

    sh(
        model,
        r"""mkdir .git __pycache__; printf '\0' >bin; seq 300000 >huge
        for file in .git/x __pycache__/x a.log .env; do echo new >$file; done""",
    )
    whole = model.use("diff", since=base)
    headers = [line for line in whole["diff"].splitlines() if line.startswith("diff --git")]
    assert [line.split()[-1] for line in headers] == ["b/.env", "b/bin", "b/f", "huge"]
    assert "is binary" in whole["diff"] and len(whole["diff"]) < 1000
    assert "__pycache__, a.log." in whole["note"]
    assert "+new" in model.use("diff", path="a.log")["diff"]
    assert model.use("diff", path="f")["diff"] == model.use("diff", step=edited)["diff"] != ""

    before = whole["step"]
    sh(model, "seq 6000 >long")
    pages = [model.use("diff")]
    while "next_offset" in pages[-1]:
        pages.append(model.use("diff", offset=pages[-1]["next_offset"]))
    assert len(pages) == 3
    assert "".join(page["diff"] for page in pages) == solo.text("diff", "--patch", before, "c")
    theirs = solo.sh("echo private >f", channel="theirs")["id"]
    model.refused("diff", "no channel or id", since=theirs)


def test_changes_to_hidden_paths_are_shown_and_crowd_nothing_out(model: McpClient) -> None:
    answer = sh(
        model,
        """mkdir -p .git .github/workflows .generated build src/__pycache__
        touch .env .github/workflows/ci.yml src/a.py
        touch {.git,.generated,build,src/__pycache__}/{1..99}""",
    )
    paths = [change["path"] for change in answer["changes"]]
    assert {".env", ".github/workflows/ci.yml", "src/a.py", ".generated/1", "build/1"} < set(paths)
    assert len(paths) == 50 and answer["more_changes"] == 4 * 99 + 3 - 50
    assert ".git, src/__pycache__." in answer["note"] and ".git/" not in json.dumps(paths)


@BOTH_WAYS
def test_rollback_counts_only_steps_that_changed_something(model: McpClient) -> None:
    first = sh(model, "echo 1 >f")["id"]
    sh(model, "true")
    model.refused("rollback", "before the start", step="~2")
    second = sh(model, "echo 2 >f")["id"]
    sh(model, "echo 1 >~/h")
    sh(model, "cat f; touch f")
    model.use("write_file", path="f", content="2\n")
    counted = [row.get("counts_as_step", True) for row in model.use("history")["steps"]]
    assert counted == [False, False, True, True, False, True]
    assert model.use("read_file", path="f", step="~2")["text"] == "1\n"
    assert model.use("rollback")["files_of"] == second
    assert sh(model, "ls ~")["stdout"] == ""
    model.use("rollback")
    assert sh(model, "ls ~")["stdout"] == "h\n"
    assert model.use("rollback", step="~4")["files_of"] == first
