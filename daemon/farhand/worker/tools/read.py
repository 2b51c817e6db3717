"""The read and stat tools."""

from __future__ import annotations

import errno
import sys
from contextlib import contextmanager, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.paths import described, locate, look_up
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.system.versions import HASHED_BYTES, snapshot, version_of_bytes
from farhand.worker.text.images import SNIFF_BYTES, image_type
from farhand.worker.text.paging import line_range, page

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.calls.paths import Location
    from farhand.worker.system.primitives import File

_ATTEMPTS = 5


class Source:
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
def open_source(call: Call, location: Location) -> Iterator[Source]:
    verified = call.guard.sealed_content(call, location.path, location.real)
    with call.system.open(location.real) as file:
        yield Source(file, verified)


def read(
    call: Call, *, path: str, offset: int, limit: int | None, stream: bool, skip: int = 0
) -> Fields:
    """`skip` is how many bytes of a stream arrived before its link was lost."""
    location = look_up(call, path)
    attempts = 1 if stream else _ATTEMPTS
    while True:
        try:
            with open_source(call, location) as source:
                result = (
                    _stream(call, source, offset, limit, skip)
                    if stream
                    else _page(call, source, offset, limit)
                )
        except FileNotFoundError:
            call.places.append(described(location.real, None))
            raise
        except OSError as error:
            attempts -= 1
            if error.errno != errno.ESTALE or not attempts:  # over sh or NFS: replaced meanwhile
                raise
        else:
            call.places.append(described(location.real, source.file.opened))
            return {**result, "path": location.path, "version": source.version, "size": source.size}


def _stream(call: Call, source: Source, offset: int, limit: int | None, skip: int) -> Fields:
    pieces = line_range(source.read, offset, limit, call.check)
    try:
        while True:
            piece = next(pieces)
            if skip < len(piece):
                call.emit({"data": piece[skip:], "version": source.version})
            skip = max(0, skip - len(piece))
    except StopIteration as end:
        return {"truncated": end.value is not None, "next_offset": end.value}


def _page(call: Call, source: Source, offset: int, limit: int | None) -> Fields:
    mime_type = image_type(source.read(0, SNIFF_BYTES))
    if mime_type is None:
        # Over sh, counting the lines that follow would mean fetching them.
        costly = not call.system.native and source.size > HASHED_BYTES
        return page(source.read, sys.maxsize if costly else source.size, offset, limit, call.check)
    if source.size > MAX_WHOLE_FILE_BYTES:
        raise too_large(source.file.path, source.size, MAX_WHOLE_FILE_BYTES, "for an image")
    image = {"mime_type": mime_type, "data": source.read(0, source.size)}
    return {"image": image, "truncated": False, "next_offset": None}


def stat(call: Call, *, path: str) -> Fields:
    from .ls import metadata

    location = locate(call, path, follow=False)
    found = call.system.stat(location.real, follow=False)
    result = metadata(call.system, location.real, found)
    result.update(path=location.path, uid=found.uid, gid=found.gid, links=found.links)
    result["real_path"] = location.real
    try:
        with suppress(OSError):
            followed = locate(call, path)
            result["real_path"] = followed.real
            with open_source(call, followed) as source:
                result["version"] = source.version
    except FarhandError as error:
        if error.code != "denied":
            raise
        result.pop("target_type", None)
    return result
