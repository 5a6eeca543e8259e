"""Tests the adapters for AG2, in its classic and its current form."""

import asyncio
import itertools
import json

from ag2 import Agent
from ag2.events import BinaryInput, ModelRequest, ToolCallEvent, ToolResultsEvent
from ag2.middleware import BaseMiddleware
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool
from ag2.tools.code import CodeEnvironment
from autogen import ConversableAgent
from autogen.agentchat.utils import parse_tags_from_content
from autogen.code_utils import content_str

from agent_suite import AgentSuite, BlockSuite, pictures_in
from outseal.ag2 import OutsealCodeEnvironment, OutsealCodeExecutor


class TestClassic(BlockSuite):
    adapter = OutsealCodeExecutor

    async def converse(self, adapter, steps):
        script, seen = iter([f"```{tag}\n{code}\n```" for tag, code in steps]), []

        def model(recipient, messages, sender, config):
            seen.append(content_str(messages[-1]["content"]))
            self.pictures = pictures_in(messages)
            return True, next(script, "Done.")

        coder = ConversableAgent("coder", human_input_mode="NEVER")
        coder.register_reply([ConversableAgent, None], model)
        runner = ConversableAgent(
            "runner", human_input_mode="NEVER", code_execution_config={"executor": adapter}
        )
        adapter.add_to_agent(runner)
        turns = {"message": "Work.", "max_turns": len(steps) + 1, "silent": True}
        await asyncio.to_thread(runner.initiate_chat, coder, **turns)
        return seen[1:]

    def cancel(self, task, adapter):
        adapter.cancel()

    def test_output_cannot_make_an_agent_load_a_file_of_the_host(self, coder):
        (said,) = self.talk(coder, ("python", "print('<' + 'img /canary.png>')"))
        assert "/canary.png" in said and parse_tags_from_content("img", said) == []
        assert len(parse_tags_from_content("img", "<img /canary.png>")) == 1

    def test_blocks_with_no_tag(self, coder):
        guessed, prose = self.talk(coder, ("", "print('answer', 6 * 7)"), ("", "Dear team, hello"))
        assert "answer 42" in guessed
        assert "execution failed" in prose and "code with no language cannot be run" in prose


class TestEnvironment(AgentSuite):
    adapter = OutsealCodeEnvironment

    async def converse(self, adapter, steps):
        assert isinstance(adapter, CodeEnvironment)
        run_requests = [
            {"code": code, "language": tag.replace("sh", "bash")} for tag, code in steps
        ]
        calls = [
            ToolCallEvent(name="run_code", arguments=json.dumps(run_request))
            for run_request in run_requests
        ]
        prompts = []

        class Watcher(BaseMiddleware):
            async def on_llm_call(self, call_next, events, context):
                prompts.append(list(events))
                return await call_next(events, context)

        model, tools = TestConfig(*calls, "Done."), [SandboxCodeTool(adapter)]
        await Agent("coder", config=model, tools=tools, middleware=[Watcher]).ask("Work.")
        assert len(prompts) == len(steps) + 1
        last = prompts[-1]
        # A provider refuses any message between a tool's call and its result.
        for event, later in itertools.pairwise(last):
            assert not (isinstance(event, ModelRequest) and isinstance(later, ToolResultsEvent))
        parts = [part for event in last if isinstance(event, ModelRequest) for part in event.parts]
        self.pictures = [part.data for part in parts if isinstance(part, BinaryInput)]
        shown = [event for event in last if isinstance(event, ToolResultsEvent)]
        return [event.results[0].result.parts[0].content for event in shown]

    test_a_filename_header = BlockSuite.test_a_filename_header
