"""Tests how the Python client starts, configures and ends its private broker."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import REPO, as_client_of, make_wheel, need, processes_with, unique_seconds, wait_for
from outseal import Denied, NotFound, Outseal, OutsealError, VerificationError

pytestmark = pytest.mark.unsanitized


def brokers(box):
    return [int(path.name) for path in processes_with(f"--store={box.store}")]


def python(box, source, program=sys.executable, **options):
    argv = [*box.become, program, "-B", "-c", f"from outseal import Outseal\n{source}"]
    process = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **options)
    box.started.append(process)
    return process


@pytest.fixture
def caller(box):
    """Yields a Box of each user, with a copy of the client that this user can import."""
    shutil.copytree(REPO / "clients/python/outseal", box.home / "client/outseal")
    box.env["PYTHONPATH"] = str(box.home / "client")
    with as_client_of(box):
        yield box


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_outlives_the_parent(here, monkeypatch, end):
    """The thread that started the broker has ended, and a fork holds the parent's files."""
    seconds = unique_seconds()
    (here.home / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(here.home / "tmp"))
    source = f"""
import os, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
box = Outseal()
thread = threading.Thread(target=box.channels)
thread.start(), thread.join()
if not os.fork():
    sys.stdin.read(), os._exit(0)
box.channel("c").run("touch f; sleep {seconds}")
"""
    parent = python(here, source, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with parent.stdin:
        wait_for(lambda: processes_with(seconds))
        parent.send_signal(end)
        wait_for(lambda: not brokers(here))
    assert not processes_with(seconds) and os.listdir("tmp") == []
    assert (here.json("show", "c")["status"], here.names()) == ("cancelled", ["f"])


def test_a_broker_starts_late_and_again(here):
    client = Outseal()
    work = client.channel("c")
    assert not brokers(here)
    job = work.start("touch lost; echo; sleep 60")
    next(iter(job))
    os.kill(*brokers(here), signal.SIGKILL)
    with pytest.raises(OutsealError, match="interrupted"):
        job.wait()
    assert work.run("ls").stdout == ""
    client.close()
    assert not brokers(here)
    assert work.run("true").ok
    del client, work, job
    wait_for(lambda: not brokers(here))


def test_a_fork_neither_ends_nor_needs_its_parents_broker(here):
    source = """
import os, sys
with Outseal() as box:
    job = box.channel("a").start("sleep 1; echo parent")
    if not os.fork():
        print(box.channel("b").run("echo child").stdout, end="")
        sys.exit()
    os.wait()
    print(job.wait().stdout, end="")
"""
    assert python(here, source).communicate()[0] == "child\nparent\n"


def test_what_cannot_start_says_why(here, monkeypatch):
    (here.home / "file").write_text("")
    with pytest.raises(OutsealError, match="the broker did not start: .*file"):
        Outseal(store="file").channels()
    for settings, says in [
        ({"url": "/var/lib/outseal"}, "store="),
        ({"url": "http://user:word@127.0.0.1:1"}, "token="),
        ({"url": "http://127.0.0.1:1", "token": "a\r\nX: y"}, "no token"),
        ({"url": "http://127.0.0.1:1", "engine": "docker"}, "its own store"),
        ({"token": "abc"}, "give its URL"),
    ]:
        with pytest.raises(ValueError, match=says):
            Outseal(**settings)
    with pytest.raises(OutsealError, match="the connection to unix:absent failed"):
        Outseal("unix:absent").channels()
    monkeypatch.setenv("OUTSEAL_PROGRAM", "absent")
    with pytest.raises(OutsealError, match="OUTSEAL_PROGRAM is 'absent'"):
        Outseal().channels()


def test_no_framework_is_imported_until_it_is_used(here):
    source = """
import outseal.ag2
for name in "autogen", "crewai", "langchain":
    try:
        __import__("outseal." + name)
    except ImportError as error:
        print(str(error).partition("; ")[2])
"""
    said = python(here, source).communicate()[0].splitlines()
    extras = ["autogen", "crewai", "langchain"]
    assert said == [f"install Outseal with its extra [{extra}]" for extra in extras]


def test_the_callers_own_environment(caller):
    need(Path("/usr/lib/python3/dist-packages/pip").exists(), "python3-pip")
    wheel = make_wheel(caller.home)
    caller.host("python3 -m venv --without-pip --system-site-packages project/.venv")
    (packages,) = caller.home.glob("project/.venv/lib/*/site-packages")
    (packages / "mine.py").write_text("X = 42")
    source = f"""
import json, pathlib
work = Outseal(venv=True).channel("c")
wheel = pathlib.Path("{wheel}")
runs = [
    work.run_code("import mine; print(mine.X)"),
    work.run_code("import mine", venv=False),
    work.run("touch {packages}/planted"),
    work.run("python -m pip install -q /inbox/*", inputs={{wheel.name: wheel}}),
    work.run("greet; python -c 'import greet, mine'"),
    work.run(
        "python3 -m venv v; ! v/bin/python -c 'import greet' 2>&- && v/bin/pip install -q /inbox/*"
        "; v/bin/python -c 'import greet; print(greet.__file__.split(\\\"/lib\\\")[0])'",
        inputs={{wheel.name: wheel}},
    ),
]
print(json.dumps([run.stdout + run.stderr for run in runs]))
"""
    program = caller.home / "project/.venv/bin/python"
    said = json.loads(python(caller, source, program).communicate()[0])
    mine, without, planted, _, greeted, in_new_venv = said
    assert in_new_venv == "/outbox/v\n"
    assert (mine, greeted) == ("42\n", "hello from the wheel\n")
    assert "No module named 'mine'" in without and "Read-only" in planted
    assert f"{caller.home}/project/.venv" in caller.text("grants", "c")

    source_of_one = "print(Outseal(venv=True).channel('c').run_code('import mine').ok)"
    relative = f"../{caller.home.name}/project/.venv/bin/python"
    assert python(caller, source_of_one, relative).communicate()[0] == "True\n"

    inside = python(caller, source, program, cwd=packages, stderr=subprocess.PIPE).communicate()[1]
    assert "venv=True would show the code all of" in inside


def test_an_interpreter_that_is_only_a_link(here):
    (here.home / "bin").mkdir()
    (here.home / "bin/snake").symlink_to(sys.executable)
    source = "print(Outseal(venv=True).channel('c').run_code('print(1)').data['argv'][0])"
    said = python(here, source, here.home / "bin/snake").communicate()[0]
    assert said == f"{os.path.realpath(sys.executable)}\n"


def test_the_programs_errors_keep_their_kind(here, server):
    with pytest.raises(NotFound):
        Outseal().channel("absent").verify()
    with pytest.raises(Denied):
        Outseal(server.url, token="wrong").channel("c").upload(sys.executable)
    with pytest.raises(OutsealError) as raised:
        Outseal("unix:absent").channel("c").verify()
    assert raised.value.code == "unavailable"


def test_a_server_by_the_environment_and_over_tls(here, serve, certificates, monkeypatch):
    pem = certificates / "server.pem"
    server = serve("--tls-cert", pem, "--tls-key", pem)
    here.sh("true", channel="other")
    monkeypatch.setenv("OUTSEAL_URL", server.url)
    monkeypatch.setenv("OUTSEAL_TOKEN", here.text("token", "create", "t", "--prefix", "team"))
    with pytest.raises(OutsealError, match="CERTIFICATE_VERIFY_FAILED"):
        Outseal().channels()
    monkeypatch.setenv("CURL_CA_BUNDLE", str(certificates / "ca.pem"))
    with Outseal() as client:
        assert client.channel("team/a").run("true").verify()["caller"] == "token:t"
        with pytest.raises(NotFound):
            client.show("other")
    with pytest.raises(Denied):
        Outseal(token="wrong").channels()
    assert not brokers(here)


def test_a_wait_outlasts_a_full_queue(here, serve):
    server = serve("--workers=1", "--queue=1")
    client = Outseal(server.url, token=server.token)
    held = server.start("echo started; sleep 60", channel="held")
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(client.channel(f"c{n}").run, "true") for n in range(3)]
        wait_for(lambda: " 429 " in server.log.read_text())
        server.post(f"/v1/runs/{held}/cancel")
    assert all(run.result().ok for run in runs)


def test_verify_believes_neither_a_server_nor_a_store(here, user, server):
    (here.home / "other.pem").write_bytes(user.out("key", "show"))
    run = Outseal(server.url, token=server.token).channel("c").run("head -c 9999 /dev/urandom > f")
    assert run.verify("no-network")["ok"]
    with pytest.raises(VerificationError, match="hermetic"):
        run.verify("hermetic")
    with pytest.raises(VerificationError, match="key"):
        Outseal(server.url, token=server.token, key="other.pem").show("c").verify()

    here.sql("UPDATE chunks SET data = zeroblob(length(data)) WHERE length(data) > 9000")
    with Outseal() as client:
        for call in (client.channel("c").verify, lambda: client.channel("c").download("f", "f")):
            with pytest.raises(VerificationError):
                call()
    assert not list(here.home.glob("f")) + list(here.home.glob(".outseal-*"))
