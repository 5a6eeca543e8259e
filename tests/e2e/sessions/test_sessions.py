"""Tests a session's life and its commands, through the command line."""

import datetime
import os
import signal
import socket
import subprocess

import pytest

from harness import (
    DEADLINE,
    MIB,
    background_sleep,
    cgroups_of,
    processes_with,
    sha256,
    unique_seconds,
    wait_for,
)


def changes(run):
    return {change["path"]: change["change"] for change in run["changes"]}


def test_a_process_outlives_its_command_and_every_step_is_an_entry(limited, start_limited):
    limited.sh("echo before > kept")
    session, seconds = start_limited(), unique_seconds()
    first = session.sh(f"cat kept; echo one > a; {background_sleep(seconds)}")
    [sleeper] = processes_with(seconds)
    second = session.sh("echo two > b; echo scratch > /tmp/t; exit 3", code=3)
    assert processes_with(seconds) == [sleeper]
    assert session.sh("cat /tmp/t")["stdout"] == "scratch\n"
    end = session.stop()

    assert not processes_with(seconds) and not cgroups_of(end["id"])
    assert session.has_ended() and not limited.workspaces()
    assert first["stdout"] == "before\n\n"
    assert (changes(first), changes(second)) == ({"a": "added"}, {"b": "added"})
    assert (first["parent"], second["parent"]) == (session.id, first["id"])
    assert first["pause"] == ("signals" if limited.sampled else "freezer")
    log = limited.json("log", "c")
    assert [entry["session"] for entry in log] == [session.id] * 5 + [None]
    assert (log[0]["id"], log[4]["id"]) == (end["id"], session.id)
    limited.call("verify", "c")
    assert limited.sh("cat a b")["stdout"] == "one\ntwo\n"


def test_start_and_ls_describe_the_session(solo, start):
    other = start(channel="b/x")
    session = start("--lifetime=90m", "--publish=8000")
    assert solo.json("session", "ls") == [other.description, session.description]
    started, expires = (
        datetime.datetime.fromisoformat(session.description[key]) for key in ("started", "expires")
    )
    assert 0 <= (expires - started).total_seconds() - 90 * 60 < DEADLINE
    assert set(session.description) == {"id", "channel", "started", "expires", "ports"}
    assert "port 8000 is at {}:{}".format(*session.address(8000)) in solo.text("session", "ls")
    session.stop()
    assert solo.json("session", "ls") == [other.description]


def test_start_keeps_no_pipe_of_its_caller(solo):
    read_end, write_end = os.pipe()
    try:
        solo.call("session", "start", "c", "--lifetime=1m", pass_fds=[write_end])
        os.close(write_end)
        os.set_blocking(read_end, False)
        assert os.read(read_end, 1) == b""
    finally:
        os.close(read_end)
        solo.call("session", "stop", "c")


def test_without_a_session_every_command_names_start(solo):
    solo.refused("exec", "c", "--", "true", code=125, says="outseal session start")
    solo.sh("true")
    solo.refused("exec", "c", "--", "true", code=125, says="outseal session start c")
    solo.refused("session", "stop", "c", code=2, says="outseal session start c")
    solo.refused("session", "forward", "c", "80", code=2, says="outseal session start c")
    assert solo.json("session", "ls") == []


@pytest.mark.parametrize(
    ("flag", "says"),
    [
        ("--idle=0", "--idle must be more than 0"),
        ("--idle=soon", "--idle"),
        ("--lifetime=1M", "1m"),
        ("--lifetime=99d", "over the maximum"),
        ("--publish=0", "not a port"),
        ("--publish=65536", "not a port"),
        ("--publish=0.0.0.0:80:80", "not a port"),
        ("--publish=-80", "not a port"),
        ("--image=absent", "absent"),
        ("--secret=ABSENT", "ABSENT is not set"),
    ],
)
def test_a_bad_flag_starts_nothing(solo, flag, says):
    solo.sh("true")
    solo.refused("session", "start", "c", flag, code=2, says=says)
    assert len(solo.json("log")) == 1 and solo.json("session", "ls") == []
    assert not solo.workspaces()


def test_a_session_refuses_what_would_move_its_channel(solo, start):
    solo.sh("echo 1 > a")
    session = start()
    for words, code in [
        (["run", "-c", "c", "--", "true"], 125),
        (["reset", "c", "c~1"], 2),
        (["session", "start", "c"], 2),
    ]:
        assert "outseal session stop c" in solo.refused(*words, code=code, says="outseal exec c")
    assert solo.json("show", "c")["id"] == session.id
    assert solo.sh("cat a", "--from=c", channel=None)["stdout"] == "1\n"
    session.stop()
    solo.call("reset", "c", "c~2")


