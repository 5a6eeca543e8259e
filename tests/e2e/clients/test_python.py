"""Tests the Python client's calls, with a private broker and with a server."""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import DEADLINE, MIB, processes_with, snippets, unique_seconds, wait_for
from outseal import AsyncOutseal, Conflict, Denied, NotFound, Outseal, OutsealError

pytestmark = pytest.mark.unsanitized


@pytest.fixture(params=["private", "server"])
def place(request, here, serve):
    if request.param == "private":
        return {}
    server = serve()
    return {"url": server.url, "token": server.token}


@pytest.fixture
def client(place):
    with Outseal(**place) as client:
        yield client


@pytest.fixture
def work(client):
    return client.channel("team/work")


@pytest.fixture
def own(here):
    with Outseal() as client:
        yield client.channel("c")


def test_a_job(client, work):
    assert work.history() == []
    first = work.run_code("open('a.txt', 'w').write('hi'); print('é')")
    second = work.run("cat a.txt >&2; mv a.txt b.txt; exit 3")
    assert (first.ok, first.stdout, first.read("a.txt")) == (True, "é\n", b"hi")
    assert (second.ok, second.exit_code, second.stderr) == (False, 3, "hi")
    assert [(c.path, c.change) for c in second.changes] == [
        ("a.txt", "deleted"),
        ("b.txt", "added"),
    ]
    assert second.verify()["entries"] == 2 and "dsseEnvelope" in second.receipt()
    assert client.show("team/work~1").id == first.id

    idea = first.fork("team/idea")
    idea.run(["touch", "$(not a shell)"])
    assert [file.path for file in idea.ls()] == ["$(not a shell)", "a.txt"]
    work.reset(first)
    assert work.read_text("/outbox/a.txt") == "hi"
    assert [entry.kind for entry in work.history()] == ["reset", "run", "run"]
    assert client.channels() == ["team/idea", "team/work"]

    with pytest.raises(Conflict):
        first.fork("team/idea")
    with pytest.raises(Conflict):
        work.run("true", expect=first)
    with pytest.raises(NotFound, match="b.txt"):
        work.read("b.txt")


def test_uploads_and_downloads(here, work):
    names = ["a b?#%2F.txt", "-rf", os.fsdecode(b"caf\xe9"), "line\nbreak"]
    (here.home / "project/src").mkdir(parents=True)
    for name in names:
        (here.home / "project/src" / name).write_bytes(os.fsencode(name))
    large = os.urandom(12 * MIB)
    (here.home / "large").write_bytes(large)

    work.upload("project/.")
    with open("large", "rb") as file:
        work.write("deep/large", file)
    work.write(
        "go", "#!/bin/sh\ncmp /inbox/big deep/large && cat - /inbox/*.md note", executable=True
    )
    inputs = {"big": here.home / "large", "a.md": b"2", "b.md": "@team/work:src/-rf"}
    assert work.run("./go", inputs=inputs, stdin="1", files={"note": "4"}).stdout == "12-rf4"

    assert {file.path for file in work.ls("src")} == {f"src/{name}" for name in names}
    assert all(work.read(f"src/{name}") == os.fsencode(name) for name in names)
    assert work.download("deep/large", "copy").read_bytes() == large
    assert work.download("src/-rf", ".").read_text() == "-rf"
    assert sorted(os.listdir(work.download("src", "out"))) == sorted(names)
    assert sorted(os.listdir(work.download(".", "all"))) == ["deep", "go", "note", "src"]
    with pytest.raises(OutsealError, match="empty"):
        work.download(".", "project")
    (here.home / "note").mkdir()
    with pytest.raises(Conflict):
        work.upload("note")
    with pytest.raises(NotFound):
        work.download("absent", "copy")
    assert (here.home / "copy").read_bytes() == large


