"""Write the unified diff of an edit, doing no more work than its cap allows to be shown."""

from __future__ import annotations

from itertools import islice, tee
from typing import Callable, Iterable, Iterator, Optional, Tuple

from farhand.worker.contract.diff_syntax import quoted
from farhand.worker.contract.limits import MAX_BYTES, MAX_LINES
from farhand.worker.contract.shown_size import shown_size

from .changed_lines import Block, changed_lines
from .lines import (
    common_prefix,
    count_lines,
    line_end,
    line_start,
    starts_line,
)
from .long_lines import LongLines

# A line of the diff: its sign, the text and range that it shows, the offset to keep in view,
# and its line numbers in the old and new file if it opens a hunk.
Row = Tuple[str, bytes, int, int, int, Optional[Tuple[int, int]]]
# Given the first five of those, the line as it is shown, and any note to go beneath it.
ShowLine = Callable[[str, bytes, int, int, int], Tuple[str, str]]

MAX_DIFF_BYTES = MAX_BYTES
CONTEXT_LINES = 4
_MAX_REPLACEMENTS = MAX_DIFF_BYTES  # each takes a byte or more, so no more can be shown
_HUNK_HEADER_BYTES = shown_size("@@ -67108864,48000 +67108864,48000 @@\n")  # at most
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def unified_diff(
    old: bytes,
    new: bytes,
    replacements: Iterator[tuple[int, int, bytes]],
    label: str,
    check: Callable[[], None],
) -> tuple[str, bool]:
    """The diff of two texts that differ, and whether it was cut short."""
    name = quoted(label)
    name += "\t" * (name == label and " " in name)
    header = f"--- {name}\n+++ {name}\n"
    room = MAX_DIFF_BYTES - shown_size(header)
    changes, changes_again = tee(islice(replacements, _MAX_REPLACEMENTS))
    blocks = changed_lines(old, new, changes, check)
    rows, rows_again = tee(_rows(old, new, blocks))
    # `_render` overestimates hunk headers, so it gets spare room and the result is measured.
    body, complete = _render(rows, _whole_line, 2 * room)
    truncated = not complete or shown_size(body) > room or next(replacements, None) is not None
    if truncated:
        body, _ = _render(rows_again, LongLines(old, changes_again).cut, room)
    return header + body, truncated


def _rows(old: bytes, new: bytes, blocks: Iterable[Block]) -> Iterator[Row]:
    shown = 0  # the offset in `old` up to which lines are shown or counted
    line = 1  # its number
    shift = 0  # lines added so far, less those removed
    in_hunk = False
    for old_start, old_end, new_start, new_end in blocks:
        gap = old.count(b"\n", shown, old_start)
        line += gap
        opening = None
        if not in_hunk or gap > 2 * CONTEXT_LINES:
            if in_hunk:
                yield from _context_after(old, shown)
            shown, before = old_start, min(gap, CONTEXT_LINES)
            for _ in range(before):
                shown = line_start(old, shown - 1)
            opening, in_hunk = (line - before, line - before + shift), True
        same = common_prefix(old, old_start, new, new_start)
        for sign, text, start, end, focus in (
            (" ", old, shown, old_start, 0),
            ("-", old, old_start, old_end, old_start + same),
            ("+", new, new_start, new_end, new_start + same),
        ):
            while start < end:
                stop = line_end(text, start)
                yield sign, text, start, stop, focus, opening
                start, opening = stop, None
        removed = count_lines(old, old_start, old_end)
        line += removed
        shift += count_lines(new, new_start, new_end) - removed
        shown = old_end
    if in_hunk:
        yield from _context_after(old, shown)


def _context_after(old: bytes, start: int) -> Iterator[Row]:
    for _ in range(CONTEXT_LINES):
        if start == len(old):
            return
        stop = line_end(old, start)
        yield " ", old, start, stop, 0, None
        start = stop


def _whole_line(sign: str, text: bytes, start: int, end: int, focus: int) -> tuple[str, str]:
    # Of a line that is sure to overflow, only enough to do so is decoded.
    return text[start : min(end, start + 2 * MAX_DIFF_BYTES)].decode("utf-8", "replace"), ""


def _render(rows: Iterable[Row], show: ShowLine, room: int) -> tuple[str, bool]:
    """The rows that fit in `room` and in MAX_LINES, and whether that is all of them."""
    hunks: list[tuple[int, int, list[str]]] = []
    lines_left = MAX_LINES - 2  # The header has two.
    for sign, text, start, end, focus, opening in rows:
        ended = starts_line(text, end)
        shown, note = show(sign, text, start, end - ended, focus)
        line = sign + shown + ("\n" if ended else _NO_NEWLINE) + note
        room -= shown_size(line) + (_HUNK_HEADER_BYTES if opening else 0)
        lines_left -= line.count("\n") + bool(opening)
        if min(room, lines_left) < 0:
            break
        if opening:
            hunks.append((*opening, []))
        hunks[-1][2].append(line)
    return "".join(_hunk(*hunk) for hunk in hunks), min(room, lines_left) >= 0


def _hunk(old_line: int, new_line: int, lines: list[str]) -> str:
    return _hunk_header(old_line, new_line, [line[0] for line in lines]) + "".join(lines)


def _hunk_header(old_line: int, new_line: int, signs: list[str]) -> str:
    old_count, new_count = len(signs) - signs.count("+"), len(signs) - signs.count("-")
    # An empty side is numbered by the line before it.
    old_line, new_line = old_line - (not old_count), new_line - (not new_count)
    return f"@@ -{old_line},{old_count} +{new_line},{new_count} @@\n"


def exact_hunks(old: bytes, new: bytes, blocks: Iterable[Block]) -> Iterator[bytes]:
    """The lines of a diff's hunks, with no byte changed and none left out."""
    hunk: list[Row] = []
    for row in _rows(old, new, blocks):
        if row[5] and hunk:
            yield from _exact_hunk(hunk)
            hunk = []
        hunk.append(row)
    if hunk:
        yield from _exact_hunk(hunk)


def _exact_hunk(rows: list[Row]) -> Iterator[bytes]:
    opening = rows[0][5]
    assert opening is not None
    yield _hunk_header(*opening, [row[0] for row in rows]).encode()
    for sign, text, start, end, _, _ in rows:
        ending = b"" if starts_line(text, end) else _NO_NEWLINE.encode()
        yield sign.encode() + text[start:end] + ending
