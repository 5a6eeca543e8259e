"""Tests the sandbox for LangChain's Deep Agents."""

import asyncio
import base64
import shlex

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from agent_suite import AgentSuite
from harness import as_client_of, processes_with
from outseal import OutsealError
from outseal.langchain import OutsealSandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def agent_for(sandbox, calls):
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{n}"}])
        for n, (name, args) in enumerate(calls)
    ]
    model = Scripted(messages=iter([*turns, "Done."]))
    return create_deep_agent(model, backend=sandbox, tools=[sandbox.cell_tool()])


def shown(state):
    return [item.text for item in state["messages"] if isinstance(item, ToolMessage)]


def work(sandbox, *calls, awaited=False):
    agent, task = agent_for(sandbox, calls), {"messages": "Work."}
    return shown(asyncio.run(agent.ainvoke(task)) if awaited else agent.invoke(task))


class TestDeepAgent(AgentSuite):
    adapter = OutsealSandbox
    uses_cells = False

    def with_cells(self, **settings):
        self.uses_cells = True
        return OutsealSandbox("job", **settings)

    def call_for(self, tag, code):
        if tag == "python" and self.uses_cells:
            return "run_cell", {"code": code}
        return "execute", {"command": code if tag == "sh" else f"python -c {shlex.quote(code)}"}

    async def converse(self, adapter, steps):
        agent = agent_for(adapter, [self.call_for(*step) for step in steps])
        state = await agent.ainvoke({"messages": "Work."})
        blocks = [block for item in state["messages"] for block in item.content_blocks]
        self.pictures = [base64.b64decode(it["base64"]) for it in blocks if it["type"] == "image"]
        return shown(state)


def test_the_tool_for_cells_shares_the_sandboxs_files(here):
    with OutsealSandbox("job") as sandbox:
        _, value = work(
            sandbox,
            ("write_file", {"file_path": "/n", "content": "6"}),
            ("run_cell", {"code": "int(open('n').read()) * 7 # \ud83d"}),
        )
    assert value.startswith("42\n[outseal run_")
    with pytest.raises(TypeError, match="cell_tool"):
        OutsealSandbox(cells=True)


@pytest.mark.parametrize("awaited", [False, True])
def test_the_file_tools_keep_every_path(here, awaited):
    shared = here.home / "shared"
    shared.mkdir()
    (shared / "given").write_text("mounted")
    large = "x" * 60_000
    with OutsealSandbox("job", mounts=[shared]) as sandbox:
        sandbox.channel.run("for name in json re base64; do echo 'exit(1)' > $name.py; done")
        wrote, _, ran, read, listed, found, matched, mounted, refused, _ = work(
            sandbox,
            ("write_file", {"file_path": "/tmp/a.py", "content": f"print('old') # {large}"}),
            ("edit_file", {"file_path": "/tmp/a.py", "old_string": large, "new_string": "new"}),
            ("execute", {"command": "python tmp/a.py"}),
            ("read_file", {"file_path": "/outbox/tmp/a.py"}),
            ("ls", {"path": "/"}),
            ("glob", {"pattern": "/outbox/tmp/*.py"}),
            ("grep", {"pattern": "new", "glob": "/outbox/tmp/*.py"}),
            ("read_file", {"file_path": f"{shared}/given"}),
            ("write_file", {"file_path": f"{shared}/given", "content": "changed"}),
            ("delete", {"file_path": "/tmp/a.py"}),
            awaited=awaited,
        )
        assert sandbox.channel.ls("tmp") == []
    assert all("/outbox/tmp/a.py" in text for text in (wrote, found, matched))
    assert ran.startswith("old\n[outseal run_") and "print('old') # new" in read
    assert "'/outbox/tmp'" in listed and "mounted" in mounted
    assert "permission_denied" in refused and (shared / "given").read_text() == "mounted"


def test_half_a_surrogate_pair_ends_no_agent(here):
    half = "\ud83d"
    with OutsealSandbox("job") as sandbox:
        seen = work(
            sandbox,
            ("write_file", {"file_path": f"/a{half}", "content": f"x{half}?"}),
            ("edit_file", {"file_path": f"/a{half}", "old_string": half, "new_string": "y"}),
            ("read_file", {"file_path": f"/a{half}"}),
            ("glob", {"pattern": half}),
            ("grep", {"pattern": half, "glob": f"*/{half}"}),
            ("execute", {"command": f"echo {half}"}),
        )
    assert len(seen) == 6 and "xy?" in seen[2]


@pytest.mark.parametrize(
    "given, asked, seconds",
    [(None, 90, 90), (None, 0, 60), (30, 90, 30), (30, 5, 5), ("1m30s", 600, 90)],
)
def test_a_model_cannot_pass_the_timeout_that_was_given(here, given, asked, seconds):
    with OutsealSandbox("job", timeout=given) as sandbox:
        work(sandbox, ("execute", {"command": "true", "timeout": asked}))
    assert here.json("show", "job")["limits"]["timeout_ms"]["value"] == seconds * 1000


def test_only_the_models_mistakes_are_answers(here):
    with OutsealSandbox("job") as sandbox:
        assert all("not run" in sandbox.execute("true", timeout=n).output for n in (-5, 10**30))
    with OutsealSandbox("job", memory="lots") as sandbox, pytest.raises(OutsealError, match="lots"):
        sandbox.execute("true", timeout=5)
    with OutsealSandbox("a b") as sandbox, pytest.raises(OutsealError, match="channel"):
        sandbox.write("/x", "y")


def test_closing_during_a_write_leaves_no_broker(here):
    async def main():
        with OutsealSandbox("job") as sandbox:
            writing = asyncio.create_task(sandbox.awrite("/f", "x"))
            await asyncio.sleep(0)
        assert (await writing).path == "/outbox/f"

    asyncio.run(main())
    assert not processes_with(f"--store={here.store}")


def test_a_timeout_that_policy_refuses_is_an_answer(here):
    here.set_policy({"limits": {"maximum": {"timeout": "2m"}}})
    with OutsealSandbox("job") as sandbox:
        (seen,) = work(sandbox, ("execute", {"command": "true", "timeout": 600}))
    assert "not run" in seen and "120 s" in seen


# These ask for the opposite of what Deep Agents 0.7 lays down, and of what its BaseSandbox does.
RELATIVE = "glob gives absolute paths"
OUTDATED = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "glob gives no folders",
    "test_write_existing_file_fails": "write replaces a file",
}


class TestLangChainsOwn(SandboxIntegrationTests):
    @property
    def sandbox_root_dir(self):
        return "/outbox/tests"

    @pytest.fixture(scope="class")
    def sandbox(self, module_box):
        with as_client_of(module_box), OutsealSandbox() as sandbox:
            yield sandbox

    @pytest.fixture(autouse=True)
    def expect_the_outdated_to_fail(self, request):
        if reason := OUTDATED.get(request.node.name):
            request.applymarker(
                pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)
            )
