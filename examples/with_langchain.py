"""LangChain's Deep Agents, on LangGraph: the agent's shell and file tools work in Outseal.

The model is a script, so no API key is needed. Run it twice, and it carries on.
"""

from typing import Any

from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from outseal.langchain import OutsealSandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> "Scripted":
        return self


def call(tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": tool}])


add_up = "print('total', sum(map(int, open('sales.txt'))))"
script = [
    call("write_file", file_path="/outbox/add_up.py", content=add_up),
    call("execute", command="echo 21 >> sales.txt && python add_up.py"),
    AIMessage("Done."),
]

with OutsealSandbox(channel="examples/langchain") as sandbox:
    agent = create_deep_agent(Scripted(messages=iter(script)), backend=sandbox)
    state = agent.invoke({"messages": [HumanMessage("Record a sale, and add them up.")]})
    for message in state["messages"]:
        message.pretty_print()
    print("verified:", sandbox.channel.verify()["id"])
