"""Write the unified diff of an edit, doing no more work than its cap allows to be shown."""

from __future__ import annotations

from itertools import islice

from .changes import changed_lines
from .lines import common_prefix, count_lines, excerpt, line_end, line_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

    from .changes import Block

    # A line of the diff: its sign, the text and range that it shows, the offset of most interest,
    # and its line numbers in the old and new file if it opens a hunk.
    Row = tuple[str, bytes, int, int, int, tuple[int, int] | None]

MAX_DIFF_BYTES = 48_000
CONTEXT_LINES = 4
_EXCERPT_BYTES = 400  # of each line, in a diff that is over the cap
_MAX_REPLACEMENTS = MAX_DIFF_BYTES  # each takes a byte or more, so no more can be shown
_HUNK_HEADER_BYTES = len("@@ -67108864,48000 +67108864,48000 @@\n")  # at most
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def unified_diff(
    old: bytes,
    new: bytes,
    replacements: Iterator[tuple[int, int, bytes]],
    label: str,
    check: Callable[[], None],
) -> dict[str, Any]:
    """`diff`, `diff_truncated` and `first_changed_line`, for texts that differ."""
    name = _quote(label)
    header = f"--- {name}\n+++ {name}\n"
    room = MAX_DIFF_BYTES - len(header.encode())
    blocks = changed_lines(old, new, islice(replacements, _MAX_REPLACEMENTS), check)
    rows, complete = _first_rows(_rows(old, new, blocks), room)
    body = _render_whole(rows, room) if complete and not next(replacements, None) else None
    return {
        "diff": header + (_render_excerpts(rows, room) if body is None else body),
        "diff_truncated": body is None,
        "first_changed_line": _first_changed_line(old, new, rows),
    }


def _first_changed_line(old: bytes, new: bytes, rows: list[Row]) -> int:
    opening = rows[0][5] if rows else None
    if opening is None:
        return old.count(b"\n", 0, common_prefix(old, 0, new, 0)) + 1
    return opening[1] + next((i for i, row in enumerate(rows) if row[0] != " "), 0)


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


def _first_rows(rows: Iterator[Row], room: int) -> tuple[list[Row], bool]:
    """As many rows as might fit, and whether that is all of them."""
    taken = []
    for row in rows:
        taken.append(row)
        room -= 1 + min(row[3] - row[2], _EXCERPT_BYTES)
        if room < 0:
            return taken, False
    return taken, True


def _render_whole(rows: list[Row], room: int) -> str | None:
    if sum([row[3] - row[2] for row in rows]) > room:
        return None
    lines = [sign + text[at:end].decode("utf-8", "replace") for sign, text, at, end, _, _ in rows]
    body = _hunks(rows, [line if line[-1] == "\n" else line + _NO_NEWLINE for line in lines])
    return body if len(body.encode()) <= room else None


def _render_excerpts(rows: list[Row], room: int) -> str:
    lines = []
    for sign, text, start, end, focus, opening in rows:
        ended = text[end - 1] == 0x0A
        shown = excerpt(text, start, end - ended, focus, _EXCERPT_BYTES)
        line = sign + shown + ("\n" if ended else _NO_NEWLINE)
        room -= len(line.encode()) + (_HUNK_HEADER_BYTES if opening else 0)
        if room < 0:
            break
        lines.append(line)
    return _hunks(rows, lines)


def _hunks(rows: list[Row], lines: list[str]) -> str:
    """Join the rendered `lines`, which may be fewer than the `rows`, under their hunk headers."""
    backwards = []
    old_count = new_count = 0
    for row, line in reversed(list(zip(rows, lines))):
        backwards.append(line)
        old_count += row[0] != "+"
        new_count += row[0] != "-"
        opening = row[5]
        if opening:
            # An empty side is numbered by the line before it.
            old_line, new_line = opening[0] - (not old_count), opening[1] - (not new_count)
            backwards.append(f"@@ -{old_line},{old_count} +{new_line},{new_count} @@\n")
            old_count = new_count = 0
    return "".join(reversed(backwards))


def _quote(path: str) -> str:
    """A file name as `patch` and `git apply` read it, which cannot forge a line of the diff."""
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path + "\t" if " " in path else path
    escaped = (
        chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in path.encode("utf-8", "surrogateescape")
    )
    return '"' + "".join(escaped) + '"'
