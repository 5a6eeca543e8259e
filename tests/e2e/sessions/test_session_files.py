"""Tests what a session's seals store, and what a put brings to its live outbox."""

import os
import signal

import pytest

from harness import DEADLINE, MIB, wait_for

SECRET = "s3cret-value-1234"

# This program maps a file, and writes each byte that it reads from a FIFO to the start of the file.
MAPPER = """
import mmap, os
with open("mapped", "r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)
while (byte := open("/tmp/to", "rb").read()) != b"q":
    memory[:1] = byte
    open("/tmp/from", "w").close()
memory.close()
open("/tmp/from", "w").close()
"""

# This program gives 100 files the same number, one after another, for ever.
COUNTER = """
import itertools, os
files = [os.open(f"n/{i:03}", os.O_WRONLY | os.O_CREAT) for i in range(100)]
for number in itertools.count():
    for file in files:
        os.pwrite(file, b"%012d" % number, 0)
"""


def changes(run):
    return {change["path"]: change["change"] for change in run["changes"]}


def test_a_write_through_a_mapping_is_sealed_although_the_ctime_stays(limited, start_limited):
    limited.sh("printf 0123 > mapped")
    session = start_limited("-e", f"MAPPER={MAPPER}")
    session.sh('mkfifo /tmp/to /tmp/from; python3 -c "$MAPPER" &')
    tell = "printf {} > /tmp/to; cat /tmp/from; sleep 0.05"
    for byte in "abc":
        assert changes(session.sh(tell.format(byte))) == {"mapped": "modified"}
        assert limited.text("cat", "c:mapped") == byte + "123"
    session.sh(tell.format("d") + ";" + tell.format("q"))
    assert limited.text("cat", "c:mapped") == "d123"
    session.stop()
    assert limited.sh("cat mapped")["stdout"] == "d123"


def test_a_seal_is_one_moment_of_the_session(limited, start_limited):
    session = start_limited("-e", f"COUNTER={COUNTER}")
    session.sh('mkdir n; python3 -c "$COUNTER" & until [ -s n/099 ]; do sleep 0.01; done')
    seen = set()
    for round_ in range(5):
        run = session.sh("sleep 0.02")
        assert run["pause"] == ("signals" if limited.sampled else "freezer")
        limited.call("get", run["id"], f"out{round_}")
        numbers = [int(path.read_text()) for path in sorted(limited.home.glob(f"out{round_}/n/*"))]
        assert numbers == sorted(numbers, reverse=True) and numbers[0] - numbers[-1] <= 1
        seen.add(numbers[0])
    assert len(seen) > 1


def test_an_unchanged_file_is_not_read_again(solo, start):
    session = start()
    session.sh("head -c 50M /dev/urandom > large; sleep 0.05")

    def bytes_read():
        with open(f"/proc/{session.pid}/io") as figures:
            return int(figures.readline().split()[1])

    before = bytes_read()
    assert before > 50 * MIB
    assert changes(session.sh("touch small")) == {"small": "added"}
    assert bytes_read() - before < 5 * MIB


def test_home_is_sealed_with_each_command(solo, start):
    session = start()
    session.sh("echo one > ~/note")
    session.sh("echo two >> ~/note")
    solo.call("fork", "c", "other")
    assert solo.sh("cat ~/note", channel="other")["stdout"] == "one\ntwo\n"


def test_reads_and_forks_use_the_last_sealed_state(solo, start):
    session = start()
    session.sh("echo sealed > file")
    running = session.start_sh("echo live > file; echo; sleep 99")
    solo.call("fork", "c", "other")
    assert (
        solo.text("cat", "c:file") == solo.sh("cat file", channel="other")["stdout"] == "sealed\n"
    )
    running.send_signal(signal.SIGINT)
    assert running.wait(DEADLINE) == 130
    assert solo.text("cat", "c:file") == "live\n"


def test_a_put_reaches_the_live_outbox_and_spares_unsealed_files(limited, start_limited):
    session = start_limited()
    session.sh("mkdir src; echo old > src/a; echo own > src/b; chmod 555 src")
    running = session.start_sh("touch unsealed; echo; until [ -e src/new ]; do sleep 0.01; done")
    limited.host("mkdir -p src/new; echo new > src/a; ln -s a src/link; echo ls > src/x")
    limited.host("chmod +x src/x")
    put = limited.json("put", "c", "src")
    assert running.wait(DEADLINE) == 0
    assert changes(limited.json("show", "c")) == {"unsealed": "added"}
    assert "unsealed" not in changes(put) and put["session"] is None
    run = session.sh("cat src/link src/b; test -x src/x; echo writable >> src/a")
    assert (run["stdout"], changes(run)) == ("new\nown\n", {"src/a": "modified"})
    limited.call("verify", "c")


