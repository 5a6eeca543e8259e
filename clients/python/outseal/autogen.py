"""Adapts Outseal to AutoGen 0.7.

Use it as `CodeExecutorAgent("coder", code_executor=OutsealCodeExecutor("job"))`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from outseal._steps import Adapter, Block, importing
from outseal._threads import Cancellation, in_thread

with importing("autogen"):
    from autogen_core import CancellationToken, Component
    from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
    from pydantic import BaseModel

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["OutsealCodeExecutor", "OutsealCodeExecutorConfig"]

CANCELLED = 125  # AutoGen's own executors use this exit code.


class OutsealCodeExecutorConfig(BaseModel):
    """Holds an executor's settings, without the token. A loaded executor reads OUTSEAL_TOKEN."""

    channel: str | None = None
    settings: dict[str, Any] = {}


class OutsealCodeExecutor(Adapter, CodeExecutor, Component[OutsealCodeExecutorConfig]):
    """Runs each block in a fresh container, on the files that the last one left."""

    _family = "autogen"
    component_config_schema = OutsealCodeExecutorConfig
    component_provider_override = "outseal.autogen.OutsealCodeExecutor"

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CodeResult:
        stop = Cancellation()
        cancellation_token.add_callback(stop.request)
        blocks = (Block(block.code, block.language) for block in code_blocks)
        report = await self._steps.arun(*blocks, stop=stop)
        return CodeResult(CANCELLED if report.cancelled else report.exit_code, report.text)

    async def start(self) -> None:
        """Checks that a broker can be reached. Calling this is optional."""
        await in_thread(self.channel._broker.open)

    async def stop(self) -> None:
        await in_thread(self.close)

    async def restart(self) -> None:
        """No process outlives a step, so this only cancels. The files stay."""
        self.cancel()

    def _to_config(self) -> OutsealCodeExecutorConfig:
        return OutsealCodeExecutorConfig(channel=self.channel.name, settings=self._steps.settings())

    @classmethod
    def _from_config(cls, config: OutsealCodeExecutorConfig) -> Self:
        return cls(config.channel, **config.settings)