def test_what_can_be_written(here, own):
    (here.home / "text").write_text("é" * 9)
    with open("text") as file, pytest.raises(TypeError, match='open it with "rb"'):
        own.write("f", file)
    for content in (None, {"a": 1}, here.home / "text"):
        with pytest.raises(TypeError, match="text or bytes"):
            own.write("f", content)
        with pytest.raises(TypeError, match="text or bytes"):
            own.run("true", files={"f": content})
    assert own.history() == []
    with subprocess.Popen(["echo", "piped"], stdout=subprocess.PIPE) as echo:
        own.write("a", echo.stdout)
    own.write("b", bytearray(b"bytes"))
    assert own.run("cat a b").stdout == "piped\nbytes"


def test_modes_are_kept(here, own):
    own.write("go", "#!/bin/sh\necho 1", executable=True)
    own.write("go", "#!/bin/sh\necho 2")
    assert own.run("./go").stdout == "2\n"
    own.run_code("#!/bin/sh\necho 3", "sh", filename="go")
    assert subprocess.check_output(own.download("go", "new/folder/")) == b"3\n"
    (here.home / "private").touch(0o600)
    assert own.download("go", "private").stat().st_mode & 0o777 == 0o600
    own.run("chmod 600 go")
    own.write("go", "a key")
    assert own.run("stat -c %a go").stdout == "600\n"
    own.write("go", "", executable=False)
    assert [file.executable for file in own.ls()] == [False]


def test_leaving_a_job_cancels_it(own):
    with pytest.raises(ZeroDivisionError), own.start("echo; sleep 60") as job:
        next(iter(job))
        assert not job.done()
        raise ZeroDivisionError
    assert job.done() and job.wait().status == "cancelled"
    with own.start("true") as job:
        job.wait()
    assert job.wait().ok


def test_a_planted_link_is_not_followed(here, own):
    (here.home / "canary").write_text("host's own")
    own.run(f"ln -s {here.home}/canary link")
    for call in (own.read, lambda path: own.download(path, "out")):
        with pytest.raises(OutsealError, match="links are not followed"):
            call("link")
    assert sorted(os.listdir()) == ["canary", "store"]


def test_output_is_streamed_as_it_comes(here, own):
    gate = here.home / "gate"
    gate.mkdir()
    (gate / "state").write_text("shut")
    script = (
        f"printf 'one\\351'; until grep -q open {gate}/state; do sleep 0.01; done; echo two >&2"
    )
    job, pieces = own.start(script, mounts=[gate], timeout=DEADLINE), []
    for piece in job:
        pieces.append((piece.stream, piece.data))
        (gate / "state").write_text("open")
    assert b"".join(data for stream, data in pieces if stream == "stdout") == b"one\xe9"
    assert ("stderr", b"two\n") in pieces
    run = job.wait()
    assert (run.status, run.stdout, run.log()) == ("exited", "one\ufffd", b"one\xe9")


def test_long_output_and_many_changes_come_whole(work):
    run = work.run("seq 300000; seq 1500 | xargs touch")
    assert run.stdout.split() == [str(n) for n in range(1, 300001)]
    assert (len(run.changes), len(run.diff()), len(work.ls())) == (1000, 1500, 1500)


def test_cancelling_keeps_the_files(work):
    seconds = unique_seconds()
    job, queued = work.start(f"touch f; echo; sleep {seconds}"), work.start("touch never")
    next(iter(job))
    assert queued.cancel().status == job.cancel().status == job.wait().status == "cancelled"
    assert [file.path for file in work.ls()] == ["f"] and not processes_with(seconds)


def test_options_pass_down_and_are_checked(here):
    with Outseal(env={"A": "1", "B": "1"}, timeout="1m30s", memory="200M") as client:
        work = client.channel("c", env={"B": "2"}, memory="300M")
        run = work.run("echo $A$B$C", env={"C": "3"}, cpus=0.5)
        limits = {name: limit["value"] for name, limit in run.data["limits"].items()}
        assert run.stdout == "123\n"
        assert (limits["timeout_ms"], limits["memory"]) == (90_000, 300 * MIB)
        assert limits["millicpus"] == 500
        assert work.run("sleep 9", timeout=0.2).status == "timeout"
        work.run("touch f; false", atomic=True)
        assert work.ls() == []

        with pytest.raises(TypeError, match="no option 'timout' here; try timeout"):
            work.run("true", timout=1)
        with pytest.raises(TypeError, match="True or False"):
            work.run("true", venv="other/.venv")
        with pytest.raises(TypeError, match="must be bytes, a file's Path"):
            work.run("true", inputs={"a": "/etc/passwd"})
        for call, says in [
            (lambda: work.run("true", memory="lots"), "lots"),
            (lambda: work.run_code("x", "cobol"), "'cobol' code cannot be run"),
            (lambda: work.write("../a", "x"), "outside /outbox"),
            (lambda: work.run_code("#" * 9 * MIB), "8 MiB"),
            (lambda: client.channel("a b").run("true"), "channel"),
            (lambda: work.run("true", image="absent:1"), "absent:1"),
        ]:
            with pytest.raises(OutsealError, match=says):
                call()


