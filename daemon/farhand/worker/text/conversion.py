"""Converted copies of a text, in which an offset can be traced back to the original bytes.

The source is converted in small chunks, and only where each chunk starts is noted. The exact
changes are worked out for just those chunks in which an offset is traced.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from io import BytesIO
from typing import Callable, Iterator, Tuple

from .endings import to_lf

Change = Tuple[int, int, int, int]  # start and end in `text`, then in the source

CHUNK_BYTES = 4096


class Converted:
    """`text` is the converted source. A subclass says how to convert, and what that changes."""

    _chunk_tail = re.compile(b"")  # what must join a chunk for it to convert on its own
    _changed: re.Pattern[bytes]  # what the conversion deletes or resizes

    def __init__(self, source: bytes, check: Callable[[], None]) -> None:
        self._source = source
        self._source_starts, self._text_starts = [0], [0]
        self._traced_chunk = -1
        self._traced_changes: list[Change] = []
        self.text = source if self._is_unchanged(source) else self._convert_all(check)

    def _convert_all(self, check: Callable[[], None]) -> bytes:
        source, converted, start = self._source, BytesIO(), 0
        while start < len(source):
            check()
            tail = self._chunk_tail.match(source, start + CHUNK_BYTES)
            end = tail.end() if tail else len(source)
            converted.write(self._convert(source[start:end]))
            self._source_starts.append(end)
            self._text_starts.append(converted.tell())
            start = end
        text = converted.getvalue()
        return source if text == source else text

    def trace(self, offset: int, *, after_deleted: bool = True) -> int:
        """The source's offset for one in `text`. Inside a change, it is the change's start."""
        if self.text is self._source:
            return offset
        _, end, source_start, source_end = self._change_before(offset, after_deleted)
        return source_start if offset < end else source_end + offset - end

    def splits_change(self, offset: int) -> bool:
        """Whether `offset` is inside what one character became, as between the letters of "ﬁ"."""
        start, end, _, _ = self._change_before(offset, True)
        return start < offset < end

    def _change_before(self, offset: int, or_at: bool) -> Change:
        chunk = (bisect_right if or_at else bisect_left)(self._text_starts, offset, 1) - 1
        if chunk != self._traced_chunk:
            self._traced_chunk, self._traced_changes = chunk, list(self._changes(chunk))
        following = bisect_left(self._traced_changes, (offset + or_at,), 1)
        return self._traced_changes[following - 1]

    def _changes(self, chunk: int) -> Iterator[Change]:
        """The changes in a chunk, after an empty one that marks its start."""
        base, at = self._source_starts[chunk], self._text_starts[chunk]
        yield at, at, base, base
        if chunk + 1 == len(self._source_starts):  # Nothing was converted beyond this point.
            return
        source = self._source[base : self._source_starts[chunk + 1]]
        for start, end in self._changed_ranges(source):
            size = len(self._convert(source[start:end]))
            yield at + start, at + start + size, base + start, base + end
            at += size - (end - start)

    def _is_unchanged(self, source: bytes) -> bool:
        """A quick test that may spare the conversion."""
        return False

    def _convert(self, chunk: bytes) -> bytes:
        raise NotImplementedError

    def _changed_ranges(self, chunk: bytes) -> Iterator[tuple[int, int]]:
        return (match.span() for match in self._changed.finditer(chunk))


class WithLf(Converted):
    """CRLF and CR become LF."""

    _chunk_tail = re.compile(rb"\n?")
    _changed = re.compile(rb"\r\n")

    def _is_unchanged(self, source: bytes) -> bool:
        return b"\r" not in source

    def _convert(self, chunk: bytes) -> bytes:
        return to_lf(chunk)
