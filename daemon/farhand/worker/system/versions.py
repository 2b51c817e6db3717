"""A file's version: a token that differs whenever its content does."""

from __future__ import annotations

from hashlib import sha256

from .primitives import File

# Up to this size a version is a hash, so that `touch` or a checkout of the same text is no change.
# Beyond it, a page must not cost a pass over the whole file, and the inode's change time stands in:
# unlike the modification time, no program can set it back.
HASHED_BYTES = 4 << 20
_SECOND_NS = 10**9


def version_of_bytes(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def is_settled(ctime_ns: int, now_ns: int) -> bool:
    """Whether any later change must show in the change time, which moves only in ticks."""
    tick = _SECOND_NS // 10 if ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    return ctime_ns < now_ns - tick


def snapshot(file: File) -> tuple[str, bytes | None]:
    """The version, and for a small file the very bytes that it stands for."""
    if file.opened.size <= HASHED_BYTES:
        content = file.read(0, HASHED_BYTES + 1)
        if len(content) <= HASHED_BYTES:
            return version_of_bytes(content), content
    return file.fingerprint(), None
