"""AutoGen 0.7: one agent writes code, and another runs it. Needs autogen-agentchat and autogen-ext.

The model is a script, so no API key is needed. Run it twice, and it carries on.
"""

import asyncio

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.ui import Console
from autogen_ext.models.replay import ReplayChatCompletionClient

from outseal.autogen import OutsealCodeExecutor

model = ReplayChatCompletionClient(
    [
        "```python\nprint(21, file=open('sales.txt', 'a'))\n```",
        "```python\nprint('total', sum(map(int, open('sales.txt'))))\n```",
    ]
)


async def main() -> None:
    async with OutsealCodeExecutor(channel="examples/autogen") as executor:
        coder = AssistantAgent("coder", model)
        runner = CodeExecutorAgent("runner", code_executor=executor)
        team = RoundRobinGroupChat([coder, runner], max_turns=4)
        await Console(team.run_stream(task="Record a sale, and add them up."))
        print("verified:", executor.channel.verify()["id"])


asyncio.run(main())
