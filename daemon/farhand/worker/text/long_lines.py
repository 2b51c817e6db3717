"""Cut the long lines of a diff that is over its cap down to the parts that changed."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Iterable

from .lines import common_prefix, count_characters, excerpt, window

_EXCERPT_BYTES = 400  # around each change
_MAX_EXCERPTS = 10  # of one line


class LongLines:
    def __init__(self, old: bytes, replacements: Iterable[tuple[int, int, bytes]]) -> None:
        # Where each replacement first differs, in the old text and in the new.
        self._changes: dict[str, list[int]] = {"-": [], "+": []}
        growth = 0
        for start, end, text in replacements:
            same = common_prefix(old[start:end], 0, text, 0)
            self._changes["-"].append(start + same)
            self._changes["+"].append(start + growth + same)
            growth += len(text) - (end - start)

    def cut(self, sign: str, text: bytes, start: int, end: int, focus: int) -> tuple[str, str]:
        """What to show of a line, and for a new one a note of the columns to `read` it from."""
        if end - start <= _EXCERPT_BYTES or sign == " ":
            return excerpt(text, start, end, focus, _EXCERPT_BYTES), ""
        changes = self._changes[sign]
        inside = changes[bisect_left(changes, start) : bisect_right(changes, end)] or [focus]
        columns: list[int] = []
        parts, reached, column = [], start, 1
        while inside and len(columns) < _MAX_EXCERPTS:
            low, high = window(text, start, end, inside[0], _EXCERPT_BYTES)
            low = max(low, reached)
            parts.append("…" * (low > reached) + text[low:high].decode("utf-8", "replace"))
            columns.append(column + count_characters(text, reached, low))
            column, reached = columns[-1] + count_characters(text, low, high), high
            inside = inside[max(1, bisect_right(inside, high)) :]
        note = f"\\ Shown from column {', '.join(map(str, columns))}"
        note += f"; {len(inside):,} more changes follow in this line\n" if inside else "\n"
        return "".join(parts) + "…" * (reached < end), note if sign == "+" else ""
