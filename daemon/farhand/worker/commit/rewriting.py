"""Rewriting a file in place, and comparing and restoring it if that is cut short."""

from __future__ import annotations

import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.system.primitives import CHUNK_BYTES, File

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_BLOCK_BYTES = 512
_SHORTEN_ATTEMPTS = 3


class Outpaced(Exception):
    """Another program appends to the file too fast for it to be shortened."""


class Rewriter:
    """Replaces the first `size` bytes of a file. What others append meanwhile follows the new ones.

    The file is grown by appending, so nothing is overwritten unread. To shorten it, its size is
    checked at the last moment; no system call does both at once.
    """

    def __init__(self, file: File, size: int, mode: int) -> None:
        self._file = file
        self._mode = mode
        self._end = size  # everything before this is either ours to overwrite or in `_appended`
        self._appended = b""

    def put(self, source: File) -> None:
        """After a failure, this can be called again with the old content."""
        file, size = self._file, source.size()
        self._grow(size)
        if self._appended:
            file.write(size, self._appended)
        file.start_filling_from(source)
        self._shorten(size)
        if self._mode & (stat.S_ISUID | stat.S_ISGID):  # writing clears these
            with suppress(PermissionError):
                file.set_mode(stat.S_IMODE(self._mode))
        file.sync()

    def _grow(self, size: int) -> None:
        while (missing := size + len(self._appended) - self._end) > 0:
            added = min(missing, CHUNK_BYTES)
            start = self._file.extend(added)
            if start > self._end:
                self._appended += self._file.read(self._end, start - self._end)
            self._end = start + added

    def _shorten(self, size: int) -> None:
        for _ in range(_SHORTEN_ATTEMPTS):
            wanted = size + len(self._appended)
            if wanted == self._end or self._file.shorten(wanted, expected=self._end):
                self._end = wanted
                return
            more = self._file.read(self._end, CHUNK_BYTES)
            self._appended += more
            self._end += len(more)
            self._file.write(wanted, more)
        raise Outpaced


def recover(file: File, old: File, new: File, mode: int) -> operations.Outcome:
    """Tell how an abandoned overwrite ended, putting the old content back if it stopped midway."""
    if same_content(file, new):
        return "landed"
    if not same_content(file, old):
        size = file.stat().size
        if not _mixture(file, old, new):
            return "torn"
        try:
            Rewriter(file, size, mode).put(old)
        except Outpaced:
            return "torn"
    return "undone"


def same_content(one: File, other: File) -> bool:
    return one.stat().size == other.stat().size and all(
        mine == theirs for mine, theirs in zip(one.chunks(), other.chunks())
    )


def _mixture(file: File, old: File, new: File) -> bool:
    """Whether every byte is the old one, the new one, or reserved space."""
    size, old_size, new_size = file.stat().size, old.stat().size, new.stat().size
    if not min(old_size, new_size) <= size <= max(old_size, new_size):
        return False
    for offset in range(0, size, CHUNK_BYTES):
        found = file.read(offset, CHUNK_BYTES)
        was, wanted = (f.read(offset, CHUNK_BYTES).ljust(len(found), b"\0") for f in (old, new))
        for start in range(0, len(found), _BLOCK_BYTES):
            block, *options = (data[start : start + _BLOCK_BYTES] for data in (found, was, wanted))
            if block not in options and not all(b in pair for b, *pair in zip(block, *options)):
                return False
    return True
