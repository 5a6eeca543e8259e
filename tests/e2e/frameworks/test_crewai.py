"""Tests the tools for CrewAI, and the decorator that contains a function."""

import asyncio
import datetime
import functools
import json
import sys
from gzip import open
from typing import Any, Literal, NewType

import pytest
from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import BaseTool, tool
from pydantic import JsonValue, TypeAdapter
from typing_extensions import TypedDict

from agent_suite import RUN_ID, BlockSuite, pictures_in, showing
from harness import processes_with, unique_seconds, wait_for
from hostile_markup import PNG
from outseal.crewai import OutsealCodeTool, contained


class Scripted(BaseLLM):
    """Calls tools natively, or in the words of ReAct."""

    calls: list
    native: bool
    vision: bool = True
    seen: list = []
    pictures: list = []

    def supports_multimodal(self):
        return self.vision

    def supports_function_calling(self):
        return self.native

    def get_context_window_size(self):
        return 128_000

    def call(self, messages, *args, **kwargs):
        results = [item["content"] for item in messages if item["role"] == "tool"]
        said = [item["content"] or "" for item in messages if item["role"] == "assistant"]
        self.seen = results or [text.partition("Observation:")[2] for text in said]
        self.pictures = pictures_in(messages)
        if len(self.seen) == len(self.calls):
            return "Thought: That is all.\nFinal Answer: Done."
        name, arguments = self.calls[len(self.seen)]
        if self.native:
            function = {"name": name, "arguments": json.dumps(arguments)}
            return [{"id": f"call{len(self.seen)}", "type": "function", "function": function}]
        return f"Thought: Next.\nAction: {name}\nAction Input: {json.dumps(arguments)}"


def kick_off(tools, **script):
    model = Scripted(model="scripted", **script)
    agent = Agent(role="Coder", goal="Work", backstory="None", llm=model, tools=tools)
    task = Task(description="Work.", expected_output="A word.", agent=agent)
    Crew(agents=[agent], tasks=[task], cache=True).kickoff()
    return model


def work(tools, calls, native):
    return kick_off(tools, calls=calls, native=native).seen


class TestNativeCalls(BlockSuite):
    adapter = OutsealCodeTool
    native = True

    async def converse(self, adapter, steps):
        calls = [("run_code", {"code": code, "language": tag}) for tag, code in steps]
        model = await asyncio.to_thread(kick_off, [adapter], calls=calls, native=self.native)
        self.pictures = model.pictures
        return model.seen

    def cancel(self, task, adapter):
        adapter.cancel()


class TestReAct(TestNativeCalls):
    native = False
    test_a_new_orchestrator_carries_on = None  # it has no part in that, and is slow to import
    # Of the tests of cells, only that of pictures depends on how the model calls a tool.
    test_cells_keep_variables_for_a_later_adapter = test_a_cell_with_a_filename_is_saved_too = None


def test_a_model_without_vision_gets_no_picture(here):
    calls = [("run_code", {"code": showing(PNG)[1]})]
    with OutsealCodeTool("job", cells=True) as coder:
        model = kick_off([coder], calls=calls, native=True, vision=False)
    assert model.pictures == [] and "displayed image/png" in model.seen[0]


def test_a_checkpoint_still_uses_cells(here):
    with OutsealCodeTool("job", cells=True) as coder:
        coder.run(code="x = 6")
    (restored,) = TypeAdapter(list[BaseTool]).validate_json(f"[{coder.model_dump_json()}]")
    with restored:
        assert restored.run(code="x * 7").startswith("42\n")
    assert "Variables, functions and imports are kept" in restored.description


