"""AG2 1.x: an agent with a tool that runs code.

The model is a script, so no API key is needed. Run it twice, and it carries on.
"""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool

from outseal.ag2 import OutsealCodeEnvironment


def run_code(code: str) -> ToolCallEvent:
    arguments = json.dumps({"code": code, "language": "python"})
    return ToolCallEvent(name="run_code", arguments=arguments)


model = TestConfig(
    run_code("print(21, file=open('sales.txt', 'a'))"),
    run_code("print('total', sum(map(int, open('sales.txt'))), file=open('report.txt', 'w'))"),
    "Done.",
)

with OutsealCodeEnvironment(channel="examples/ag2") as environment:
    coder = Agent("coder", config=model, tools=[SandboxCodeTool(environment)])
    asyncio.run(coder.ask("Record a sale, and add them up."))
    print(environment.channel.read_text("report.txt"), end="")
    print("verified:", environment.channel.verify()["id"])
