"""A file on the host. A shell has too few descriptors to hold files open, so this is a path.

Each operation checks that the path still has the inode that was opened, and raises ESTALE if not.
"""

import errno
import hashlib
import os
import re
import stat
import time
from datetime import UTC, datetime
from typing import Protocol

from farhand.worker.system.primitives import Descriptor, File, Stat, identity_of

from .channel import Channel, Request
from .locks import Locks
from .parsing import parse_descriptors, parse_size
from .quoting import Word, printf_formats

HEAD_BYTES = 1 << 16
_HEAD_SECONDS = 1.0
_WRITE_BYTES = 1 << 18  # the shell holds a few copies of each request, and routers are small
_DIGEST_BYTES = 64 << 20
_DESCRIPTORS_BYTES = 4 << 20
_SYNC_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP)
# The kernel derives these from the content, so they differ without anything being lost.
_IGNORED_ATTRIBUTE_LINES = (b"#", b"security.ima=", b"security.evm=")


class Opener(Protocol):
    """What a file needs of the system that opened it."""

    channel: Channel
    locks: Locks

    def stat_request(self, path: str) -> Request: ...

    def stat_from(self, request: Request) -> Stat: ...

    def forget(self, file: "ShellFile") -> None: ...


class ShellFile(File):
    def __init__(
        self,
        system: Opener,
        path: str,
        opened: Stat,
        *,
        head: bytes | None = None,
        writable: bool = False,
        created: bool = False,
    ) -> None:
        self.path = path
        self.opened = opened
        self.location = path  # follows the renames that this system makes
        self._system = system
        self._channel = system.channel
        self._writable = writable or created
        self._created = created
        self._lock_names = [hashlib.sha256(os.fsencode(path)).hexdigest()[:32]]
        if stat.S_ISREG(opened.mode) and opened.links > 1:
            self._lock_names.append(identity_of(opened))
        self._locked = False
        # The first bytes came with `opened`. They are dropped as soon as the caller could know of
        # a later state of the file, or be looking for one.
        self._head = head
        self._head_expires = time.monotonic() + _HEAD_SECONDS

    def stat(self) -> Stat:
        return self._stat_with()

    def _stat_with(self, *requests: Request) -> Stat:
        """Send the requests, and in the same round trip see what is at the path after them."""
        look = self._system.stat_request(self.location)
        self._channel.send(*requests, look)
        now = self._system.stat_from(look)
        if now != self.opened or now.ctime_ns % 10**9 == 0:
            self._head = None
        return now

    def fingerprint(self) -> str:
        digest = Request(
            "fh_digest_if_coarse", self.location, _DIGEST_BYTES, path=self.path, limit=_DIGEST_BYTES
        )
        now = self._stat_with(digest)
        token = f"{now.inode:x}-{now.size:x}-{now.mtime_ns:x}-{now.ctime_ns:x}"
        content = digest.output()
        return f"{token}-{hashlib.sha256(content).hexdigest()[:16]}" if content else token

    def read(self, offset: int, size: int) -> bytes:
        head, self._head = self._head, None
        known = b""
        if head is not None and time.monotonic() < self._head_expires:
            known = head[offset : offset + size]
            if offset + size < len(head):
                self._head = head
            if len(head) < HEAD_BYTES:
                return known
        if len(known) == size:
            return known
        offset, size = offset + len(known), size - len(known)
        rest = Request("fh_read", self.location, offset, size, path=self.path, limit=size)
        if identity_of(self._stat_with(rest)) != identity_of(self.opened):
            raise OSError(errno.ESTALE, "The file was replaced while it was being read", self.path)
        return known + rest.output()

    def write(self, offset: int, data: bytes) -> None:
        requests = []
        for at in range(0, len(data), _WRITE_BYTES):
            piece = data[at : at + _WRITE_BYTES]
            formats = printf_formats(piece)
            requests.append(self._change("fh_write", offset + at, len(piece), *formats))
        for request in requests:
            require_whole(request)

    def truncate(self, size: int) -> None:
        self._change("fh_truncate", size).output()

    def extend(self, size: int) -> int:
        return parse_size(self._change("fh_extend", size).output(), at_least=size) - size

    def shorten(self, size: int, *, expected: int) -> bool:
        return bool(self._change("fh_shorten", size, expected).output())

    def fill_from(self, source: File) -> None:
        assert isinstance(source, ShellFile)
        self._change("fh_fill", source.opened.inode, source.location).output()

    def _change(self, *words: Word) -> Request:
        if not self._writable:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF), self.path)
        self._head = None
        file = (self.opened.inode, self.location, int(self._created))
        request = Request("fh_change", *file, *words, path=self.path)
        self._channel.send(request)
        return request

    def _on_file(self, *words: Word) -> Request:
        return Request("fh_on", self.opened.inode, self.location, *words, path=self.path)

    def _run(self, *words: Word) -> None:
        request = self._on_file(*words)
        self._channel.send(request)
        request.output()

    def sync(self) -> None:
        try:
            self._run("fh_sync")
        except OSError as error:
            if error.errno not in _SYNC_UNSUPPORTED:
                raise

    def set_mode(self, mode: int) -> None:
        self._run("chmod", octal(mode))

    def set_mtime(self, mtime_ns: int) -> None:
        seconds, fraction = divmod(mtime_ns, 10**9)
        moment = datetime.fromtimestamp(seconds, UTC)
        self._run(
            "fh_touch", f"{moment:%Y-%m-%dT%H:%M:%S}.{fraction:09}Z", f"{moment:%Y%m%d%H%M.%S}"
        )

    def narrow(self, mode: int) -> None:
        """Replace this new, empty file with one that never had more permissions than `mode`."""
        replace = self._on_file("fh_recreate", octal(self.opened.mode & mode))
        self.opened = self._stat_with(replace)
        replace.output()

    def imitate(self, original: File) -> bool:
        assert isinstance(original, ShellFile)
        wanted, inherited = original._on_file("fh_attributes"), self._on_file("fh_attributes")
        try:
            want = original._stat_with(wanted, inherited)
            if not _same_attributes(wanted.output(), inherited.output()):
                return False
            same_owner = (want.uid, want.gid) == (self.opened.uid, self.opened.gid)
            owner = "" if same_owner else f"{want.uid}:{want.gid}"
            own = self._on_file("fh_own", owner, octal(want.mode), original.location)
            have = self._stat_with(own)
            own.output()
        except OSError:
            return False
        return (have.mode, have.uid, have.gid) == (want.mode, want.uid, want.gid)

    def descriptors(self) -> list[Descriptor]:
        # Each `ls` has its own way to print any other character.
        ending = re.split(r"[^\w./-]", f"/{os.path.basename(self.location)}", flags=re.ASCII)[-1]
        if "\n" in self.location:  # the listing's line may end there
            ending = ""
        return parse_descriptors(
            self._channel.ask("fh_descriptors", ending, self.location, limit=_DESCRIPTORS_BYTES)
        )

    def try_lock(self) -> bool:
        self._head = None
        self._locked = self._locked or self._system.locks.acquire(self._lock_names)
        return self._locked

    def evict(self) -> None:
        self._channel.ask("fh_evict", *self._lock_names, path=self.path)

    def close(self) -> None:
        self._system.forget(self)
        if self._locked:
            self._locked = False
            self._system.locks.release(self._lock_names)


def octal(mode: int) -> str:
    """With fewer than five digits, GNU chmod leaves a directory's set-id bits alone."""
    return f"{stat.S_IMODE(mode):05o}"


def require_whole(write: Request) -> None:
    if write.output() != b"whole\n":
        raise OSError(errno.EIO, "The host's shell wrote only part of the data")


def _same_attributes(wanted: bytes, inherited: bytes) -> bool:
    """Nothing is copied, so they must be equal already. "+" stands for something unseen."""
    if wanted.startswith(b"+") or inherited.startswith(b"+"):
        return False
    first, second = (
        {
            line
            for line in dump.split(b"\n")
            if line and not line.startswith(_IGNORED_ATTRIBUTE_LINES)
        }
        for dump in (wanted, inherited)
    )
    return first == second
