"""Adapts Outseal to both generations of AG2. Each class imports only the package that it needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from outseal._steps import Adapter, Block, importing

if TYPE_CHECKING:
    from ag2.tools.code import CodeLanguage, CodeRunResult
    from autogen.coding import CodeBlock, CodeExtractor, CodeResult

__all__ = ["OutsealCodeEnvironment", "OutsealCodeExecutor"]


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
        return CodeResult(exit_code=report.exit_code, output=report.text)

    def restart(self) -> None:
        """No process outlives a step, so this only cancels. The files stay."""
        self.cancel()


class OutsealCodeEnvironment(Adapter):
    """Runs code for the package `ag2`, version 1.

    Use it as `Agent(tools=[SandboxCodeTool(OutsealCodeEnvironment())])`.
    """

    _family = "ag2"
    supported_languages: tuple[CodeLanguage, ...] = ("python", "bash")

    async def run(self, code: str, language: str, *, context: object = None) -> CodeRunResult:
        with importing("ag2"):
            from ag2.tools.code import CodeRunResult
        report = await self._steps.arun(Block(code, language))
        return CodeRunResult(output=report.text, exit_code=report.exit_code)
