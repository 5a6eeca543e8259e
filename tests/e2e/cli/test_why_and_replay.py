"""Tests `why`, which finds the step that wrote a file, and `replay`, which repeats a step."""

import json
import os
import signal

from harness import processes_with, sha256, unique_seconds, wait_for


def test_why_finds_the_writer_and_not_the_last_to_hold_it(solo):
    solo.host("echo 3 1 2 >raw; echo unused >spare")
    source = solo.sh("tr ' ' '\\n' </inbox/raw >rows", "-i", "raw=raw", channel="source")
    start = solo.json("put", "c", "spare")
    writer = solo.sh("sort /inbox/rows >sorted", "-i", "rows=@source:rows")
    solo.sh("touch sorted other")
    solo.host("printf '1\\n2\\n3\\n' >renamed")

    found = solo.json("why", "renamed")
    assert (found["id"], found["path"], found["argv"]) == (writer["id"], "sorted", writer["argv"])
    assert found["inputs"][0]["from_entry"]["id"] == source["id"]
    assert (found["parent_entry"]["id"], found["grants"]) == (start["id"], [])
    assert "parent_entry" not in solo.json("why", "renamed", "--depth", "0")
    assert solo.text("why", "renamed").splitlines()[1:] == [
        f"└─ written as sorted by {writer['id']} on c: exit 0, at {writer['finished'][:19]}Z",
        "   ├─ command: sh -ec 'sort /inbox/rows >sorted'",
        "   ├─ grants: none",
        f"   ├─ input rows: rows of {source['id']} on source: exit 0",
        "   │  ├─ command: sh -ec 'tr '\\'' '\\'' '\\''\\n'\\'' </inbox/raw >rows'",
        "   │  ├─ grants: none",
        f"   │  └─ input raw: a file from the host, {source['inputs'][0]['digest'][:19]}",
        f"   └─ started from {start['id']} on c: put",
    ]


def test_why_says_when_no_step_wrote_it(solo):
    solo.host("echo given >given; echo unknown >unknown")
    run = solo.sh("true", "-i", "in=given")
    solo.refused("why", "given", code=1, says=f"as an input of {run['id']}")
    solo.refused("why", "unknown", code=1, says="no entry wrote unknown")
    solo.refused("why", "absent", code=2, says="absent")
    solo.refused("why", "store", code=2, says="store")


def test_variables_and_stdin_are_shown(solo):
    run = solo.sh("echo $SEED >f", "-e", "SEED=4 2", "--stdin", feed=b"fed\n")
    solo.host("echo 4 2 >f; echo fed >fed")
    assert run["stdin"] == sha256(b"fed\n") and run["env"][-1] == "SEED=4 2"
    assert solo.text("why", "f").splitlines()[3:] == [
        "   ├─ variables: 'SEED=4 2'",
        "   ├─ grants: none",
        f"   └─ stdin: {run['stdin'][:19]}",
    ]
    assert f"variables  'SEED=4 2'\nstdin      {run['stdin']}\n" in solo.text("show", "c")
    solo.refused("why", "fed", code=1, says=f"as an input of {run['id']}")


def test_why_does_not_name_a_later_writer_when_the_first_is_removed(solo):
    for channel in "a", "b":
        solo.sh("echo same >f", channel=channel)
    solo.host("echo same >f")
    solo.sql("DELETE FROM log WHERE position = 0")
    solo.refused("why", "f", code=1, says="entry 0 was removed")


def test_why_does_not_take_an_edited_signer_for_a_distrusted_one(solo):
    (solo.home / "other.pem").write_bytes(solo.out("key", "show", "--store", "other"))
    first = solo.sh("echo same >f")
    [distrusted] = solo.json("key", "distrust", "other.pem")
    solo.sh("echo same >g; echo later >h")
    solo.host("echo same >f; echo later >h")
    for signer in first["signer"][:-1], distrusted["id"]:
        solo.sql("UPDATE entries SET key_id = ? WHERE id = ?", signer, first["id"])
        for name in "f", "h":
            solo.refused("why", name, code=1, says="the receipt")


def test_why_prefers_the_same_name_and_then_the_first(solo):
    first, second, third = [solo.sh(f"echo same >{name}") for name in ("a", "b", "c")]
    solo.host("echo same >b; echo same >z")
    assert solo.json("why", "b")["id"] == second["id"]
    found = solo.json("why", "z")
    assert [e["id"] for e in (found, *found["others"])] == [e["id"] for e in (first, second, third)]


def test_why_looks_past_a_receipts_list_and_at_logs_and_tars(solo):
    run = solo.sh("for n in $(seq 1000 2100); do echo $n >$n; done; echo said")
    solo.export_proof()
    solo.host("echo 2100 >last; echo said >log")
    for name, role, path in ("last", "file", "2100"), ("log", "stdout", None):
        found = solo.json("why", name)
        assert (found["id"], found["role"], found["path"]) == (run["id"], role, path)
    assert solo.json("why", "artifact.tar")["role"] == "artifact"


