"""Simplified copies of a text, in which a match can be traced back to the original bytes.

A view converts its source in small chunks with fast C calls, and notes only where each chunk
starts. The exact changes are worked out for just those chunks in which a match starts or ends.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right

from .endings import to_lf

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

    Change = tuple[int, int, int]  # start and end in the source, and size in the view

CHUNK_BYTES = 4096


class View:
    """A converted `source`. A subclass says how to convert, and what that changes."""

    _chunk_end: re.Pattern[bytes]  # matches where a cut does not affect the conversion
    _changed: re.Pattern[bytes]  # matches what the conversion deletes

    def __init__(self, source: bytes, check: Callable[[], None]) -> None:
        self._source = source
        self._source_starts = [0]
        self._view_starts = [0]
        self._traced: tuple[int, list[int], list[Change]] = (-1, [], [])
        self.text = source if self._leaves_alone(source) else self._convert_all(check)

    def trace(self, offset: int, *, late: bool) -> int | None:
        """The source's offset for one in the view; None inside what one character became.

        Where bytes were deleted, that is the offset after them if `late`, else before them.
        """
        if self.text is self._source:
            return offset
        bisect = bisect_right if late else bisect_left
        chunk = max(0, bisect(self._view_starts, offset, 0, len(self._view_starts) - 1) - 1)
        starts, changes = self._trace_chunk(chunk)
        before = bisect(starts, offset) - 1
        if before < 0:
            return self._source_starts[chunk] + offset - self._view_starts[chunk]
        start, end, size = changes[before]
        beyond = offset - starts[before]
        if beyond >= size:
            return end + beyond - size
        return None if beyond else start

    def _trace_chunk(self, chunk: int) -> tuple[list[int], list[Change]]:
        """The chunk's changes, and where each starts in the view."""
        if self._traced[0] != chunk:
            base = self._source_starts[chunk]
            shift = self._view_starts[chunk]
            starts, changes = [], []
            for start, end, size in self._changes(
                self._source[base : self._source_starts[chunk + 1]]
            ):
                starts.append(start + shift)
                changes.append((base + start, base + end, size))
                shift += size - (end - start)
            self._traced = chunk, starts, changes
        return self._traced[1:]

    def _convert_all(self, check: Callable[[], None]) -> bytes:
        source, start = self._source, 0
        pieces, changed = [], False
        while start < len(source):
            check()
            end = self._cut(start + CHUNK_BYTES)
            chunk = source[start:end]
            pieces.append(self._convert(chunk))
            changed = changed or pieces[-1] != chunk
            self._source_starts.append(end)
            self._view_starts.append(self._view_starts[-1] + len(pieces[-1]))
            start = end
        return b"".join(pieces) if changed else source

    def _cut(self, earliest: int) -> int:
        match = self._chunk_end.search(self._source, earliest)
        return match.end() if match else len(self._source)

    def _leaves_alone(self, source: bytes) -> bool:
        """A quick test that may spare the conversion."""
        return False

    def _convert(self, chunk: bytes) -> bytes:
        raise NotImplementedError

    def _changes(self, chunk: bytes) -> Iterator[Change]:
        return ((match.start(), match.end(), 0) for match in self._changed.finditer(chunk))


class LfView(View):
    """CRLF and CR become LF."""

    _changed = re.compile(rb"\r\n")

    def _leaves_alone(self, source: bytes) -> bool:
        return b"\r" not in source

    def _cut(self, earliest: int) -> int:
        splits_pair = self._source.startswith(b"\r\n", earliest - 1)
        return min(earliest + splits_pair, len(self._source))

    def _convert(self, chunk: bytes) -> bytes:
        return to_lf(chunk)

    def _changes(self, chunk: bytes) -> Iterator[Change]:
        return ((match.start(), match.end(), 1) for match in self._changed.finditer(chunk))


class TrimmedView(View):
    """Lines lose their trailing white space."""

    _chunk_end = re.compile(rb"[^ \t\v\f]")
    _changed = re.compile(rb"(?<![ \t\v\f])[ \t\v\f]+(?![^\n])")

    def _convert(self, chunk: bytes) -> bytes:
        return b"\n".join(map(bytes.rstrip, chunk.split(b"\n")))


class SqueezedView(View):
    """All white space goes, and ASCII letters become lower case."""

    _chunk_end = re.compile(b"")
    _changed = re.compile(rb"\s+")

    def _convert(self, chunk: bytes) -> bytes:
        return squeeze(chunk).lower()


def squeeze(text: bytes) -> bytes:
    return text.translate(None, b" \t\n\r\v\f")
