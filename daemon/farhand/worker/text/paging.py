"""Take a range of lines from a file of any size, in flat memory."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Callable, Generator

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.limits import MAX_BYTES, MAX_LINES

from .lines import after_newlines, count_lines

if TYPE_CHECKING:
    from farhand.protocol import results

ReadAt = Callable[[int, int], bytes]  # (offset, size); short only at the end of the file

STREAM_PIECE_BYTES = 256_000
MAX_COUNTED_BYTES = 64 << 20  # beyond the page, to give `total_lines`
_FIRST_READ_BYTES = 256_000
_READ_BYTES = 16 * STREAM_PIECE_BYTES  # large, since a read may cost a round trip


class _Reader:
    """Moves forward through a file, reading each byte once."""

    def __init__(self, read_at: ReadAt, size_hint: int, check: Callable[[], None]) -> None:
        self._read_at = read_at
        self._check = check
        # A short read marks the end, so asking for one byte too many saves a second read.
        whole = size_hint + 1 if size_hint < _READ_BYTES else 0
        self._read_size = max(whole, _FIRST_READ_BYTES)
        self._buffer = b""
        self._used = 0  # bytes of the buffer
        self._fetched = 0  # bytes of the file
        self._ended = False
        self.mid_line = False  # whether `skip_lines` ended on a line with no LF

    @property
    def position(self) -> int:
        return self._fetched - len(self._buffer) + self._used

    def has(self, count: int = 1) -> bool:
        """Buffer `count` more bytes, and say whether the file had that many."""
        while len(self._buffer) - self._used < count and not self._ended:
            self._check()
            piece = self._read_at(self._fetched, self._read_size)
            self._ended = len(piece) < self._read_size
            self._fetched += len(piece)
            self._buffer, self._used = self._buffer[self._used :] + piece, 0
            self._read_size = _READ_BYTES
        return len(self._buffer) - self._used >= count

    def peek(self, count: int) -> bytes:
        self.has(count)
        return self._buffer[self._used : self._used + count]

    def take(self, count: int) -> bytes:
        """Up to `count` bytes; none only at the end of the file."""
        self.has()
        piece = self._buffer[self._used : self._used + count]
        self._used += len(piece)
        return piece

    def skip_lines(self, count: int, *, most_bytes: int = sys.maxsize) -> int:
        """Pass up to `count` lines, and say how many that was. Gives up after `most_bytes`."""
        passed, stop = 0, self.position + most_bytes
        self.mid_line = False
        while passed < count and self.has() and self._fetched <= stop:
            found = self._buffer.count(b"\n", self._used)
            if passed + found >= count:
                self._used = after_newlines(self._buffer, self._used, count - passed)
                self.mid_line = False
                return count
            passed += found
            self._used, self.mid_line = len(self._buffer), not self._buffer.endswith(b"\n")
        return passed + self.mid_line


def page(
    read_at: ReadAt, size: int, offset: int, limit: int | None, check: Callable[[], None]
) -> results.Page:
    """The text fields of a `read` result. `size` is a hint: files in /proc claim to be empty."""
    reader = _Reader(read_at, size, check)
    first = _go_to_line(reader, offset, limit)
    most_lines = min(limit or MAX_LINES, MAX_LINES)
    text, lines, used = _fill_page(reader.peek(MAX_BYTES + 2), most_lines)
    reader.take(used)
    next_line, truncated = first + lines, reader.has()
    result: results.Page = {"text": text, "truncated": truncated, "next_offset": None}
    result["first_line"], result["lines"] = first, lines
    if truncated and lines == most_lines:
        result["truncated_by"] = "limit" if lines == limit else "lines"
    elif truncated:
        result["truncated_by"] = "bytes"
    if truncated and not lines:
        start = reader.position
        next_line += reader.skip_lines(1)
        result["long_line_bytes"] = reader.position - start - (0 if reader.mid_line else 1)
    if reader.has():
        result["next_offset"] = next_line

    if size - reader.position <= MAX_COUNTED_BYTES or not reader.has():
        rest = reader.skip_lines(sys.maxsize, most_bytes=MAX_COUNTED_BYTES)
        if not reader.has():
            result["total_lines"] = next_line - 1 + rest
    return result


def line_range(
    read_at: ReadAt, offset: int, limit: int | None, check: Callable[[], None]
) -> Generator[bytes, None, int | None]:
    """Yield the exact bytes of the lines, and return the next line's number if there is one."""
    reader = _Reader(read_at, 0, check)
    first = _go_to_line(reader, offset, limit)
    wanted = limit
    while reader.has():
        check()
        piece = reader.take(STREAM_PIECE_BYTES)
        if limit and wanted:
            found = piece.count(b"\n")
            if found >= wanted:
                end = after_newlines(piece, 0, wanted)
                yield piece[:end]
                return first + limit if end < len(piece) or reader.has() else None
            wanted -= found
        yield piece
    return None


def _go_to_line(reader: _Reader, offset: int, limit: int | None) -> int:
    if limit is not None and limit < 1:
        raise FarhandError("invalid_request", f"limit must be at least 1, not {limit}")
    if offset <= 1:
        return 1
    total = reader.skip_lines(offset - 1)
    if not reader.has():
        raise FarhandError(
            "invalid_request",
            f"offset {offset} is past the end of the file, which has {total} "
            + ("line" if total == 1 else "lines"),
        )
    return offset


def _fill_page(ahead: bytes, most_lines: int) -> tuple[str, int, int]:
    """The whole lines that fit: their text, their number, and the bytes of `ahead` that they use.

    `ahead` is all that is left of the file, or else longer than any page.
    """
    # The cap is on the text as sent, in which each bad byte has grown to three.
    text = ahead.decode("utf-8", "replace")
    sent = ahead if ahead.isascii() else text.encode()
    end = len(sent)
    if end > MAX_BYTES:
        end = sent.rfind(b"\n", 0, MAX_BYTES + 1) + 1  # The cap leaves out the page's last LF.
    lines = count_lines(sent, 0, end)
    if end == len(sent) and lines <= most_lines:
        return text, lines, len(ahead)
    lines = min(lines, most_lines)
    used = after_newlines(ahead, 0, lines)
    return ahead[:used].decode("utf-8", "replace"), lines, used
