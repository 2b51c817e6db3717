"""Matching the lines of one file in Python."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from itertools import compress
from typing import Tuple

from . import regex_writer
from .characters import python_misclassifies
from .excerpts import MAX_LINE_CHARACTERS, excerpt
from .file_text import line_text
from .fixed_text import FixedText
from .regex_parser import Choice, Spanning

# Its number, whether it matches, its text, and the column at which that starts.
NumberedLine = Tuple[int, bool, str, int]
Line = Tuple[str, int, bool, str, int]  # the same after the path of its file


class Query:
    """What to look for. With `cut`, only an excerpt of a long line is wanted.

    For an `output` other than `lines`, a search gives one empty line for each file that matches.
    Its number is the count of matches, which for `files` stops at 1.
    """

    def __init__(
        self, pattern: Choice, context: int, *, cut: bool, skip_binary: bool, output: str = "lines"
    ) -> None:
        self.output = output
        self.spans_lines = isinstance(pattern, Spanning)
        self.pattern = pattern
        self.context = context if output == "lines" else 0
        self.cut = cut
        self.skip_binary = skip_binary
        self.fixed_text = FixedText(pattern)
        self._concerns_words = regex_writer.concerns_words(pattern)
        self._regexes: dict[bool, re.Pattern[str]] = {}

    def matching_lines(self, block: bytes) -> set[bytes]:
        lines = self.fixed_text.lines_that_may_match(block)
        if not lines:
            return set()
        text = (b"\n".join(lines) if self.fixed_text.texts else block).decode(errors="replace")
        return set(compress(lines, map(self.regex_for(text).search, text.split("\n"))))

    def regex_for(self, text: str) -> re.Pattern[str]:
        exact = self._concerns_words and python_misclassifies(text)
        if exact not in self._regexes:
            source = regex_writer.for_python(self.pattern, exact_words=exact)
            self._regexes[exact] = re.compile(source)
        return self._regexes[exact]


def tally(query: Query, count: int) -> list[NumberedLine]:
    return [(count if query.output == "counts" else 1, True, "", 1)] if count else []


class Scanner:
    """Takes one file piece by piece, and gives each matching line and line of context once."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._unended = bytearray()
        self._count = 0
        self._number = 0  # of the last line that was ended
        self._before: deque[tuple[int, bytes]] = deque(maxlen=query.context)
        self._after_until = 0  # the number of the last line in the latest match's context

    def has_match(self, text: Iterable[bytes]) -> bool:
        blocks = map(self._whole_lines, text)
        return any(self._query.matching_lines(block) for block in blocks if block is not None)

    def _whole_lines(self, piece: bytes) -> bytes | None:
        """The lines that the piece ends, if any, without the last newline."""
        ended, newline, rest = piece.rpartition(b"\n")
        if not newline:
            self._unended += piece
            return None
        block = b"".join((self._unended, ended))
        self._unended = bytearray(rest)
        return block

    def feed(self, piece: bytes) -> list[NumberedLine]:
        if (block := self._whole_lines(piece)) is None:
            return []
        first = self._number + 1
        self._number += block.count(b"\n") + 1
        query = self._query
        matching = query.matching_lines(block)
        if query.output != "lines":
            self._count += sum(map(matching.__contains__, block.split(b"\n"))) if matching else 0
            return []
        if matching or first <= self._after_until:
            return self._with_context(enumerate(block.split(b"\n"), first), matching)
        last_lines = block.rsplit(b"\n", query.context)
        self._before.extend(enumerate(last_lines, self._number + 1 - len(last_lines)))
        return []

    def finish(self) -> list[NumberedLine]:
        return tally(self._query, self._count)

    def _with_context(
        self, lines: Iterable[tuple[int, bytes]], matching: set[bytes]
    ) -> list[NumberedLine]:
        shown = []
        for number, line in lines:
            if line in matching:
                shown += [self._shown(earlier, False, raw) for earlier, raw in self._before]
                shown.append(self._shown(number, True, line))
                self._before.clear()
                self._after_until = number + self._query.context
            elif number <= self._after_until:
                shown.append(self._shown(number, False, line))
            else:
                self._before.append((number, line))
        return shown

    def _shown(self, number: int, matches: bool, raw: bytes) -> NumberedLine:
        text = line_text(raw)
        if not self._query.cut or len(text) <= MAX_LINE_CHARACTERS:
            return number, matches, text, 1
        searched = text + "\r" * raw.endswith(b"\r")
        found = self._query.regex_for(text).search(searched) if matches else None
        return (number, matches, *excerpt(text, found.start() if found else 0))
