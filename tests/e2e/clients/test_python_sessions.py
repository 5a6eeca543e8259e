"""Tests sessions in both Python clients, with a private broker and with a server.

A broker ends its sessions when it stops, so none outlives its test.
"""

import asyncio
import hashlib
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import port_checks
from harness import MIB, background_sleep, need_tools, processes_with, unique_seconds, wait_for
from live_session import sessions_of
from outseal import AsyncOutseal, Conflict, Denied, NotFound, Outseal, OutsealError
from port_checks import DIGEST_PORT, HTTP_PORT, PORTS, connect, hold, is_closed

pytestmark = pytest.mark.unsanitized

ALLOWED = {"sessions": True, "publish": True}


@pytest.fixture(params=["private", "server"])
def settings(request, here, serve, certificates, monkeypatch):
    """Returns the arguments of a client, for one way to reach the store."""
    if request.param == "private":
        return {}
    here.set_policy({"grants": ALLOWED, "tokens": {"all": {"grants": ALLOWED}}})
    (here.home / "key.pem").write_bytes(here.out("key", "show"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(certificates / "ca.pem"))
    pem = certificates / "server.pem"
    flags = ["--tls-cert", pem, "--tls-key", pem] if request.param == "tls" else []
    listen = f"unix:{here.home}/api.sock" if request.param == "unix" else "127.0.0.1:0"
    server = serve("--drain=0", *flags, listen=listen)
    return {"url": server.url, "token": server.token, "key": "key.pem"}


def reached_by(*ways):
    return pytest.mark.parametrize("settings", ways, indirect=True)


@pytest.fixture
def client(settings):
    with Outseal(**settings) as client:
        yield client


def read_until(pieces, text):
    shown = ""
    while text not in shown:
        shown += next(pieces).text


def start_serving(session):
    assert next(iter(session.start_code(port_checks.SERVER))).text == "\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_processes_last_until_the_block_is_left(here, client):
    seconds = unique_seconds()
    work = client.channel("c", env={"A": "channel"}, timeout=50)
    with work.session(env={"B": "session"}, inputs={"i": b"given\n"}, memory="500M", idle=300) as s:
        first = s.run(f"echo kept >/tmp/f; mkdir d; {background_sleep(seconds)}")
        assert first.ok and first.session == s.id and processes_with(seconds)
        assert first.data["limits"]["timeout_ms"]["value"] == 50_000
        work.write("d/put", "put\n")
        options = {
            "cwd": "d",
            "env": {"C": "command"},
            "stdin": "fed\n",
            "files": {"d/f": "file\n"},
        }
        run = s.run("cat /tmp/f /inbox/i put f -; echo $A $B $C; exit 3", **options)
        assert run.stdout == "kept\ngiven\nput\nfile\nfed\nchannel session command\n"
        assert run.exit_code == 3 and run.data == here.json("show", run.id)
        assert s.run(["sleep", "99"], timeout=0.1).status == "timeout"
        [listed] = client.sessions()
        assert (listed.id, listed.channel, listed.expires) == (s.id, "c", s.expires)
        for refused in lambda: work.run("true"), lambda: work.reset(first), work.session:
            with pytest.raises(Conflict, match="session"):
                refused()
        job = s.start("touch last; echo; sleep 99")
        next(iter(job))
    assert not processes_with(seconds) and client.sessions() == []
    assert job.wait().status == "cancelled" and work.read("last") == b""
    end = s.stop()
    assert (end.session, end.data["session_ended"]) == (s.id, "stop")
    assert end.data == here.json("show", end.id)
    with pytest.raises(NotFound, match="has ended"):
        s.run("true")
    assert work.run("true").session is None and work.verify()["ok"]
    assert work.history()[-1].session == s.id


def test_an_exception_stops_the_session_and_one_that_has_ended_is_no_error(here, client):
    work = client.channel("c")
    with pytest.raises(ZeroDivisionError), work.session():
        raise ZeroDivisionError
    assert client.sessions() == []
    with work.session(idle="0.2s") as s:
        wait_for(lambda: not client.sessions())
        later = work.session()
    assert s.stop().data["session_ended"] == "idle"
    assert later.run("true").ok and later.stop().ok


@reached_by("private")
def test_code_that_runs_at_once_has_its_own_files(client):
    need_tools("node")
    wait = "until [ -e go ]; do sleep 0.05; done"
    codes = {
        "python": f"import os, mine; print(); os.system('{wait}'); print(mine.VALUE + {{}})",
        "sh": f"echo; {wait}; echo 1{{}}",
        "js": f"console.log(); require('child_process').execSync('{wait}');"
        "console.log(require('./mine') + {})",
    }
    work = client.channel("c")
    work.write("lib/mine.py", "VALUE = 10")
    work.write("mine.js", "module.exports = 10")
    with work.session(env={"PYTHONPATH": "/outbox/lib"}) as s:
        jobs = []
        for n in 1, 2:
            jobs += [s.start_code(code.format(n), language) for language, code in codes.items()]
            jobs.append(s.start_code(codes["sh"].format(n), "sh", filename=f"saved{n}.sh"))
            jobs.append(s.start(codes["sh"].format(n) + " #" + "long" * 30000))
        assert all(next(iter(job)).text == "\n" for job in jobs)
        assert s.run_code("open('go', 'w')").ok
        assert [job.wait().stdout for job in jobs] == ["\n11\n"] * 5 + ["\n12\n"] * 5


def test_stdin_is_streamed(client):
    data = os.urandom(8 * MIB)
    with client.channel("c").session() as s:
        job = s.start('read line; echo "got $line"; sha256sum', stream_stdin=True)
        job.write("first\n")
        read_until(iter(job), "got first\n")
        job.write(data)
        job.close_stdin()
        assert job.wait().stdout.split()[2] == hashlib.sha256(data).hexdigest()
        job.close_stdin()
        with pytest.raises(Conflict, match="no more input"):
            job.write("late")

        deaf = s.start("sleep 99", stream_stdin=True)
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(deaf.write, data)
            assert deaf.cancel().status == "cancelled"
            assert isinstance(writing.exception(), Conflict)


@reached_by("private")
def test_a_write_whose_answer_was_lost_does_not_shift_the_next(client, monkeypatch):
    with client.channel("c").session() as s:
        job = s.start("cat", stream_stdin=True)
        call = client._broker.transport.call

        def interrupted(*request):
            call(*request)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(client._broker.transport, "call", interrupted)
            job.write("one ")
        job.write("two")
        job.close_stdin()
        assert job.wait().stdout == "one two"


def test_a_terminal_takes_keys_and_a_new_size(client):
    with client.channel("c").session() as s, s.start(["python3"], terminal=(100, 30)) as job:
        pieces = iter(job)
        read_until(pieces, ">>> ")
        job.write("import os; os.get_terminal_size()\r")
        read_until(pieces, "columns=100, lines=30")
        job.write("import signal; signal.signal(28, lambda *_: print(os.get_terminal_size()))\r")
        read_until(pieces, "Handlers.")
        job.resize(91, 17)
        read_until(pieces, "columns=91, lines=17")
        job.write("exit(4)\r")
        assert job.wait().exit_code == 4


@reached_by("private", "server", "tls", "unix")
def test_ports_carry_every_kind_of_connection(client, caplog):
    chosen = free_port()
    with client.channel("c").session(publish=[f"{chosen}:{HTTP_PORT}", *PORTS[1:]]) as s:
        assert s.ports[HTTP_PORT] == f"127.0.0.1:{chosen}" and tuple(s.ports) == PORTS
        with connect(s.ports[HTTP_PORT]) as unheard:
            assert is_closed(unheard)
        start_serving(s)
        port_checks.check_ports(s.ports)
        held = hold(s.ports[DIGEST_PORT])
    with held:
        assert is_closed(held)
    with pytest.raises(ConnectionRefusedError):
        connect(s.ports[HTTP_PORT])
    assert "dropped" not in caplog.text


@reached_by("server")
def test_a_tunnel_reaches_only_its_own_session_and_leaves_no_descriptor(here, client, caplog):
    work = client.channel("c")
    before = len(os.listdir("/proc/self/fd"))
    with work.session(publish=DIGEST_PORT) as old:
        here.call("session", "stop", "c")
        with work.session(publish=DIGEST_PORT) as new:
            start_serving(new)
            port_checks.check_half_close(new.ports[DIGEST_PORT], 1)
            with connect(old.ports[DIGEST_PORT]) as peer:
                assert is_closed(peer)
    assert f"the session {old.id} on 'c' has ended" in caplog.text
    wait_for(lambda: len(os.listdir("/proc/self/fd")) <= before)


@reached_by("server", "tls")
def test_a_connection_whose_tunnel_breaks_is_reset(here, client):
    with sessions_of(here) as start:
        theirs = start(f"--publish={DIGEST_PORT}", "-e", f"SOURCE={port_checks.SERVER}")
        theirs.start_sh('exec python3 -c "$SOURCE"')
        with client.channel("c").attach() as s, hold(s.ports[DIGEST_PORT]) as peer:
            here.call("token", "revoke", "all")
            with pytest.raises(ConnectionResetError):
                peer.recv(1)


def test_attaching_to_a_session_leaves_it_running(here, client):
    work = client.channel("c")
    work.write("f", "")
    with pytest.raises(NotFound, match="session start"):
        work.attach()
    with sessions_of(here) as start:
        theirs = start(f"--publish={DIGEST_PORT}")
        with work.attach() as s:
            assert s.id == theirs.id
            start_serving(s)
            port_checks.check_half_close(s.ports[DIGEST_PORT], 1)
        assert theirs.sh("echo alive")["stdout"] == "alive\n"
        assert work.attach().stop().session == theirs.id


def test_mistakes_are_named_and_start_nothing(here, client):
    work = client.channel("c")
    for options, says in [
        ({"publish": ["http"]}, "not a port"),
        ({"publish": [70000]}, "not a port"),
        ({"publish": [80, "81:80"]}, "twice"),
        ({"atomic": True}, "atomic=False"),
        ({"stdin": "x"}, "no option"),
        ({"lifetime": "soon"}, "lifetime"),
    ]:
        with pytest.raises((ValueError, TypeError, OutsealError), match=says):
            work.session(**options)
    taken = socket.create_server(("127.0.0.1", 0))
    with taken, pytest.raises(OutsealError, match="choose another port"):
        work.session(publish=f"{taken.getsockname()[1]}:80")
    assert client.sessions() == []
    with work.session() as s:
        job = s.start("true")
        for call, says in [
            (lambda: s.run("true", memory="1G"), "no option 'memory'"),
            (lambda: s.run("cat", stream_stdin=True), "no option"),
            (lambda: s.start("cat", stream_stdin=True, stdin="x"), "not both"),
            (lambda: s.start("cat", terminal="big"), "a size such as"),
            (lambda: s.start("cat", terminal=(0, 0)), "COLUMNSxROWS"),
            (lambda: job.write("x"), "stream_stdin=True"),
            (lambda: job.resize(1, 1), "terminal=True"),
        ]:
            with pytest.raises((ValueError, TypeError, OutsealError), match=says):
                call()


@reached_by("server")
def test_a_refused_session_frees_its_local_port(here, client):
    here.set_policy({})
    chosen = free_port()
    with pytest.raises(Denied, match=r"grants\.sessions"):
        client.channel("c").session(publish=f"{chosen}:80")
    socket.create_server(("127.0.0.1", chosen)).close()


def test_the_asyncio_client(settings):
    async def main():
        async with AsyncOutseal(**settings) as client:
            work = client.channel("c")
            async with work.session(publish=[DIGEST_PORT]) as s:
                await anext(aiter(await s.start_code(port_checks.SERVER)))
                # The port is served even while the event loop is blocked.
                port_checks.check_half_close(s.ports[DIGEST_PORT], 1)
                runs = await asyncio.gather(s.run("echo 1"), s.run_code("print(2)"))
                assert [(run.stdout, run.session) for run in runs] == [("1\n", s.id), ("2\n", s.id)]
                job = await s.start("read line; echo $line$line", terminal=True)
                await job.resize(50, 10)
                await job.write("ab\r")
                assert "abab" in (await job.wait()).stdout
                async with work.attach() as same:
                    assert [listed.id for listed in await client.sessions()] == [same.id]
                assert (await s.run("true")).ok
            assert await client.sessions() == []
            s = await work.session()
            assert (await s.stop()).session == s.id

    asyncio.run(main())


@pytest.mark.parametrize("moment", ["in a command", "during the start"])
def test_a_cancelled_task_stops_its_session(here, settings, moment):
    seconds = unique_seconds()

    async def use(work):
        async with work.session() as s:
            await s.run(f"touch f; exec sleep {seconds}")

    async def main():
        async with AsyncOutseal(**settings) as client:
            task = asyncio.create_task(use(client.channel("c")))
            await asyncio.sleep(0)
            if moment == "in a command":
                await asyncio.to_thread(wait_for, lambda: processes_with(seconds))
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert await client.sessions() == [] and not processes_with(seconds)

    asyncio.run(main())
    assert here.json("show", "c")["session_ended"] == "stop"
    assert here.names() == ["f"] * (moment == "in a command")


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "pass"])
def test_a_process_that_ends_leaves_no_session(here, end):
    seconds = unique_seconds()
    source = f"""
import os, outseal
session = outseal.Outseal().channel("c").session(publish=[8000])
session.run({background_sleep(seconds, "setsid")!r})
next(iter(session.start("touch f; echo; sleep 99")))
print("started", flush=True)
{end}
"""
    done = subprocess.run([sys.executable, "-B", "-c", source], capture_output=True, check=False)
    assert done.stdout == b"started\n", done.stderr
    wait_for(lambda: not processes_with(f"--store={here.store}") and not processes_with(seconds))
    assert here.json("session", "ls") == [] and here.names() == ["f"]
    assert [entry["session_ended"] for entry in here.json("log")].count("cancel") == 1
