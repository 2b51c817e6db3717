"""The frame around each of the shell's replies, and the errors in it. None of it is trusted."""

import errno
import os
import re
from typing import NamedTuple

SKIPPED = 999  # the status of a request that did not run, because a step before it failed
_TRAILER_BYTES = 1 << 16
_TRAILER = re.compile(rb"(\d{1,3}) (.*)", re.DOTALL)
_ERROR_NUMBER = re.compile(r" \(os error \d+\)$")  # uutils puts this after the reason
_QUOTED_CHARACTERS = 200

# As glibc, musl and the BSDs word them, then the shells and utilities that have words of their own.
_WORDINGS = {
    errno.EACCES: ("permission denied",),
    errno.EAGAIN: ("resource temporarily unavailable",),
    errno.EBUSY: ("resource busy", "device busy"),
    errno.EDQUOT: ("quota exceeded",),
    errno.EEXIST: ("file exists", "cannot overwrite existing file"),
    errno.EFBIG: ("file too large",),
    errno.EINVAL: ("invalid argument", "are the same file"),
    errno.EIO: ("input/output error", "i/o error"),
    errno.EISDIR: ("is a directory",),
    errno.ELOOP: ("too many levels of symbolic links", "symbolic link loop"),
    errno.EMLINK: ("too many links",),
    errno.ENAMETOOLONG: ("name too long",),
    errno.ENOENT: (
        "no such file or directory",
        "no such file",
        "directory nonexistent",
        "nonexistent directory",
    ),
    errno.ENOMEM: ("cannot allocate memory", "out of memory"),
    errno.ENOSPC: ("no space left on device",),
    errno.ENOTDIR: ("not a directory",),
    errno.ENOTEMPTY: ("directory not empty",),
    errno.ENOTSUP: ("not supported",),
    errno.EPERM: ("operation not permitted",),
    errno.EROFS: ("read-only file system",),
    errno.ESPIPE: ("illegal seek",),
    errno.ESTALE: ("stale file handle", "stale nfs file handle"),
    errno.ETXTBSY: ("text file busy",),
    errno.EXDEV: ("cross-device link",),
}


class Reply(NamedTuple):
    status: int
    output: bytes | None  # None if there was more than the request allowed
    errors: bytes

    def checked(self, path: str | None) -> bytes:
        if self.status:
            raise error_from(self.errors, path)
        if self.output is None:
            raise OSError(errno.EMSGSIZE, "The host's reply is too large", path)
        return self.output


class ReplyDecoder:
    """Finds OUTPUT MARKER STATUS " " ERRORS MARKER in a stream, in bounded memory."""

    def __init__(self, marker: bytes, limit: int) -> None:
        self._marker = marker
        self._limit = limit
        self._buffer = bytearray()
        self._output: bytes | None = None
        self._in_trailer = False
        self._overflowed = False

    def feed(self, data: bytes) -> tuple[Reply | None, bytes]:
        """The reply if it is now complete, and the bytes that follow it."""
        buffer, marker = self._buffer, self._marker
        searched = max(0, len(buffer) - len(marker))
        buffer += data
        end = buffer.find(marker, searched)
        if self._in_trailer:
            return self._finish(end)
        if end < 0:
            if len(buffer) > self._limit + len(marker):
                self._overflowed = True
                del buffer[: -len(marker)]
            return None, b""
        if not self._overflowed and end <= self._limit:
            self._output = bytes(memoryview(buffer)[:end])
        del buffer[: end + len(marker)]
        self._in_trailer = True
        return self._finish(buffer.find(marker))

    def _finish(self, end: int) -> tuple[Reply | None, bytes]:
        buffer = self._buffer
        if end < 0:
            # Keep the status at the start, and the reason at the end.
            del buffer[_TRAILER_BYTES:-_TRAILER_BYTES]
            return None, b""
        trailer = _TRAILER.fullmatch(bytes(buffer[:end]))
        if trailer is None:
            raise malformed()
        reply = Reply(int(trailer[1]), self._output, trailer[2])
        return reply, bytes(buffer[end + len(self._marker) :])


def error_from(errors: bytes, path: str | None) -> OSError:
    """A reason ends its line. The last is taken, since names come earlier and can imitate one."""
    text = errors.decode("ascii", "replace")
    for line in reversed(text.lower().split("\n")[-8:]):
        for number, wordings in _WORDINGS.items():
            if _ERROR_NUMBER.sub("", line).endswith(wordings):
                return OSError(number, os.strerror(number), path)
    said = re.sub(r"[^ -~]+", " ", text[-_QUOTED_CHARACTERS:]).strip()
    return OSError(errno.EIO, f"The host's shell failed: {said or 'it gave no reason'}", path)


def malformed() -> OSError:
    return OSError(errno.EPROTO, "The host's shell gave a malformed reply")
