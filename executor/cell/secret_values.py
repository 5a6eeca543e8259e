"""Knows the values of the run's secrets, so that they are neither saved nor cut in half."""

from __future__ import annotations

import os

WINDOW = 1 << 20

names: set[str] = set()
_values: list[str] = []
_encoded: list[bytes] = []


def learn() -> None:
    """Reads the secrets from the environment, before a cell can change it."""
    names.update(os.environ.get("OUTSEAL_SECRET_NAMES", "").split())
    for value in filter(None, map(os.environ.get, names)):
        if value not in _values:
            _values.append(value)
            # NumPy keeps text as UTF-32, in which the broker would not find a secret.
            forms = {value.encode(form, "surrogatepass") for form in ("utf-8", "utf-32-le")}
            _encoded.extend(forms | {os.fsencode(value)})
    _values.sort(key=len, reverse=True)


def masked(text: str) -> str:
    for value in _values:
        text = text.replace(value, "***")
    return text


def are_in_text(text: str) -> bool:
    return any(value in text for value in _values)


def are_in(data: memoryview) -> bool:
    if not _encoded:
        return False
    overlap = max(map(len, _encoded))
    for start in range(0, len(data), WINDOW):
        window = bytes(data[start : start + WINDOW + overlap])
        if any(secret in window for secret in _encoded):
            return True
    return False
