"""Chooses the pictures of a cell that can be sent to a model.

A model's API refuses a whole request for one picture that is damaged or too large, and the picture
would stay in the conversation. So the structure and the size of each are checked here. No pixel is
decoded, because the bytes are untrusted.
"""

from __future__ import annotations

import base64
import struct
import threading
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from outseal.cell import CellOutput

MAX_PICTURES = 4
MAX_BYTES = 3 << 20
MAX_SIDE_PIXELS = 8000
MAX_WAITING_REPORTS = 16
PNG_START = b"\x89PNG\r\n\x1a\n"
JPEG_FRAMES = (0xC0, 0xC1, 0xC2)
LIMITS = (
    f"a call shows up to {MAX_PICTURES} whole PNG or JPEG pictures, each of up to "
    f"{MAX_BYTES >> 20} MiB and {MAX_SIDE_PIXELS:,} pixels a side"
)


@dataclass(frozen=True)
class Picture:
    mime: Literal["image/png", "image/jpeg"]
    data: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    def as_chat_part(self) -> dict[str, Any]:
        """Returns the picture as a part of a message in OpenAI's chat format."""
        return {"type": "image_url", "image_url": {"url": f"data:{self.mime};base64,{self.base64}"}}


def _png_sides(data: bytes) -> tuple[int, ...]:
    at, kinds = len(PNG_START), []
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + size
        if struct.unpack_from(">I", data, end)[0] != zlib.crc32(data[at + 4 : end]):
            return ()
        kinds.append(kind)
        at = end + 4
    is_whole = kinds[:1] == [b"IHDR"] and b"IDAT" in kinds and kinds[-1] == b"IEND"
    return struct.unpack_from(">II", data, 16) if is_whole else ()


def _jpeg_sides(data: bytes) -> tuple[int, ...]:
    at = 2
    while data.endswith(b"\xff\xd9"):
        mark, kind, size = struct.unpack_from(">BBH", data, at)
        if mark != 0xFF:
            break
        if kind in JPEG_FRAMES:
            return struct.unpack_from(">HH", data, at + 5)
        at += 2 + size
    return ()


def _checked(data: bytes) -> Picture | None:
    """Takes the type from the bytes, whatever type the code gave them."""
    try:
        if data.startswith(PNG_START):
            picture, sides = Picture("image/png", data), _png_sides(data)
        elif data.startswith(b"\xff\xd8\xff"):
            picture, sides = Picture("image/jpeg", data), _jpeg_sides(data)
        else:
            return None
    except struct.error:
        return None
    return picture if sides and all(0 < side <= MAX_SIDE_PIXELS for side in sides) else None


def choose(outputs: Sequence[CellOutput], most: int) -> tuple[list[Picture], int]:
    """Returns up to `most` pictures, and the number of pictures that were left out."""
    offered = [output for output in outputs if output.mime.startswith("image/")]
    pictures: list[Picture] = []
    for output in offered:
        fits = len(pictures) < most and output.size <= MAX_BYTES
        if fits and (picture := _checked(output.read())):
            pictures.append(picture)
    return pictures, len(offered) - len(pictures)


class WaitingPictures:
    """Holds pictures for a framework that passes on only a result's text.

    A hook of the framework later finds that text in a message, and adds the pictures. The text has
    the id of a run, so pictures cannot reach a conversation other than their own.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_run: dict[str, Sequence[Picture]] = {}

    def add(self, run_id: str | None, pictures: Sequence[Picture]) -> None:
        with self._lock:
            if run_id and pictures:
                self._by_run[run_id] = pictures
            if len(self._by_run) > MAX_WAITING_REPORTS:
                del self._by_run[next(iter(self._by_run))]

    def take(self, texts: Sequence[str]) -> list[Picture]:
        """Removes and returns the pictures of each run that one of the texts reports on."""
        with self._lock:
            found = [
                run for run in self._by_run if any(f"[outseal {run}:" in text for text in texts)
            ]
            return [picture for run in found for picture in self._by_run.pop(run)]
