"""Reducing a progress bar to what a terminal would be left showing."""

from __future__ import annotations

import re

_RETURN_WITHIN_LINE = re.compile(rb"\r[^\n]")
_ERASE_LINE = re.compile(r"\x1b\[[02]?K")
_MAX_FRAMES = 100  # of one line at a time; earlier ones have almost always been drawn over


def redraw(output: bytes) -> bytes:
    """More output may be added to the result, and this applied again."""
    if not _RETURN_WITHIN_LINE.search(output):
        return output
    *lines, last = output.split(b"\n")
    # The last frame may be incomplete, so it is not yet drawn over the others.
    earlier, carriage_return, frame = last.rpartition(b"\r")
    return b"\n".join([*map(_finished_line, lines), _overlay(earlier) + carriage_return + frame])


def _finished_line(line: bytes) -> bytes:
    return _overlay(line) + b"\r" * line.endswith(b"\r")


def _overlay(line: bytes) -> bytes:
    if b"\r" not in line:
        return line
    shown, *frames = line.decode(errors="surrogateescape").split("\r")
    for frame in frames[-_MAX_FRAMES:]:
        text, erasures = _ERASE_LINE.subn("", frame)
        shown = text if erasures else text + shown[len(text) :]
    return shown.encode(errors="surrogateescape")
