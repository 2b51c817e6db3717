"""Matching the lines of one file in Python."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Tuple

from . import regex_writer
from .characters import python_misclassifies
from .file_text import as_utf8, line_blocks, line_text, local_chunks, until_binary
from .fixed_text import FixedText
from .regex_parser import Choice

Line = Tuple[str, int, bool, str]  # its file, its number, whether it matches, and its text


class Query:
    """What to look for. A line may be cut after `width` bytes."""

    def __init__(self, pattern: Choice, context: int, width: int | None, skip_binary: bool) -> None:
        self.pattern = pattern
        self.context = context
        self.width = width
        self.skip_binary = skip_binary
        self.fixed_text = FixedText(pattern)
        self._concerns_words = regex_writer.concerns_words(pattern)
        self._regexes: dict[bool, re.Pattern[str]] = {}

    def matching_lines(self, block: bytes) -> list[bytes]:
        """This and `may_match` run the regex, so only a `RegexProcess` may call them."""
        text = block.decode(errors="replace")
        exact = self._concerns_words and python_misclassifies(text)
        if exact not in self._regexes:
            source = regex_writer.for_python(self.pattern, exact_words=exact)
            self._regexes[exact] = re.compile(source)
        return list(
            compress(block.split(b"\n"), map(self._regexes[exact].search, text.split("\n")))
        )

    def may_match(self, path: str) -> bool:
        """True too for a file that cannot be read, so that its scan reports why."""
        blocks = line_blocks(until_binary(as_utf8(local_chunks(path))))
        candidates = map(self.fixed_text.lines_that_may_match, blocks)
        try:
            return any(self.matching_lines(lines) for lines in candidates if lines is not None)
        except OSError:
            return True


def scan(
    query: Query, path: str, text: Iterable[bytes], matching_in: Callable[[bytes], set[bytes]]
) -> Iterator[Line]:
    """Each matching line and line of context, once. `matching_in` applies the regex to a block."""

    def shown(number: int, raw: bytes, *, matches: bool = False) -> Line:
        return path, number, matches, line_text(raw[: query.width])

    before: deque[tuple[int, bytes]] = deque(maxlen=query.context)
    first = 1  # the number of the block's first line
    after_until = 0  # the number of the last line in the latest match's context
    for block in line_blocks(text):
        candidates = query.fixed_text.lines_that_may_match(block)
        matching = set() if candidates is None else matching_in(candidates)
        following = first + block.count(b"\n") + 1
        # With nothing to show, only the last lines are needed, as context for the next block.
        lines = block.rsplit(b"\n", -1 if matching or first <= after_until else query.context)
        for number, line in enumerate(lines, following - len(lines)):
            if line in matching:
                yield from (shown(*earlier) for earlier in before)
                yield shown(number, line, matches=True)
                before.clear()
                after_until = number + query.context
            elif number <= after_until:
                yield shown(number, line)
            else:
                before.append((number, line))
        first = following
