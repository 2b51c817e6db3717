"""Telling a file that only grew while it was copied, as a log does, from one that was rewritten."""

from __future__ import annotations

import time
from zlib import crc32

from farhand.worker.contract.files import changed_during_copy
from farhand.worker.system.primitives import CHUNK_BYTES

from .call import Call
from .content import Content

_APPEND_SECONDS = 0.02  # An append sets the file's time first, and its size a moment later.


def require_prefix_kept(call: Call, content: Content, path: str, start: int, crc: int) -> None:
    """Raise unless the file still holds what was read of it, from `start` to its size at the time.

    `crc` is the CRC-32 of those bytes. They are read again only if the file has grown.
    """
    before, now = content.file.opened, content.file.stat()
    # A small file is read at one go, but a writer can still get in halfway.
    if (before.size, before.mtime_ns) == (now.size, now.mtime_ns) and not content.changed():
        return
    if now.size <= before.size:
        time.sleep(_APPEND_SECONDS)
        if content.file.stat().size <= before.size:
            raise changed_during_copy(path)
    again = 0
    for offset in range(start, content.size, CHUNK_BYTES):
        call.check()
        again = crc32(content.file.read(offset, min(CHUNK_BYTES, content.size - offset)), again)
    if again != crc:
        raise changed_during_copy(path)