def test_a_command_has_the_sessions_settings_and_its_own(solo, start):
    (solo.home / "given").write_text("at the start\n")
    (solo.home / "later").write_text("for one command\n")
    session = start("-e", "A=session", "-e", "B=session", "-i", "given=given", "--timeout=7s")
    script = "echo $A $B $PWD; cat /inbox/*"
    run = session.sh(script, "-e", "B=own", "--cwd=~", "-i", "later=later")
    assert run["stdout"] == "session own /home/sandbox\nat the start\nfor one command\n"
    assert run["limits"]["timeout_ms"]["value"] == 7000
    assert session.sh(script)["stdout"] == "session session /outbox\nat the start\n"
    solo.refused("exec", "c", "-i", "given=later", "--", "true", code=125, says="another name")
    solo.refused("exec", "c", "--cwd=absent", "--", "true", code=125, says="/outbox/absent")
    assert session.run(["absent"], code=127)["stderr"] == "outseal: absent: command not found\n"
    assert session.sh("kill -TERM $$", code=143)["signal"] == signal.SIGTERM
    solo.call("verify", "c")


def test_a_background_writer_neither_holds_up_the_caller_nor_dies(solo, start):
    session = start()
    writer = "while head -c 200000 /dev/zero && echo >&2; do echo >> /tmp/rounds; sleep 0.01; done"
    result = solo.call("exec", "c", "-q", "--", "sh", "-c", f"echo own; (sleep 0.2; {writer}) &")
    assert result.stdout.startswith(b"own\n")
    later = session.sh("until [ $(cat /tmp/rounds 2>&- | wc -l) -gt 20 ]; do sleep 0.01; done")
    assert (later["stdout"], later["stderr"]) == ("", "")


def test_all_that_a_command_wrote_arrives(solo, start):
    start()
    result = solo.call("exec", "c", "-q", "--", "sh", "-c", "sleep 99 & seq 500000; seq 9 >&2")
    assert result.stdout.split() == [str(n).encode() for n in range(1, 500001)]
    assert solo.json("show", "c")["logs"]["stdout"]["digest"] == sha256(result.stdout)
    assert len(result.stderr.split()) == 9


def test_a_command_whose_reader_leaves_gets_sigpipe(solo, start):
    process = start().start_sh("exec yes")
    process.stdout.close()
    assert process.wait(DEADLINE) == 128 + signal.SIGPIPE


@pytest.mark.parametrize("how", ["timeout", "cancel", "killed caller"])
def test_ending_a_command_ends_its_own_processes_and_no_others(limited, start_limited, how):
    session, neighbour, own = start_limited(), unique_seconds(), unique_seconds()
    session.sh(background_sleep(neighbour))
    beside = session.start_sh("echo; read word; echo $word", "--stdin", stdin=subprocess.PIPE)
    script = f"echo half > file; (setsid sleep {own} &); {background_sleep(own, 'nohup')}; wait"
    process = session.start_sh(script, "--timeout=2" if how == "timeout" else "--timeout=60")
    if how != "timeout":
        wait_for(lambda: len(processes_with(own)) == 2)
        process.send_signal(signal.SIGINT if how == "cancel" else signal.SIGKILL)
    code = process.wait(DEADLINE)

    if how == "killed caller":
        wait_for(lambda: not processes_with(own))
    else:
        assert code == (124 if how == "timeout" else 130) and not processes_with(own)
    assert len(processes_with(neighbour)) == 1
    assert beside.communicate(b"alive\n", DEADLINE)[0] == b"alive\n"
    assert limited.out("cat", "c:file") == b"half\n"
    limited.call("verify", "c")


def test_commands_run_at_once_and_their_seals_take_turns(solo, start):
    session = start()
    script = "echo; touch {}; until [ $(ls | wc -l) = 8 ]; do sleep 0.01; done"
    processes = [session.start_sh(script.format(n)) for n in range(8)]
    assert [process.wait(DEADLINE) for process in processes] == [0] * 8
    log = solo.json("log", "c")
    assert [entry["parent"] for entry in log[:-1]] == [entry["id"] for entry in log[1:]]
    assert len(log) == 9 and len(solo.names()) == 8


