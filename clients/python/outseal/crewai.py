"""Adapts Outseal to CrewAI.

Use `Agent(tools=[OutsealCodeTool("job")])`, or write `@contained` in place of `@tool`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from outseal import _functions
from outseal._pictures import WaitingPictures
from outseal._steps import CELL_ADVICE, Adapter, Block, Call, Report, Steps, Where, importing
from outseal.options import Settings

with importing("crewai"):
    from crewai.hooks import (
        LLMCallHookContext,
        get_before_llm_call_hooks,
        register_before_llm_call_hook,
    )
    from crewai.tools import BaseTool, tool
    from crewai.tools.base_tool import Tool
    from pydantic import BaseModel, Field, PrivateAttr

if TYPE_CHECKING:
    from typing_extensions import Unpack

    Function = Callable[..., Any] | Tool[..., Any]

__all__ = ["ContainedTool", "OutsealCodeTool", "contained"]

KEPT_FIELDS = {"name", "description", "args_schema", "result_as_answer", "max_usage_count"}
CELL_DESCRIPTION = (
    "Run Python as a notebook's cell, or a bash script, in a new container, and get its output and "
    f"the files that it changed. {CELL_ADVICE}"
)

_waiting = WaitingPictures()


def show_pictures(context: LLMCallHookContext) -> None:
    """Follows the result of a cell, which CrewAI passes on as text, with the cell's pictures."""
    contents = (message.get("content") for message in context.messages)
    pictures = _waiting.take([text for text in contents if isinstance(text, str)])
    if pictures and getattr(context.llm, "supports_multimodal", bool)():
        heading = {"type": "text", "text": "[outseal: the code displayed these]"}
        parts = [heading, *(picture.as_chat_part() for picture in pictures)]
        context.messages.append({"role": "user", "content": parts})


def never_cache(arguments: object = None, result: object = None) -> bool:
    """Turns off CrewAI's cache, since the same code may give another result on changed files.

    CrewAI also refuses a call whose arguments equal those of the last call. It keeps this very
    dictionary for that comparison, so adding a key to it lets the next call through.
    """
    if isinstance(arguments, dict):
        arguments["outseal_has_run"] = True
    return False


class _Tool(BaseTool, Adapter):
    """Takes Outseal's settings and CrewAI's fields side by side."""

    outseal: dict[str, Any] = Field(default={}, description="What a checkpoint needs; no token.")
    _steps: Steps = PrivateAttr()

    def __init__(self, channel: Where = None, **given: Any) -> None:
        # A checkpoint adds this, and gives the cache function by name.
        given.pop("tool_type", None)
        if given.get("cache_function") == f"{__name__}.never_cache":
            del given["cache_function"]
        fields = {name: given.pop(name) for name in type(self).model_fields if name in given}
        settings = {**fields.get("outseal", {}), **given}
        saved_channel = settings.pop("channel", None)
        steps = Steps(saved_channel if channel is None else channel, "crewai", settings)
        fields["outseal"] = {"channel": steps.channel.name, **steps.settings()}
        super().__init__(**{"cache_function": never_cache, **fields})
        self._steps = steps


class CodeArguments(BaseModel):
    code: str = Field(description="The whole program. Print what you want to see.")
    language: str = Field(default="python", description="python or bash")


class CellArguments(CodeArguments):
    code: str = Field(description="The cell or the script.")


class OutsealCodeTool(_Tool):
    name: str = "run_code"
    description: str = (
        "Run a program in a new container, and get its output and the files that it changed. Files "
        "in the working directory are kept for later calls, and so are installed packages; "
        "variables and /tmp are not."
    )
    args_schema: type[BaseModel] = CodeArguments

    def __init__(self, channel: Where = None, **given: Any) -> None:
        if given.get("cells"):
            given = {"description": CELL_DESCRIPTION, "args_schema": CellArguments, **given}
        super().__init__(channel, **given)
        if self._steps.uses_cells and show_pictures not in get_before_llm_call_hooks():
            register_before_llm_call_hook(show_pictures)

    def _text_of(self, report: Report) -> str:
        _waiting.add(report.run_id, report.pictures)
        return report.text

    def _run(self, code: str, language: str = "python") -> str:
        return self._text_of(self._steps.run(Block(code, language)))

    async def _arun(self, code: str, language: str = "python") -> str:
        return self._text_of(await self._steps.arun(Block(code, language)))


class ContainedTool(_Tool):
    """Runs one function in a container. `contained` makes these tools."""

    program: str

    # A type checker would otherwise take the fields for the constructor's arguments.
    if TYPE_CHECKING:

        def __init__(self, channel: Where = None, **given: Any) -> None: ...

    def _block(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Block:
        return Call(self.program, "python", _functions.stdin_for(args, kwargs))

    def _run(self, /, *args: object, **kwargs: object) -> str:
        return self._steps.run(self._block(args, kwargs)).text

    async def _arun(self, /, *args: object, **kwargs: object) -> str:
        return (await self._steps.arun(self._block(args, kwargs))).text


@overload
def contained(
    function: Function, /, *, channel: Where = None, **settings: Unpack[Settings]
) -> ContainedTool: ...
@overload
def contained(
    *, channel: Where = None, **settings: Unpack[Settings]
) -> Callable[[Function], ContainedTool]: ...
def contained(
    function: Function | None = None, /, *, channel: Where = None, **settings: Any
) -> ContainedTool | Callable[[Function], ContainedTool]:
    """Makes a tool of a function, or of what `@tool` made, that runs only in a container.

    Only its own source goes there, so it must import what it uses. The model gets what it prints
    and returns, as text.
    """

    if function is None:
        return lambda later: contained(later, channel=channel, **settings)
    if not isinstance(function, Tool) and not callable(function):
        raise TypeError("contained takes a function, or what @tool made; give a name as channel=")
    program = _functions.program_of(function.func if isinstance(function, Tool) else function)
    plain = function if isinstance(function, Tool) else tool(function)
    parameters = plain.args_schema.model_fields
    _functions.check_parameters({name: field.annotation for name, field in parameters.items()})
    fields = {name: getattr(plain, name) for name in KEPT_FIELDS}
    return ContainedTool(channel, program=program, **fields, **settings)
