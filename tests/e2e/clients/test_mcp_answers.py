"""Tests that the answers of `outseal mcp` arrive in the time, size and form that clients accept."""

import contextlib
import json
from collections.abc import Iterator

import pytest

from harness import Box, processes_with, unique_seconds, wait_for
from mcp_client import McpClient, kinds, read_large_text, show_large_pictures


@pytest.fixture
def model(solo: Box) -> Iterator[McpClient]:
    with contextlib.closing(McpClient(solo, "-c", "c")) as client:
        yield client


def test_an_answer_has_one_budget(model: McpClient) -> None:
    show_large_pictures(model)
    read_large_text(model)
    assert 4_000_000 < model.longest_line < 6_000_000


def test_no_character_can_be_taken_for_the_end_of_a_message(model: McpClient) -> None:
    text = "a\u0085é\u2028\u2029b"
    model.use("write_file", path="f", content=text)
    model.begin("tools/call", {"name": "read_file", "arguments": {"path": "f"}})
    (line,) = model.process.stdout.readline().decode().splitlines()
    assert json.loads(line)["result"]["structuredContent"]["text"] == text


def test_a_picture_that_a_model_cannot_take_is_a_link(model: McpClient) -> None:
    forms = {
        "a.png": {},
        "a.gif": {},
        "a.jpg": {},
        "progressive.jpg": {"progressive": True},
        "lossy.webp": {},
        "lossless.webp": {"lossless": True},
        "extended.webp": {"exif": b"Exif\0\0abcd"},
    }
    sizes = {"fits": (8000, 2), "wide": (8001, 2), "tall": (2, 8001)}
    code = f"""
from PIL import Image
for name, options in {forms}.items():
    for kind, size in {sizes}.items():
        Image.new('RGB', size).save(f'{{kind}}-{{name}}', **options)
    open(f'cut-{{name}}', 'wb').write(open(f'fits-{{name}}', 'rb').read(9))
"""
    model.call("run_code", code=code)
    for name in forms:
        assert "image" in kinds(model.call("read_file", path=f"fits-{name}"))
        assert "image" not in kinds(model.call("read_file", path=f"cut-{name}"))
        for kind in "wide", "tall":
            result = model.call("read_file", path=f"{kind}-{name}")
            assert kinds(result) == ["text", "resource_link"]
            assert "8000 pixels" in result["structuredContent"]["note"]


@pytest.mark.parametrize("session", [[], ["--session"]])
def test_only_the_default_timeout_is_shortened(solo: Box, session: list[str]) -> None:
    def allowed(*flags: str, **arguments: int) -> float:
        with contextlib.closing(McpClient(solo, *session, *flags)) as model:
            run = model.use("run_command", command="true", **arguments)
        return float(solo.json("show", run["id"])["limits"]["timeout_ms"]["value"] / 1000)

    assert [allowed(), allowed(timeout=60), allowed(timeout=40)] == [50, 50, 40]
    assert [allowed("--timeout=60s"), allowed("--timeout=5m")] == [60, 300]
    solo.set_policy({"limits": {"default": {"timeout": "2m"}}})
    assert allowed() == 120


@pytest.mark.long
def test_calls_that_wait_for_each_other_are_all_answered_in_time(model: McpClient) -> None:
    for _ in range(3):
        model.start("echo begun; sleep 99")
    first, second, third = (model.receive()["result"]["content"][0]["text"] for _ in range(3))
    assert "begun" in first and "ran out of time" in first
    assert "55 s" in second and "55 s" in third and "nothing was run" in third


def test_progress_is_sent_until_the_answer(model: McpClient, solo: Box) -> None:
    mark = unique_seconds()
    model.start(f"sleep {mark}")
    wait_for(lambda: processes_with(mark))
    meta = model.meta["_meta"] | {"progressToken": "mine"}
    number = model.begin("tools/call", {"name": "history", "_meta": meta})
    messages = [model.receive(), model.receive()]
    model.cancel()
    while "id" not in (answer := model.receive()):
        messages.append(answer)
    assert answer["id"] == number and model.ask("ping", {}) is not None
    assert {message["method"] for message in messages} == {"notifications/progress"}
    assert {message["params"]["progressToken"] for message in messages} == {"mine"}
    assert messages[0]["params"]["progress"] < messages[1]["params"]["progress"]


def test_the_model_and_the_log_learn_the_store_and_the_channel(solo: Box) -> None:
    model = McpClient(solo, version="2025-11-25", name="editor")
    history = model.use("history")
    where = f"the channel {history['channel']} of the store {solo.store}"
    assert history["store"] == str(solo.store) and where in model.greeting["instructions"]
    assert model.close().count(f"outseal: the model works in {where}\n") == 1