def test_stdin_streams_and_is_signed(solo, start):
    script = "echo; while read line; do echo got $line; done"
    process = start().start_sh(script, "--stdin", stdin=subprocess.PIPE, bufsize=0)
    for word in b"one", b"two":
        process.stdin.write(word + b"\n")
        assert process.stdout.readline() == b"got " + word + b"\n"
    process.stdin.close()
    assert process.wait(DEADLINE) == 0
    assert solo.json("show", "c")["stdin"] == sha256(b"one\ntwo\n")


def test_a_command_ends_although_its_stdin_does_not(solo, start):
    session = start()
    process = session.start_sh("echo", "--stdin", stdin=subprocess.PIPE)
    assert process.wait(DEADLINE) == 0
    with open("/dev/zero", "rb") as endless:
        session.sh("exec 3<&0; sleep 99 <&3 &", "--stdin", stdin=endless)


def test_large_stdin_arrives_whole_and_too_much_cancels_the_command(solo, start):
    session, data = start("--outbox-size=8M"), os.urandom(5 * MIB)
    run = session.run(["sha256sum"], "--stdin", feed=data)
    assert "sha256:" + run["stdout"].split()[0] == run["stdin"] == sha256(data)
    run = session.run(["wc", "-c"], "--stdin", feed=data * 2, code=130)
    assert run["stdout"] == "" and "--outbox-size" in run["error"]


def test_piped_data_without_the_flag_is_not_mistaken_for_an_empty_file(solo, start):
    start()
    result = solo.call("exec", "c", "--", "cat", feed=b"data", code=1)
    assert b"unless you add --stdin" in result.stderr


def test_a_stop_cancels_a_running_command_and_seals_the_rest(solo, start):
    session = start()
    process = session.start_sh("echo partial > file; echo; sleep 99")
    end = session.stop()
    assert process.wait(DEADLINE) == 130
    assert b"the session was stopped" in process.stderr.read()
    command = solo.json("show", end["parent"])
    assert (changes(command), command["pause"]) == ({"file": "added"}, "ended")
    assert end["exit_code"] == 0 and solo.execution()["ended"] == "stop"


def test_a_caller_that_stops_reading_cannot_keep_the_session_from_ending(solo, start):
    session = start()
    process = session.start_sh("echo written > file; exec yes")
    process.send_signal(signal.SIGSTOP)
    assert changes(session.stop()) == {"file": "added"}


@pytest.mark.parametrize("reason", ["idle", "lifetime", "cancel"])
def test_an_end_seals_what_was_written_since_the_last_command(solo, start, reason):
    flags = {"idle": ["--idle=3s"], "lifetime": ["--lifetime=4s"], "cancel": []}[reason]
    session, seconds = start(*flags, "--publish=8000"), unique_seconds()
    listener = "import socket; socket.create_server(('', 8000)).accept(); open('late', 'w')"
    session.sh(f'{background_sleep(seconds)}; python3 -c "{listener}" &')
    late = solo.store / "cache/runs"

    def is_written():
        session.connect(8000).close()
        return list(late.glob("*/volume/outbox/late"))

    wait_for(is_written)
    if reason == "cancel":
        session.signal(signal.SIGTERM)
    wait_for(session.has_ended)
    end = solo.json("show", "c")
    assert (changes(end), end["session_event"]) == ({"late": "added"}, "end")
    assert solo.execution()["ended"] == reason
    assert not processes_with(seconds) and not cgroups_of(end["id"]) and not solo.workspaces()
    assert not list((solo.store / "sessions").iterdir())


def test_a_running_command_keeps_a_session_from_being_idle(start):
    assert start("--idle=2s").sh("sleep 3; echo done")["stdout"] == "done\n"


def test_the_lifetime_ends_a_running_command(start):
    run = start("--lifetime=2s").sh("sleep 99", code=124)
    assert "--lifetime" in run["error"]


def test_the_container_dies_with_its_holder(limited, start_limited):
    session, seconds = start_limited(), unique_seconds()
    sealed = session.sh(f"echo sealed > a; {background_sleep(seconds)}")
    running = session.start_sh("echo unsealed > b; echo; sleep 99")
    session.signal(signal.SIGKILL)
    assert running.wait(DEADLINE) == 125
    assert b"last sealed state" in running.stderr.read()
    wait_for(lambda: session.has_ended() and not processes_with(seconds))

    assert limited.json("session", "ls") == []
    assert limited.json("show", "c")["id"] == sealed["id"]
    [end] = [it for it in limited.json("log", "c") if it["session_event"] == "end"]
    assert (end["status"], end["advanced"]) == ("interrupted", False)
    assert limited.text("cat", f"{end['id']}:a") == "sealed\n"
    limited.call("verify", end["id"])
    assert not cgroups_of(end["id"]) and not limited.workspaces()
    assert start_limited().sh("ls")["stdout"] == "a\n"


