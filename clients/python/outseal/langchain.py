"""Adapts Outseal to Deep Agents: `create_deep_agent(model, backend=OutsealSandbox("job"))`.

The working folder is /outbox, but Deep Agents and its models write to paths such as /notes.md,
which would not last. So the file tools take any other path to lie within /outbox, unless it is
mounted.
"""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from outseal import _steps, _summary
from outseal._threads import Cancellation
from outseal.client import Run
from outseal.errors import NotFound, OutsealError
from outseal.options import Settings

with _steps.importing("langchain"):
    from deepagents.backends.protocol import (
        DeleteResult,
        EditResult,
        ExecuteOffloadResult,
        ExecuteResponse,
        FileDownloadResponse,
        FileUploadResponse,
        GlobResult,
        GrepResult,
        LsResult,
        ReadResult,
        WriteResult,
    )
    from deepagents.backends.sandbox import BaseSandbox
    from langchain_core.tools import BaseTool, StructuredTool

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["OutsealSandbox"]

MAX_EXACT_CHARS = 4 << 20  # A page of read_file is 500 KiB, and may be escaped as JSON.


def _clean(text: str) -> str:
    """Replaces lone surrogates, which a model's JSON can hold and no encoding accepts."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _beneath(folder: str, pattern: str) -> str:
    """Removes the folder from the start of a pattern, where models tend to put it."""
    return re.sub(f"^{re.escape(folder)}/", "/", _clean(pattern))


def _exact(run: Run) -> ExecuteResponse:
    """Returns the exact output, for programs that parse it, such as the file tools."""
    text = run.stdout + run.stderr
    logs = run.data["logs"].values()
    cut = len(text) > MAX_EXACT_CHARS or any(log["produced"] > log["size"] for log in logs)
    note = "" if run.status == "exited" else f"\n{_summary.footer(run)}"
    return ExecuteResponse(text[:MAX_EXACT_CHARS] + note, run.exit_code, cut)


def _for_model(run: Run) -> ExecuteResponse:
    return ExecuteResponse(_steps.report(run).text, run.exit_code)


def _content_of(report: _steps.Report) -> str | list[dict[str, str]]:
    """Returns the content of a tool's message, which is in blocks if there are pictures."""
    images = [
        {"type": "image", "base64": picture.base64, "mime_type": picture.mime}
        for picture in report.pictures
    ]
    return [{"type": "text", "text": report.text}, *images] if images else report.text


