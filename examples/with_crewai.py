"""CrewAI: a tool that runs the model's code, and a tool of your own that runs in a container.

The model is a script, so no API key is needed. Run it twice, and it carries on.
"""

from typing import Any

from crewai import Agent, BaseLLM, Crew, Task

from outseal.crewai import OutsealCodeTool, contained

script = [
    """Action: run_code\nAction Input: {"code": "print(21, file=open('sales.txt', 'a'))"}""",
    """Action: add_up\nAction Input: {"path": "sales.txt"}""",
]


class Scripted(BaseLLM):
    def call(self, messages: Any, *args: Any, **kwargs: Any) -> str:
        if script:
            return f"Thought: On to the next step.\n{script.pop(0)}"
        said = "".join(message["content"] for message in messages if message["role"] == "assistant")
        return f"Final Answer: {said.rpartition('Observation: ')[2]}"


with OutsealCodeTool(channel="examples/crewai") as run_code:

    @contained(channel=run_code.channel)
    def add_up(path: str) -> str:
        """Adds up the numbers in a file."""
        with open(path) as numbers:
            return f"total {sum(map(int, numbers))}"

    clerk = Agent(
        role="Clerk",
        goal="Keep the books",
        backstory="You are careful.",
        llm=Scripted(model="scripted"),
        tools=[run_code, add_up],
    )
    task = Task(description="Record a sale, and add them up.", expected_output="A sum", agent=clerk)
    print(Crew(agents=[clerk], tasks=[task], tracing=False).kickoff())
    print("verified:", run_code.channel.verify()["id"])
