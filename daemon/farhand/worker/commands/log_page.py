"""One page of a job's log, as text."""

from __future__ import annotations

import codecs
from typing import NamedTuple

from farhand.worker.contract.limits import MAX_BYTES, MAX_LINES
from farhand.worker.contract.shown_size import MAX_SHOWN_SIZE, longest_fitting, shown_size

from .jobs import Job
from .redrawing import redraw

_REDRAWN_BYTES = 1 << 20  # read for a page with a progress bar, which shrinks to its last frame


class LogPage(NamedTuple):
    text: str
    start: int
    end: int
    truncated: bool


def log_page(job: Job, offset: int, *, running: bool, redraws: bool) -> LogPage:
    """With `redraws`, a carriage return starts its line again, as on a terminal."""
    size, wanted = job.log_size(), MAX_BYTES
    start, data = job.read_log(offset, wanted)
    redraws = redraws and b"\r" in data.replace(b"\r\n", b"")
    if redraws and len(data) == wanted:
        wanted = _REDRAWN_BYTES
        start, data = job.read_log(offset, wanted)

    def as_text(part: bytes) -> str:
        return (redraw(part + b"\n")[:-1] if redraws else part).decode(errors="replace")

    length = longest_fitting(len(data), lambda length: _fits(as_text(data[:length])))
    fills_page, truncated = length < len(data) or length == wanted, start + length < size
    data = data[:length]
    if redraws and fills_page and truncated:
        # Half a frame, drawn over the one before, would show numbers that were never printed.
        data = data[: max(data.rfind(b"\r"), data.rfind(b"\n")) + 1] or data
    # A character cut in two is left for the next call, unless its other half will never come.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(data, not fills_page if truncated else not running)
    data = data[: len(data) - len(decoder.getstate()[0])]
    return LogPage(as_text(data), start, start + len(data), truncated)


def _fits(text: str) -> bool:
    return (
        len(text.encode()) <= MAX_BYTES + 2  # half a character at the end has grown to three bytes
        and text.count("\n", 0, -1) < MAX_LINES
        and shown_size(text) <= MAX_SHOWN_SIZE
    )
