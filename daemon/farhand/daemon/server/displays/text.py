"""Fitting names, rows and messages into what agents pass on uncut."""

import json
from itertools import accumulate

from farhand.worker.contract.limits import MAX_LINES
from farhand.worker.contract.shown_size import (
    MAX_SHOWN_SIZE,
    fitting_end,
    fitting_start,
    shown_size,
)

Rendered = tuple[str, list[str]]  # the body, and the notices
_MAX_MESSAGE_SIZE = 9_000  # Claude Code cuts an error at 10,000 characters.
_MAX_MESSAGE_LINES = 500


def fitted_message(message: str) -> str:
    """An error's message that no agent cuts again. Its end is kept, as that names the way on."""
    lines, half = message.split("\n"), _MAX_MESSAGE_LINES // 2
    if len(lines) > _MAX_MESSAGE_LINES:
        message = "\n".join([*lines[:half], "…", *lines[-half:]])
    return abridged(message, _MAX_MESSAGE_SIZE)


def abridged(text: str, room: int) -> str:
    if shown_size(text) <= room:
        return text
    return f"{fitting_start(text, room // 2)}…{fitting_end(text, room // 2)}"


def quoted(name: str) -> str:
    """Quoted if it has a line break, or it would pass for several rows."""
    return json.dumps(name, ensure_ascii=False) if "\n" in name or "\r" in name else name


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def fitting_rows(rows: list[str]) -> list[str]:
    """The worker caps the rows' bytes before their prefix is added, and not their number."""
    sizes = accumulate(shown_size(f"{row}\n") for row in rows[:MAX_LINES])
    return [row for row, size in zip(rows, sizes, strict=False) if size <= MAX_SHOWN_SIZE]
