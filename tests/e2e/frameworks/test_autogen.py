"""Tests the code executor for AutoGen."""

import asyncio
import json

import pytest
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_ext.models.replay import ReplayChatCompletionClient
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

from agent_suite import BlockSuite
from harness import processes_with, unique_seconds, wait_for
from outseal.autogen import OutsealCodeExecutor

pytestmark = pytest.mark.filterwarnings("ignore:No approval function")


class TestAutoGen(BlockSuite):
    adapter = OutsealCodeExecutor

    async def converse(self, adapter, steps):
        model = ReplayChatCompletionClient([*(f"```{a}\n{b}\n```" for a, b in steps), "FINISHED"])
        tags = [tag for tag, _ in steps]
        runner = CodeExecutorAgent("runner", code_executor=adapter, supported_languages=tags)
        team = RoundRobinGroupChat(
            [AssistantAgent("coder", model), runner],
            termination_condition=TextMentionTermination("FINISHED"),
        )
        self.token = CancellationToken()
        await team.run(task="Work.", cancellation_token=self.token)
        messages = model.create_calls[-1]["messages"]
        return [item.content for item in messages if getattr(item, "source", "") == "runner"]

    def cancel(self, task, adapter):
        self.token.cancel()


def execute(executor, *blocks, token=None):
    blocks = [CodeBlock(code, language) for language, code in blocks]
    return executor.execute_code_blocks(blocks, token or CancellationToken())


def test_exit_codes(here):
    async def main():
        async with OutsealCodeExecutor("job", timeout=1) as executor:
            assert (await execute(executor, ("sh", "sleep 9"))).exit_code == 124
            assert "no language cannot be run" in (await execute(executor, ("", "x"))).output
            failed = await execute(executor, ("sh", "touch a"), ("sh", "exit 3"), ("sh", "touch b"))
            assert failed.exit_code == 3 and "1 later block was not run" in failed.output

        seconds, token = unique_seconds(), CancellationToken()
        executor = OutsealCodeExecutor("job")
        blocks = [("sh", f"sleep {seconds}"), ("sh", "touch c")]
        task = asyncio.create_task(execute(executor, *blocks, token=token))
        await asyncio.to_thread(wait_for, lambda: processes_with(seconds))
        token.cancel()
        assert (await task).exit_code == 125
        assert (await execute(executor, ("sh", "touch d"), token=token)).exit_code == 125
        await executor.restart()
        assert (await execute(executor, ("sh", "ls"))).output.startswith("a\n[outseal run_")
        await executor.stop()

    asyncio.run(main())
    assert not processes_with(f"--store={here.store}")


def test_a_dumped_agent_resumes_and_holds_no_token(here, server, monkeypatch):
    executor = OutsealCodeExecutor(url=server.url, token=server.token, memory="300M")
    asyncio.run(execute(executor, ("sh", "echo kept > a")))
    dumped = CodeExecutorAgent("runner", code_executor=executor).dump_component().model_dump_json()
    assert server.token not in dumped

    monkeypatch.setenv("OUTSEAL_TOKEN", server.token)
    loaded = CodeExecutor.load_component(json.loads(dumped)["config"]["code_executor"])
    tool = PythonCodeExecutionTool(loaded)
    result = asyncio.run(tool.run_json({"code": "print(open('a').read())"}, CancellationToken()))
    assert result.success and result.output.startswith("kept\n")
    assert here.json("show", executor.channel.name)["limits"]["memory"]["value"] == 300 << 20
