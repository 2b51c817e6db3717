"""Matching the lines of one file in Python, a block at a time."""

from __future__ import annotations

import codecs
import re
from collections import deque
from itertools import chain

from . import forms
from .characters import is_disputed
from .ignore import UTF16_MARKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .dialect import Choice

    Line = tuple[str, int, bool, str]  # its file, its number, whether it matches, and its text
    Chunks = Callable[[], Iterable[bytes]]  # a file's bytes, from the start each time

MAX_LINE_BYTES = 64 << 20
LONG_LINE = f"A line is longer than {MAX_LINE_BYTES >> 20} MiB"
_MARKS = (codecs.BOM_UTF8, *UTF16_MARKS)
_SHORTEST_USEFUL_NEEDLE = 3
_Utf16Decoder = codecs.getincrementaldecoder("utf-16")  # looked up now: a fork must not import


class Query:
    """What to look for. Of a line longer than `width` bytes, at least so many are wanted."""

    def __init__(self, tree: Choice, context: int, width: int | None, skip_binary: bool) -> None:
        self.tree = tree
        self.context = context
        self.width = width
        self.skip_binary = skip_binary


def line_text(raw: bytes) -> str:
    return (raw[:-1] if raw.endswith(b"\r") else raw).decode(errors="replace")


def is_binary(chunks: Iterable[bytes]) -> bool:
    return any(0 in chunk for chunk in _as_utf8(chunks))


def _as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = iter(chunks)
    first = next(rest, b"")
    if first.startswith(UTF16_MARKS):
        decoder = _Utf16Decoder("replace")
        yield from (decoder.decode(chunk).encode() for chunk in chain([first], rest))
        yield decoder.decode(b"", True).encode()
    else:
        yield first[len(codecs.BOM_UTF8) :] if first.startswith(codecs.BOM_UTF8) else first
        yield from rest


class Scanner:
    def __init__(self, query: Query) -> None:
        self._query = query
        self._needles, self._lower = forms.needles(query.tree)
        self._by_needle = min(map(len, self._needles), default=0) >= _SHORTEST_USEFUL_NEEDLE
        self._concerns_words = forms.concerns_words(query.tree)
        self._regexes: dict[bool, re.Pattern[str]] = {}

    def rules_out(self, content: bytes) -> bool:
        """A quick look at a whole file, which is all that most files need."""
        if content.startswith(_MARKS):
            return False
        return (self._query.skip_binary and 0 in content) or not self._may_match(content)

    def _may_match(self, data: bytes) -> bool:
        data = data.lower() if self._lower else data
        return not self._needles or any(map(data.__contains__, self._needles))

    def lines(self, path: str, chunks: Chunks) -> Iterator[Line]:
        """The matching lines and their context, each once."""
        found = self._with_context(self._blocks(chunks()))
        first = next(found, None)
        if first is None or (self._query.skip_binary and is_binary(chunks())):
            return
        width = self._query.width
        for number, matched, raw in chain([first], found):
            yield path, number, matched, line_text(raw[:width])

    def _blocks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Runs of whole lines, without the last newline."""
        pending = bytearray()
        for chunk in _as_utf8(chunks):
            if self._query.skip_binary and 0 in chunk:
                return
            end = chunk.rfind(b"\n")
            if end >= 0:
                block = b"".join((pending, memoryview(chunk)[:end]))
                pending = bytearray(chunk[end + 1 :])
                yield block
            else:
                pending += chunk
                if len(pending) > MAX_LINE_BYTES:
                    raise OSError(0, LONG_LINE)
        if pending:
            yield bytes(pending)

    def _with_context(self, blocks: Iterable[bytes]) -> Iterator[tuple[int, bool, bytes]]:
        context = self._query.context
        earlier: deque[bytes] = deque(maxlen=context)  # the lines just before this block
        base, sent, owed = 1, 0, 0  # this block's first line, the last sent, the last to be sent
        for block in blocks:
            hits = self._hits(block)
            if not hits and owed < base:
                if context:
                    earlier.extend(block.rsplit(b"\n", context)[-context:])
                base += block.count(b"\n") + 1
                continue
            lines = block.split(b"\n")
            end = base + len(lines)
            for hit in (base + index for index in hits):
                if context:
                    after = range(sent + 1, min(owed + 1, hit))
                    for number in chain(after, range(max(sent, owed, hit - context - 1) + 1, hit)):
                        yield number, False, (lines if number >= base else earlier)[number - base]
                yield hit, True, lines[hit - base]
                sent, owed = hit, hit + context
            for number in range(sent + 1, min(owed + 1, end)):
                yield number, False, lines[number - base]
                sent = number
            earlier.extend(lines[-context:] if context else ())
            base = end

    def _hits(self, block: bytes) -> list[int]:
        """The indices of the block's matching lines."""
        if self._by_needle:
            return self._hits_by_needle(block)
        if not self._may_match(block):
            return []
        text = block.decode(errors="replace")
        search = self._regex(text).search
        hits, index, start = [], 0, 0
        while found := search(text, start):
            index += text.count("\n", start, found.start())
            hits.append(index)
            index, start = index + 1, text.find("\n", found.start()) + 1
            if not start:
                break
        return hits

    def _hits_by_needle(self, block: bytes) -> list[int]:
        haystack = block.lower() if self._lower else block
        spans = set()
        for needle in self._needles:
            at = haystack.find(needle)
            while at >= 0:
                end = haystack.find(b"\n", at)
                end = len(block) if end < 0 else end
                spans.add((haystack.rfind(b"\n", 0, at) + 1, end))
                at = haystack.find(needle, end)
        hits, index, counted = [], 0, 0
        for start, end in sorted(spans):
            text = block[start:end].decode(errors="replace")
            if self._regex(text).search(text):
                index, counted = index + block.count(b"\n", counted, start), start
                hits.append(index)
        return hits

    def _regex(self, text: str) -> re.Pattern[str]:
        exact = self._concerns_words and not text.isascii() and any(map(is_disputed, set(text)))
        if exact not in self._regexes:
            source = forms.for_python(self._query.tree, exact_words=exact)
            self._regexes[exact] = re.compile(source, re.MULTILINE)
        return self._regexes[exact]
