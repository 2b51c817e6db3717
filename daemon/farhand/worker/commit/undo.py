"""Comparing and restoring a file that is being overwritten in place."""

from __future__ import annotations

import stat
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.system.primitives import CHUNK_BYTES, File

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_BLOCK_BYTES = 512


def copy_over(file: File, source: File, mode: int) -> None:
    size = source.stat().size
    file.reserve(size)
    file.fill_from(source)
    file.truncate(size)
    if mode & (stat.S_ISUID | stat.S_ISGID):  # writing clears these
        with suppress(PermissionError):
            file.set_mode(stat.S_IMODE(mode))
    file.sync()


def recover(file: File, old: File, new: File, mode: int) -> operations.Outcome:
    """Tell how an abandoned overwrite ended, putting the old content back if it stopped midway."""
    if same_content(file, new):
        return "landed"
    if not same_content(file, old):
        if not _mixture(file, old, new):
            return "torn"
        copy_over(file, old, mode)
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