def test_a_put_replaces_what_the_code_left_in_its_way(solo, start):
    canary = solo.home / "canary"
    canary.mkdir()
    (canary / "file").write_text("untouched")
    solo.host(
        "mkdir -p up/folder; for name in same dir link folder/file; do echo put > up/$name; done"
    )
    solo.call("put", "c", "up/.")
    session = start()
    running = session.start_sh(
        f"rm -r dir link folder; echo edited > same; mkdir -p dir/deep; ln -s {canary}/file link;"
        f"ln -s {canary} folder; echo; sleep 99"
    )
    solo.call("put", "c", "up/.")
    run = session.sh("cat same dir link folder/file")
    assert (run["stdout"], run["changes"]) == ("put\n" * 4, [])
    assert [path.read_text() for path in canary.iterdir()] == ["untouched"]
    assert running.poll() is None


def test_a_put_that_would_pass_the_quota_is_refused_and_the_session_goes_on(solo, start):
    session = start("--outbox-size=4M")
    (solo.home / "large").write_bytes(os.urandom(5 * MIB))
    solo.refused("put", "c", "large", code=2, says="--outbox-size")
    assert session.sh("ls; head -c 2M /dev/urandom > /tmp/taken")["stdout"] == ""
    (solo.home / "large").write_bytes(os.urandom(3 * MIB))
    solo.refused("put", "c", "large", code=2, says="counts /tmp too")
    session.sh("mv /tmp/taken large")
    solo.call("put", "c", "large")
    assert session.sh("wc -c < large")["stdout"] == f"{3 * MIB}\n"


def test_a_secret_stays_out_of_a_sessions_output_and_files(solo, start):
    solo.env["KEY"] = SECRET
    session = start("--secret=KEY")
    del solo.env["KEY"]
    assert session.sh("echo clean > file; echo $KEY; echo ${#KEY}")["stdout"] == "***\n17\n"
    run = session.sh("echo $KEY > file; ln -s $KEY link; touch $KEY other", code=125)
    assert (run["status"], changes(run)) == ("secret_withheld", {"other": "added"})
    assert solo.text("cat", "c:file") == "clean\n"
    assert session.sh("grep -c $KEY file; rm file link $KEY")["stdout"] == "1\n"
    solo.refused("exec", "c", "--", "echo", SECRET, code=125, says="value of a secret")
    solo.refused("exec", "c", "-e", "KEY=x", "--", "true", code=125, says="plain variable KEY")
    session.stop()
    assert not solo.stores(SECRET)


def test_a_secret_of_several_lines_is_masked_on_a_terminal(solo, start):
    solo.env["KEY"] = "first line\nsecond line"
    assert start("--secret=KEY").sh('echo "$KEY"', "--tty")["stdout"] == "***\r\n"


def test_a_stop_that_withholds_a_file_says_so(solo, start):
    solo.env["KEY"] = SECRET
    start("--secret=KEY").sh("echo $KEY > file", code=125)
    assert b"secret_withheld" in solo.call("session", "stop", "c", "-q", code=1).stdout
    assert not solo.stores(SECRET)


def test_a_seal_whose_caller_dies_is_made_up_for_by_the_next(solo, start):
    """The files of the lost seal are collected as garbage before the next command."""
    session = start()
    script = "echo; head -c 30M /dev/urandom > large; sha256sum large > /tmp/sum"
    process = session.start_sh(script)
    wait_for(lambda: solo.sql("SELECT count(*) FROM chunks")[0][0] > 20)
    process.kill()
    process.wait()
    solo.call("gc")
    digest = session.sh("cat /tmp/sum")["stdout"].split()[0]
    assert solo.json("ls", "c")[0]["digest"] == f"sha256:{digest}"
    solo.call("fsck")


def test_deleting_the_cache_is_not_signed_as_the_codes_deletion(solo, start):
    session = start()
    session.sh("echo kept > file")
    solo.drop_cache()
    result = solo.call("exec", "c", "--cwd=/", "--", "true", code=125)
    assert b"cache was deleted" in result.stderr
    solo.call("session", "stop", "c", code=1)
    assert solo.sh("cat file")["stdout"] == "kept\n"


@pytest.mark.parametrize("tool", ["gc --drop-cache", "fsck", "backup copy.db", "key rotate"])
def test_upkeep_can_run_during_a_session(solo, start, tool):
    session = start()
    session.sh("echo one > file")
    solo.call(*tool.split())
    session.sh("echo two >> file")
    session.stop()
    solo.call("verify", "c")
    assert solo.text("cat", "c:file") == "one\ntwo\n"
