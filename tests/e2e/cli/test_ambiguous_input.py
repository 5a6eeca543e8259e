"""Tests that times, sizes and text encodings with two readings are refused, never guessed."""

import pytest

from harness import Box
from http_server import Server

SUGGESTION = "is ambiguous; write 1m for a minute, 30d for a month"


@pytest.mark.parametrize("time", ["1M", "1Y", "6mo"])
def test_a_month_or_a_year_is_refused_wherever_a_time_is_typed(solo: Box, time: str) -> None:
    solo.sh("touch f")
    for words in (
        ["prune", "--older-than", time],
        ["grants", "--since", time],
        ["token", "create", "t", "--expires", time],
    ):
        solo.refused(*words, code=2, says=f"'{time}' {SUGGESTION}")
    solo.refused("run", "--timeout", time, "true", code=125, says=SUGGESTION)
    for policy in {"max_image_age": time}, {"limits": {"maximum": {"timeout": time}}}:
        solo.set_policy(policy)
        solo.refused("run", "true", code=125, says=SUGGESTION)


def test_a_server_refuses_a_month_too(server: Server) -> None:
    server.sh("true", limits={"timeout": "1M"}, status=None, says=SUGGESTION)
    server.get("/v1/grants?since=1M", status=None, says=SUGGESTION)


@pytest.mark.parametrize("age", ["30 ", "30\r", "1.5"])
def test_an_age_needs_its_unit(solo: Box, age: str) -> None:
    solo.sh("true")
    solo.refused("prune", "--older-than", age, code=2, says="is not a time")


@pytest.mark.parametrize("size", ["1.5", "1.000"])
def test_a_size_is_no_fraction_of_a_byte(solo: Box, size: str) -> None:
    solo.refused("run", "--outbox-size", size, "true", code=125, says="is not a size")


def test_a_time_of_day_needs_its_zone_where_the_clock_is_not_utc(solo: Box) -> None:
    solo.sh("true")
    solo.call("grants", "--since", "2020-01-31 08:00")
    solo.env["TZ"] = "IST-5:30"
    says = "add Z for UTC, or this host's offset, +05:30"
    solo.refused("prune", "--older-than", "2020-01-31 08:00", code=2, says=says)
    solo.refused("token", "create", "t", "--expires", "2090-01-31T08:00", code=2, says=says)
    for moment in "2020-01-31", "2020-01-31T08:00Z", "2020-01-31 08:00+05:30":
        solo.call("grants", "--since", moment)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_a_file_in_another_encoding_is_named_with_the_cure(solo: Box, encoding: str) -> None:
    solo.sh("true")
    solo.export_proof()
    (solo.home / "checkpoint").write_bytes(solo.out("checkpoint"))
    solo.set_policy({})
    receipt = ["verify", "--receipt", "receipt.json", "--key", "key.pem", "artifact.tar"]
    for name, words in {
        "key.pem": receipt,
        "receipt.json": receipt,
        "checkpoint": ["verify", "c", "--checkpoint", "checkpoint"],
        "store/policy.json": ["run", "true"],
    }.items():
        path = solo.home / name
        text = path.read_text()
        path.write_text(text + "\u00a0" * (encoding == "cp1252"), encoding=encoding)
        result = solo.call(*words, code=None)
        assert result.returncode != 0 and result.stdout == b""
        assert name.encode() in result.stderr and b"save it as UTF-8" in result.stderr
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
        solo.call(*words)


def test_a_checkpoint_that_went_through_a_code_page_is_not_mended(solo: Box) -> None:
    solo.sh("true")
    (solo.home / "checkpoint").write_text(solo.out("checkpoint").decode("cp437"))
    solo.refused("verify", "c", "--checkpoint", "checkpoint", code=1, says="save it as UTF-8")
