"""A file on the host. A shell has too few descriptors to hold files open, so this is a path.

Each operation checks that the path still has the inode that was opened, and raises ESTALE if not.
"""

import errno
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Protocol

from farhand.worker.system.primitives import Descriptor, File, Stat, identity_of

from .attempt import Step
from .channel import Request
from .locks import Locks
from .looks import HEAD_BYTES, stat_request
from .parsing import parse_descriptors, parse_size
from .quoting import Word, printf_formats
from .shell import Shell, expecting

_HEAD_SECONDS = 1.0
_WRITE_BYTES = 1 << 18  # the shell holds a few copies of each request, and routers are small
_DIGEST_BYTES = 64 << 20
_DESCRIPTORS_BYTES = 4 << 20
_SYNC_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP)
WHOLE = b"whole\n"


class Opener(Protocol):
    """What a file needs of the system that opened it."""

    shell: Shell
    locks: Locks
    has_sha256: bool

    def stat_from(self, request: Request) -> Stat: ...

    def forget(self, file: "ShellFile") -> None: ...


class ShellFile(File):
    def __init__(
        self,
        system: Opener,
        path: str,
        opened: Stat | None,
        *,
        head: bytes | None = None,
        writable: bool = False,
        created: bool = False,
    ) -> None:
        """Without `opened`, the file's status is fetched only if somebody asks for it."""
        self.path = path
        self.location = path  # follows the renames that this system makes
        self._opened = opened
        self._system = system
        self._shell = system.shell
        self._writable = writable or created
        self._created = created
        self._lock_names = [hashlib.sha256(os.fsencode(path)).hexdigest()[:32]]
        if opened is not None and stat.S_ISREG(opened.mode) and opened.links > 1:
            self._lock_names.append(identity_of(opened))
        self._locked = False
        self._filling: Request | None = None  # until `sync` has reported how it ended
        # The first bytes came with `opened`. They are dropped as soon as the caller could know of
        # a later state of the file, or be looking for one.
        self._head = head
        self._head_expires = time.monotonic() + _HEAD_SECONDS

        # All of the content, as this attempt last saw it.
        self._content = head if head is not None and len(head) < HEAD_BYTES else None

    @property
    def opened(self) -> Stat:
        if self._opened is None:
            self._opened = self._look()
        return self._opened

    @opened.setter
    def opened(self, found: Stat) -> None:
        self._opened = found

    @property
    def _inode(self) -> Word:
        return self.opened.inode

    def stat(self) -> Stat:
        return self._stat_with()

    def size(self) -> int:
        is_fresh = self._head is not None and time.monotonic() < self._head_expires
        return self.opened.size if is_fresh else super().size()

    def _look(self, *requests: Request) -> Stat:
        """Send the requests, and in the same round trip see what is at the path after them."""
        look = stat_request(self.location)
        with self._shell.harmless():
            self._shell.send(*requests, look)
        return self._system.stat_from(look)

    def _stat_with(self, *requests: Request) -> Stat:
        now = self._look(*requests)
        if now != self._opened or now.ctime_ns % 10**9 == 0:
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
        attempt, content = self._shell.assuming, self._content
        if attempt and attempt.begun and content is not None and self._system.has_sha256:
            digest = hashlib.sha256(content).hexdigest().encode()
            attempt.add(Step(expecting(digest + b"  -", *self._on_file("fh_sha256"))))
            return content[offset : offset + size]
        data = self._fetch(offset, size)
        if attempt and offset == 0 and len(data) < size:
            self._content = data
        return data

    def _fetch(self, offset: int, size: int) -> bytes:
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
        for request in [self._change(*words) for words in write_commands(offset, data)]:
            require_whole(request)

    def truncate(self, size: int) -> None:
        self._change("fh_truncate", size).output()

    def extend(self, size: int) -> int:
        return parse_size(self._change("fh_extend", size).output(), at_least=size) - size

    def shorten(self, size: int, *, expected: int) -> bool:
        return bool(self._change("fh_shorten", size, expected).output())

    def fill_from(self, source: File) -> None:
        self._change(*fill_command(source)).output()

    def start_filling_from(self, source: File) -> None:
        if self._shell.attempt is None:
            self.fill_from(source)
        else:
            self._filling = Request(*self._changing(*fill_command(source)), path=self.path)
            self._shell.defer(Step(self._filling, final=True, reported=True))

    def _changing(self, *words: Word) -> tuple[Word, ...]:
        if not self._writable:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF), self.path)
        self._head = self._content = None
        return "fh_change", self._inode, self.location, int(self._created), *words

    def _change(self, *words: Word) -> Request:
        request = Request(*self._changing(*words), path=self.path)
        self._shell.send(request)
        return request

    def _on_file(self, *words: Word) -> tuple[Word, ...]:
        return "fh_on", self._inode, self.location, *words

    def _run(self, *words: Word) -> None:
        self._shell.ask(*self._on_file(*words), path=self.path)

    def sync(self) -> None:
        filling, self._filling = self._filling, None
        try:
            self._sync()
        except OSError as error:
            if error.errno not in _SYNC_UNSUPPORTED:
                raise
        if filling is not None:
            filling.output()  # its error may have passed for a harmless one of a later primitive

    def _sync(self) -> None:
        self._run("fh_sync")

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
        words = self._on_file("fh_recreate", octal(self.opened.mode & mode))
        replace = Request(*words, path=self.path)
        self.opened = self._stat_with(replace)
        replace.output()

    def imitate(self, original: File) -> bool:
        try:
            words, expected = self._imitating(original, original.stat())
            return self._shell.ask(*words) == expected
        except OSError:
            return False

    def _imitating(self, original: File, want: Stat) -> tuple[tuple[Word, ...], bytes]:
        """The command, and what it prints if it succeeds."""
        assert isinstance(original, ShellFile)
        owner = f"{want.uid}:{want.gid}"
        words = ("fh_imitate", owner, octal(want.mode), original._inode, original.location)
        return self._on_file(*words), f"{stat.filemode(want.mode)} {owner}\n".encode()

    def descriptors(self) -> list[Descriptor]:
        # Each `ls` has its own way to print any other character.
        ending = re.split(r"[^\w./-]", f"/{os.path.basename(self.location)}", flags=re.ASCII)[-1]
        if "\n" in self.location:  # the listing's line may end there
            ending = ""
        words = ("fh_descriptors", ending, self.location)
        return parse_descriptors(self._shell.look_expecting(b"", *words, limit=_DESCRIPTORS_BYTES))

    def try_lock(self) -> bool:
        self._head = None
        self._locked = self._locked or self._system.locks.acquire(self._lock_names)
        return self._locked

    def evict(self) -> None:
        self._shell.ask("fh_evict", *self._lock_names, path=self.path)

    def close(self) -> None:
        self._system.forget(self)
        if self._locked:
            self._locked = False
            self._system.locks.release(self._lock_names, final=self._created)


class ShellDirectory(ShellFile):
    def _sync(self) -> None:
        request = Request("fh_sync_directory", self.location, path=self.path)
        if self._shell.assuming:
            self._shell.defer(Step(request))
        else:
            # A change that was made must reach the disk, even if the log has failed to take it.
            self._shell.send(request, regardless=True)
            request.output()


def write_commands(offset: int, data: bytes) -> Iterator[tuple[Word, ...]]:
    for at in range(0, len(data), _WRITE_BYTES):
        piece = data[at : at + _WRITE_BYTES]
        yield "fh_write", offset + at, len(piece), *printf_formats(piece)


def fill_command(source: File) -> tuple[Word, ...]:
    assert isinstance(source, ShellFile)
    return "fh_fill", source._inode, source.location


def octal(mode: int) -> str:
    """With fewer than five digits, GNU chmod leaves a directory's set-id bits alone."""
    return f"{stat.S_IMODE(mode):05o}"


def require_whole(write: Request) -> None:
    if write.output() != WHOLE:
        raise OSError(errno.EIO, "The host's shell wrote only part of the data")
