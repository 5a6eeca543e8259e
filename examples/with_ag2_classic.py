"""Classic AG2, the package `autogen`: an agent runs the code blocks that it is sent.

The model is a script, so no API key is needed. Run it twice, and it carries on.
"""

from autogen import ConversableAgent

from outseal.ag2 import OutsealCodeExecutor

script = [
    "```python\nprint(21, file=open('sales.txt', 'a'))\n```",
    "```python\nprint('total', sum(map(int, open('sales.txt'))))\n```",
    "Done.",
]
coder = ConversableAgent("coder", human_input_mode="NEVER")
coder.register_reply(ConversableAgent, lambda *args, **kwargs: (True, script.pop(0)))

with OutsealCodeExecutor(channel="examples/ag2-classic") as executor:
    runner = ConversableAgent(
        "runner", human_input_mode="NEVER", code_execution_config={"executor": executor}
    )
    runner.initiate_chat(coder, message="Record a sale, and add them up.", max_turns=3)
    print("verified:", executor.channel.verify()["id"])