class OutsealSandbox(_steps.Adapter, BaseSandbox):
    """Each command runs in a fresh container, and so do the tools that read, search and edit."""

    _family = "langchain"

    def __init__(
        self, channel: _steps.Where = None, *, pictures: bool = True, **settings: Unpack[Settings]
    ) -> None:
        if "cells" in settings:
            raise TypeError(
                "a sandbox is only a shell, so it has no cells=; give the agent "
                "tools=[sandbox.cell_tool()]"
            )
        # Only the tool sends blocks of Python, so commands are not affected.
        super().__init__(channel, cells=True, pictures=pictures, **settings)

    def cell_tool(self, name: str = "run_cell") -> BaseTool:
        """Returns a tool that runs Python as a notebook's cells, on this sandbox's files."""

        def run(code: str) -> str | list[dict[str, str]]:
            return _content_of(self._steps.run(_steps.Block(code, "python")))

        async def arun(code: str) -> str | list[dict[str, str]]:
            return _content_of(await self._steps.arun(_steps.Block(code, "python")))

        description = f"Run Python as a notebook's cell, in /outbox. {_steps.CELL_ADVICE}"
        return StructuredTool.from_function(run, arun, name=name, description=description)

    @property
    def id(self) -> str:
        return self.channel.name

    def _command(
        self, command: str, timeout: int | None, word: Callable[[Run], ExecuteResponse]
    ) -> Callable[[Cancellation], ExecuteResponse]:
        asked: dict[str, Any] = {}
        max_size = self.channel._options.get("timeout", math.inf)
        if timeout and not isinstance(max_size, str) and timeout < max_size:
            # The broker's JSON integers are bounded.
            asked["timeout"] = max(min(timeout, 10**9), -1)

        def work(stop: Cancellation) -> ExecuteResponse:
            try:
                return word(stop.wait(self.channel.start_code(command, "bash", **asked)))
            except OutsealError as error:
                bad_timeout = asked and str(error).startswith("--timeout")
                if not bad_timeout and not _steps.is_mistake(error):
                    raise
                return ExecuteResponse(_steps.refusal(error).text, 1)

        return work

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a command. `timeout` cannot exceed a timeout that the sandbox was given."""
        return self._steps.call(self._command(command, timeout, _exact))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._steps.acall(self._command(command, timeout, _exact))

    # The model's `execute` tool calls the next two methods.
    def execute_with_offload(
        self, command: str, capture_path: str, *, timeout: int | None = None, **sizes: int | None
    ) -> ExecuteOffloadResult:
        response = self._steps.call(self._command(command, timeout, _for_model))
        return ExecuteOffloadResult(offloaded=False, response=response)

    async def aexecute_with_offload(
        self, command: str, capture_path: str, *, timeout: int | None = None, **sizes: int | None
    ) -> ExecuteOffloadResult:
        response = await self._steps.acall(self._command(command, timeout, _for_model))
        return ExecuteOffloadResult(offloaded=False, response=response)

    def _placed(self, path: str | None) -> str:
        plain = posixpath.normpath("/" + _clean(path or "").lstrip("/"))
        seen = ["/outbox", *self.channel._options.get("mounts", [])]
        if any(PurePosixPath(plain).is_relative_to(folder) for folder in seen):
            return plain
        return f"/outbox{plain}".rstrip("/")

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        if not self._placed(path).startswith("/outbox"):
            return FileUploadResponse(path, "permission_denied")
        try:
            self.channel.write(self._placed(path), content)
        except OutsealError as error:
            if not _steps.is_mistake(error, chosen=""):
                raise
            return FileUploadResponse(path, str(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.channel.read(self._placed(path)))
        except NotFound:
            return FileDownloadResponse(path, error="file_not_found")
        except OutsealError as error:
            if not _steps.is_mistake(error, chosen=""):
                raise
            is_folder = "is a folder" in str(error)
            return FileDownloadResponse(path, error="is_directory" if is_folder else "invalid_path")

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return self._steps.call(lambda _: [self._upload(path, data) for path, data in files])

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return self._steps.call(lambda _: [self._download(path) for path in paths])

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._steps.acall(lambda _: self.upload_files(files))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._steps.acall(lambda _: self.download_files(paths))

    def write(self, file_path: str, content: str) -> WriteResult:
        path = self._placed(file_path)
        if error := self.upload_files([(path, _clean(content).encode())])[0].error:
            return WriteResult(error=f"Cannot write {path}: {error}")
        return WriteResult(path=path)

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._steps.acall(lambda _: self.write(file_path, content))

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        texts = _clean(old_string), _clean(new_string)
        return _FileTools(self).edit(self._placed(file_path), *texts, replace_all)

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        texts = _clean(old_string), _clean(new_string)
        return await _FileTools(self).aedit(self._placed(file_path), *texts, replace_all)

    def read(self, file_path: str, *args: int, **kwargs: int) -> ReadResult:
        return _FileTools(self).read(self._placed(file_path), *args, **kwargs)

    async def aread(self, file_path: str, *args: int, **kwargs: int) -> ReadResult:
        return await _FileTools(self).aread(self._placed(file_path), *args, **kwargs)

    def delete(self, file_path: str) -> DeleteResult:
        return super().delete(self._placed(file_path))

    def ls(self, path: str) -> LsResult:
        return _FileTools(self).ls(self._placed(path))

    async def als(self, path: str) -> LsResult:
        return await _FileTools(self).als(self._placed(path))

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        folder = self._placed(path)
        return _FileTools(self).glob(_beneath(folder, pattern), folder)

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        folder = self._placed(path)
        return await _FileTools(self).aglob(_beneath(folder, pattern), folder)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        folder = self._placed(path)
        asked = _clean(pattern), folder, glob and _beneath(folder, glob)
        return _FileTools(self).grep(*asked, max_count=max_count)

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        folder = self._placed(path)
        asked = _clean(pattern), folder, glob and _beneath(folder, glob)
        return await _FileTools(self).agrep(*asked, max_count=max_count)


class _FileTools(BaseSandbox):
    """Runs the base class's file tools isolated, so they cannot import a model's json.py."""

    ISOLATED = 'python3() { command python3 -I "$@"; }\n'

    # The base class passes a large edit through /tmp, which is gone by the next step.
    _edit_via_upload = BaseSandbox._edit_inline
    _aedit_via_upload = BaseSandbox._aedit_inline

    def __init__(self, sandbox: OutsealSandbox) -> None:
        self._sandbox = sandbox
        self.grep_exclude_dirs = sandbox.grep_exclude_dirs

    @property
    def id(self) -> str:
        return self._sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._sandbox.execute(self.ISOLATED + command, timeout=timeout)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._sandbox.aexecute(self.ISOLATED + command, timeout=timeout)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return self._sandbox.upload_files(files)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return self._sandbox.download_files(paths)
