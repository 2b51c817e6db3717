"""Reading a file's content under one version, and under its seal if it has one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from farhand.worker.system.primitives import File
from farhand.worker.system.versions import snapshot, version_of_bytes

from .call import Call
from .paths import Location


class Content:
    """A file's content for one call. A small or sealed file is read once, into memory."""

    def __init__(self, file: File, verified: bytes | None) -> None:
        self.file = file
        if verified is None:
            self.version, self._content = snapshot(file)
        else:
            self.version, self._content = version_of_bytes(verified), verified
        self.size = file.opened.size if self._content is None else len(self._content)

    def read(self, offset: int, size: int) -> bytes:
        if self._content is None:
            return self.file.read(offset, size)
        return self._content[offset : offset + size]

    def changed(self) -> bool:
        """Whether what `read` gave may be a mixture of two versions."""
        if self._content is not None:
            return False
        # Being replaced by a rename alters the old file's fingerprint, but none of its bytes.
        before, now = self.file.opened, self.file.stat()
        if now.links < before.links:
            return (now.size, now.mtime_ns) != (before.size, before.mtime_ns)
        return self.file.fingerprint() != self.version


@contextmanager
def open_content(call: Call, location: Location) -> Iterator[Content]:
    verified = call.guard.sealed_content(location.path, location.real)
    with call.system.open(location.real) as file:
        yield Content(file, verified)