def test_why_keeps_names_and_commands_from_the_terminal(solo):
    solo.run(["sh", "-c", 'echo x >"$0"', "\x1b[2Jname\nverified"])
    solo.host("echo x >x")
    lines = solo.text("why", "x").splitlines()
    assert len(lines) == 4 and "\\x1b[2Jname" in lines[1] and "\x1b" not in "".join(lines)


def replay(box, ref="c", code=0):
    return json.loads(box.call("replay", ref, "--json", code=code).stdout)


def test_a_replay_gets_all_that_the_run_got_and_moves_nothing(box):
    box.host("mkdir given; echo from-host >given/f")
    box.sh("echo from-ref >f", channel="source")
    box.sh("echo from-parent >f")
    flags = ["-i", "a=given", "-i", "b=@source:f", "-e", "WORD=a b", "--memory", "100M"]
    script = 'cat f /inbox/a/f /inbox/b - | tee all; echo "$WORD"; touch /tmp/x || exit 7'
    run = box.sh(script, *flags, "--stdin", "--no-scratch", feed=b"fed\n", code=7)
    box.host("rm -r given")
    box.sh("echo changed >f", channel="source")
    box.sh("rm f")
    channels = box.json("channels")

    result = replay(box, run["id"])
    again = result["replay"]
    assert result["same"] and again["stdout"] == "from-parent\nfrom-host\nfrom-ref\nfed\na b\n"
    assert again["id"] != run["id"] and again["state"] != run["state"]
    assert (again["channel"], again["replays"]) == (None, run["id"])
    for field in "parent", "argv", "inputs", "limits", "artifact", "exit_code":
        assert again[field] == run[field]
    assert box.json("channels") == channels
    box.call("verify", again["id"])
    assert "the same files" in box.text("replay", again["id"])


def test_a_replay_names_what_differs(solo):
    solo.sh("echo same >same; od -N16 /dev/urandom >noise; touch $(date +%N).log")
    result = replay(solo, code=1)
    assert [result[f"same_{part}"] for part in ("files", "stdout", "exit")] == [False, True, True]
    changes = sorted((d["change"], d["path"][-4:]) for d in result["differences"])
    assert changes == [("added", ".log"), ("deleted", ".log"), ("modified", "oise")]
    assert b"  differs: noise\n" in solo.call("replay", "c", code=1).stdout

    solo.sh("date +%N")
    result = replay(solo, code=1)
    assert [result[f"same_{part}"] for part in ("files", "stdout", "exit")] == [True, False, True]
    solo.sh("date +%N >&2")
    replay(solo)


def test_the_part_of_stdout_that_was_cut_counts_too(solo):
    solo.sh("seq 5000; od -N16 /dev/urandom; seq 5000", "--log-size", "1K")
    assert not replay(solo, code=1)["same_stdout"]
    (solo.home / "saved").write_bytes(solo.out("run", "-c", "c", "--log-size", "1K", "seq", "5000"))
    assert solo.json("why", "saved")["role"] == "stdout"
    replay(solo)


def test_a_replay_with_another_exit_code_differs(solo):
    seconds = unique_seconds()
    process = solo.start_sh(f"echo; exec sleep {seconds}")
    process.terminate()
    assert process.wait() == 130
    process = solo.start("replay", "c")
    wait_for(lambda: processes_with(seconds))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and not processes_with(seconds)

    process = solo.start_sh(f"echo; sleep {seconds}; true")
    process.terminate()
    assert process.wait() == 130
    process = solo.start("replay", "c", "--json")
    wait_for(lambda: processes_with(seconds))
    os.kill(int(processes_with(seconds)[0].name), signal.SIGKILL)  # The script then exits with 0.
    result = json.loads(process.communicate()[0])
    assert process.returncode == 1
    assert [result[f"same_{part}"] for part in ("files", "stdout", "exit")] == [True, True, False]


def test_only_a_run_can_be_replayed(solo):
    solo.host("touch f")
    solo.call("put", "c", "f")
    solo.refused("replay", "c", code=2, says="name a run")
    solo.refused("replay", "absent", code=2, says="no channel")
    assert len(solo.json("log")) == 1


def test_a_run_with_the_most_variables_can_be_replayed(solo):
    most = [f"--env=V{i}=x" for i in range(4096)]
    solo.sh('test "$V4095" = x', *most)
    replay(solo)
    for extra in ("--env=V4096=x", "--env=TZ=UTC"):
        solo.refused("run", *most, extra, "true", code=125, says="at most 4096 variables")
