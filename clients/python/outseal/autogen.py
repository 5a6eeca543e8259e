"""Adapts Outseal to AutoGen 0.7.

Use it as `CodeExecutorAgent("coder", code_executor=OutsealCodeExecutor("job"))`. For a model to
see the pictures of cells, put `OutsealCodeExecutorAgent` in place of `CodeExecutorAgent`.
"""

from __future__ import annotations

import functools
import io
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from outseal._pictures import Picture
from outseal._steps import Adapter, Block, importing
from outseal._threads import Cancellation, in_thread

with importing("autogen"):
    import PIL.Image
    from autogen_agentchat.agents import CodeExecutorAgent
    from autogen_agentchat.base import Response
    from autogen_agentchat.messages import (
        BaseAgentEvent,
        BaseChatMessage,
        CodeExecutionEvent,
        MultiModalMessage,
    )
    from autogen_core import CancellationToken, Component, Image
    from autogen_core.code_executor import CodeBlock, CodeExecutor, CodeResult
    from autogen_core.models import UserMessage
    from pydantic import BaseModel

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "CellResult",
    "OutsealCodeExecutor",
    "OutsealCodeExecutorAgent",
    "OutsealCodeExecutorConfig",
]

CANCELLED = 125  # AutoGen's own executors use this exit code.


class _UndecodedImage(Image):
    """Passes a picture on as it is, so that this process decodes no untrusted pixels unasked."""

    def __init__(self, picture: Picture) -> None:
        self._picture = picture

    @functools.cached_property
    def image(self) -> PIL.Image.Image:  # type: ignore[override]
        return PIL.Image.open(io.BytesIO(self._picture.data)).convert("RGB")

    def to_base64(self) -> str:
        return self._picture.base64


@dataclass
class CellResult(CodeResult):
    """Adds the pictures that cells displayed to AutoGen's result."""

    pictures: list[Image] = field(default_factory=list)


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
        exit_code = CANCELLED if report.cancelled else report.exit_code
        if not self._steps.uses_cells:
            return CodeResult(exit_code, report.text)
        return CellResult(exit_code, report.text, list(map(_UndecodedImage, report.pictures)))

    async def start(self) -> None:
        """Checks that a broker can be reached. Calling this is optional."""
        await in_thread(self.channel._broker.open)

    async def stop(self) -> None:
        await in_thread(self.close)

    async def restart(self) -> None:
        """No process outlives a step, so this only cancels. The files and variables stay."""
        self.cancel()

    def _to_config(self) -> OutsealCodeExecutorConfig:
        return OutsealCodeExecutorConfig(channel=self.channel.name, settings=self._steps.settings())

    @classmethod
    def _from_config(cls, config: OutsealCodeExecutorConfig) -> Self:
        return cls(config.channel, **config.settings)


class OutsealCodeExecutorAgent(CodeExecutorAgent):
    """Works like `CodeExecutorAgent`, which passes on only text, and adds the pictures of cells."""

    component_provider_override = "outseal.autogen.OutsealCodeExecutorAgent"
    _pictures: Sequence[Image] = ()

    @property
    def produced_message_types(self) -> Sequence[type[BaseChatMessage]]:
        return (*super().produced_message_types, MultiModalMessage)

    async def execute_code_block(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CodeResult:
        result = await super().execute_code_block(code_blocks, cancellation_token)
        self._pictures = result.pictures if isinstance(result, CellResult) else ()
        return result

    async def on_messages_stream(
        self, messages: Sequence[BaseChatMessage], cancellation_token: CancellationToken
    ) -> AsyncGenerator[BaseAgentEvent | BaseChatMessage | Response, None]:
        async for item in super().on_messages_stream(messages, cancellation_token):
            pictures, self._pictures = self._pictures, ()
            # An agent that has its own model reports a result with an event, and then reflects.
            if pictures and isinstance(item, CodeExecutionEvent):
                shown = UserMessage(content=[*pictures], source=self.name)
                await self.model_context.add_message(shown)
            if pictures and isinstance(item, Response):
                content: list[str | Image] = [item.chat_message.to_text(), *pictures]
                yield Response(chat_message=MultiModalMessage(content=content, source=self.name))
            else:
                yield item