@pytest.mark.parametrize(
    "language, code",
    [
        ("Python3.11", "\ufeffimport near\r\nprint(near.X)\r\n"),
        ("BASH", "\ufeffa=(4 2)\r\necho ${a[0]}${a[1]}\r\n"),
        ("sh", "cat; python -c 'import near; print(near.X)'"),
        ("js", "console.log(require('./near').X)"),
    ],
)
def test_code_as_it_is_really_written(own, language, code):
    files = {"near.py": "X = 42", "near.js": "exports.X = 42"}
    run = own.run_code(code, language, files=files)
    assert (run.stdout, run.stderr) == ("42\n", "")
    assert {file.path for file in run.ls()} - {"__pycache__"} == set(files)


def test_grants_are_the_owners_to_give_and_are_logged(here, monkeypatch):
    monkeypatch.setenv("API_KEY", "sesame-sesame")
    with Outseal(secrets="API_KEY") as client:
        run = client.channel("c").run("echo $API_KEY ${#API_KEY}")
        assert "sesame" not in run.stdout and run.stdout.endswith(" 13\n")
        assert "API_KEY" in here.text("grants", "c")
        here.set_policy({"grants": {"secrets": []}})
        with pytest.raises(Denied, match="API_KEY"):
            client.channel("c").run("true")


def test_threads_lose_no_step(work):
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda _: work.run("echo >> n; wc -l < n"), range(24))
        assert sorted(int(run.stdout) for run in runs) == list(range(1, 25))


def test_asyncio(place):
    seconds = unique_seconds()

    async def main():
        async with AsyncOutseal(**place) as client:
            work = client.channel("c")
            await work.write("n", "21")
            job = await work.start_code("print(int(open('n').read()) * 2)")
            assert "".join([piece.text async for piece in job]) == "42\n"
            run = await job.wait()
            assert (await run.verify())["id"] == run.id

            async with await work.start("sleep 60") as left:
                assert not await left.done()
            assert (await left.wait()).status == "cancelled"

            forks = [await run.fork(f"fork/{n}") for n in range(3)]
            script = f"touch begun; sleep {seconds}"
            tasks = [asyncio.create_task(fork.run(script)) for fork in forks]
            await asyncio.to_thread(wait_for, lambda: len(processes_with(seconds)) == 3)
            for task in tasks:
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await task
            assert not processes_with(seconds)
            assert [(await fork.history())[0].status for fork in forks] == ["cancelled"] * 3
            assert await forks[0].read("begun") == b""

    asyncio.run(main())


def test_a_notebook_gets_pictures_and_no_markup(own):
    hostile = '"><script>.png'
    plot = f"import matplotlib.pyplot as p; p.plot([1, 2]); p.savefig({hostile!r}); print('<b>')"
    page = own.run_code(plot)._repr_html_()
    assert re.findall(r"<(\w+)", page) == ["pre", "img"]
    assert 'src="data:image/png;base64,iVBORw0KGgo' in page
    assert "<img" not in own.run("rm *.png")._repr_html_()


def test_the_manuals_snippets(here):
    blocks = snippets("docs/reference/python.md", "python")
    (here.home / "sales.csv").write_text("20\n22\n")
    said = subprocess.check_output([sys.executable, "-c", "\n".join(blocks)], text=True)
    assert said.split() == ["42", "1", "2", "3", "42", "modified", "hello", "a", "b"]
