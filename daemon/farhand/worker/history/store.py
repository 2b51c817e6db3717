"""The files of a history: contents under their digests, and the records that refer to them.

Any number of workers, on any machines that share the home, add to one store at the same time. A
content appears whole, by a rename, and a record has one writer. Whatever was used longest ago goes
first, so a record may outlive a content, and readers must expect that. Nothing is synced to the
disk: a content is checked against its digest when it is read.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from farhand.protocol.errors import NEEDS_PYTHON
from farhand.worker.contract.limits import (
    HISTORY_BYTES,
    HISTORY_RECORDS,
    HISTORY_SECONDS,
)
from farhand.worker.system.machine import Machine
from farhand.worker.system.private import HISTORY, NoRoom
from farhand.worker.system.versions import version_of_bytes

FORMAT = 1
CHANGES, CHECKPOINTS, _CONTENTS = "changes", "checkpoints", "contents"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_BLOCK_BYTES = 4096  # the least that a file counts for
_TRIM_EVERY_BYTES = 16 << 20
_HEADROOM_BYTES = 4 * _TRIM_EVERY_BYTES  # for what workers add before each of them trims again
_MAX_RESERVE_BYTES = 1 << 30
_UNRECORDED_SECONDS = 600
DISK_IS_TIGHT = "the disk that holds the history is nearly full"


class NotKept(Exception):
    """The history does not take something. The text says why."""


class _Stored(NamedTuple):
    used: float
    size: int
    path: str


class Store:
    """Every method that adds something raises NotKept, and never OSError."""

    def __init__(self, root: str, origin: str) -> None:
        self.root = root
        self.origin = origin  # names this machine among those that share the store
        self._added_bytes = 0  # since the last trim
        self._trimming = threading.Lock()

    def put(self, content: bytes) -> str:
        """Keep a content, and return its digest, which is `version_of_bytes`."""
        digest = version_of_bytes(content)
        if not self.hold(digest, len(content)):
            self.write(_CONTENTS, digest, content)
        return digest

    def hold(self, digest: str, size: int) -> bool:
        """Count a content as just used, so it lasts as a new one would. False if it is gone."""
        path = self._path(_CONTENTS, digest)
        with suppress(OSError):
            os.utime(path)
            return os.stat(path).st_size == size
        return False

    def get(self, digest: str) -> bytes | None:
        """None if it was never kept, has expired, or is damaged."""
        content = self.read(_CONTENTS, digest)
        if content is not None and version_of_bytes(content) != digest:
            self.discard(digest)  # or `put` would go on taking it for a good copy
            return None
        return content

    def keep_only(self, needed: Collection[str], quiet: float, *, erasing: Collection[str]) -> None:
        """Remove other contents.

        One used after the `quiet_moment` may be about to get a record, so it must be named.
        """
        for used, _, path in self._files(_CONTENTS):
            name = os.path.basename(path)
            if name not in needed and (used < quiet or name in erasing):
                self.discard(name)

    def discard(self, digest: str) -> None:
        self.remove(_CONTENTS, digest)

    def names(self, section: str) -> list[str]:
        """Those of the records in CHANGES or CHECKPOINTS, sorted."""
        with suppress(FileNotFoundError):
            return sorted(n for n in os.listdir(self._path(section, "")) if not n.startswith("."))
        return []

    def read(self, section: str, name: str) -> bytes | None:
        with suppress(FileNotFoundError), open(self._path(section, name), "rb", 0) as file:
            return file.read()
        return None

    def write(self, section: str, name: str, data: bytes) -> None:
        """Make or replace a file, which nobody sees until it is whole."""
        staged = f".{os.urandom(8).hex()}"
        try:
            self.append(section, staged, data)
            with self._adding():
                os.rename(self._path(section, staged), self._path(section, name))
        except NotKept:
            self.remove(section, staged)
            raise

    def rewrite(self, section: str, name: str, data: bytes) -> None:
        """Replace a record by part of itself. It keeps its age, and goes whole if that fails."""
        try:
            found = os.stat(self._path(section, name))
            self.write(section, name, data)
            os.utime(self._path(section, name), ns=(found.st_atime_ns, found.st_mtime_ns))
        except (NotKept, OSError):
            self.remove(section, name)

    def append(self, section: str, name: str, data: bytes, *, create: bool = True) -> None:
        with self._adding():
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW
            if create:
                self._make_room(len(data))
                flags |= os.O_CREAT
            with open(os.open(self._path(section, name), flags, 0o600), "wb") as file:
                file.write(data)

    def remove(self, section: str, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path(section, name))

    def expired_until(self) -> float:
        """The time of the latest thing that was dropped for its age or for room, or 0."""
        with suppress(OSError):
            return os.stat(f"{self.root}/expired").st_mtime
        return 0

    def trim(self, *, freeing: int = 0) -> bool:
        """Drop what is past the bounds, and at least `freeing` bytes. True if anything went."""
        with self._trimming:
            self._added_bytes = 0
            files = sorted(self._files(CHANGES, CHECKPOINTS, _CONTENTS))
            excess = sum(file.size for file in files) - (HISTORY_BYTES - _HEADROOM_BYTES)
            excess = max(excess, freeing, -self.spare_bytes())
            changes = self._path(CHANGES, "")
            surplus = sum(file.path.startswith(changes) for file in files) - HISTORY_RECORDS
            oldest, recent = time.time() - HISTORY_SECONDS, time.time() - _UNRECORDED_SECONDS
            latest_dropped = 0.0
            for used, size, path in files:
                is_change = path.startswith(changes)
                if os.path.basename(path).startswith(".") and used > recent:
                    continue  # another worker is writing it
                if excess > 0 or used < oldest or (is_change and surplus > 0):
                    with suppress(FileNotFoundError):
                        os.unlink(path)
                    excess, surplus, latest_dropped = excess - size, surplus - is_change, used
            if latest_dropped > self.expired_until():
                with suppress(OSError):
                    os.close(os.open(f"{self.root}/expired", os.O_WRONLY | os.O_CREAT, 0o600))
                    os.utime(f"{self.root}/expired", (latest_dropped, latest_dropped))
            return latest_dropped > 0

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Enclose the adding of contents, and of the record that refers to them."""
        self._prepare()
        with self._adding():
            lock = self._open_lock()
        with lock:
            with suppress(OSError):  # not every filesystem has locks
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            yield

    def quiet_moment(self, check: Callable[[], None]) -> float:
        """Wait until nobody is `at_work`, and return that time as the store's disk tells it."""
        with suppress(OSError), self._open_lock() as lock:
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.utime(lock.fileno())
                    return os.fstat(lock.fileno()).st_mtime
                check()
                time.sleep(0.01)
        return time.time() - _UNRECORDED_SECONDS

    def _open_lock(self) -> BinaryIO:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        return open(os.open(f"{self.root}/lock", flags, 0o600), "r+b", 0)

    def _prepare(self) -> None:
        """Make the store if it is missing, and see that it is private."""
        with self._adding():
            _make_private(os.path.dirname(self.root))
            if not os.path.isdir(self._path(_CONTENTS, "")):
                # A search or a sync of the home must not take old contents for the user's files.
                with open(f"{os.path.dirname(self.root)}/.ignore", "w") as file:
                    file.write("*\n")
                os.makedirs(self.root, 0o700, exist_ok=True)
                for section in (CHANGES, CHECKPOINTS, _CONTENTS):
                    os.makedirs(self._path(section, ""), 0o700, exist_ok=True)

    def _path(self, section: str, name: str) -> str:
        assert "/" not in name
        return f"{self.root}/{section}/{name}"

    def _files(self, *sections: str) -> Iterator[_Stored]:
        for section in sections:
            with suppress(FileNotFoundError), os.scandir(self._path(section, "")) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        found = entry.stat(follow_symlinks=False)
                        yield _Stored(found.st_mtime, on_disk(found.st_size), entry.path)

    def spare_bytes(self) -> int:
        """What the disk has free beyond a tenth of its size, or a gigabyte if that is less."""
        disk = os.statvfs(self.root)
        if not disk.f_blocks:  # it does not say
            return HISTORY_BYTES
        if disk.f_files and disk.f_favail < min(disk.f_files // 10, 10_000):
            return -_TRIM_EVERY_BYTES
        reserve = min(disk.f_blocks * disk.f_frsize // 10, _MAX_RESERVE_BYTES)
        return disk.f_bavail * disk.f_frsize - reserve

    def _make_room(self, size: int) -> None:
        size, spare = on_disk(size), self.spare_bytes()
        self._added_bytes += size
        if spare < 0 or self._added_bytes > _TRIM_EVERY_BYTES:
            self.trim()
            spare = self.spare_bytes()
        if spare < size:
            raise NotKept(DISK_IS_TIGHT)

    @contextmanager
    def _adding(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise NotKept(f"the history cannot be written: {error.strerror}") from error
            with suppress(OSError):  # a quota, which gives no warning
                self.trim(freeing=_TRIM_EVERY_BYTES)
            raise NotKept(DISK_IS_TIGHT) from error


def on_disk(size: int) -> int:
    return max(1, -(-size // _BLOCK_BYTES)) * _BLOCK_BYTES


def _make_private(directory: str) -> None:
    try:
        found = os.lstat(directory)
    except FileNotFoundError:
        os.makedirs(directory, 0o700, exist_ok=True)
        found = os.lstat(directory)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise PermissionError(errno.EACCES, f"{directory} is not a directory of this user's")
    if found.st_mode & 0o077:
        os.chmod(directory, 0o700)


def store_of(machine: Machine) -> Store:
    """This account's store. Machines that share a home share it, and so its bounds."""
    if not machine.system.native:
        raise NotKept(NEEDS_PYTHON)
    own = machine.private.directory
    if own is not None and os.access(own, os.W_OK):
        return _store_at(f"{os.path.dirname(own)}/{HISTORY}", os.path.basename(own))
    try:
        return _store_at(machine.private.with_room(HISTORY, lambda directory: directory), "")
    except NoRoom as error:
        raise NotKept(error.message) from error


@lru_cache(maxsize=None)
def _store_at(directory: str, origin: str) -> Store:
    return Store(f"{directory}/{FORMAT}", origin)


def give_way(machine: Machine, error: OSError, real: str, size: int) -> bool:
    """After a write of `size` bytes to `real` has failed: drop history if that could help it."""
    with suppress(NotKept, OSError):
        if error.errno in DISK_FULL:
            store = store_of(machine)
            if os.stat(store.root).st_dev == os.stat(os.path.dirname(real)).st_dev:
                return store.trim(freeing=size + (1 << 20))
    return False