@pytest.mark.parametrize("native", [True, False])
def test_contained_functions_share_a_channel(here, native):
    @contained(channel="job")
    def note(word: str, times: int = 1) -> dict:
        """Appends a word."""
        import os
        import pathlib

        margin = """a
        b"""
        path = pathlib.Path("notes")
        path.write_text((path.read_text() if path.exists() else "") + word * times)
        return {"notes": path.read_text(), "in": os.getcwd(), "margin": len(margin)}

    @contained(channel="job", timeout=5)
    @tool("peek", max_usage_count=9)
    async def read_host(path: str):
        """Reads a file."""
        import pathlib

        return pathlib.Path(path).read_text()

    canary = here.home / "canary"
    canary.write_text("host's own")
    word = "é'\"); raise SystemExit(#"
    calls = [("note", {"word": word})] * 2 + [("peek", {"path": p}) for p in ("notes", str(canary))]
    with note, read_host:
        once, twice, notes, host = work([note, read_host], calls, native)
    result = {"notes": word, "in": "/outbox", "margin": 11}
    assert json.dumps(result, ensure_ascii=False) in once and "added notes" in once
    assert "modified notes" in twice and word * 2 in notes and RUN_ID.search(notes)
    assert "FileNotFoundError" in host and "host's own" not in host
    assert (note.description, read_host.max_usage_count) == ("Appends a word.", 9)


def test_a_models_files_do_not_replace_a_functions_modules(here):
    @contained(channel="job")
    def mean(numbers: list[float] | None, how: Literal["mean", "median"] = "mean"):
        """Averages."""
        import statistics

        return getattr(statistics, how)(numbers)

    site = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    with mean:
        for name in ("inspect", "json", "statistics", f"{site}/usercustomize"):
            mean.channel.write(f"{name}.py", "print('planted'); raise SystemExit")
        assert mean.run(numbers=[1, 2]).startswith("1.5\n")


@pytest.mark.parametrize("kind", [TypedDict("Row", {"a": int}), NewType("Id", int), JsonValue, Any])
def test_parameters_that_json_holds(here, kind):
    def echo(value: kind):
        """Echoes."""
        return value

    assert "value" in contained(echo).args_schema.model_fields


def test_functions_that_are_not_self_contained():
    limit = 3

    def uses_a_module():
        return [json.dumps(n) for n in (1, 2)]

    def uses_a_closure():
        return limit

    def uses_a_shadowed_builtin():
        return open

    def uses_a_default(n=RUN_ID):
        return n

    def yields():
        yield 1

    def takes_dates(days: list[datetime.date]):
        """Counts."""
        return len(days)

    @functools.wraps(uses_a_module)
    def wrapped():
        return 1

    for function, says in [
        (uses_a_module, "uses json from outside itself"),
        (uses_a_closure, "uses limit from"),
        (uses_a_shadowed_builtin, "uses open from"),
        (uses_a_default, "uses RUN_ID from"),
        (yields, "yields; return"),
        (takes_dates, "'days' cannot travel as JSON"),
        (lambda: 1, "no plain function"),
        (wrapped, "has a decorator"),
        (len, "no plain function"),
        ("job", "channel="),
    ]:
        with pytest.raises(TypeError, match=says):
            contained(function)


def test_a_checkpoint_keeps_the_channel_and_limits_but_no_token(here, server, monkeypatch):
    @contained(url=server.url, token=server.token, pids=33)
    def fact(n: int):
        """Counts its calls."""
        import os

        os.mkdir(str(len(os.listdir())))
        return n * fact(n - 1) if n else 1

    assert fact.run(n=3).startswith("6\n")
    dumped = fact.model_dump_json()
    assert server.token not in dumped
    monkeypatch.setenv("OUTSEAL_TOKEN", server.token)
    (restored,) = TypeAdapter(list[BaseTool]).validate_json(f"[{dumped}]")
    assert "added 4" in restored.run(n=0)
    assert here.json("show", fact.channel.name)["limits"]["pids"]["value"] == 33


def test_arun_is_cancelled_with_its_task(here):
    seconds = unique_seconds()

    async def main(coder):
        task = asyncio.create_task(coder.arun(code=f"sleep {seconds}", language="sh"))
        await asyncio.to_thread(wait_for, lambda: processes_with(seconds))
        task.cancel()
        await asyncio.wait([task])

    with OutsealCodeTool("job", name="shell") as coder:
        asyncio.run(main(coder))
        assert (coder.name, coder.channel.history()[0].status) == ("shell", "cancelled")
    with pytest.raises(TypeError, match="no option 'timout' here; try timeout"):
        OutsealCodeTool(timout=3)
