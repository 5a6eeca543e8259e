"""Tests the adapters for AG2, in its classic and its current form."""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent
from ag2.testing import TestConfig, TrackingConfig
from ag2.tools import SandboxCodeTool
from ag2.tools.code import CodeEnvironment
from autogen import ConversableAgent

from agent_suite import AgentSuite, BlockSuite
from outseal.ag2 import OutsealCodeEnvironment, OutsealCodeExecutor


class TestClassic(BlockSuite):
    adapter = OutsealCodeExecutor

    async def converse(self, adapter, steps):
        script, seen = iter([f"```{tag}\n{code}\n```" for tag, code in steps]), []

        def model(recipient, messages, sender, config):
            seen.append(messages[-1]["content"])
            return True, next(script, "Done.")

        coder = ConversableAgent("coder", human_input_mode="NEVER")
        coder.register_reply([ConversableAgent, None], model)
        runner = ConversableAgent(
            "runner", human_input_mode="NEVER", code_execution_config={"executor": adapter}
        )
        turns = {"message": "Work.", "max_turns": len(steps) + 1, "silent": True}
        await asyncio.to_thread(runner.initiate_chat, coder, **turns)
        return seen[1:]

    def cancel(self, task, adapter):
        adapter.cancel()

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
        model = TrackingConfig(TestConfig(*calls, "Done."))
        await Agent("coder", config=model, tools=[SandboxCodeTool(adapter)]).ask("Work.")
        shown = [call.args[0] for call in model.mock.call_args_list[1:]]
        return [event.results[0].result.parts[0].content for event in shown]

    test_a_filename_header = BlockSuite.test_a_filename_header
