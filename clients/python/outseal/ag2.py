"""Adapts Outseal to both generations of AG2. Each class imports only the package that it needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from outseal._pictures import WaitingPictures
from outseal._steps import Adapter, Block, importing

if TYPE_CHECKING:
    from ag2.context import ConversationContext
    from ag2.tools.code import CodeLanguage, CodeRunResult
    from autogen import ConversableAgent
    from autogen.coding import CodeBlock, CodeExtractor, CodeResult

__all__ = ["OutsealCodeEnvironment", "OutsealCodeExecutor"]

_waiting = WaitingPictures()


def _add_pictures(message: dict[str, Any] | str, **others: object) -> dict[str, Any] | str:
    """Adds a cell's pictures to the message that reports on the cell."""
    fields = {"content": message} if isinstance(message, str) else message
    text = fields.get("content")
    if not isinstance(text, str) or not (pictures := _waiting.take([text])):
        return message
    parts = [{"type": "text", "text": text}, *(picture.as_chat_part() for picture in pictures)]
    return {**fields, "content": parts}


class OutsealCodeExecutor(Adapter):
    """Runs code for the package `autogen`.

    Use it as `code_execution_config={"executor": OutsealCodeExecutor()}`.
    """

    _family = "ag2"

    @property
    def code_extractor(self) -> CodeExtractor:
        with importing("ag2-classic"):
            from autogen.coding import MarkdownCodeExtractor
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: list[CodeBlock]) -> CodeResult:
        with importing("ag2-classic"):
            from autogen.coding import CodeResult
        report = self._steps.run(*(Block(block.code, block.language) for block in code_blocks))
        _waiting.add(report.run_id, report.pictures)
        # AG2's multimodal agents load the file or URL that `<img PATH>` names, on the host. They
        # look for a space after the tag's name, and HTML means the same with a tab.
        output = report.text.replace("<img ", "<img\t")
        return CodeResult(exit_code=report.exit_code, output=output)

    def add_to_agent(self, agent: ConversableAgent) -> None:
        """Makes the agent that has this executor send the pictures of cells with its replies."""
        if _add_pictures not in agent.hook_lists["process_message_before_send"]:
            agent.register_hook("process_message_before_send", _add_pictures)

    def restart(self) -> None:
        """No process outlives a step, so this only cancels. The files and variables stay."""
        self.cancel()


class OutsealCodeEnvironment(Adapter):
    """Runs code for the package `ag2`, version 1.

    Use it as `Agent(tools=[SandboxCodeTool(OutsealCodeEnvironment())])`.
    """

    _family = "ag2"
    supported_languages: tuple[CodeLanguage, ...] = ("python", "bash")

    async def run(
        self, code: str, language: str, *, context: ConversationContext | None = None
    ) -> CodeRunResult:
        with importing("ag2"):
            from ag2.events import ImageInput
            from ag2.tools.code import CodeRunResult
        report = await self._steps.arun(Block(code, language))
        # The tool's result is only text, so the pictures follow it as a message.
        if context and report.pictures:
            images = (ImageInput(data=item.data, media_type=item.mime) for item in report.pictures)
            context.enqueue(f"[outseal {report.run_id}: the cell displayed these]", *images)
        return CodeRunResult(output=report.text, exit_code=report.exit_code)
