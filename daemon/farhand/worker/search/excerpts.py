"""The part of a long line that grep shows."""

from __future__ import annotations

import codecs
from typing import Tuple

# The text, and the column at which it starts. The text has one character more than is shown if the
# line goes on.
Excerpt = Tuple[str, int]

MAX_LINE_CHARACTERS = 500
_ENOUGH_BYTES = 4 * MAX_LINE_CHARACTERS + 48  # always more characters than are shown
_CHARACTERS_BEFORE_MATCH = 150


def excerpt(text: str, match_at: int, dropped: int = 0) -> Excerpt:
    """`text` is a line without its first `dropped` characters, which `match_at` does count."""
    if dropped + len(text) <= MAX_LINE_CHARACTERS or match_at <= 2 * _CHARACTERS_BEFORE_MATCH:
        start = 0
    else:
        start = match_at - _CHARACTERS_BEFORE_MATCH
    return text[start - dropped : start - dropped + MAX_LINE_CHARACTERS + 1], start + 1


class LongLine:
    """Takes a line piece by piece, and holds only what lies near the match."""

    def __init__(self, bytes_before_match: int) -> None:
        self._bytes_to_match = bytes_before_match
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._match_at = 0
        self._before = ""
        self._after = b""

    def feed(self, piece: bytes) -> None:
        head = piece[: self._bytes_to_match]
        self._bytes_to_match -= len(head)
        text = self._decoder.decode(head, not self._bytes_to_match)
        self._match_at += len(text)
        self._before = (self._before + text)[-MAX_LINE_CHARACTERS:]
        self._after += piece[len(head) : len(head) + _ENOUGH_BYTES - len(self._after)]

    def excerpt(self) -> Excerpt:
        text = self._before + self._after.decode(errors="replace")
        text = text[:-1] if text.endswith("\r") else text
        return excerpt(text, self._match_at, self._match_at - len(self._before))