def test_each_command_has_the_connections_since_the_last_seal(solo, network, start):
    session = start("--allow-host=granted.example.org")
    fetch = "curl -s https://{}.example.org/ || true"
    first, second = session.sh(fetch.format("one")), session.sh(fetch.format("two"))
    end = session.stop()
    hosts = [[it["host"] for it in solo.connections(run["id"])] for run in (first, second, end)]
    assert hosts == [["one.example.org"], ["two.example.org"], []]
    assert first["network"]["complete"] and first["grants"] == end["grants"]
    solo.call("verify", "c")


def test_a_connection_is_listed_in_every_entry_while_it_is_open(solo, network, start):
    with socket.create_server(("127.0.0.1", 8000)) as server:
        session = start("--allow-host=127.0.0.1:8000")
        session.sh("mkfifo /tmp/send")
        session.leave_running(
            "import socket\n"
            "with socket.create_connection(('127.0.0.1', 8000)) as out:\n"
            "    while data := open('/tmp/send', 'rb').read(): out.sendall(data)"
        )
        server.settimeout(DEADLINE)
        with server.accept()[0] as accepted:
            session.sh("true")
            sender = session.sh("printf private > /tmp/send")
            assert accepted.recv(7) == b"private"
            end = session.stop()
    [listed] = solo.connections(sender["id"])
    assert (listed["host"], listed["still_open"], listed["sent"]) == ("127.0.0.1", True, None)
    assert sender["network"]["allowed"] == 1 and "still open" in solo.text("grants", sender["id"])
    [closed] = solo.connections(end["id"])
    assert "still_open" not in closed and closed["sent"] == 7 and end["network"]["complete"]


def test_a_command_keeps_its_exit_code_if_the_session_ends_before_its_output_is_read(solo, start):
    session = start()
    script = "echo r > result; echo; head -c 150000 /dev/zero; touch /tmp/done; exit 3"
    slow = session.start_sh(script)
    wait_for(lambda: list(session.volume.glob("*/done")))
    session.stop()
    _, errors = slow.communicate(timeout=DEADLINE)
    assert slow.returncode == 3 and b"may be cut short" in errors
    last = solo.json("log", "c")[0]
    assert (last["status"], last["exit_code"], last["advanced"]) == ("exited", 3, False)
    assert solo.text("cat", "c:result") == "r\n"
    solo.call("verify", last["id"])


def test_stdin_that_cannot_be_read_cancels_the_command(solo, start):
    session = start()
    folder = os.open(solo.home, os.O_RDONLY)
    process = solo.start("exec", "c", "--stdin", "--", "sh", "-c", "cat; touch ran", stdin=folder)
    os.close(folder)
    assert process.wait(DEADLINE) != 0 and b"stdin: cannot read" in process.stderr.read()
    assert session.sh("ls")["stdout"] == ""


def test_a_command_is_held_to_the_policy_as_it_is_now(solo, start):
    session = start()
    solo.set_policy({"limits": {"maximum": {"timeout": "10s"}}})
    solo.refused("exec", "c", "--timeout=1h", "--", "true", code=125, says="--timeout")
    session.sh("true", "--timeout=10s")
    solo.set_policy({"images": ["other:1"]})
    solo.refused("exec", "c", "--", "true", code=125, says="does not allow the image 'host'")
    assert session.stop()["advanced"]


def test_a_name_that_did_not_resolve_is_told_to_its_own_command(start):
    session = start()
    assert session.sh("getent hosts pypi.org", code=2)["unresolved"] == ["pypi.org"]
    assert not session.sh("true").get("unresolved")


def test_the_owner_needs_no_policy_for_a_session(solo, start):
    solo.set_policy({"limits": {"default": {"timeout": "9s"}}})
    run = start("--publish=8000").sh("true")
    assert run["grants"] == [{"kind": "session"}, {"kind": "publish", "port": 8000}]
    assert run["limits"]["timeout_ms"]["value"] == 9000
