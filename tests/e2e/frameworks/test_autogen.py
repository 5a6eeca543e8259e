"""Tests the code executor for AutoGen."""

import asyncio
import base64
import json

import pytest
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken, Image
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_ext.models.replay import ReplayChatCompletionClient
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

from agent_suite import BlockSuite, py, showing
from harness import processes_with, unique_seconds, wait_for
from hostile_markup import PNG
from outseal.autogen import OutsealCodeExecutor, OutsealCodeExecutorAgent

pytestmark = pytest.mark.filterwarnings("ignore:No approval function")


def scripted(steps, vision=True):
    replies = [*(f"```{tag}\n{code}\n```" for tag, code in steps), "FINISHED"]
    info = dict(ReplayChatCompletionClient([]).model_info, vision=vision)
    return ReplayChatCompletionClient(replies, model_info=info)


async def every(stream):
    return [item async for item in stream]


def last_pictures(model):
    contents = [item.content for item in model.create_calls[-1]["messages"]]
    images = [part for content in contents for part in content if isinstance(part, Image)]
    return [base64.b64decode(image.data_uri.partition(",")[2]) for image in images]


class TestAutoGen(BlockSuite):
    adapter = OutsealCodeExecutor
    agent = CodeExecutorAgent

    def with_cells(self, **settings):
        self.agent = OutsealCodeExecutorAgent
        return super().with_cells(**settings)

    async def converse(self, adapter, steps):
        model = scripted(steps)
        tags = [tag for tag, _ in steps]
        runner = self.agent("runner", code_executor=adapter, supported_languages=tags)
        team = RoundRobinGroupChat(
            [AssistantAgent("coder", model), runner],
            termination_condition=TextMentionTermination("FINISHED"),
        )
        self.token = CancellationToken()
        await team.run(task="Work.", cancellation_token=self.token)
        messages = model.create_calls[-1]["messages"]
        self.pictures = last_pictures(model)
        shown = [item.content for item in messages if getattr(item, "source", "") == "runner"]
        return [content if isinstance(content, str) else content[0] for content in shown]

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


@pytest.mark.parametrize("vision", [True, False])
def test_an_agent_with_its_own_model_reflects_on_pictures(here, vision):
    model = scripted([showing(PNG)], vision)
    with OutsealCodeExecutor("job", cells=True) as executor:
        agent = OutsealCodeExecutorAgent("runner", executor, model_client=model)
        *events, result = asyncio.run(every(agent.run_stream(task="Draw.")))
    assert last_pictures(model) == [PNG] * vision and result.messages[-1].content == "FINISHED"
    assert "displayed image/png" in json.dumps([event.dump() for event in events])
    saved = json.dumps(asyncio.run(agent.model_context.save_state()))
    assert base64.b64encode(PNG).decode() in saved


def test_the_blocks_of_one_call_share_the_limit_on_pictures(here):
    with OutsealCodeExecutor("job", cells=True) as executor:
        result = asyncio.run(execute(executor, showing(PNG, PNG, PNG), showing(PNG, PNG, PNG)))
        assert [picture.image.size for picture in result.pictures] == [(1, 1)] * 4
        assert "2 of the pictures cannot be shown" in result.output
        assert "NUL character" in asyncio.run(execute(executor, py("'\0'"))).output


def test_a_dumped_agent_still_uses_cells(here):
    with OutsealCodeExecutor("job", cells=True) as executor:
        asyncio.run(execute(executor, py("x = 6")))
        dumped = OutsealCodeExecutorAgent("runner", executor).dump_component()
    assert type(CodeExecutorAgent.load_component(dumped)) is OutsealCodeExecutorAgent
    with CodeExecutor.load_component(dumped.config["code_executor"]) as loaded:
        assert asyncio.run(execute(loaded, py("x * 7"))).output.startswith("42\n")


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
