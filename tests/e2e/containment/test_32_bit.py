"""Tests that a 32-bit program is killed, and that the run says so."""

import os
import subprocess

import pytest

from harness import compiled


@pytest.fixture
def program_32(box):
    """Makes a 32-bit program that exits with 0, and returns the flags that give it to a run."""
    if os.uname().machine != "x86_64":
        pytest.skip("the program is for x86")
    source = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }'
    program = compiled(box, source, "p32", "gcc", "-m32", "-nostdlib", "-static")
    if subprocess.run(["sh", "-c", program], check=False).returncode != 0:
        pytest.skip("this kernel runs no 32-bit programs")
    return ["-i", "p=p32"]


@pytest.mark.parametrize(
    "script, code",
    [
        ("exec /inbox/p", 159),
        ("/inbox/p; exit $?", 159),
        ("/inbox/p 2>/dev/null || exit 3", 3),
        ("trap '' SYS; /inbox/p; exit $?", 137),
    ],
)
def test_the_summary_says_why_a_32_bit_program_was_killed(box, program_32, script, code):
    result = box.call("run", "-c", "c", *program_32, "sh", "-c", script, code=code)
    assert b"32-bit program was killed" in result.stderr.splitlines()[-1]
    assert "32-bit" in box.json("show", "c")["error"]
    box.call("verify", "c")


def test_no_other_end_is_blamed_on_a_32_bit_program(solo):
    assert solo.sh("kill -SYS $$", code=159)["error"] is None
