"""A file's bytes as the text that grep searches."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile

from farhand.worker.calls.call import Call

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
MAX_LINE_BYTES = 64 << 20
_READ_BYTES = 1 << 20
codecs.lookup("utf-16")  # this imports the codec, which a forked process could not safely do


def read_text(call: Call, path: str) -> Iterator[bytes]:
    for chunk in as_utf8(_chunks(call, path)):
        call.check()
        yield chunk


def is_binary(call: Call, path: str) -> bool:
    return any(0 in chunk for chunk in read_text(call, path))


def _chunks(call: Call, path: str) -> Iterator[bytes]:
    if call.system.native:
        yield from local_chunks(path)
    else:
        with call.system.open(path) as file:
            yield from file.chunks()


def local_chunks(path: str) -> Iterator[bytes]:
    # The path was seen to be a regular file. A link that has replaced it must not be followed.
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW)
    try:
        while chunk := os.read(fd, _READ_BYTES):
            yield chunk
    finally:
        os.close(fd)


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Converts UTF-16, and drops a byte order mark."""
    rest = iter(chunks)
    first = next(rest, b"")
    if first.startswith(UTF16_MARKS):
        decoded = codecs.iterdecode(chain([first], rest), "utf-16", "replace")
        yield from (text.encode() for text in decoded)
    else:
        yield first[len(codecs.BOM_UTF8) :] if first.startswith(codecs.BOM_UTF8) else first
        yield from rest


def until_binary(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return takewhile(lambda chunk: 0 not in chunk, chunks)


def with_lines_ended(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Adds a newline if the last line has none. Raises OSError at a line that is too long."""
    unended = 0
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        unended = len(chunk) - end if end else unended + len(chunk)
        if unended > MAX_LINE_BYTES:
            raise OSError(0, f"A line is longer than {MAX_LINE_BYTES >> 20} MiB")
        yield chunk
    if unended:
        yield b"\n"


def line_text(raw: bytes) -> str:
    return (raw[:-1] if raw.endswith(b"\r") else raw).decode(errors="replace")
