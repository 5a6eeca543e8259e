"""Deep Agents with cells: Python's variables last from call to call, and the model sees its plots.

The model is a script, so no API key is needed. The plot needs matplotlib in the host's python3.
"""

from typing import Any

from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage

from outseal.langchain import OutsealSandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *args: Any, **kwargs: Any) -> "Scripted":
        return self


cells = [
    "print(21, file=open('sales.txt', 'a'), flush=True)\nsales = list(map(int, open('sales.txt')))",
    "f'total {sum(sales)}'",
    "import matplotlib.pyplot as plt\nplt.plot(sales, 'o')\nplt.show()",
]
script = [
    AIMessage("", tool_calls=[{"name": "run_cell", "args": {"code": code}, "id": f"cell{n}"}])
    for n, code in enumerate(cells)
]

with OutsealSandbox(channel="examples/cells") as sandbox:
    model = Scripted(messages=iter([*script, AIMessage("Done.")]))
    agent = create_deep_agent(model, backend=sandbox, tools=[sandbox.cell_tool()])
    state = agent.invoke({"messages": [HumanMessage("Record a sale, add them up, and plot them.")]})
    for message in state["messages"]:
        for block in message.content_blocks:
            print(block["text"] if block["type"] == "text" else f"<{block['type']}>")
    print("verified:", sandbox.channel.verify()["id"])
