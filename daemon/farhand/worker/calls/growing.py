"""Telling a file that only grew while it was copied, as a log does, from one that was rewritten."""

from __future__ import annotations

from zlib import crc32

from farhand.worker.contract.files import changed_during_copy
from farhand.worker.system.primitives import CHUNK_BYTES

from .call import Call
from .content import Content


def require_prefix_kept(call: Call, content: Content, path: str, start: int, crc: int) -> None:
    """Raise unless the file still holds what was read of it, from `start` to its size at the time.

    `crc` is the CRC-32 of those bytes. They are read again only if the file has grown.
    """
    before, now = content.file.opened, content.file.stat()
    if now.size > before.size:
        again = 0
        for offset in range(start, content.size, CHUNK_BYTES):
            call.check()
            again = crc32(content.file.read(offset, min(CHUNK_BYTES, content.size - offset)), again)
        kept = again == crc
    else:
        # A small file is read at one go, but a writer can still get in halfway.
        kept = (before.size, before.mtime_ns) == (now.size, now.mtime_ns) and not content.changed()
    if not kept:
        raise changed_during_copy(path)
